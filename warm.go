package seawall

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"iter"

	"github.com/seawall/seawall/internal/background"
	"github.com/seawall/seawall/internal/coherence/writer"
	"github.com/seawall/seawall/internal/tier"
)

// Refresh loads keys now, while readers keep the old values, and then has every
// instance drop its local copy. Keys that failed are in a *BatchError[K], and keep
// their old values. After a write, call Invalidate instead.
func (c *Cache[K, V]) Refresh(ctx context.Context, keys ...K) error {
	if !c.config.hasLoader() {
		return c.needsLoader("Refresh")
	}
	requests := c.readMany(ctx, keys, tier.Need{Freshness: tier.Reloaded, InRedis: true})
	var renewed []K
	failed := map[K]error{}
	for i := range requests {
		if r := &requests[i]; r.Err != nil {
			failed[r.Key] = r.Err
		} else {
			renewed = append(renewed, r.Key)
		}
	}
	announced := c.writes.announce(ctx, writer.Renewed, renewed)
	return cmp.Or(c.batchError(ctx, failed), announced)
}

// WarmOptions adjust Warm.
type WarmOptions struct {
	// BatchSize is how many keys go in one call of LoadMany. Default 500.
	BatchSize int
	// Progress is told the totals after each batch. Default none.
	Progress func(WarmProgress)
}

// WarmProgress counts the keys that Warm has dealt with.
type WarmProgress struct {
	Loaded  int // from the origin, whether they exist or not
	Skipped int // already fresh, or denied by the Bloom filter
	Failed  int
}

// Warm loads the keys that are not fresh in Redis, in batches. With LoadMany, two
// batches may be under way. It keeps to the origin's limits, waits when they are
// reached, and leaves most of them to readers. It goes on past keys that fail, and
// then returns one of their errors.
// It stops if keys yields an error, or if Redis or the origin is unavailable.
func (c *Cache[K, V]) Warm(ctx context.Context, keys iter.Seq2[K, error], options WarmOptions) (WarmProgress, error) {
	if !c.config.hasLoader() {
		return WarmProgress{}, c.needsLoader("Warm")
	}
	if keys == nil {
		return WarmProgress{}, c.wrap(errors.New("the keys to warm are nil"))
	}
	if options.BatchSize < 0 {
		return WarmProgress{}, c.wrap(fmt.Errorf("WarmOptions.BatchSize is %d, and must not be negative", options.BatchSize))
	}
	ctx, cancel := context.WithCancel(ctx)
	defer cancel() // a panic in keys or in Progress leaves a batch under way
	w := background.Warmer[K, V]{Cache: c.refresher.Cache, Progress: func(totals background.WarmCounts) {
		if options.Progress != nil {
			options.Progress(WarmProgress(totals))
		}
	}}
	err := c.addBatches(ctx, &w, keys, cmp.Or(options.BatchSize, 500))
	lastErr := w.Finish()
	err = cmp.Or(err, lastErr, context.Cause(c.store.ctx), ctx.Err())
	if err == nil && w.Failure != nil {
		err = fmt.Errorf("seawall: %d keys were not warmed, such as with: %w", w.Totals.Failed, w.Failure)
	}
	return WarmProgress(w.Totals), err
}

func (c *Cache[K, V]) addBatches(ctx context.Context, w *background.Warmer[K, V], keys iter.Seq2[K, error], size int) error {
	var batch []K
	for key, err := range keys {
		if err != nil {
			return c.wrap(fmt.Errorf("reading the keys to warm: %w", err))
		}
		batch = append(batch, c.keys.Own(key, ""))
		if len(batch) < size {
			continue
		}
		if err := w.Add(ctx, batch); err != nil {
			return err
		}
		batch = make([]K, 0, size)
	}
	if len(batch) == 0 {
		return nil
	}
	return w.Add(ctx, batch)
}
