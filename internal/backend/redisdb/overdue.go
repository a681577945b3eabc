package redisdb

import (
	"context"
	"errors"
	"maps"
	"sync"
	"sync/atomic"
	"time"

	"github.com/seawall/seawall/internal/backend"
	"github.com/seawall/seawall/internal/clock"
)

// overdueMargin is how much longer than two usual round trips a call may take before it is overdue.
const overdueMargin = 20 * time.Millisecond

// errLeft is the error of a request whose caller could not wait for a slow node.
var errLeft = errors.New("redis is slow to answer, and the caller's deadline is near")

// latency knows how long a node usually takes, and which of its calls are overdue.
//
// An overdue call is no outage: the node may be pausing, as Redis does in a fork. So it
// has the rest of RedisTimeout, and only callers with a near deadline leave. While no
// call is overdue, such callers need no timer.
type latency struct {
	// Written once.
	base    time.Time
	longest time.Duration // the upper bound of allowance

	roundTrip  atomic.Int64                  // a moving average; zero before the first answer
	shortest   atomic.Int64                  // among recent round trips; zero before the first answer
	answeredAt atomic.Int64                  // since base
	anyOverdue atomic.Pointer[chan struct{}] // closed while overdue is not empty; replaced under mu

	mu      sync.Mutex // guards overdue
	overdue map[*attempt]struct{}
}

func newLatency(timeout time.Duration) *latency {
	l := &latency{base: time.Now(), longest: timeout / 2, overdue: map[*attempt]struct{}{}}
	l.anyOverdue.Store(new(make(chan struct{})))
	return l
}

func (l *latency) now() time.Duration { return time.Since(l.base) }

// quickest returns the time of a round trip that waited for nothing but the network.
func (l *latency) quickest() time.Duration { return time.Duration(l.shortest.Load()) }

// allowance returns the time after which a small call is overdue.
func (l *latency) allowance() time.Duration {
	return min(overdueMargin+2*time.Duration(l.roundTrip.Load()), l.longest)
}

// recordAnswer notes the answer to a small call. One pause moves the average little.
// Concurrent calls may overwrite each other's samples, which does no harm.
func (l *latency) recordAnswer(sent time.Duration) {
	now := l.now()
	l.answeredAt.Store(int64(now))
	shortest, average := now-sent, now-sent
	if old := l.quickest(); old != 0 {
		shortest = min(shortest, old+old/64) // so it doubles in about 50 slower answers
	}
	if old := time.Duration(l.roundTrip.Load()); old != 0 {
		average = old + (min(average, l.allowance())-old)/4
	}
	l.shortest.Store(int64(shortest))
	l.roundTrip.Store(int64(average))
}

// add counts a call as overdue, and reports false if it has ended meanwhile.
func (l *latency) add(a *attempt) bool {
	l.mu.Lock()
	defer l.mu.Unlock()
	if a.decided.Load() {
		return false
	}
	if len(l.overdue) == 0 {
		close(*l.anyOverdue.Load())
	}
	l.overdue[a] = struct{}{}
	return true
}

// remove is for a call that has been decided, and may have been added.
func (l *latency) remove(a *attempt) {
	l.mu.Lock()
	defer l.mu.Unlock()
	_, added := l.overdue[a]
	delete(l.overdue, a)
	if added && len(l.overdue) == 0 {
		l.anyOverdue.Store(new(make(chan struct{})))
	}
}

func (l *latency) overdueCalls() map[*attempt]struct{} {
	l.mu.Lock()
	defer l.mu.Unlock()
	return maps.Clone(l.overdue)
}

// await waits until done is closed. It returns errLeft once a call is overdue and the key's
// time to leave has passed. A request still gets its allowance, unless the node has been silent
// for that long: one slow call must not fail the commit of a load that outlasted that time.
func (l *latency) await(ctx context.Context, done <-chan struct{}, queuedAt time.Time, key backend.Key) error {
	for {
		select {
		case <-done:
			return nil
		case <-ctx.Done():
			return ctx.Err()
		case <-*l.anyOverdue.Load():
		}
		pause := overdueMargin // after which a reader with an earlier time may have joined
		if leaveAt := key.Leave(); !leaveAt.IsZero() {
			since := min(queuedAt.Sub(l.base), time.Duration(l.answeredAt.Load()))
			pause = min(pause, max(leaveAt.Sub(l.base), since+l.allowance())-l.now())
		}
		if pause <= 0 {
			return errLeft
		}
		clock.SleepOrWake(ctx, pause, done)
	}
}
