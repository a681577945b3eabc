package tier

import (
	"sync/atomic"
	"time"
	"unsafe"

	"github.com/seawall/seawall/internal/backend"
	"github.com/seawall/seawall/internal/clock"
	"github.com/seawall/seawall/internal/coherence/changes"
	"github.com/seawall/seawall/internal/coherence/control"
	"github.com/seawall/seawall/internal/format/keys"
	"github.com/seawall/seawall/internal/spawn"
	"github.com/seawall/seawall/internal/tier/local"
)

// LocalConfig describes the local tier.
type LocalConfig struct {
	Disabled    bool
	MaxEntries  int
	MaxBytes    int64
	TTL, MaxLag time.Duration
	Clock       *clock.Clock
	Group       *spawn.Group
	View        *control.View
	Tracker     *changes.Tracker
	Undelivered changes.Undelivered
}

// Local is the tier of items in this process. It decides which of them are still
// valid. It is safe for concurrent use.
type Local[K comparable, V any] struct {
	// Written once.
	items  *local.Tier[Item[K, V]] // nil if disabled
	keys   *keys.Codec[K]
	config LocalConfig

	lifetimes atomic.Pointer[Lifetimes]
	changes   recentChanges
	prunings  atomic.Int32 // calls of Prune that have not been dealt with
}

// NewLocal returns a tier that needs SetLifetimes before its first use.
func NewLocal[K comparable, V any](codec *keys.Codec[K], config LocalConfig) (l *Local[K, V], err error) {
	l = &Local[K, V]{keys: codec, config: config}
	if !config.Disabled {
		l.items, err = local.New(config.MaxEntries, config.MaxBytes, func(it *Item[K, V]) int { return int(it.size) }, (*Item[K, V]).retire)
	}
	return l, err
}

// Lifetimes returns those in force.
func (l *Local[K, V]) Lifetimes() *Lifetimes { return l.lifetimes.Load() }

// SetLifetimes also applies to the items that are already here.
func (l *Local[K, V]) SetLifetimes(lifetimes Lifetimes) {
	l.lifetimes.Store(&lifetimes)
	l.config.View.Touch()
}

// Enabled reports whether the tier holds anything.
func (l *Local[K, V]) Enabled() bool { return l.items != nil }

// Trusted reports whether the tier is enabled and has heard of recent invalidations.
func (l *Local[K, V]) Trusted(now clock.Time) bool { return l.Enabled() && l.config.View.Trusted(now) }

// Hit is the fast form of Answer for a plain Get. It returns the key's value if that
// is fresh and needs no refresh, and otherwise nil.
func (l *Local[K, V]) Hit(key K, hash uint64, now clock.Time) *Item[K, V] {
	// Trust comes first. Read after the lookup, it might have been granted by the
	// very records that dropped the item.
	view := l.config.View
	if !view.Trusted(now) {
		return nil
	}
	it := l.items.Guess(hash)
	if it == nil || it.key != key {
		it = l.items.Get(hash)
	}
	if it == nil || it.checkedVersion.Load() != view.Version() || int64(now) >= it.plainHitUntil.Load() || it.key != key {
		return nil
	}
	if int64(now) >= it.touchAt.Load() {
		l.touch(it, hash, now)
	}
	return it
}

// Answer answers the requests for which the tier has a usable item.
func (l *Local[K, V]) Answer(requests []Request[K, V]) {
	for i := range requests {
		if r := &requests[i]; l.Enabled() && !r.Answered() && !r.InRedis {
			now := r.Start
			if r.Flights > 0 {
				now = l.config.Clock.Now()
			}
			r.Offer(l.Usable(r.Key, r.ID.Hash, now), FromLocal, now)
		}
	}
}

// Usable returns the key's item if no invalidation older than MaxLag can have missed
// it: the log is trusted, or the load itself is more recent.
func (l *Local[K, V]) Usable(key K, hash uint64, now clock.Time) *Item[K, V] {
	trusted := l.config.View.Trusted(now)
	it := l.Lookup(key, hash)
	if it == nil || now >= it.keepUntil || !trusted && now.Sub(it.CertainAt()) >= l.config.MaxLag {
		return nil
	}
	if int64(now) >= it.touchAt.Load() {
		l.touch(it, hash, now)
	}
	return it
}

// Lookup returns the key's item, unless this instance knows that it is invalid.
func (l *Local[K, V]) Lookup(key K, hash uint64) *Item[K, V] {
	it := l.items.Guess(hash)
	if it == nil || it.key != key {
		it = l.items.Get(hash)
	}
	if it == nil || !l.keys.Same(it.key, key) || !l.valid(it) {
		return nil
	}
	return it
}

// touch reports a hit to the eviction policy, at most every 20 ms for an item. One that
// is read more often is in no danger, and the reports would cost more than its hits.
func (l *Local[K, V]) touch(it *Item[K, V], hash uint64, now clock.Time) {
	it.touchAt.Store(int64(now.Add(20 * time.Millisecond)))
	l.items.Touch(hash)
}

// valid reports whether no Clear, tag, change of a part or break in the log has reached an item.
func (l *Local[K, V]) valid(it *Item[K, V]) bool {
	view := l.config.View
	checked := it.checkedVersion.Load()
	if checked == retired || it.watch().Ended() {
		return false
	}
	version := view.Version()
	if checked == version {
		return true
	}
	if it.generation != view.Generation() {
		return false
	}
	// Only one reader at a time records its check. Otherwise:
	//
	//	A: computes the deadline under the old TTL
	//	B: stores the deadline under the new TTL
	//	A: stores its deadline, and the old version
	//	B: stores the new version, which now vouches for the old deadline
	mayRecord := checked != recording && it.checkedVersion.CompareAndSwap(checked, recording)
	if mayRecord {
		if !it.Absent && !it.FromStale {
			it.plainHitUntil.Store(int64(min(it.keepUntil, it.earlyFrom(l.Lifetimes()))))
		}
		it.checkedVersion.CompareAndSwap(recording, version)
	}
	return true
}

// FillToken is taken before Redis is asked. It lets the reply into the local tier,
// unless an invalidation has come in between.
type FillToken struct {
	key        local.FillToken
	generation uint32
}

// Keep offers an item, which is not yet shared, to the tier until limit at the latest.
// checked is nil if it has neither tags nor parts.
func (l *Local[K, V]) Keep(it *Item[K, V], checked *changes.Value, id backend.Key, token FillToken, now, limit clock.Time) {
	if !l.Enabled() {
		return
	}
	const tierOverhead = 80
	it.size += uint32(unsafe.Sizeof(*it)) + tierOverhead + uint32(len(id.Name)) // the name is longer than the key
	it.keepUntil, it.generation = min(limit, now.Add(l.Lifetimes().jittered(l.config.TTL))), token.generation
	it.mayLag = limit != clock.Never && l.loadedSoonAfterChange(it, id.Hash)
	if checked != nil {
		watch := l.config.Tracker.Watch(*checked, l.items, id.Hash)
		if watch == nil {
			return
		}
		it.grow(watch.Size()).watch = watch
	}
	filled := l.valid(it) && l.items.Fill(id.Hash, token.key, it, func(old *Item[K, V]) bool {
		return old.LoadedAt > it.LoadedAt && old.key == it.key && now < old.keepUntil && l.valid(old)
	})
	if !filled {
		it.watch().Stop()
	}
}

// Drop removes a key's item, and voids its fill tokens.
func (l *Local[K, V]) Drop(hash uint64) {
	if l.Lifetimes().ReplicaLag > 0 {
		l.changes.ofKey(hash).note(l.config.Clock.Now())
	}
	l.items.Drop(hash)
}

// DropAll is Drop for every item.
func (l *Local[K, V]) DropAll() {
	l.changes.ofAll.note(l.config.Clock.Now())
	l.config.View.Forget()
}

// Len returns about how many items there are.
func (l *Local[K, V]) Len() int { return l.items.Len() }

// Prune frees the items of earlier generations, in the background. They are already
// invalid, so nobody needs to wait for that.
func (l *Local[K, V]) Prune() {
	calls := l.prunings.Add(1)
	if calls > 1 {
		return
	}
	l.config.Group.Go(func() {
		for asked := l.prunings.Load(); asked > 0; asked = l.prunings.Add(-asked) {
			l.items.Prune(func(it *Item[K, V]) bool { return it.generation != l.config.View.Generation() })
		}
	})
}

// Close empties the tier for good.
func (l *Local[K, V]) Close() {
	l.config.View.Trust(0)
	l.config.View.Forget()
	l.items.Prune(func(*Item[K, V]) bool { return true })
}
