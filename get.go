package seawall

import (
	"context"
	"errors"
	"fmt"
	"time"
)

// Get returns the value for a key, and loads it if no tier has it. The error is
// ErrNotFound if the origin has none, wraps ErrUnavailable if none could be had,
// and is the context's if that ended first.
func (c *Cache[K, V]) Get(ctx context.Context, key K) (V, error) {
	hash, encodable := c.keys.Hash(key)
	now := c.clock.Now()
	// Trust comes first. Read after the lookup, it might have been granted by the
	// very records that dropped the item.
	if c.view.Trusted(now) {
		it := c.local.Guess(hash)
		if it == nil || it.key != key {
			it = c.local.Get(hash)
		}
		if it == nil && encodable && c.deniedLocally(hash) {
			c.count(bloomDenial, hash, key)
			var none V
			return none, ErrNotFound
		}
		if it != nil && int64(now) < it.quietUntil.Load() && it.checked.Load() == c.view.Version() && it.key == key && !it.absent {
			if int64(now) >= it.touchAt.Load() {
				c.touch(it, hash, now)
			}
			if c.count(localHit, hash, key); c.shares {
				return it.value, nil
			}
			return c.copyOf(it)
		}
	}
	r := request[K, V]{key: key, start: now}
	r.id.Hash = hash
	c.read(ctx, &r)
	return c.result(&r)
}

// FetchOptions say how new a value must be. The zero value asks for what Get does.
type FetchOptions struct {
	// MaxAge refuses a value whose load began longer ago than this when the call
	// was made. Default no limit.
	MaxAge time.Duration
	// MinVersion refuses a value whose Config.VersionOf is lower. If the origin has
	// none as high, the error wraps ErrVersionUnmet, and this instance reloads
	// for such requests at most twice a second. Default no limit.
	MinVersion uint64
}

// Source says where a result came from.
type Source string

// The sources of a result.
const (
	SourceLocal    Source = "local"
	SourceRedis    Source = "redis"
	SourceOrigin   Source = "origin"
	SourceFallback Source = "fallback"
)

// Result is a value and what is known of it.
type Result[V any] struct {
	Value  V
	Source Source
	// Age is the time since the value's load began.
	Age time.Duration
	// Stale says that a stale window let the value through.
	Stale bool
}

// Fetch is Get with conditions, and tells more of the result. Where no value can be
// had and no condition is set, it asks Config.Fallback for a stand-in.
func (c *Cache[K, V]) Fetch(ctx context.Context, key K, options FetchOptions) (Result[V], error) {
	if options.MaxAge < 0 {
		return Result[V]{}, c.wrap(fmt.Errorf("FetchOptions.MaxAge is %v, and must not be negative", options.MaxAge))
	}
	if options.MinVersion > 0 && c.config.VersionOf == nil {
		return Result[V]{}, c.wrap(errors.New("FetchOptions.MinVersion needs Config.VersionOf"))
	}
	r := c.newRequest(key, need{FetchOptions: options}, c.clock.Now())
	c.read(ctx, &r)
	value, err := c.result(&r)
	if err == nil {
		return Result[V]{Value: value, Source: r.source, Age: max(r.answeredAt.Sub(r.item.loadedAt), 0), Stale: r.stale}, nil
	}
	if c.config.Fallback == nil || options != (FetchOptions{}) || !errors.Is(err, ErrUnavailable) {
		return Result[V]{}, err
	}
	c.counts.fallbacks.Add(1)
	if value, err = c.config.Fallback(ctx, key, err); err != nil {
		return Result[V]{}, err
	}
	return Result[V]{Value: value, Source: SourceFallback}, nil
}

// read answers a request. It goes round again when it shared a load whose result
// turned out not to be valid for it.
func (c *Cache[K, V]) read(ctx context.Context, r *request[K, V]) {
	for !c.askLocal(r) && !c.askFilter(ctx, r) && !c.askRedis(ctx, r) {
		if !c.askOrigin(ctx, r) {
			continue
		}
		if r.err != nil {
			failed := []request[K, V]{*r} // a copy, so that the request of a hit can stay on the stack
			c.askForStale(ctx, failed)
			*r = failed[0]
		}
		return
	}
}

// result counts an answered read and returns its value.
func (c *Cache[K, V]) result(r *request[K, V]) (value V, err error) {
	c.account(r)
	switch {
	case r.err != nil:
		return value, r.err
	case r.item == nil || r.item.absent:
		return value, ErrNotFound
	case r.private:
		return r.item.value, nil
	}
	return c.copyOf(r.item)
}
