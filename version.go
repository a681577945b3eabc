package seawall

import (
	"fmt"
	"sync"
	"time"

	"github.com/seawall/seawall/internal/clock"
)

const (
	futileFor = time.Second
	maxFutile = 4096
)

// futileVersions remembers reloads that did not bring the version asked for, so
// that a client which keeps asking cannot hammer the origin.
type futileVersions struct {
	mu     sync.Mutex // guards byHash
	byHash map[uint64]futility
}

type futility struct {
	from  uint64 // the least version that is refused
	until clock.Time
}

// note remembers a futile reload. A lower version gets one more try, so that one
// wild request does not block honest ones.
func (t *futileVersions) note(hash, version uint64, now clock.Time) {
	t.mu.Lock()
	defer t.mu.Unlock()
	if old := t.byHash[hash]; now < old.until && old.from != version {
		version = 0
	}
	if t.byHash == nil || len(t.byHash) == maxFutile {
		t.byHash = map[uint64]futility{}
	}
	t.byHash[hash] = futility{version, now.Add(futileFor)}
}

// refuseVersion returns an error if a reload has just been futile. The error is
// about the value cached now, so any invalidation ends the refusal.
func (c *Cache[K, V]) refuseVersion(r *request[K, V]) error {
	now := c.clock.Now()
	c.futile.mu.Lock()
	f := c.futile.byHash[r.id.Hash]
	c.futile.mu.Unlock()
	it := r.item
	if !r.looked {
		it = c.usableLocal(r.key, r.id.Hash, now)
	}
	if now >= f.until || r.need.MinVersion < f.from || it == nil || c.hasVersion(it, r.need.MinVersion) || !it.within(c.rules.Load(), 0, now) {
		return nil
	}
	r.missed = true
	return c.tooOld(it)
}

func (c *Cache[K, V]) hasVersion(it *item[K, V], version uint64) bool {
	return version == 0 || !it.absent && it.extra.version >= version
}

// tooOld returns the error for an item that falls short of MinVersion.
func (c *Cache[K, V]) tooOld(it *item[K, V]) error {
	if it.absent {
		return ErrNotFound
	}
	return c.unavailable(fmt.Errorf("%w: it has %d", ErrVersionUnmet, it.extra.version))
}

// checkVersion refuses a loaded value that is older than one still in use.
func (c *Cache[K, V]) checkVersion(loaded, old *item[K, V]) error {
	rules := c.rules.Load()
	if c.config.VersionOf == nil || old == nil || old.absent || !old.within(rules, rules.staleWindow(), c.clock.Now()) {
		return nil
	}
	if got, stored := loaded.extra.version, old.extra.version; got < stored {
		return fmt.Errorf("%w: it has %d, and %d is stored", ErrVersionUnmet, got, stored)
	}
	return nil
}
