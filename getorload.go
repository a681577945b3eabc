package seawall

import (
	"cmp"
	"context"
	"errors"
	"fmt"

	"github.com/seawall/seawall/internal/coherence/parts"
	"github.com/seawall/seawall/internal/miss"
	"github.com/seawall/seawall/internal/origin"
	"github.com/seawall/seawall/internal/tier"
)

// GetOrLoad is Get with the loader at the call site, so Config needs none.
//
// load runs on this goroutine, with a context derived from ctx, and never after GetOrLoad
// has returned. So it may use a request, a token or a pooled context. Its value or absence
// is shared with every caller of the key, so all that the value depends on belongs in the
// key. Its error is not shared: if it fails, or ctx ends, a caller who was waiting takes
// over with its own loader. After four failures in a row the key is backed off.
//
// Where Config has no loader, the one caller who wins a refresh makes it, and gets the old
// value if that fails. A load that takes longer than its callers' deadlines needs Config.Load.
func (c *Cache[K, V]) GetOrLoad(ctx context.Context, key K, load func(context.Context) (V, error)) (value V, err error) {
	if load == nil {
		return value, c.wrap(errors.New("the loader of GetOrLoad is nil"))
	}
	// A hit is written out as in Get, since a call would add to its cost.
	hash, _ := c.keys.Hash(key) // the read reports a key that cannot be encoded
	now := c.clock.Now()
	if item := c.local.Hit(key, hash, now); item != nil && parts.CollectorOf(ctx) == nil {
		c.reads.add(localHit, hash, item.Key())
		if c.values.NoCopy() {
			return item.Value, nil
		}
		return c.values.Copy(item)
	}
	return c.readOne(ctx, key, hash, now, func(ctx context.Context, call origin.Call, wanted []miss.Wanted[K, V]) []loadResult[K, V] {
		return c.loader.load(ctx, call, wanted, load)
	})
}

// refreshAtCallSite has a caller make the refresh that its answer is due for. It keeps that
// answer if the refresh fails, is near the deadline, would have to queue, or is another's.
func (c *Cache[K, V]) refreshAtCallSite(ctx context.Context, r *tier.Request[K, V], load miss.CallSite[K, V]) {
	waitedAlready := r.Missed
	if !r.RefreshDue || waitedAlready || c.misses.Origin.Busy() || c.misses.Origin.Refusal(r.ID.Hash) != nil {
		return
	}
	ctx, cancel := c.misses.WithReserve(ctx, r.Start)
	defer cancel()
	var requests [1]tier.Request[K, V]
	refresh, need := &requests[0], tier.Need{MaxAge: r.MaxAge, Freshness: tier.NotDue, InRedis: true, Background: true}
	c.begin(refresh, r.Key, r.ID.Hash, need, c.clock.Now())
	c.answer(ctx, requests[:], load)
	if r.Stale && refresh.Missed {
		c.reads.counts.Add(logicalExpiry)
	}
	if refresh.Answered() && refresh.Err == nil {
		*r = *refresh
	}
}

// answerWithoutLoader answers requests with what is cached, and fails those that need a load.
func (c *Cache[K, V]) answerWithoutLoader(ctx context.Context, requests []tier.Request[K, V]) {
	wantLoads := false
	for i := range requests {
		wantLoads = wantLoads || !requests[i].CachedOnly
		requests[i].CachedOnly = true
	}
	c.answer(ctx, requests, nil)
	for i := range requests {
		if r := &requests[i]; wantLoads && !r.Answered() {
			r.Missed, r.Err = true, cmp.Or(ctx.Err(), fmt.Errorf("%w: cache %q: the key is not cached, and a load outside GetOrLoad needs Config.Load or Config.LoadMany", ErrUnavailable, c.config.Name))
		}
	}
}

func (c *Cache[K, V]) needsLoader(what string) error {
	return c.wrap(fmt.Errorf("%s needs Config.Load or Config.LoadMany", what))
}
