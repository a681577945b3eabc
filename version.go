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
	err   error
}

func (t *futileVersions) recall(hash, version uint64, now clock.Time) error {
	t.mu.Lock()
	defer t.mu.Unlock()
	if f := t.byHash[hash]; f.err != nil && now < f.until && version >= f.from {
		return f.err
	}
	return nil
}

func (t *futileVersions) forget(hashes []uint64) {
	t.mu.Lock()
	defer t.mu.Unlock()
	for i := 0; i < len(hashes) && len(t.byHash) > 0; i++ {
		delete(t.byHash, hashes[i])
	}
}

// noteFutile returns the error for a load that fell short of MinVersion. A lower
// version gets one more try, so that one wild request does not block honest ones.
func (c *Cache[K, V]) noteFutile(r *request[K, V], loaded *item[K, V], now clock.Time) error {
	next := futility{from: r.need.MinVersion, until: now.Add(futileFor), err: ErrNotFound}
	if !loaded.absent {
		next.err = c.unavailable(fmt.Errorf("%w: it has %d", ErrVersionUnmet, c.config.VersionOf(loaded.value)))
	}
	t := &c.futile
	t.mu.Lock()
	defer t.mu.Unlock()
	if old := t.byHash[r.id.Hash]; old.err != nil && now < old.until && old.from != next.from {
		next.from = 0
	}
	if t.byHash == nil || len(t.byHash) == maxFutile {
		t.byHash = map[uint64]futility{}
	}
	t.byHash[r.id.Hash] = next
	return next.err
}

// checkVersion refuses a loaded value that is older than one still in use.
func (c *Cache[K, V]) checkVersion(loaded, old *item[K, V]) error {
	rules := c.rules.Load()
	if c.config.VersionOf == nil || old == nil || old.absent || !old.within(rules, rules.staleWindow(), c.clock.Now()) {
		return nil
	}
	if got, stored := c.config.VersionOf(loaded.value), c.config.VersionOf(old.value); got < stored {
		return fmt.Errorf("%w: it has %d, and %d is stored", ErrVersionUnmet, got, stored)
	}
	return nil
}
