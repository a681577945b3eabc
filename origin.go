package seawall

import (
	"context"
	"errors"
	"time"

	"github.com/seawall/seawall/internal/clock"
	"github.com/seawall/seawall/internal/nest"
)

// askOrigin takes a seat on the key's flight and waits for it.
func (c *Cache[K, V]) askOrigin(ctx context.Context, r *request[K, V]) bool {
	if c.hopeless(ctx, r) {
		return true
	}
	parent := nest.From(ctx)
	var t *team
	s := c.board(ctx, r, parent, &t)
	if s.leads {
		c.store.group.Go(func() { c.fly(t, []*flight[K, V]{s.flight}) })
	}
	return s.flight != nil && c.ride(ctx, r, s, parent)
}

// hopeless answers a request that is not worth a flight.
func (c *Cache[K, V]) hopeless(ctx context.Context, r *request[K, V]) bool {
	if r.err = ctx.Err(); r.err != nil {
		return true
	}
	if r.need.MinVersion > 0 {
		r.err = c.refuseVersion(r)
	}
	return r.err != nil
}

// board seats a request. A new flight joins *t, which is made if it is nil.
func (c *Cache[K, V]) board(ctx context.Context, r *request[K, V], parent *nest.Scope, t **team) seat[K, V] {
	if r.rounds++; r.rounds == 1 {
		r.waitUntil = c.clock.Now().Add(max(c.rules.Load().WaitTimeout, 0))
	}
	s := c.flights.board(r, parent.Lender(c.guard) != nil, func() *flight[K, V] {
		if *t == nil {
			*t = &team{caller: ctx, gate: nest.NewGate(c.guard, parent), wake: clock.NewSignal()}
		}
		return &flight[K, V]{
			key: r.key, id: r.id, need: r.need, start: r.start, waitUntil: r.waitUntil,
			cold: r.need == need{} && r.looked, team: *t, done: make(chan struct{}),
		}
	})
	if s.leads {
		c.plan(s.flight, r)
	}
	r.item, r.seen = nil, ""
	return s
}

// ride waits for the flight, and reports whether that has answered the request.
func (c *Cache[K, V]) ride(ctx context.Context, r *request[K, V], s seat[K, V], parent *nest.Scope) bool {
	f := s.flight
	defer f.waiters.Add(-1)
	select {
	case <-f.done:
		return c.collect(r, s)
	default:
	}
	if parent != nil {
		if err := parent.Await(&f.load); err != nil {
			r.err = c.wrap(err)
			return true
		}
		defer parent.Resume(&f.load)
	}
	var timeout <-chan time.Time
	if !s.leads { // the flight itself keeps to its leader's time
		timer := time.NewTimer(max(r.waitUntil.Sub(c.clock.Now()), 1))
		defer timer.Stop()
		timeout = timer.C
	}
	select {
	case <-f.done:
		return c.collect(r, s)
	case <-s.moved:
		return false
	case <-timeout:
		c.counts.waitTimeouts.Add(1)
		r.err = c.unavailable(ErrWaitTimeout)
	case <-ctx.Done():
		r.err = ctx.Err()
	}
	r.missed = true
	return true
}

// collect takes a finished flight's outcome if it is valid for the request.
//
//	loader: reads v1
//	writer: writes v2, invalidates, returns
//	caller: starts, and joins the flight
//
// That caller must not get v1. So one that began after the load did is served only
// if the lease was found intact, at the commit, after it began.
func (c *Cache[K, V]) collect(r *request[K, V], s seat[K, V]) bool {
	f, o := s.flight, &s.flight.outcome
	r.missed = r.missed || o.source == SourceOrigin || o.waited || o.err != nil
	if o.err != nil {
		// A refusal that was meant for the leader's time or purpose binds no one else.
		if !s.leads && (errors.Is(o.err, ErrWaitTimeout) && f.loadTick == 0 || errors.Is(o.err, errNoRedis)) {
			return false
		}
		r.err = o.err
		return true
	}
	early := r.tick < f.loadTick
	if o.item == nil || !early && (r.tick >= o.validTick || r.start >= o.shareUntil || r.need.purpose == reloading) {
		return false
	}
	now := c.clock.Now()
	if early && !c.hasVersion(o.item, r.need.MinVersion) {
		c.futile.note(r.id.Hash, r.need.MinVersion, now)
		r.err = c.tooOld(o.item)
		return true
	}
	if !early && !c.meets(o.item, r.need, r.start) {
		return false
	}
	if o.unstored && r.need.purpose != reading {
		r.err = c.unavailable(errNoRedis)
		return true
	}
	if early || r.start < o.loadEnd { // it waited for this load, however long that took
		r.item, r.source, r.answeredAt = o.item, o.source, now
		return true
	}
	return c.serve(r, o.item, o.source, now)
}

func (c *Cache[K, V]) unavailable(cause error) error {
	if errors.Is(cause, ErrClosed) && c.store.closed() {
		return ErrClosed
	}
	return &unavailableError{c.config.Name, cause}
}
