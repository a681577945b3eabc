package miss

import (
	"cmp"
	"context"
	"slices"
	"time"

	"github.com/seawall/seawall/internal/backend"
	"github.com/seawall/seawall/internal/clock"
	"github.com/seawall/seawall/internal/flight"
	"github.com/seawall/seawall/internal/format/entry"
	"github.com/seawall/seawall/internal/lease"
	"github.com/seawall/seawall/internal/origin"
	"github.com/seawall/seawall/internal/tier"
)

// pollEvery is how often a sleeping flight reads the entry, in case a wake-up was lost.
const pollEvery = 250 * time.Millisecond

// attempt is a flight's work on one key.
type attempt[K comparable, V any] struct {
	job     *origin.Job         // written once
	leaveAt backend.SharedLeave // the earliest of its callers'
	trace   TraceSlot

	// These belong to the batch's goroutine, until the flight is done.
	tier.Query[K, V] // of the caller that began it
	lease            lease.State
	old              *tier.Item[K, V] // the value in the entry, which does not answer the query
	invalidatedAt    int64            // from the entry's tombstone
	token            tier.FillToken
	outcome          outcome[K, V]
}

// outcome is how a flight ended. With neither item nor err, callers must try again.
type outcome[K comparable, V any] struct {
	item     *tier.Item[K, V]
	err      error
	source   tier.Source
	loadEnd  clock.Time
	unstored bool // Redis does not have the item
}

type keyFlight[K comparable, V any] = flight.Flight[attempt[K, V]]

// batch is the flights that one call began. One goroutine takes them through their stages
// together, so that they share round trips and a call of the loader.
type batch[K comparable, V any] struct {
	*Handler[K, V]
	shared flight.Batch
	job    origin.Job

	flights  []*keyFlight[K, V]
	nextPoll clock.Time
	apart    bool  // one of its flights is for a request with LoadApart
	inRounds bool  // it has more keys than one call may have
	refusal  error // the origin's, for flights that one more read does not answer
}

func (h *Handler[K, V]) newBatch(ctx context.Context, r *tier.Request[K, V], callSite bool) *batch[K, V] {
	if r.Background && !callSite {
		ctx = context.Background()
	}
	b := &batch[K, V]{Handler: h, shared: flight.Batch{Wake: clock.NewSignal()}}
	b.job.LowPriority = r.LowPriority
	h.Origin.Init(&b.job, origin.Call{Caller: ctx, Background: r.Background, Batched: r.Batched, CallSite: callSite})
	return b
}

// add takes a new flight, which goes on from what its leader has read.
func (b *batch[K, V]) add(f *keyFlight[K, V], r *tier.Request[K, V]) {
	b.flights = append(b.flights, f)
	b.apart = b.apart || r.LoadApart
	b.job.SeveralKeys = len(b.flights) > 1 && !b.apart // a cycle through keys that load apart is a real one
	f.Attempt.Query = r.Query
	f.Attempt.ID.Shared = &f.Attempt.leaveAt
	f.Attempt.lease.Terms = lease.Terms{Start: r.Start, WaitUntil: r.WaitUntil, Yield: r.Background, MustStore: r.InRedis}
	switch {
	case r.LoadApart:
		b.apply(lease.NoRedis, f)
	case r.Read == tier.ReadDone:
		b.foundNoValue(f, r.Entry, r.Item, false)
	case r.Read == tier.ReadSkipped:
		b.apply(lease.ReadSkipped, f)
	}
}

// run goes on until every flight is done.
func (b *batch[K, V]) run() {
	current := make([]*keyFlight[K, V], 0, len(b.flights))
	for {
		b.flights = slices.DeleteFunc(b.flights, isDone)
		if len(b.flights) == 0 {
			return
		}
		if closed := context.Cause(b.Life); closed != nil {
			b.fail(closed, b.flights...)
			return
		}
		stage := lease.Done
		for _, f := range b.flights {
			stage = min(stage, stageOf(f))
		}
		current = current[:0]
		for _, f := range b.flights {
			if stageOf(f) == stage || stage == lease.Claiming && stageOf(f) == lease.Unleased {
				current = append(current, f)
			}
		}
		switch stage {
		case lease.Reading:
			b.read(current)
		case lease.Watching:
			b.step(current)
		case lease.Sleeping:
			b.sleep(current)
		default:
			b.claim(current)
		}
	}
}

func stageOf[K comparable, V any](f *keyFlight[K, V]) lease.Stage { return f.Attempt.lease.Stage() }

func isDone[K comparable, V any](f *keyFlight[K, V]) bool { return stageOf(f) >= lease.Done }

func (b *batch[K, V]) apply(kind lease.EventKind, f *keyFlight[K, V]) {
	f.Attempt.lease.Apply(lease.Event{Kind: kind})
}

func (b *batch[K, V]) finish(f *keyFlight[K, V], o outcome[K, V], validity flight.Validity) {
	b.apply(lease.Finished, f)
	f.Attempt.outcome = o
	b.Flights.Finish(f, validity)
}

// finishFound ends a flight with a cached item, which was read after seq was taken.
func (b *batch[K, V]) finishFound(f *keyFlight[K, V], it *tier.Item[K, V], source tier.Source, seq uint64) {
	b.finish(f, outcome[K, V]{item: it, source: source, loadEnd: it.LoadEnd()}, flight.Validity{Seq: seq, Until: clock.Never})
}

// finishIfAbandoned ends a flight that all its callers have left. One who joins at that
// moment finds no outcome, and tries again.
func (b *batch[K, V]) finishIfAbandoned(f *keyFlight[K, V]) {
	if f.Abandoned() {
		b.finish(f, outcome[K, V]{}, flight.Validity{})
	}
}

func (b *batch[K, V]) fail(cause error, flights ...*keyFlight[K, V]) {
	err := b.unavailable(cause)
	for _, f := range flights {
		b.finish(f, outcome[K, V]{err: err}, flight.Validity{})
	}
}

func (b *batch[K, V]) refuse(cause error, flights ...*keyFlight[K, V]) {
	b.Counts.Rejections.Add(uint64(len(flights)))
	b.fail(cause, flights...)
}

func (b *batch[K, V]) read(flights []*keyFlight[K, V]) {
	seq := b.Flights.NextSeq()
	ids := make([]backend.Key, len(flights))
	for i, f := range flights {
		ids[i] = f.Attempt.ID
	}
	for i, reply := range b.Remote.Read(b.Life, ids) {
		if reply.Err != nil {
			b.apply(lease.NoRedis, flights[i])
		} else {
			b.found(flights[i], reply, seq, false)
		}
	}
}

// found takes in an entry that was read after seq was taken.
func (b *batch[K, V]) found(f *keyFlight[K, V], reply tier.Reply, seq uint64, conflict bool) {
	a, now := &f.Attempt, b.Clock.Now()
	it := b.Remote.Open(b.Life, &a.Query, reply, true, now)
	// A load that the flight has waited for answers it, however long that load took.
	awaited := it != nil && a.Start < it.LoadEnd() && a.Freshness != tier.Reloaded && a.Meets(it)
	if awaited || a.Accepts(it, now) {
		b.finishFound(f, it, tier.FromRedis, seq)
	} else {
		b.foundNoValue(f, reply.Entry, it, conflict)
	}
}

// foundNoValue moves a flight on by the lease in an entry that does not answer it.
func (b *batch[K, V]) foundNoValue(f *keyFlight[K, V], raw string, old *tier.Item[K, V], conflict bool) {
	a, now := &f.Attempt, b.Clock.Now()
	section, invalidatedAt := b.Remote.Section(raw)
	a.old, a.invalidatedAt = old, invalidatedAt
	waited, kind := a.lease.Waited(), b.Leases.Classify(&section.Header, now)
	if kind == lease.FoundLease && b.mayDeadlock(a, now) {
		kind = lease.NoRedis
	}
	a.lease.Apply(lease.Event{
		Kind: kind, Header: section.Header, HasValue: old != nil,
		Conflict: conflict, Invalidations: f.Invalidations(), Now: now,
	})
	if !waited && a.lease.Waited() {
		b.Counts.LeaseWaits.Add(1)
	}
	switch a.lease.Stage() {
	case lease.Yielded:
		b.finish(f, outcome[K, V]{}, flight.Validity{})
	case lease.TimedOut:
		b.Counts.WaitTimeouts.Add(1)
		b.fail(ErrWaitTimeout, f)
	case lease.BackedOff:
		b.refuse(cmp.Or(b.Origin.Health.BackedOff(a.ID.Hash), errFailedElsewhere), f)
	}
}

// mayDeadlock reports whether a loader waits for this attempt, while the lease's holder may be
// this instance and need that loader's result or slot. The origin cannot see a wait for a
// lease. A holder that has a call to itself usually needs neither, so it gets some time.
func (b *batch[K, V]) mayDeadlock(a *attempt[K, V], now clock.Time) bool {
	return (b.job.Nested() || b.job.Awaited()) && b.Flights.HasUnlisted(a.ID.Hash, func(holder *attempt[K, V]) bool {
		return holder.job.InSharedCall() || now.Sub(a.Start) >= pollEvery
	})
}

// step takes or watches the flights' leases, in one round trip. It passes over those
// that are Unleased.
func (b *batch[K, V]) step(flights []*keyFlight[K, V]) {
	seq, now := b.Flights.NextSeq(), b.Clock.Now()
	steps := make([]backend.Swap, 0, len(flights))
	for _, f := range flights {
		a := &f.Attempt
		if a.lease.Stage() == lease.Unleased {
			continue
		}
		b.Remote.AwaitTrust(b.Life, now)
		token, believed := b.Remote.Check(a.ID, now)
		if believed {
			a.token, steps = token, append(steps, b.Leases.Step(a.ID, &a.lease, b.Clock.Now()))
		} else {
			b.apply(lease.NoRedis, f)
		}
	}
	replies := b.Leases.Send(steps)
	for _, f := range flights {
		if stageOf(f) == lease.Unleased {
			continue
		}
		switch reply := &replies[0]; {
		case reply.Err != nil:
			b.Log.Warn("Redis did not take a lease step", "error", reply.Err)
			b.apply(lease.StepFailed, f)
		case reply.Done:
			if f.Attempt.lease.Unread() {
				b.Remote.CountMiss()
			}
			header, _ := entry.ParseHeader(reply.Data)
			f.Attempt.lease.Apply(lease.Event{Kind: lease.StepDone, Header: header})
			if reply.Healed {
				b.Remote.CountUnreadable()
			}
		default:
			b.found(f, tier.Reply{Entry: reply.Data, Token: f.Attempt.token}, seq, true)
		}
		replies = replies[1:]
	}
}

// sleep waits until a flight is woken, or it is time for all to read again.
func (b *batch[K, V]) sleep(flights []*keyFlight[K, V]) {
	now := b.Clock.Now()
	if b.nextPoll <= now {
		b.nextPoll = now.Add(pollEvery)
	}
	pause := b.nextPoll.Sub(now)
	for _, f := range flights {
		pause = min(pause, b.Leases.SleepLimit(&f.Attempt.lease, now))
	}
	b.Follower.BeginWait()
	clock.SleepOrWake(b.Life, max(pause, 1), b.shared.Wake)
	b.Follower.EndWait()
	due := b.Clock.Now().Sub(now) >= pause
	for _, f := range flights {
		woken := f.TakeWake()
		if woken || due {
			b.apply(lease.Reread, f)
		}
		b.finishIfAbandoned(f)
	}
}
