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
func (s *Store) reclaimSoon(cache string, position uint64) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.reclaims[cache] == 0 {
		s.group.Go(func() { s.reclaim(cache) })
	}
	s.reclaims[cache] = position
}

func (s *Store) reclaim(cache string) {
	const pagePause, roundPause = time.Millisecond, time.Second
	for done := uint64(0); ; {
		s.mu.Lock()
		position := s.reclaims[cache]
		if position == done || s.closed() {
			delete(s.reclaims, cache)
			s.mu.Unlock()
			return
		}
		s.mu.Unlock()

		prefix := backend.EntryPrefix(s.config.Prefix, cache)
		_, err := sweep.Run(s.ctx, s.backend, prefix, sweep.Cleared(position), func(int, int) { clock.Sleep(s.ctx, pagePause) })
		if err == nil {
			done = position
		}
		clock.Sleep(s.ctx, roundPause)
	}
}
