// Package batcher merges concurrent requests into shared round trips.
//
// There is no timer: a request that finds the batcher idle leaves at once, and what
// queues during one batch goes in the next. A request never joins a batch that has
// left, so its reply always shows a state later than the request.
//
// Batches are sent by the batcher's own goroutines. Letting a lone caller send its own
// would save a hand-over, but go-redis cannot be interrupted, and the caller
// could then not leave on its context.
package batcher

import (
	"cmp"
	"context"
	"errors"
	"runtime"
	"sync"
	"time"

	"github.com/seawall/seawall/internal/backend"
	"github.com/seawall/seawall/internal/clock"
	"github.com/seawall/seawall/internal/spawn"
)

// ErrFull is the error of a request that found the queue at its bound.
var ErrFull = errors.New("too many requests are queued for Redis")

const (
	maxQueuedBatches = 4096
	idleTimeout      = 10 * time.Second
)

// Limits bound a batcher's batches.
type Limits struct {
	Workers int // most batches under way
	Size    int // most requests in a batch
	// ParallelSize, unless zero, takes the place of Size while another worker is free. With all
	// callers in one batch, this process would be idle while Redis works, and the reverse.
	ParallelSize int
}

// Config describes a batcher.
type Config[Q, R any] struct {
	// Send sends one batch. It calls Finish and returns true, or returns false
	// after someone else has called Abandon.
	Send func(*Batch[Q, R]) bool
	Limits
	// Useful, unless nil, says how many of the workers are worth using now.
	Useful func() int
	Life   context.Context // once it has ended, no worker stays idle
	Group  *spawn.Group    // counts workers
	// Await is how WaitOrLeave waits for done to be closed. It may give up with an error.
	Await func(ctx context.Context, done <-chan struct{}, queuedAt time.Time, key backend.Key) error
}

// Batcher is safe for concurrent use.
type Batcher[Q, R any] struct {
	config    Config[Q, R]
	wake      chan bool // for each idle worker: true to wake it, false to end it
	idleTimer *time.Timer

	mu       sync.Mutex // guards the rest, and the Requests of queued batches
	queue    []*Batch[Q, R]
	workers  int // all of them
	idle     int // waiting on wake, with nothing sent to them yet
	waking   int // about to look at the queue
	lastSize int // of the last batch, a guess at the next
}

// Batch is the requests that share one round trip.
type Batch[Q, R any] struct {
	Requests []Q
	// Timeout is the worker's, for Send to time the batch with.
	Timeout *clock.Timeout

	batcher  *Batcher[Q, R]
	queuedAt time.Time // of its first request
	done     chan struct{}
	// Written before done is closed.
	replies []R
	err     error
}

// New returns an idle batcher, which has no goroutine.
func New[Q, R any](config Config[Q, R]) *Batcher[Q, R] {
	b := &Batcher[Q, R]{config: config, wake: make(chan bool, 2*config.Workers)}
	b.idleTimer = time.AfterFunc(idleTimeout, b.stopIdleWorkers)
	b.idleTimer.Stop()
	context.AfterFunc(config.Life, b.stopIdleWorkers)
	return b
}

// Future is the reply to a queued request.
type Future[Q, R any] struct {
	batch *Batch[Q, R]
	index int
}

// Add queues one request.
func (b *Batcher[Q, R]) Add(request Q) Future[Q, R] {
	b.mu.Lock()
	defer b.mu.Unlock()
	return b.add(request, true)
}

// AddAll queues requests together, and appends their futures to dst.
func (b *Batcher[Q, R]) AddAll(dst []Future[Q, R], requests []Q) []Future[Q, R] {
	b.mu.Lock()
	defer b.mu.Unlock()
	for _, request := range requests {
		dst = append(dst, b.add(request, len(requests) == 1))
	}
	return dst
}

func (b *Batcher[Q, R]) add(request Q, single bool) Future[Q, R] {
	n, size := len(b.queue), b.config.Size
	if underWay := b.workers - b.idle - b.waking; single && underWay+n < b.usefulWorkers() {
		size = cmp.Or(b.config.ParallelSize, size)
	}
	if n == 0 || len(b.queue[n-1].Requests) >= size {
		if n == maxQueuedBatches {
			return Future[Q, R]{}
		}
		b.queue = append(b.queue, &Batch[Q, R]{
			Requests: make([]Q, 0, b.lastSize), batcher: b, queuedAt: time.Now(), done: make(chan struct{}),
		})
		n++
		b.wakeWorker()
	}
	batch := b.queue[n-1]
	batch.Requests = append(batch.Requests, request)
	return Future[Q, R]{batch, len(batch.Requests) - 1}
}

func (b *Batcher[Q, R]) usefulWorkers() int {
	if b.config.Useful == nil {
		return b.config.Workers
	}
	return min(max(b.config.Useful(), 1), b.config.Workers)
}

func (b *Batcher[Q, R]) wakeWorker() {
	switch {
	case b.waking >= len(b.queue):
	case b.workers-b.idle >= b.usefulWorkers(): // one of those looks at the queue after its batch
	case b.idle > 0:
		b.idle--
		b.waking++
		b.wake <- true
	default:
		b.workers++
		b.waking++
		b.config.Group.Go(b.work)
		b.idleTimer.Reset(idleTimeout)
	}
}

// Wait returns the request's reply, its batch's error, or the context's error.
// The request is sent whether or not anyone waits.
func (f Future[Q, R]) Wait(ctx context.Context) (reply R, err error) {
	if f.batch == nil {
		return reply, ErrFull
	}
	if !f.batch.finished() {
		select {
		case <-f.batch.done:
		case <-ctx.Done():
			return reply, ctx.Err()
		}
	}
	if f.batch.err != nil {
		return reply, f.batch.err
	}
	return f.batch.replies[f.index], nil
}

// WaitOrLeave is Wait through Config.Await, if the key's reader may leave.
func (f Future[Q, R]) WaitOrLeave(ctx context.Context, key backend.Key) (reply R, err error) {
	if b := f.batch; key.MayLeave() && b != nil && !b.finished() {
		if err := b.batcher.config.Await(ctx, b.done, b.queuedAt, key); err != nil && !b.finished() {
			return reply, err
		}
	}
	return f.Wait(ctx)
}

func (b *Batch[Q, R]) finished() bool {
	select {
	case <-b.done:
		return true
	default:
		return false
	}
}

// Finish hands out one reply for each request, or else an error.
func (b *Batch[Q, R]) Finish(replies []R, err error) {
	b.replies, b.err = replies, err
	b.batcher.mu.Lock()
	b.batcher.waking++ // this worker looks at the queue next, so new requests need not wake another
	b.batcher.mu.Unlock()
	close(b.done)
}

// Abandon fails a batch whose worker is stuck, and replaces the worker.
func (b *Batch[Q, R]) Abandon(err error) {
	b.Finish(nil, err)
	b.batcher.config.Group.Go(b.batcher.work)
}

func (b *Batcher[Q, R]) work() {
	timeout := new(clock.Timeout)
	defer timeout.Stop()
	for {
		batch, stay := b.next()
		if batch != nil {
			batch.Timeout = timeout
			stay = b.config.Send(batch)
		} else if stay {
			stay = <-b.wake
		}
		if !stay {
			return
		}
	}
}

// next takes the oldest batch. With none, it reports whether the worker should wait
// to be woken.
func (b *Batcher[Q, R]) next() (batch *Batch[Q, R], stay bool) {
	b.mu.Lock()
	defer b.mu.Unlock()
	if len(b.queue) == 1 && (b.lastSize > 1 || b.workers-b.idle > 1) {
		// Other callers are active. Yield, so that they can join this batch.
		b.mu.Unlock()
		runtime.Gosched()
		b.mu.Lock()
	}
	b.waking--
	if len(b.queue) == 0 {
		if b.config.Life.Err() != nil {
			b.workers--
			return nil, false
		}
		b.idle++
		return nil, true
	}
	batch = b.queue[0]
	last := copy(b.queue, b.queue[1:])
	b.queue[last] = nil
	b.queue = b.queue[:last]
	b.lastSize = len(batch.Requests)
	return batch, true
}

// stopIdleWorkers runs on a timer, and when Life ends. If the workers waited for
// those events themselves, the select would slow every hand-over.
func (b *Batcher[Q, R]) stopIdleWorkers() {
	b.mu.Lock()
	defer b.mu.Unlock()
	for ; b.idle > 0; b.idle-- {
		b.workers--
		b.wake <- false
	}
	if b.workers > 0 && b.config.Life.Err() == nil {
		b.idleTimer.Reset(idleTimeout)
	} else {
		b.idleTimer.Stop()
	}
}
