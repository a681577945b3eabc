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

const (
	maxPins = 100_000
	// longestRest is how soon the eviction of a pinned key is noticed.
	longestRest = time.Minute
)

// pinSet holds the keys that are kept warm.
type pinSet[K comparable] struct {
	started sync.Once
	changed clock.Signal // written once

	mu   sync.Mutex // guards the rest
	keys map[K]uint64
	// resting says, by hash, until when Redis is known to have a value that is not
	// due. It spares keys that the local tier has no room for a read on every round.
	resting map[uint64]clock.Time
	version uint64 // the view's, for which resting holds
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
		c.store.group.Go(func() {
			for !c.store.closed() {
				c.queueDueKeys()
				clock.Nap(c.store.ctx, min(max(c.rules.Load().TTL/16, 5*time.Millisecond), time.Second), c.pins.changed)
			}
		})
	})
}

// queueDueKeys queues a refresh of each pinned or hot key that is missing or near
// expiry. It leaves half of the queue to the refreshes that readers ask for.
func (c *Cache[K, V]) queueDueKeys() {
	wanted := map[K]uint64{}
	for _, hot := range c.HotKeys(c.config.RefreshHottest) {
		wanted[hot.Key], _ = c.keys.Hash(hot.Key)
	}
	p, now, version, renewal := &c.pins, c.clock.Now(), c.view.Version(), need{purpose: renewing}
	p.mu.Lock()
	maps.Copy(wanted, p.keys)
	maps.DeleteFunc(p.resting, func(_ uint64, until clock.Time) bool { return now >= until || version != p.version })
	maps.DeleteFunc(wanted, func(_ K, hash uint64) bool { return p.resting[hash] != 0 })
	p.version = version
	p.mu.Unlock()

	var unknown []request[K, V]
	for key, hash := range wanted {
		if !c.suffices(c.usableLocal(key, hash, now), renewal, now, now) {
			unknown = append(unknown, c.newRequest(key, renewal, now))
		}
	}
	for chunk := range slices.Chunk(unknown, maxQueuedRefreshes/4) {
		if c.refreshes.len() >= maxQueuedRefreshes/2 {
			return
		}
		p.mu.Lock()
		for i := range chunk { // a mark that has already lapsed, for a change during the read to remove
			p.resting[chunk[i].id.Hash] = now
		}
		p.mu.Unlock()
		for _, r := range c.askRedisMany(c.store.ctx, c.askFilterMany(c.store.ctx, pointersTo(chunk))) {
			if r.looked {
				c.queueRefresh(r.key, r.id.Hash)
			}
		}
		p.mu.Lock()
		for i := range chunk {
			if r := &chunk[i]; r.source == SourceRedis && p.resting[r.id.Hash] != 0 {
				p.resting[r.id.Hash] = min(r.item.dueFrom(c.rules.Load()), now.Add(longestRest))
			}
		}
		p.mu.Unlock()
	}
}

// rouse has changed keys looked at again.
func (p *pinSet[K]) rouse(hashes []uint64) {
	p.mu.Lock()
	defer p.mu.Unlock()
	for i := 0; i < len(hashes) && len(p.resting) > 0; i++ {
		delete(p.resting, hashes[i])
	}
}
