package clock

import (
	"runtime"
	"sync"
	"time"
)

// maxExtensions bounds how often a busy process may put off one timeout.
const maxExtensions = 6

// Timeout is a timer that does not blame others for this process's stalls.
// When it fires late, the awaited reply has probably arrived and its reader has
// not been run yet, so the timer waits a little longer.
type Timeout struct {
	limit   time.Duration
	expired func()

	mu         sync.Mutex // guards the rest
	timer      *time.Timer
	due        time.Time
	extensions int
	settled    bool
}

// AfterFunc calls expired on its own goroutine once limit has passed.
func AfterFunc(limit time.Duration, expired func()) *Timeout {
	t := &Timeout{limit: limit, expired: expired, due: time.Now().Add(limit)}
	t.mu.Lock()
	defer t.mu.Unlock()
	t.timer = time.AfterFunc(limit, t.fire)
	return t
}

// Stop reports whether it prevented the call to expired.
func (t *Timeout) Stop() bool {
	t.mu.Lock()
	defer t.mu.Unlock()
	inTime := !t.settled
	t.settled = true
	t.timer.Stop()
	return inTime
}

func (t *Timeout) fire() {
	// Timers jump the run queue. Going to its back shows how long it is.
	runtime.Gosched()

	t.mu.Lock()
	if !t.settled && time.Since(t.due) > t.limit/10 && t.extensions < maxExtensions {
		t.extensions++
		t.due = time.Now().Add(t.limit / 2)
		t.timer.Reset(t.limit / 2)
		t.mu.Unlock()
		return
	}
	t.mu.Unlock()
	if t.Stop() {
		t.expired()
	}
}
