// Package lane merges concurrent requests into shared round trips.
//
// There is no timer: a request that finds the lane idle leaves at once, and what
// queues during one trip goes in the next. A request never joins a trip that has
// left, so its reply always shows a state later than the request.
//
// Trips are made by the lane's own goroutines. Letting a lone caller make its own
// would save a hand-over, but go-redis cannot be interrupted, and the caller
// could then not leave on its context.
package lane

import (
	"context"
	"errors"
	"runtime"
	"sync"
	"time"

	"github.com/seawall/seawall/internal/spawn"
)

// ErrFull is the error of a request that found the queue at its bound.
var ErrFull = errors.New("too many requests are queued for Redis")

const (
	maxQueuedTrips = 4096
	idleLife       = 10 * time.Second
)

// Config describes a lane.
type Config[Q, R any] struct {
	// Send makes one trip. It calls Finish and returns true, or returns false
	// after someone else has called Abandon.
	Send    func(*Trip[Q, R]) bool
	Size    int             // most requests in a trip
	Workers int             // most trips under way
	Stop    <-chan struct{} // ends idle workers
	Group   *spawn.Group    // counts workers
}

// Lane is safe for concurrent use.
type Lane[Q, R any] struct {
	config Config[Q, R]
	wake   chan struct{} // one token for each idle worker that is called on

	mu       sync.Mutex // guards the rest, and the Requests of queued trips
	queue    []*Trip[Q, R]
	workers  int // all of them
	idle     int // waiting for a token that has not been sent
	called   int // about to look at the queue
	lastSize int // of the last trip, a guess at the next
}

// Trip is one round trip.
type Trip[Q, R any] struct {
	Requests []Q

	lane *Lane[Q, R]
	done chan struct{}
	// Written before done is closed.
	replies []R
	err     error
}

// New returns an idle lane, which has no goroutine.
func New[Q, R any](config Config[Q, R]) *Lane[Q, R] {
	return &Lane[Q, R]{config: config, wake: make(chan struct{}, config.Workers)}
}

// Ticket is a request's place in a trip.
type Ticket[Q, R any] struct {
	trip  *Trip[Q, R]
	index int
}

// Add queues one request.
func (l *Lane[Q, R]) Add(request Q) Ticket[Q, R] {
	l.mu.Lock()
	defer l.mu.Unlock()
	return l.add(request)
}

// AddAll queues requests together, and appends their tickets to dst.
func (l *Lane[Q, R]) AddAll(dst []Ticket[Q, R], requests []Q) []Ticket[Q, R] {
	l.mu.Lock()
	defer l.mu.Unlock()
	for _, request := range requests {
		dst = append(dst, l.add(request))
	}
	return dst
}

func (l *Lane[Q, R]) add(request Q) Ticket[Q, R] {
	n := len(l.queue)
	if n == 0 || len(l.queue[n-1].Requests) == l.config.Size {
		if n == maxQueuedTrips {
			return Ticket[Q, R]{}
		}
		l.queue = append(l.queue, &Trip[Q, R]{
			Requests: make([]Q, 0, l.lastSize), lane: l, done: make(chan struct{}),
		})
		n++
		l.callWorker()
	}
	trip := l.queue[n-1]
	trip.Requests = append(trip.Requests, request)
	return Ticket[Q, R]{trip, len(trip.Requests) - 1}
}

func (l *Lane[Q, R]) callWorker() {
	switch {
	case l.called >= len(l.queue):
	case l.idle > 0:
		l.idle--
		l.called++
		l.wake <- struct{}{}
	case l.workers < l.config.Workers:
		l.workers++
		l.called++
		l.config.Group.Go(l.work)
	}
}

// Wait returns the request's reply, its trip's error, or the context's error.
// The request is sent whether or not anyone waits.
func (t Ticket[Q, R]) Wait(ctx context.Context) (reply R, err error) {
	if t.trip == nil {
		return reply, ErrFull
	}
	select {
	case <-t.trip.done:
	default:
		select {
		case <-t.trip.done:
		case <-ctx.Done():
			return reply, ctx.Err()
		}
	}
	if t.trip.err != nil {
		return reply, t.trip.err
	}
	return t.trip.replies[t.index], nil
}

// Finish hands out one reply for each request, or else an error.
func (t *Trip[Q, R]) Finish(replies []R, err error) {
	t.replies, t.err = replies, err
	l := t.lane
	l.mu.Lock()
	l.called++ // this worker comes next, so those it wakes need not call another
	l.mu.Unlock()
	close(t.done)
}

// Abandon fails a trip whose worker is stuck, and replaces the worker.
func (t *Trip[Q, R]) Abandon(err error) {
	t.Finish(nil, err)
	t.lane.config.Group.Go(t.lane.work)
}

func (l *Lane[Q, R]) work() {
	retire := time.NewTicker(idleLife)
	defer retire.Stop()
	for {
		if trip := l.next(); trip == nil {
			if !l.rest(retire.C) {
				return
			}
		} else if !l.config.Send(trip) {
			return
		}
	}
}

// next takes the oldest trip, or counts the worker as idle.
func (l *Lane[Q, R]) next() *Trip[Q, R] {
	l.mu.Lock()
	defer l.mu.Unlock()
	if len(l.queue) == 1 && (l.lastSize > 1 || l.workers-l.idle > 1) {
		// Other callers are about: let those that can run get on board.
		l.mu.Unlock()
		runtime.Gosched()
		l.mu.Lock()
	}
	l.called--
	if len(l.queue) == 0 {
		l.idle++
		return nil
	}
	trip := l.queue[0]
	last := copy(l.queue, l.queue[1:])
	l.queue[last] = nil
	l.queue = l.queue[:last]
	l.lastSize = len(trip.Requests)
	return trip
}

// rest waits to be called on, and reports false if the worker retired instead.
func (l *Lane[Q, R]) rest(retire <-chan time.Time) bool {
	select {
	case <-l.wake:
		return true
	case <-retire:
	case <-l.config.Stop:
	}
	l.mu.Lock()
	defer l.mu.Unlock()
	if l.idle == 0 { // a token was sent for every resting worker, this one too
		<-l.wake
		return true
	}
	l.idle--
	l.workers--
	return false
}
