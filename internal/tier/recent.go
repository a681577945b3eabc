package tier

import (
	"sync/atomic"
	"time"
)

const (
	// coldAfter is how many reads in a row must find no entry for the cache to be cold.
	coldAfter = 8
	// A hit costs about this much more when it is read by the step that takes a lease.
	extraPerHit, extraPerByte = 60 * time.Microsecond, 2 * time.Nanosecond
	// maxExtra bounds what is spent on such hits after one miss.
	maxExtra = 10 * time.Millisecond
)

// recentReads predicts misses from a cache's latest reads of Redis. Asking for the lease without
// reading first saves a miss one round trip, and costs a hit some processor time.
//
// It is safe for concurrent use. Its counters stop at their bounds, so a cache that only hits or
// only misses does not write them. A lost update does no harm.
type recentReads struct {
	missesInARow atomic.Int32
	extra        atomic.Int64 // for the hits since the last miss, had they all asked for the lease
	lastSize     atomic.Int64 // of the last hit that was counted, a guess at the next
}

// add takes in a read that found an entry of a size, or zero for none.
func (r *recentReads) add(size int) {
	misses, extra := r.missesInARow.Load(), time.Duration(r.extra.Load())
	switch {
	case size == 0 && misses < coldAfter:
		r.missesInARow.Store(misses + 1)
		r.extra.Store(0)
	case size > 0 && (misses > 0 || extra < maxExtra):
		r.missesInARow.Store(0)
		r.extra.Store(int64(extra + extraFor(int64(size))))
		r.lastSize.Store(int64(size))
	}
}

func extraFor(size int64) time.Duration { return extraPerHit + time.Duration(size)*extraPerByte }

func (r *recentReads) cold() bool { return r.missesInARow.Load() >= coldAfter }

// worthTrying reports whether misses are frequent enough for a round trip of this length: with one
// more, the hits since the last miss would have cost less than a miss saves.
func (r *recentReads) worthTrying(link interface{ RoundTrip() time.Duration }) bool {
	extra := time.Duration(r.extra.Load()) + extraFor(r.lastSize.Load())
	return extra < maxExtra && extra < link.RoundTrip()
}
