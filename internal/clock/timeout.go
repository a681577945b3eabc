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
//
// The zero value is ready, and can time one thing after another. Doing so rarely
// touches the runtime's timer, which would wake another thread each time.
type Timeout struct {
	mu         sync.Mutex // guards the rest
	expired    func()     // nil while nothing is being timed
	limit      time.Duration
	due        time.Time
	extensions int
	timer      *time.Timer
	armedFor   time.Time // zero while the timer is not running
}

// AfterFunc returns a Timeout that has been started.
func AfterFunc(limit time.Duration, expired func()) *Timeout {
	t := &Timeout{}
	t.Start(limit, expired)
	return t
}

// Start has expired called on its own goroutine once limit has passed.
func (t *Timeout) Start(limit time.Duration, expired func()) {
	t.mu.Lock()
	defer t.mu.Unlock()
	t.expired, t.limit, t.due, t.extensions = expired, limit, time.Now().Add(limit), 0
	if t.armedFor.IsZero() || t.armedFor.After(t.due) {
		t.arm()
	}
}

func (t *Timeout) arm() {
	if t.armedFor = t.due; t.timer == nil {
		t.timer = time.AfterFunc(time.Until(t.due), t.fire)
	} else {
		t.timer.Reset(time.Until(t.due))
	}
}

// Pause reports whether it prevented the call to expired. It is for a Timeout
// that will soon be started again.
func (t *Timeout) Pause() bool {
	t.mu.Lock()
	defer t.mu.Unlock()
	inTime := t.expired != nil
	t.expired = nil
	return inTime
}

// Stop is Pause, and also frees the runtime's timer.
func (t *Timeout) Stop() bool {
	inTime := t.Pause()
	t.mu.Lock()
	defer t.mu.Unlock()
	if t.armedFor = (time.Time{}); t.timer != nil {
		t.timer.Stop()
	}
	return inTime
}

func (t *Timeout) fire() {
	// Timers jump the run queue. Going to its back shows how long it is.
	runtime.Gosched()
	if expired := t.take(); expired != nil {
		expired()
	}
}

// take returns expired if its time has come, and otherwise arms the timer again.
func (t *Timeout) take() func() {
	t.mu.Lock()
	defer t.mu.Unlock()
	expired, late := t.expired, time.Since(t.due)
	switch t.armedFor = (time.Time{}); {
	case expired == nil:
	case late < 0:
		t.arm()
	case late > t.limit/10 && t.extensions < maxExtensions:
		t.extensions++
		t.due = time.Now().Add(t.limit / 2)
		t.arm()
	default:
		t.expired = nil
		return expired
	}
	return nil
}
