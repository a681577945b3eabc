package seawall

import (
	"math"
	"math/rand/v2"

	"github.com/seawall/seawall/internal/backend"
	"github.com/seawall/seawall/internal/clock"
)

// purpose is why a key is being read.
type purpose uint8

const (
	reading   purpose = iota // a caller wants the value
	warming                  // Warm wants a fresh one stored
	renewing                 // a background refresh wants one that is not near expiry
	reloading                // Refresh wants one loaded after it was called
	auditing                 // an audit wants what the origin says, and stores nothing
)

// need says which values will do.
type need struct {
	FetchOptions
	purpose purpose
}

// request is one read of one key. It belongs to the goroutine that makes it.
type request[K comparable, V any] struct {
	key   K
	id    backend.Key // the Name is filled in once Redis is needed
	need  need
	start clock.Time

	// On the way to the origin.
	tick      uint64 // the cache's, after the read began
	seen      string // the entry, if looked is set
	looked    bool
	blind     bool // it chose not to look
	rounds    uint8
	waitUntil clock.Time

	// The answer. With neither item nor err, the Bloom filter denied the key.
	// Until there is an answer, item is the value in seen.
	item       *item[K, V]
	err        error
	source     Source
	answeredAt clock.Time
	stale      bool
	private    bool // nobody else has the item
	missed     bool // it loaded, or waited for a load
}

func (c *Cache[K, V]) newRequest(key K, n need, now clock.Time) request[K, V] {
	hash, _ := c.keys.Hash(key) // name reports a key that cannot be encoded
	return request[K, V]{key: key, id: backend.Key{Hash: hash}, need: n, start: now}
}

// name fills in the entry's name, and reports false if that answers the request
// with an error.
func (c *Cache[K, V]) name(r *request[K, V]) bool {
	if r.id.Name != "" {
		return true
	}
	var buffer [128]byte
	name, err := c.keys.Append(append(buffer[:0], c.prefix...), r.key)
	r.id.Name, r.err = string(name), err
	return err == nil
}

// meets reports whether an item satisfies the options of a read begun at start.
func (c *Cache[K, V]) meets(it *item[K, V], n need, start clock.Time) bool {
	if n.MaxAge > 0 && start.Sub(it.loadedAt) > n.MaxAge {
		return false
	}
	return c.hasVersion(it, n.MinVersion)
}

// suffices reports whether a cached item, which may be nil, answers a read now.
func (c *Cache[K, V]) suffices(it *item[K, V], n need, start, now clock.Time) bool {
	if it == nil || !c.meets(it, n, start) {
		return false
	}
	switch r := c.rules.Load(); n.purpose {
	case reading:
		return it.within(r, r.StaleWhileRevalidate, now)
	case warming:
		return it.within(r, 0, now)
	case renewing:
		return now < it.dueFrom(r)
	}
	return false
}

// serve answers the request with a cached item if that suffices, and asks for a
// refresh if the item is stale or is drawn for an early one.
func (c *Cache[K, V]) serve(r *request[K, V], it *item[K, V], source Source, now clock.Time) bool {
	if !c.suffices(it, r.need, r.start, now) {
		return false
	}
	r.item, r.source, r.answeredAt = it, source, now
	rules := c.rules.Load()
	if r.need.purpose != reading || now < it.earlyFrom(rules) {
		return true
	}
	left := it.freshUntil(rules).Sub(now)
	if r.stale = left <= 0; r.stale || rand.Float64() < math.Exp(-float64(left)/float64(it.earlyScale(rules))) {
		if c.refreshSoon(it, r.id.Hash, now) && r.stale {
			c.counts.logicalExpiries.Add(1)
		}
	}
	return true
}
