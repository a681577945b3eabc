package backend

import (
	"context"
	"sync/atomic"
	"time"
)

// LeaveAt returns Key.LeaveAt for a read that began at start. Half of the time to
// its deadline, if it has one, is kept for the origin.
func LeaveAt(ctx context.Context, start time.Time) time.Time {
	deadline, ok := ctx.Deadline()
	if !ok {
		return time.Time{}
	}
	return start.Add(deadline.Sub(start) / 2)
}

// UntilLeave bounds a wait for Redis by leaveAt, unless that is zero. A reader that is late
// still waits long enough for a Redis that is well.
func UntilLeave(ctx context.Context, leaveAt time.Time) (context.Context, context.CancelFunc) {
	const minWait = 20 * time.Millisecond
	if leaveAt.IsZero() {
		return ctx, func() {}
	}
	return context.WithTimeout(ctx, max(time.Until(leaveAt), minWait))
}

// SharedLeave is the earliest Key.LeaveAt of several readers. It may move while a step is
// under way. The zero value is ready, and it is safe for concurrent use.
type SharedLeave struct{ at atomic.Pointer[time.Time] }

// Lower takes in one reader's time, which may be zero.
func (s *SharedLeave) Lower(at time.Time) {
	for old := s.at.Load(); !at.IsZero() && (old == nil || at.Before(*old)); old = s.at.Load() {
		s.at.CompareAndSwap(old, new(at))
	}
}

// Passed reports whether the time has come.
func (s *SharedLeave) Passed() bool {
	at := s.at.Load()
	return at != nil && !time.Now().Before(*at)
}

// MayLeave reports whether the key has a time to leave, or may get one.
func (k *Key) MayLeave() bool { return k.Shared != nil || !k.LeaveAt.IsZero() }

// Leave returns the key's time to leave as it is now, or zero.
func (k *Key) Leave() time.Time {
	if k.Shared != nil {
		if at := k.Shared.at.Load(); at != nil {
			return *at
		}
	}
	return k.LeaveAt
}
