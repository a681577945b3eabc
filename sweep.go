package seawall

import (
	"context"
	"fmt"
	"time"

	"github.com/seawall/seawall/internal/backend"
	"github.com/seawall/seawall/internal/clock"
	"github.com/seawall/seawall/internal/sweep"
)

// Sweep removes from Redis the values that have no expiry, because of a Forever
// window, and were last loaded longer ago than age. It returns how many. It never
// removes one that is being loaded, and scans all of Redis, so call it rarely.
func (c *Cache[K, V]) Sweep(ctx context.Context, age time.Duration) (int, error) {
	if c.store.closed() {
		return 0, ErrClosed
	}
	if age <= 0 {
		return 0, c.wrap(fmt.Errorf("the age to sweep is %v, and must be positive", age))
	}
	removed, err := sweep.Run(ctx, c.store.backend, c.prefix, sweep.Abandoned(age), nil)
	if err != nil {
		return removed, c.wrap(err)
	}
	return removed, nil
}

// reclaimSoon has the entries that a Clear made invalid removed. Each cache has
// at most one goroutine for that, which a later Clear sends round again.
func (s *Store) reclaimSoon(cache string) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if _, running := s.reclaims[cache]; !running {
		s.group.Go(func() { s.reclaim(cache) })
	}
	s.reclaims[cache] = true
}

func (s *Store) reclaim(cache string) {
	const firstPause, lastPause = time.Second, 5 * time.Minute
	for failed, pause := false, firstPause; ; clock.Sleep(s.ctx, pause) {
		s.mu.Lock()
		if !failed && !s.reclaims[cache] || s.closed() {
			delete(s.reclaims, cache)
			s.mu.Unlock()
			return
		}
		s.reclaims[cache] = false
		s.mu.Unlock()

		if failed = s.sweepCleared(cache) != nil; failed {
			pause = min(2*pause, lastPause)
		} else {
			pause = firstPause
		}
	}
}

func (s *Store) sweepCleared(cache string) error {
	status, err := s.backend.Check(s.ctx, backend.Check{Caches: []string{cache}})
	if err != nil {
		return err
	}
	yield := func(int, int) { clock.Sleep(s.ctx, time.Millisecond) }
	_, err = sweep.Run(s.ctx, s.backend, backend.EntryPrefix(s.config.Prefix, cache), sweep.Cleared(status.Caches[0].Control.Floor), yield)
	return err
}

// pruneSoon frees the local items of earlier generations. They are already invalid,
// so the log's follower need not wait for that.
func (c *Cache[K, V]) pruneSoon() {
	if c.prunings.Add(1) > 1 {
		return
	}
	c.store.group.Go(func() {
		for asked := c.prunings.Load(); asked > 0; asked = c.prunings.Add(-asked) {
			c.local.Prune(func(it *item[K, V]) bool { return it.generation != c.view.Generation() })
		}
	})
}
