package seawall

import (
	"fmt"
	"maps"
	"slices"
	"sync"
	"time"

	"github.com/seawall/seawall/internal/clock"
)

// HotKey is a key and an estimate of its recent reads on this instance.
type HotKey[K comparable] struct {
	Key       K
	PerSecond float64
}

// HotKeys returns up to n of the keys read most on this instance, hottest first.
// Every read counts, local hits too, and fades with a half-life of ten seconds.
func (c *Cache[K, V]) HotKeys(n int) []HotKey[K] {
	var hot []HotKey[K]
	for _, top := range c.hot.Top(max(n, 0)) {
		hot = append(hot, HotKey[K](top))
	}
	return hot
}

const maxPins = 100_000

// pinSet holds the keys that are kept warm.
type pinSet[K comparable] struct {
	started sync.Once
	changed clock.Signal // written by started

	mu   sync.Mutex // guards keys
	keys map[K]uint64
}

// Pin has keys loaded now, and refreshed in the last quarter of each lifetime
// whether or not they are read. However many instances pin a key, one loads it.
// A cache can have 100,000 pinned keys.
func (c *Cache[K, V]) Pin(keys ...K) error {
	if c.store.closed() {
		return ErrClosed
	}
	p := &c.pins
	p.mu.Lock()
	defer p.mu.Unlock()
	added := map[K]uint64{}
	for _, key := range keys {
		if _, err := c.keys.Encode(key); err != nil {
			return err
		}
		if _, pinned := p.keys[key]; !pinned {
			added[key], _ = c.keys.Hash(key)
		}
		if len(p.keys)+len(added) > maxPins {
			return c.wrap(fmt.Errorf("more than %d keys would be pinned", maxPins))
		}
	}
	if p.keys == nil {
		p.keys = map[K]uint64{}
	}
	maps.Copy(p.keys, added)
	c.keepWarm()
	p.changed.Raise()
	return nil
}

// Unpin undoes Pin. The values stay until they expire.
func (c *Cache[K, V]) Unpin(keys ...K) {
	c.pins.mu.Lock()
	defer c.pins.mu.Unlock()
	for _, key := range keys {
		delete(c.pins.keys, key)
	}
}

// keepWarm starts the goroutine that refreshes pinned and hot keys.
func (c *Cache[K, V]) keepWarm() {
	c.pins.started.Do(func() {
		c.pins.changed = clock.NewSignal()
		c.store.group.Go(func() {
			for !c.store.closed() {
				c.queueDueKeys()
				timer := time.NewTimer(min(max(c.rules.Load().TTL/16, 5*time.Millisecond), time.Second))
				select {
				case <-timer.C:
				case <-c.pins.changed:
				case <-c.store.ctx.Done():
				}
				timer.Stop()
			}
		})
	})
}

// queueDueKeys queues a refresh of each pinned or hot key that is missing or near
// expiry. It leaves half of the queue to the refreshes that readers ask for.
func (c *Cache[K, V]) queueDueKeys() {
	wanted := map[K]uint64{}
	c.pins.mu.Lock()
	maps.Copy(wanted, c.pins.keys)
	c.pins.mu.Unlock()
	for _, hot := range c.HotKeys(c.config.RefreshHottest) {
		wanted[hot.Key], _ = c.keys.Hash(hot.Key)
	}

	now, renewal := c.clock.Now(), need{purpose: renewing}
	var unknown []request[K, V]
	for key, hash := range wanted {
		if !c.suffices(c.usableLocal(key, hash, now), renewal, now, now) {
			unknown = append(unknown, c.newRequest(key, renewal, now))
		}
	}
	for chunk := range slices.Chunk(unknown, maxQueuedRefreshes/4) {
		for _, r := range c.askRedisMany(c.store.ctx, c.askFilterMany(c.store.ctx, pointersTo(chunk))) {
			if c.refreshes.len() >= maxQueuedRefreshes/2 {
				return
			}
			if r.looked {
				c.queueRefresh(r.key, r.id.Hash)
			}
		}
	}
}
