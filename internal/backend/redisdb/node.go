package redisdb

import (
	"context"
	"errors"
	"fmt"
	"sync"
	"sync/atomic"
	"time"

	"github.com/redis/go-redis/v9"

	"github.com/seawall/seawall/internal/backend"
	"github.com/seawall/seawall/internal/backend/batcher"
	"github.com/seawall/seawall/internal/backoff"
	"github.com/seawall/seawall/internal/clock"
)

const (
	// maxProbes bounds the probes that are stuck in the client.
	maxProbes = 3
	// forgottenAfter is how long a failed node is reported without being asked for.
	forgottenAfter = 30 * time.Second
)

var probePause = backoff.Exponential{First: 100 * time.Millisecond, Limit: 2 * time.Second}

// node is one Redis address, with its breaker and its batchers. Large values have
// batchers of their own, so that small ones do not queue behind them.
type node struct {
	// Written once.
	db                *DB
	address           string
	options           *redis.Options // for dialling; nil if the client hides them
	latency           *latency
	reads, largeReads *batcher.Batcher[backend.Key, backend.Reply]
	swaps, largeSwaps *batcher.Batcher[backend.Swap, backend.Reply]
	renewals          *batcher.Batcher[backend.Swap, backend.Reply]
	lookups           *batcher.Batcher[lookup, bool]

	prover   prover
	watching atomic.Bool           // a goroutine of watchForRefusal is running
	down     atomic.Pointer[error] // why the breaker is open, or nil

	mu     sync.Mutex // guards the rest
	probed time.Time
	probes int
}

func newNode(db *DB, address string, options *redis.Options) *node {
	n := &node{db: db, address: address, options: options, latency: newLatency(db.timeout)}
	n.prover.current.Store(&unproved)
	workers := db.mostWorkers()
	n.reads = newBatcher(n, batcher.Limits{Workers: workers, Size: maxReads, ParallelSize: parallelSize}, db.readCost, n.read)
	n.swaps = newBatcher(n, batcher.Limits{Workers: workers, Size: 256, ParallelSize: parallelSize}, db.swapCost, n.swap)
	n.largeReads = newBatcher(n, batcher.Limits{Workers: workers / 2, Size: 8, ParallelSize: 1}, db.readCost, n.read)
	n.largeSwaps = newBatcher(n, batcher.Limits{Workers: 2, Size: 1}, db.swapCost, n.swap)
	n.renewals = newBatcher(n, batcher.Limits{Workers: 2, Size: 256}, db.swapCost, n.swap)
	n.lookups = newBatcher(n, batcher.Limits{Workers: 2, Size: 256, ParallelSize: parallelSize}, db.lookupCost, db.denyAll)
	return n
}

// newBatcher returns a batcher whose batches go through the node's breaker.
// cost returns a request's key, and how many bytes it is known to move.
func newBatcher[Q, R any](n *node, limits batcher.Limits, cost func(Q) (backend.Key, int), send func(context.Context, []Q) ([]R, error)) *batcher.Batcher[Q, R] {
	return batcher.New(batcher.Config[Q, R]{
		Limits: limits, Useful: n.usefulWorkers, Life: n.db.ctx, Group: n.db.group, Await: n.latency.await,
		Send: func(batch *batcher.Batch[Q, R]) bool {
			first, _ := cost(batch.Requests[0])
			if err := n.checkBreaker(first.Name); err != nil {
				batch.Finish(nil, err)
				return true
			}
			a, allowance, sent := n.newAttempt(batch), n.latency.allowance(), n.latency.now()
			batch.Timeout.Start(allowance, func() {
				keys, total := make([]backend.Key, len(batch.Requests)), 0
				for i, request := range batch.Requests {
					key, bytes := cost(request)
					keys[i], total = key, total+bytes
				}
				a.timeLateBatch(keys, total, allowance)
			})
			replies, err := send(a, batch.Requests)
			punctual := batch.Timeout.Pause()
			inTime := a.decide(!punctual)
			if err == nil {
				n.latency.recordAnswer(sent)
			}
			if inTime {
				batch.Finish(replies, n.recordError(err))
			}
			return inTime
		},
	})
}

// call runs do through the node's breaker, on a goroutine that it can leave behind.
func call[T any](ctx context.Context, n *node, key string, limit time.Duration, do func(context.Context) (T, error)) (T, error) {
	type outcome struct {
		value T
		err   error
	}
	var none T
	if err := n.checkBreaker(key); err != nil {
		return none, err
	}
	done := make(chan outcome, 1)
	n.db.group.Go(func() {
		a, sent := n.newAttempt(abandonFunc(func(err error) { done <- outcome{err: err} })), n.latency.now()
		// Time beyond RedisTimeout is for known work, such as a blocking read.
		grace := n.db.timeout - n.latency.allowance()
		timeout := clock.AfterFunc(limit-grace, func() { a.markOverdue(grace, func() { a.expire(limit) }) })
		value, err := do(a)
		punctual := timeout.Stop()
		inTime := a.decide(!punctual)
		if err == nil && limit == n.db.timeout {
			n.latency.recordAnswer(sent)
		}
		if inTime {
			done <- outcome{value, n.recordError(err)}
		}
	})
	select {
	case o := <-done:
		return o.value, o.err
	case <-ctx.Done():
		return none, ctx.Err()
	}
}

// callOptional is call for a command that a proxy may not know. Some then hang up,
// so only a timeout opens the breaker.
func callOptional[C redis.Cmder](ctx context.Context, n *node, key string, limit time.Duration, do func(context.Context) C) (C, error) {
	command, err := call(ctx, n, key, limit, func(ctx context.Context) (C, error) { return do(ctx), nil })
	if err == nil && command.Err() != nil {
		err = fmt.Errorf("redis %s: %s: %w", n.address, command.Name(), command.Err())
	}
	return command, err
}

// send is DB.send through the node's breaker. The node serves key.
func (n *node) send(ctx context.Context, key string, commands []redis.Cmder) error {
	_, err := call(ctx, n, key, n.db.timeout, func(ctx context.Context) (struct{}, error) {
		return struct{}{}, n.db.send(ctx, commands...)
	})
	return err
}

// recordError names the node in an error, and opens the breaker if it means an outage.
// Overdue calls then fail too, so that an outage costs one wait and not one for each call.
func (n *node) recordError(err error) error {
	if err == nil {
		return nil
	}
	named := fmt.Errorf("redis %s: %w", n.address, err)
	if isOutage(err) {
		n.down.CompareAndSwap(nil, &named)
		for a := range n.latency.overdueCalls() {
			a.giveUp(named)
		}
	}
	return named
}

// isOutage tells a server that cannot answer from one that refuses a command.
func isOutage(err error) bool {
	var refusal redis.Error
	if !errors.As(err, &refusal) {
		return err != nil
	}
	for _, prefix := range []string{"LOADING", "BUSY ", "CLUSTERDOWN", "MASTERDOWN"} {
		if redis.HasErrorPrefix(err, prefix) {
			return true
		}
	}
	return false
}

// checkBreaker fails at once while the breaker is open. It probes the node in the
// background, so that no caller waits for a probe.
func (n *node) checkBreaker(key string) error {
	down := n.down.Load()
	if down == nil {
		return nil
	}
	n.mu.Lock()
	defer n.mu.Unlock()
	// Each stuck probe makes the pause four times as long, so that one is left for a server that returns.
	due := time.Since(n.probed) >= probePause.After(1+2*n.probes)
	if due && n.probes < maxProbes && n.db.ctx.Err() == nil {
		n.probed = time.Now()
		n.probes++
		n.db.group.Go(func() { n.probe(key) })
	}
	return *down
}

func (n *node) probe(key string) {
	ctx, cancel := context.WithTimeout(n.db.ctx, max(time.Second, n.db.timeout))
	defer cancel()
	var client redis.Cmdable = n.db.client
	if n.db.cluster != nil {
		n.db.cluster.ReloadState(ctx) // a replica may have taken over
		if primary, err := n.db.cluster.MasterForKey(ctx, key); err == nil {
			client = primary // an answer from a replica would not show that the primary is back
		}
	}
	if err := client.Exists(ctx, key).Err(); !isOutage(err) {
		n.down.Store(nil)
	}
	n.mu.Lock()
	defer n.mu.Unlock()
	n.probes--
}

func (n *node) state() (open, inUse bool) {
	n.mu.Lock()
	defer n.mu.Unlock()
	open = n.down.Load() != nil
	return open, !open || time.Since(n.probed) < forgottenAfter
}
