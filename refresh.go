package seawall

import (
	"context"
	"sync"
	"time"

	"github.com/seawall/seawall/internal/clock"
)

const (
	maxQueuedRefreshes = 4096
	refreshBatch       = 100
	// refreshRetry is how often the readers of one item ask for its refresh.
	refreshRetry = 50 * time.Millisecond
)

// refreshPool runs background refreshes on a few goroutines, which exist only
// while there is work.
type refreshPool[K comparable] struct {
	mu      sync.Mutex // guards the rest
	queue   []K
	tasks   map[uint64]struct{} // queued or running, by hash
	workers int
}

func (p *refreshPool[K]) len() int {
	p.mu.Lock()
	defer p.mu.Unlock()
	return len(p.queue)
}

// refreshSoon asks for an item's refresh, and reports whether that made a new task.
func (c *Cache[K, V]) refreshSoon(it *item[K, V], hash uint64, now clock.Time) bool {
	next := it.nextRefresh.Load()
	return int64(now) >= next && it.nextRefresh.CompareAndSwap(next, int64(now.Add(refreshRetry))) && c.queueRefresh(it.key, hash)
}

func (c *Cache[K, V]) queueRefresh(key K, hash uint64) bool {
	rules := c.rules.Load()
	if rules.degraded || c.guard.BackedOff(hash) != nil {
		return false
	}
	p := &c.refreshes
	p.mu.Lock()
	defer p.mu.Unlock()
	if _, queued := p.tasks[hash]; queued {
		return false
	}
	if len(p.queue) == maxQueuedRefreshes {
		c.counts.refreshesDropped.Add(1)
		return false
	}
	if p.tasks == nil {
		p.tasks = map[uint64]struct{}{}
	}
	p.tasks[hash], p.queue = struct{}{}, append(p.queue, key)
	if p.workers < rules.backgroundSlots() {
		p.workers++
		c.store.group.Go(c.runRefreshes)
	}
	return true
}

func (c *Cache[K, V]) runRefreshes() {
	p, size := &c.refreshes, 1
	if c.config.LoadMany != nil {
		size = refreshBatch
	}
	for requests := []request[K, V](nil); ; {
		p.mu.Lock()
		for i := range requests {
			delete(p.tasks, requests[i].id.Hash)
		}
		n := min(size, len(p.queue))
		keys := p.queue[:n:n]
		if p.queue = p.queue[n:]; n == 0 {
			p.queue = nil
			p.workers--
			p.mu.Unlock()
			return
		}
		p.mu.Unlock()
		requests = c.newRequests(keys, need{purpose: renewing})
		c.renewAll(requests)
	}
}

// renewAll runs flights for the keys that have none. Each looks at Redis first, so
// it loads only if no other instance has, or is about to.
func (c *Cache[K, V]) renewAll(requests []request[K, V]) {
	var t *team
	var led []*flight[K, V]
	for i := range requests {
		if r := &requests[i]; c.prepare(c.store.ctx, r) {
			if s := c.board(context.Background(), r, nil, &t); s.leads {
				led = append(led, s.flight)
			} else {
				s.flight.waiters.Add(-1)
			}
		}
	}
	if t != nil {
		t.batch = len(led) > 1
		c.fly(t, led)
	}
}
