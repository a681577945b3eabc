package miss

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/seawall/seawall/internal/clock"
	"github.com/seawall/seawall/internal/flight"
	"github.com/seawall/seawall/internal/origin"
	"github.com/seawall/seawall/internal/tier"
)

// maxSharedFlights is how many shared flights may fail to serve a caller before it
// leads one, which always does.
const maxSharedFlights = 3

// SkipRead marks a lone read that need not ask Redis first: other callers are already
// waiting for its key, or a miss is likely. Taking the lease reads the entry too, so a
// miss then makes two round trips and not three. Such a read is admitted like a load even
// if it turns out to be a hit, so it must not take the origin's last room from a real miss.
func (h *Handler[K, V]) SkipRead(requests []tier.Request[K, V]) {
	if len(requests) != 1 {
		return
	}
	r := &requests[0]
	if r.Answered() || r.Flights > 0 || r.Held || r.Need != (tier.Need{}) {
		return
	}
	if h.Remote.MissLikely(h.Flights.Empty()) && h.waitTimeout.Load() > 0 && h.Origin.HasRoomToSpare() || h.Flights.ReplacesRead(r.ID.Hash) {
		r.Read = tier.ReadSkipped
	}
}

// Answer has each open request wait for one flight. It reports whether any must start
// again from the first tier, because that flight's result was not valid for it.
func (h *Handler[K, V]) Answer(ctx context.Context, requests []tier.Request[K, V], load CallSite[K, V]) (again bool) {
	strangersApart := len(requests) > 1 && requests[0].LowPriority && h.Origin.KeepApart.Load()
	switch {
	case !wantLoads(requests):
		return false
	case len(requests) == 1 || h.LoadsMany && !strangersApart:
		h.answerTogether(ctx, requests, load)
	default:
		h.answerEach(ctx, requests)
	}
	return !requests[0].Background && wantLoads(requests)
}

func wantLoads[K comparable, V any](requests []tier.Request[K, V]) bool {
	for i := range requests {
		if r := &requests[i]; !r.Answered() && !r.CachedOnly {
			return true
		}
	}
	return false
}

// answerEach gives each key a call of its own. It keeps a few loads going at a time.
func (h *Handler[K, V]) answerEach(ctx context.Context, requests []tier.Request[K, V]) {
	shared := slices.Clone(requests) // so that the request of a Get can stay on its stack
	var next atomic.Int64
	var group sync.WaitGroup
	for range min(h.Origin.Width(requests[0].LowPriority), len(shared)) {
		group.Go(func() {
			for i := int(next.Add(1)); i <= len(shared); i = int(next.Add(1)) {
				h.answerTogether(ctx, shared[i-1:i], nil)
			}
		})
	}
	group.Wait()
	copy(requests, shared)
}

// answerTogether runs the flights that the requests begin as one batch.
func (h *Handler[K, V]) answerTogether(ctx context.Context, requests []tier.Request[K, V], load CallSite[K, V]) {
	var b *batch[K, V]
	var room [1]flight.Waiter[attempt[K, V]]
	waiters, parent := slices.Grow(room[:0], len(requests))[:len(requests)], origin.ScopeOf(ctx)
	for i := range requests {
		r := &requests[i]
		if !r.Answered() {
			r.Err = ctx.Err()
		}
		h.refuseUnmetVersion(r)
		if !r.Answered() {
			waiters[i], b = h.join(ctx, r, parent, b, load != nil)
		}
	}
	if b != nil {
		h.Group.Go(b.run)
	}
	if load != nil {
		defer h.leave(&waiters[0]) // the loader may end this goroutine
	}
	var traces []*TraceSlot
	if h.Waited != nil {
		traces = tracesOf(waiters)
	}
	h.answerNearDeadline(ctx, requests, waiters, parent, load)
	for i, w := range waiters {
		if w.Flight == nil {
			continue
		}
		if r := &requests[i]; !r.Answered() && (w.Leads || !r.Background) {
			h.wait(ctx, ctx, r, w, parent, load)
		}
		h.leave(&waiters[i])
	}
	if !requests[0].Background {
		h.reportWaits(ctx, traces)
	}
}

// leave ends a caller's part in a flight, if it has one.
func (h *Handler[K, V]) leave(w *flight.Waiter[attempt[K, V]]) {
	if w.Flight == nil {
		return
	}
	if w.Turn != nil {
		h.Origin.Resign(w.Attempt.job)
	}
	w.Leave()
	w.Attempt.job.RemoveCaller()
	w.Flight = nil
}

// join adds a request to its key's flight. A new flight goes into b, which is made if it
// is nil.
func (h *Handler[K, V]) join(ctx context.Context, r *tier.Request[K, V], parent *origin.Scope, b *batch[K, V], callSite bool) (flight.Waiter[attempt[K, V]], *batch[K, V]) {
	if r.Flights == 0 {
		r.WaitUntil = h.Clock.Now().Add(time.Duration(h.waitTimeout.Load()))
	}
	r.Flights++
	w := h.Flights.Join(flight.Caller{
		Name: r.ID.Name, Hash: r.ID.Hash, Seq: r.Seq,
		Plain: r.Need == tier.Need{}, SkippedRead: r.Read == tier.ReadSkipped, Missed: r.Read == tier.ReadDone,
		MustLead: r.Flights-r.Takeovers > maxSharedFlights || r.LoadApart,
		Batched:  r.Batched && h.LoadsMany, OwnLoader: h.Origin.Encloses(parent),
	}, func(a *attempt[K, V]) *flight.Batch {
		if b == nil {
			b = h.newBatch(ctx, r, callSite)
		}
		a.job = &b.job
		return &b.shared
	})
	if w.Flight != nil {
		w.Attempt.job.AddCaller(h.deadlineOf(ctx))
		w.Attempt.leaveAt.Lower(r.ID.LeaveAt)
	}
	if w.Leads {
		b.add(w.Flight, r)
		w.Turn = b.job.Turn
	}
	r.Read, r.Entry, r.Item = tier.NotRead, "", nil
	return w, b
}

func (h *Handler[K, V]) deadlineOf(ctx context.Context) clock.Time {
	if deadline, ok := ctx.Deadline(); ok {
		return h.Clock.Now().Add(time.Until(deadline))
	}
	return clock.Never
}

// wait waits for a flight until patient ends, and answers the request if its result is valid
// for that. patient is the caller's ctx, or ends before it.
func (h *Handler[K, V]) wait(ctx, patient context.Context, r *tier.Request[K, V], w flight.Waiter[attempt[K, V]], parent *origin.Scope, load CallSite[K, V]) {
	ending := flight.Done
	if !w.Done() {
		if parent != nil {
			edge := origin.Wait{Job: w.Attempt.job, Over: w.Finished()}
			err := parent.Await(edge)
			if errors.Is(err, origin.ErrSharedCycle) && !r.LoadApart {
				r.LoadApart = true
				return
			}
			if err != nil {
				r.Err = fmt.Errorf("seawall: cache %q: %w", h.Cache, err)
				return
			}
			defer parent.Resume(edge)
		}
		ending = w.Wait(patient, r.WaitUntil.Sub(h.Clock.Now()))
		if ending == flight.Called {
			ending = h.takeTurn(ctx, patient, r, w, load)
		}
	}
	switch ending {
	case flight.Done:
		if mustTakeOver(w) {
			h.prepareTakeover(ctx, r, w)
		} else {
			h.takeOutcome(r, w)
		}
	case flight.TimedOut:
		h.Counts.WaitTimeouts.Add(1)
		r.Missed, r.Err = true, h.unavailable(ErrWaitTimeout)
	case flight.Cancelled:
		r.Missed, r.Err = true, patient.Err()
	}
}

func (h *Handler[K, V]) takeOutcome(r *tier.Request[K, V], w flight.Waiter[attempt[K, V]]) {
	o, early := &w.Attempt.outcome, w.BeganBeforeLoad()
	r.Missed = r.Missed || o.source == tier.FromOrigin || w.Attempt.lease.Waited() || o.err != nil
	// A refusal that was due to the leader's deadline, or to its Need, binds no one else.
	leadersOwn := errors.Is(o.err, ErrWaitTimeout) && !w.Loaded() || errors.Is(o.err, tier.ErrNoRedis) ||
		errors.Is(o.err, origin.ErrTooLate) && !w.Loaded()
	// A flight leaves a slow Redis for any caller's deadline. One who needs Redis then tries again.
	leftRedis := (o.unstored || errors.Is(o.err, tier.ErrNoRedis)) && w.Attempt.leaveAt.Passed()
	switch now := h.Clock.Now(); {
	case r.InRedis && leftRedis && r.Flights <= maxSharedFlights:
	case o.err != nil:
		if w.Leads || !leadersOwn {
			r.Err = o.err
		}
	case o.item == nil || !w.MayShare(r.Start):
	case !early && (r.Freshness == tier.Reloaded || !r.Meets(o.item)):
	case !w.Leads && r.TooOld(o.item): // it was built from older values than this caller takes
	case o.item.Version() < r.MinVersion:
		h.unmet.note(r.ID.Hash, r.MinVersion, now)
		h.failVersion(r, o.item)
	case o.unstored && r.InRedis:
		r.Err = h.unavailable(tier.ErrNoRedis)
	case early || r.Start < o.loadEnd: // it waited for this load, however long that took
		r.Answer(o.item, o.source, now)
	default:
		r.Offer(o.item, o.source, now)
	}
}
