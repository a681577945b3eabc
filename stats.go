package seawall

import (
	"slices"
	"sync/atomic"
	"time"
)

// Stats are one cache's figures on this instance. Counts run from New.
type Stats struct {
	// Each read of a key is exactly one of these four.
	LocalHits    uint64
	RedisHits    uint64
	Misses       uint64 // it loaded, waited for a load, or failed
	BloomDenials uint64

	NegativeHits    uint64 // hits on remembered absence
	StaleAnswers    uint64 // reads answered from a stale window
	LogicalExpiries uint64 // stale values whose reading started a refresh
	Fallbacks       uint64
	Unreadable      uint64 // entries in Redis that could not be decoded

	Loads      uint64 // calls of the loader, for any reason
	LoadErrors uint64 // those in which a key failed
	LoadTime   Histogram

	Refreshes        uint64 // keys refreshed in the background
	RefreshErrors    uint64
	RefreshesDropped uint64 // because the queue was full

	LeaseWaits   uint64 // waits for a lease that was held
	LeasesLost   uint64 // loads not stored, after an invalidation, eviction or takeover
	WaitTimeouts uint64
	Rejections   uint64 // loads refused: overload, breaker, back-off or degrade switch

	Audits          uint64 // loads made to check the cache
	AuditMismatches uint64

	// The rest is the state now.
	LocalEntries         int
	RunningLoads         int
	QueuedLoads          int
	Breaker              string // the origin's: "closed", "open" or "half-open"
	Degraded             bool
	PendingInvalidations int
	Bloom                *BloomStats // nil without a filter
}

// BloomStats describe this instance's copy of the Bloom filter.
type BloomStats struct {
	Ready    bool    // if not, every key is admitted
	Fill     float64 // the share of bits that are set: about half at capacity
	Keys     int     // an estimate from Fill
	Capacity int
}

// Histogram counts durations.
type Histogram struct {
	Count uint64
	Sum   time.Duration
	// Buckets rise. Each counts all durations up to its bound.
	Buckets []Bucket
}

// Bucket is one step of a Histogram.
type Bucket struct {
	UpTo  time.Duration
	Count uint64
}

// StoreStats are the figures of one instance.
type StoreStats struct {
	Caches map[string]Stats
	// PendingInvalidations includes those of Invalidators.
	PendingInvalidations int
	// LogLag is how long ago this instance was last known to have applied the whole
	// log. It is normally below a quarter of MaxLag, and zero without a cache.
	LogLag time.Duration
	// RedisBreakers says, by address, whether a node is being left alone after a failure.
	RedisBreakers map[string]bool
}

// The counters that every read touches.
const (
	localHit = iota
	redisHit
	miss
	bloomDenial
	negativeHit
	staleAnswer
)

var loadBounds = [...]time.Duration{
	time.Millisecond, 2500 * time.Microsecond, 5 * time.Millisecond, 10 * time.Millisecond, 25 * time.Millisecond,
	50 * time.Millisecond, 100 * time.Millisecond, 250 * time.Millisecond, 500 * time.Millisecond,
	time.Second, 2500 * time.Millisecond, 5 * time.Second, 10 * time.Second,
}

// counts are the counters off the path of a hit.
type counts struct {
	logicalExpiries, fallbacks, unreadable           atomic.Uint64
	loadErrors, loadNanos                            atomic.Uint64
	refreshes, refreshErrors, refreshesDropped       atomic.Uint64
	leaseWaits, leasesLost, waitTimeouts, rejections atomic.Uint64
	audits, auditMismatches                          atomic.Uint64
	loads                                            [len(loadBounds) + 1]atomic.Uint64 // by duration
}

func (c *counts) noteLoad(took time.Duration, keys, failed int, background bool) {
	bucket, _ := slices.BinarySearch(loadBounds[:], took)
	c.loads[bucket].Add(1)
	c.loadNanos.Add(uint64(took))
	if failed > 0 {
		c.loadErrors.Add(1)
	}
	if background {
		c.refreshes.Add(uint64(keys - failed))
		c.refreshErrors.Add(uint64(failed))
	}
}

// count notes a read, and now and then samples it for hot keys or for an audit.
func (c *Cache[K, V]) count(kind int, hash uint64, key K) {
	n := c.reads.Add(kind)
	if c.hot.Due(n) {
		c.hot.Add(hash, key)
	}
	if n*0x9E3779B97F4A7C15 < c.auditBelow && kind != miss { // the product is evenly spread
		c.auditSoon(key)
	}
}

// account counts an answered request.
func (c *Cache[K, V]) account(r *request[K, V]) {
	kind := redisHit
	switch {
	case r.err != nil && !r.missed:
		return // it was never a read
	case r.missed:
		kind = miss
	case r.item == nil:
		kind = bloomDenial
	case r.source == SourceLocal:
		kind = localHit
	}
	c.count(kind, r.id.Hash, r.key)
	if r.stale {
		c.reads.Add(staleAnswer)
	} else if kind <= redisHit && r.item.absent {
		c.reads.Add(negativeHit)
	}
}

// Stats returns the cache's figures.
func (c *Cache[K, V]) Stats() Stats {
	n, origin := &c.counts, c.guard.State()
	s := Stats{
		LocalHits: c.reads.Sum(localHit), RedisHits: c.reads.Sum(redisHit), Misses: c.reads.Sum(miss),
		BloomDenials: c.reads.Sum(bloomDenial), NegativeHits: c.reads.Sum(negativeHit), StaleAnswers: c.reads.Sum(staleAnswer),
		LogicalExpiries: n.logicalExpiries.Load(), Fallbacks: n.fallbacks.Load(), Unreadable: n.unreadable.Load(),
		LoadErrors: n.loadErrors.Load(), LoadTime: Histogram{Sum: time.Duration(n.loadNanos.Load())},
		Refreshes: n.refreshes.Load(), RefreshErrors: n.refreshErrors.Load(), RefreshesDropped: n.refreshesDropped.Load(),
		LeaseWaits: n.leaseWaits.Load(), LeasesLost: n.leasesLost.Load(), WaitTimeouts: n.waitTimeouts.Load(),
		Rejections: n.rejections.Load(), Audits: n.audits.Load(), AuditMismatches: n.auditMismatches.Load(),
		LocalEntries: c.local.Len(), RunningLoads: origin.Running, QueuedLoads: origin.Queued, Breaker: origin.Breaker,
		Degraded: c.rules.Load().degraded, PendingInvalidations: c.writes.channel.Pending(),
	}
	for i := range n.loads {
		if s.Loads += n.loads[i].Load(); i < len(loadBounds) {
			s.LoadTime.Buckets = append(s.LoadTime.Buckets, Bucket{loadBounds[i], s.Loads})
		}
	}
	s.LoadTime.Count = s.Loads
	if c.filter != nil {
		s.Bloom = &BloomStats{Capacity: c.config.Bloom.Capacity}
		s.Bloom.Ready, s.Bloom.Fill, s.Bloom.Keys = c.filter.Fill()
	}
	return s
}

// Stats returns the figures of the store and of each of its caches.
func (s *Store) Stats() StoreStats {
	stats := StoreStats{Caches: map[string]Stats{}, PendingInvalidations: s.writer.Pending(), RedisBreakers: s.backend.Breakers()}
	for name, cache := range s.members() {
		stats.Caches[name], stats.LogLag = cache.Stats(), s.follower.Lag()
	}
	return stats
}
