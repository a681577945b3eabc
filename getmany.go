package seawall

import (
	"context"
	"errors"
	"slices"
	"sync"
	"sync/atomic"

	"github.com/seawall/seawall/internal/backend"
	"github.com/seawall/seawall/internal/nest"
)

// GetMany is Get for any number of keys, which may repeat. With LoadMany, those
// that nobody has cached or is loading take one call of it.
//
// Absent keys are left out. Keys that failed are in a *BatchError[K], which comes
// beside the values of the rest. If ctx ends or the store closes, the error is that.
func (c *Cache[K, V]) GetMany(ctx context.Context, keys []K) (map[K]V, error) {
	values := make(map[K]V, len(keys))
	requests := c.newRequests(keys, need{})
	c.readMany(ctx, requests, c.rules.Load().slots())

	var failed map[K]error
	for i := range requests {
		r := &requests[i]
		value, err := c.result(r)
		switch {
		case err == nil:
			values[r.key] = value
		case err == ErrNotFound: //nolint:errorlint // a failure that wraps it is no absence
		case failed == nil:
			failed = map[K]error{r.key: err}
		default:
			failed[r.key] = err
		}
	}
	return values, c.batchError(ctx, failed)
}

func (c *Cache[K, V]) batchError(ctx context.Context, failed map[K]error) error {
	switch {
	case c.store.closed():
		return ErrClosed
	case len(failed) == 0:
		return nil
	}
	err := &BatchError[K]{Errors: failed, ours: true}
	if ended := ctx.Err(); ended != nil && errors.Is(err, ended) {
		return ended
	}
	return err
}

// newRequests makes one request for each distinct key.
func (c *Cache[K, V]) newRequests(keys []K, n need) []request[K, V] {
	now := c.clock.Now()
	requests := make([]request[K, V], 0, len(keys))
	seen := make(map[K]struct{}, len(keys))
	for _, key := range keys {
		if seen[key] = struct{}{}; len(seen) > len(requests) {
			requests = append(requests, c.newRequest(key, n, now))
		}
	}
	return requests
}

// readMany is read for many requests. Without LoadMany, it keeps up to width
// loads going.
func (c *Cache[K, V]) readMany(ctx context.Context, requests []request[K, V], width int) {
	for open := pointersTo(requests); len(open) > 0; {
		open = slices.DeleteFunc(open, c.askLocal)
		open = c.askFilterMany(ctx, open)
		open = c.askRedisMany(ctx, open)
		if c.config.LoadMany != nil {
			open = c.askOriginTogether(ctx, open)
		} else {
			open = c.askOriginEach(ctx, open, width)
		}
	}
	c.askForStale(ctx, requests)
}

func pointersTo[T any](list []T) []*T {
	pointers := make([]*T, len(list))
	for i := range list {
		pointers[i] = &list[i]
	}
	return pointers
}

// Each of the following returns the requests that it has not answered.

func (c *Cache[K, V]) askFilterMany(ctx context.Context, open []*request[K, V]) []*request[K, V] {
	var suspects []*request[K, V]
	var hashes []uint64
	open = slices.DeleteFunc(open, func(r *request[K, V]) bool {
		if c.suspects(r) {
			suspects, hashes = append(suspects, r), append(hashes, r.id.Hash)
			return true
		}
		return r.err != nil
	})
	if len(suspects) == 0 {
		return open
	}
	for i, denied := range c.confirmDenials(ctx, hashes, false) {
		if !denied {
			open = append(open, suspects[i])
		}
	}
	return open
}

func (c *Cache[K, V]) askRedisMany(ctx context.Context, open []*request[K, V]) []*request[K, V] {
	open = slices.DeleteFunc(open, func(r *request[K, V]) bool { return !c.prepare(ctx, r) })
	looks := c.lookAt(ctx, len(open), func(i int) backend.Key { return open[i].id })
	now, left := c.clock.Now(), open[:0]
	for i, r := range open {
		if l := &looks[i]; l.err != nil || !c.consider(r, l.raw, l.permit, now) {
			left = append(left, r)
		}
	}
	return left
}

func (c *Cache[K, V]) askOriginTogether(ctx context.Context, open []*request[K, V]) []*request[K, V] {
	open = slices.DeleteFunc(open, func(r *request[K, V]) bool { return c.hopeless(ctx, r) })
	parent := nest.From(ctx)
	var t *team
	var led []*flight[K, V]
	seats := make([]seat[K, V], len(open))
	for i, r := range open {
		if seats[i] = c.board(ctx, r, parent, &t); seats[i].leads {
			led = append(led, seats[i].flight)
		}
	}
	if t != nil {
		t.batch = true
		c.store.group.Go(func() { c.fly(t, led) })
	}
	left := open[:0]
	for i, r := range open {
		if !c.ride(ctx, r, seats[i], parent) {
			left = append(left, r)
		}
	}
	return left
}

func (c *Cache[K, V]) askOriginEach(ctx context.Context, open []*request[K, V], width int) []*request[K, V] {
	answered := make([]bool, len(open))
	var next atomic.Int64
	var group sync.WaitGroup
	for range min(width, len(open)) {
		group.Go(func() {
			for i := int(next.Add(1)) - 1; i < len(open); i = int(next.Add(1)) - 1 {
				answered[i] = c.askOrigin(ctx, open[i])
			}
		})
	}
	group.Wait()
	left := open[:0]
	for i, r := range open {
		if !answered[i] {
			left = append(left, r)
		}
	}
	return left
}
