// Package origin is the only way to a cache's loader, and the only owner of its slots.
//
// A load is a Job. Enter waits until it is about to run (admission.go), so that only such
// loads take leases. Run then hands its keys over and waits for their results (run.go). The
// keys of single reads gather and share a call (merge.go). Each call of the loader has a
// goroutine, which keeps a slot until the loader returns (call.go), so loaders that ignore
// their deadline are still capped. The number of slots follows the origin's latency
// (limit.go), and a loader that waits for another load lends it its slot (nested.go).
//
// One mutex guards all of it, and every change ends in dispatch, which starts whatever has
// become possible.
package origin

import (
	"context"
	"errors"
	"sync"
	"sync/atomic"
	"time"

	"github.com/seawall/seawall/internal/clock"
	"github.com/seawall/seawall/internal/origin/health"
	"github.com/seawall/seawall/internal/spawn"
)

var (
	// ErrOverloaded means that the limits left no room for a load in time.
	ErrOverloaded = errors.New("seawall: too many loads are waiting for the origin")
	// ErrDegraded means that the degrade switch is on.
	ErrDegraded = errors.New("seawall: the cache is degraded and does not load")
	// ErrLoaderExited means that the loader called runtime.Goexit.
	ErrLoaderExited = errors.New("the loader ended its goroutine")
	// ErrNotRun is no failure. The load was dropped or cancelled because its callers had left,
	// or it lost its turn. A caller who still wants the key starts again.
	ErrNotRun = errors.New("the load did not run")
)

// Key is what the loader is asked for.
type Key interface {
	Hash() uint64
	// LoadedBefore reports whether the key is known to have had a value.
	LoadedBefore() bool
}

// Blame says what a load's error speaks of.
type Blame uint8

// The possible causes of an error.
const (
	Unknown  Blame = iota
	OnKey          // the origin is well
	OnOrigin       // no other key would have loaded either
	OnCaller       // the origin is well, and another caller's loader may succeed
)

// Result is what the origin said of one key.
type Result[R any] struct {
	Value R
	Err   error
	Blame Blame
	// Collateral says that another key of the same call may have caused Err.
	Collateral bool
	// RetryAfter is how long the key is backed off after Err.
	RetryAfter time.Duration
}

func (r Result[R]) failed() bool { return r.Err != nil && !errors.Is(r.Err, ErrNotRun) }

// Call describes a call of the loader.
type Call struct {
	Caller     context.Context // of the read that began it
	Background bool
	Batched    bool // prefer LoadMany, even for one key
	CallSite   bool // the caller runs a loader of its own: see callsite.go
	// Strangers says that its keys were not asked for together by one caller. The loader
	// may answer all of them with ErrNotRun and the blame OnKey, to have them asked for again.
	Strangers bool
}

// Loader returns a result for each key.
type Loader[K Key, R any] func(ctx context.Context, call Call, keys []K) []Result[R]

// Config describes an Origin.
type Config[K Key, R any] struct {
	// Load is nil if every job is a CallSite job.
	Load      Loader[K, R]
	LoadsMany bool // Load can take several keys
	Clock     *clock.Clock
	Life      context.Context // ends when the store closes
	Group     *spawn.Group
}

// Limits is the part of a cache's policy that protects the origin.
type Limits struct {
	MaxConcurrent int     // 0 or less: no limit
	PerSecond     float64 // this instance's share; 0 or less: no limit
	MaxBatch      int
	Timeout       time.Duration
	Degraded      bool
}

// Origin is safe for concurrent use. It needs SetLimits before its first use.
type Origin[K Key, R any] struct {
	Health *health.Monitor
	Counts Counts
	// KeepApart, once set, keeps strangers' keys from sharing a call.
	KeepApart atomic.Bool
	config    Config[K, R]
	limits    atomic.Pointer[Limits]

	mu        sync.Mutex // guards the rest, and the fields of jobs, tasks and calls that say so
	admission admission
	gathering gathering[K, R]
	ready     []*call[K, R]        // each waits only for a slot
	offered   map[*Job]*call[K, R] // each has a slot, and waits for TakeTurn
	abandoned abandoned[K, R]
	lastGood  K // the key to check the origin with, if hasGood
	hasGood   bool
	checking  bool       // that check is under way
	answered  clock.Time // the latest start of a call that loaded a key
	timer     *time.Timer
	timerAt   clock.Time // zero while the timer is not set
}

// New returns an Origin with a closed breaker.
func New[K Key, R any](config Config[K, R]) *Origin[K, R] {
	o := &Origin[K, R]{Health: health.New(), config: config, offered: map[*Job]*call[K, R]{}}
	o.admission.slots.limit.wallOffset = clock.Time(time.Now().UnixNano()).Sub(config.Clock.Now())
	return o
}

// SetLimits also applies to the loads that are queued. Those that run keep their slots.
func (o *Origin[K, R]) SetLimits(limits Limits) {
	if !o.config.LoadsMany {
		limits.MaxBatch = 1
	}
	o.mu.Lock()
	defer o.mu.Unlock()
	now := o.config.Clock.Now()
	o.limits.Store(&limits)
	o.admission.setLimits(&limits, now)
	o.dispatch(now)
}

// Degraded reports whether all loads are refused.
func (o *Origin[K, R]) Degraded() bool { return o.limits.Load().Degraded }

// MaxBatch returns the most keys that one job may have.
func (o *Origin[K, R]) MaxBatch() int { return o.limits.Load().MaxBatch }

// maxMerged returns the most strangers that one call may have.
func (o *Origin[K, R]) maxMerged() int {
	if o.KeepApart.Load() {
		return 1
	}
	return o.MaxBatch()
}

// Refusal returns why the key may not be loaded now, or nil.
func (o *Origin[K, R]) Refusal(hash uint64) error {
	if o.Degraded() {
		return ErrDegraded
	}
	return o.Health.BackedOff(hash)
}

// Width returns how many loads are worth starting at once. Those of low priority leave
// most of the origin to callers who are waiting.
func (o *Origin[K, R]) Width(lowPriority bool) int {
	const withoutCap = 256
	width := o.limits.Load().MaxConcurrent
	if width <= 0 {
		width = withoutCap
	}
	if lowPriority {
		return max(1, width/4)
	}
	return width
}

// Busy reports whether a load of one key would be queued or refused now.
func (o *Origin[K, R]) Busy() bool {
	o.mu.Lock()
	defer o.mu.Unlock()
	return o.Health.Breaker() == health.Open || !o.admitsAtOnce(&demand{keys: 1, merges: o.maxMerged() > 1}, o.config.Clock.Now())
}

// HasRoomToSpare reports whether a load of one key would be admitted now, and still leave room
// for another call. A breaker that is not closed leaves room only for its probe.
func (o *Origin[K, R]) HasRoomToSpare() bool {
	o.mu.Lock()
	defer o.mu.Unlock()
	a, d, withAnother := &o.admission, demand{keys: 1, merges: o.maxMerged() > 1}, o.waiting().plus(backlog{calls: 1})
	return o.Health.Breaker() == health.Closed && a.queue.len() == 0 && a.delay(&d, withAnother, o.config.Clock.Now()) == 0
}

// State is a snapshot of an Origin.
type State struct {
	Breaker         string
	Running, Queued int
	Overdue         int // of those that run
	Limit           int // on slots; zero if there is none
}

// State returns a snapshot.
func (o *Origin[K, R]) State() State {
	o.mu.Lock()
	defer o.mu.Unlock()
	slots := &o.admission.slots
	return State{
		Breaker: o.Health.Breaker(), Running: slots.inUse, Limit: slots.limit.now, Overdue: slots.overdue(o.config.Clock.Now()),
		Queued: o.admission.queue.len() + len(o.ready) + len(o.gathering.tasks),
	}
}

// waiting returns the work that has been handed over and has no slot yet.
func (o *Origin[K, R]) waiting() backlog {
	return backlog{calls: len(o.ready), mergedKeys: len(o.gathering.tasks)}
}

// dispatch starts the calls that have room, and admits the jobs that will have some soon. It
// sets the timer for what only time can change.
func (o *Origin[K, R]) dispatch(now clock.Time) {
	a, next, lacksSlot := &o.admission, clock.Never, false
	for {
		due := o.gathering.due(o.maxMerged())
		if len(o.ready) == 0 && now < due {
			next = due
			break
		}
		lacksSlot = a.slots.free(now) <= 0
		if lacksSlot {
			break
		}
		if delay := a.rate.delay(now, 1); delay > 0 {
			next = now.Add(delay)
			break
		}
		var c *call[K, R]
		if len(o.ready) > 0 {
			c, o.ready[0], o.ready = o.ready[0], nil, o.ready[1:]
		} else {
			c = o.gathering.take(o.maxMerged())
		}
		o.start(c, nil, now)
	}

	retryAt := a.admitQueued(o.waiting(), &o.Counts, now)
	lacksSlot = lacksSlot || a.queue.len() > 0 && a.slots.free(now) <= 0
	if lacksSlot {
		a.slots.limit.saturated = true
		o.cancelAbandoned(now)
		if len(o.abandoned.calls) > 0 || a.slots.limit.lowered() { // calls become overdue with time
			next = min(next, now.Add(max(a.slots.latency.mean(), 10*time.Millisecond)))
		}
	}
	o.wakeAt(min(next, retryAt), now)
}

// wakeAt has dispatch called at a time or earlier.
func (o *Origin[K, R]) wakeAt(at, now clock.Time) {
	if at == clock.Never || o.timerAt != 0 && o.timerAt <= at || o.config.Life.Err() != nil {
		return
	}
	o.timerAt = at
	if o.timer != nil {
		o.timer.Reset(at.Sub(now))
		return
	}
	o.timer = time.AfterFunc(at.Sub(now), func() {
		o.mu.Lock()
		defer o.mu.Unlock()
		o.timerAt = 0
		o.dispatch(o.config.Clock.Now())
	})
}
