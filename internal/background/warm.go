package background

import (
	"cmp"
	"context"
	"errors"
	"slices"
	"time"

	"github.com/seawall/seawall/internal/clock"
	"github.com/seawall/seawall/internal/origin"
	"github.com/seawall/seawall/internal/origin/health"
	"github.com/seawall/seawall/internal/tier"
)

// WarmCounts counts keys by what became of them.
type WarmCounts struct{ Loaded, Skipped, Failed int }

// Warmer is one call of Cache.Warm. It loads a batch while the one before is being stored, so
// that the origin, this process and Redis need not wait for each other. One goroutine uses it.
type Warmer[K comparable, V any] struct {
	Cache *Cache[K, V]
	// Progress is told the totals after each batch, in the order of the batches.
	Progress func(WarmCounts)

	Totals WarmCounts
	// Failure is the error of one of the keys that failed.
	Failure error

	running  <-chan warmed // the last batch, or nil once it has been counted
	lastKeys []K           // of that batch
}

// warmed is the outcome of one batch.
type warmed struct {
	WarmCounts
	failure error // of one key
	fatal   error // there is no point in going on to other keys
}

// Add starts on a batch, which it keeps, and waits for the one before. It returns an error if
// there is no point in going on. In any case Finish must follow.
func (w *Warmer[K, V]) Add(ctx context.Context, keys []K) error {
	// A key in both batches would make one wait for the other's load, and fail at WaitTimeout.
	if !w.hasRoomForTwo() || shareAKey(w.lastKeys, keys) {
		if err := w.Finish(); err != nil {
			return err
		}
	}
	previous, next := w.running, make(chan warmed, 1)
	w.running, w.lastKeys = next, keys
	w.Cache.Group.Go(func() { next <- w.Cache.warm(ctx, keys) })
	return w.count(previous)
}

// hasRoomForTwo is false for a batch whose keys each take a call, since that alone fills the
// share of the origin that a warm-up may have.
func (w *Warmer[K, V]) hasRoomForTwo() bool {
	o := w.Cache.Origin
	return w.Cache.LoadsMany && !o.KeepApart.Load() && o.Width(true) >= 2 && !o.Busy()
}

func shareAKey[K comparable](a, b []K) bool {
	inA := make(map[K]bool, len(a))
	for _, key := range a {
		inA[key] = true
	}
	return slices.ContainsFunc(b, func(key K) bool { return inA[key] })
}

// Finish waits for the last batch. Its error is like that of Add.
func (w *Warmer[K, V]) Finish() error {
	last := w.running
	w.running = nil
	return w.count(last)
}

// count waits for a batch, which may be nil.
func (w *Warmer[K, V]) count(batch <-chan warmed) error {
	if batch == nil {
		return nil
	}
	outcome := <-batch
	w.Totals.Loaded += outcome.Loaded
	w.Totals.Skipped += outcome.Skipped
	w.Totals.Failed += outcome.Failed
	w.Failure = cmp.Or(outcome.failure, w.Failure)
	w.Progress(w.Totals)
	return outcome.fatal
}

// warm loads the keys that are not fresh in Redis.
func (c *Cache[K, V]) warm(ctx context.Context, keys []K) (outcome warmed) {
	const overloadPause = 100 * time.Millisecond
	for len(keys) > 0 {
		requests := c.Read(ctx, keys, tier.Need{Freshness: tier.Fresh, InRedis: true, LowPriority: true})
		keys = nil
		for i := range requests {
			switch r := &requests[i]; {
			case r.Err == nil && r.Source == tier.FromOrigin:
				outcome.Loaded++
			case r.Err == nil:
				outcome.Skipped++
			case errors.Is(r.Err, origin.ErrOverloaded):
				keys = append(keys, r.Key)
			case errors.Is(r.Err, tier.ErrNoRedis), errors.Is(r.Err, health.ErrBreakerOpen), errors.Is(r.Err, origin.ErrDegraded):
				outcome.Failed++
				outcome.fatal = r.Err
			default:
				outcome.Failed++
				outcome.failure = r.Err
			}
		}
		if outcome.fatal == nil && len(keys) > 0 {
			clock.Sleep(ctx, overloadPause)
		}
		if outcome.fatal != nil || ctx.Err() != nil {
			break
		}
	}
	outcome.fatal = cmp.Or(context.Cause(c.Life), ctx.Err(), outcome.fatal)
	return outcome
}
