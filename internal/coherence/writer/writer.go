// Package writer delivers this instance's invalidations, and loses none of them.
//
// Concurrent changes share one round trip and few log records. One that Redis
// does not confirm becomes pending: the instance distrusts what it names, and
// retries for as long as it lives. One that Redis confirms stays in a journal for
// a minute, and becomes pending again if a failover or a restart undoes it. Both
// are bounded, and overflow into a Clear, which is always safe.
//
// Both are in memory, so they end with the process. Package outbox does not.
package writer

import (
	"cmp"
	"context"
	"errors"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/seawall/seawall/internal/backend"
	"github.com/seawall/seawall/internal/backend/batcher"
	"github.com/seawall/seawall/internal/clock"
	"github.com/seawall/seawall/internal/format/keys"
	"github.com/seawall/seawall/internal/ratelog"
	"github.com/seawall/seawall/internal/spawn"
)

const batchSize = 1024

// Op says what a Change does.
type Op uint8

// The kinds of change.
const (
	Key     Op = iota // erase an entry, and announce its key
	Tag               // invalidate a tag
	Clear             // invalidate everything
	Renewed           // announce a key whose entry holds a newer value
	wake              // announce the end of a lease
	verify            // look for lost writes
)

var kinds = [...]backend.Kind{Key: backend.Keys, Tag: backend.Tags, Clear: backend.Clear, Renewed: backend.Keys, wake: backend.Wake}

// Change is one invalidation.
type Change struct {
	Op    Op
	Text  string // the encoded key, or the tag
	Shape string // of the key, where it must be checked against the readers'
}

// Reader is the cache of the same name in this instance.
type Reader interface {
	// Changed says that keys have changed, whether or not Redis knows yet.
	Changed(hashes []uint64)
	// DropAll says that a Clear or a tag may have invalidated any value.
	DropAll()
}

// Dependents are this instance's values with tags or parts, in all its caches.
type Dependents interface {
	// DropAffected drops those that undelivered changes would invalidate.
	DropAffected(cache string, kind backend.Kind, hashes []uint64)
	// CatchUp returns nil when reads take a write into account, which ended at a position in
	// the log. onlyKeys says that it had no tag and no Clear. Its only error is the context's.
	CatchUp(ctx context.Context, cache string, position uint64, onlyKeys bool) error
}

// Config describes a Writer.
type Config struct {
	Backend     backend.Backend
	Dependents  Dependents
	Clock       *clock.Clock
	Log         *ratelog.Logger
	Prefix      string
	Origin      uint64
	VerifyEvery time.Duration
	// Cleared is told of each confirmed Clear, and must not block.
	Cleared func(cache string)
}

// Writer is safe for concurrent use.
type Writer struct {
	config  Config
	ctx     context.Context
	batcher *batcher.Batcher[request, receipt] // has one worker, so batches do not overlap
	work    clock.Signal                       // there is something to retry or verify

	journal     journal     // belongs to the batcher's worker
	needsVerify atomic.Bool // the journal is not empty; only the batcher's worker writes it

	mu       sync.Mutex // guards channels
	channels map[string]*Channel
}

type request struct {
	Change
	channel *Channel
	hash    uint64
	replay  bool
}

type receipt struct {
	err      error
	position uint64
}

// New returns a Writer that works until ctx ends. Its goroutines join group.
func New(ctx context.Context, group *spawn.Group, config Config) *Writer {
	w := &Writer{config: config, ctx: ctx, work: clock.NewSignal(), channels: map[string]*Channel{}}
	w.journal.overflowed = map[*Channel]clock.Time{}
	w.batcher = batcher.New(batcher.Config[request, receipt]{
		Limits: batcher.Limits{Workers: 1, Size: batchSize}, Life: ctx, Group: group,
		Send: func(batch *batcher.Batch[request, receipt]) bool {
			batch.Finish(w.send(batch.Requests), nil)
			return true
		},
	})
	group.Go(w.retry)
	return w
}

// Channel writes to one cache.
type Channel struct {
	// Written once.
	writer *Writer
	name   string
	prefix string

	reader  atomic.Pointer[Reader]
	lag     atomic.Int64 // the readers' ReplicaLag, from the last reply
	queue   queue
	sending atomic.Int32 // writes that the reader has yet to be told of

	reportedUnread time.Time // on Redis's clock; belongs to the batcher's worker
}

// Channel returns the channel for a cache.
func (w *Writer) Channel(cache string) *Channel {
	w.mu.Lock()
	defer w.mu.Unlock()
	if w.channels[cache] == nil {
		w.channels[cache] = &Channel{writer: w, name: cache, prefix: backend.EntryPrefix(w.config.Prefix, cache)}
	}
	return w.channels[cache]
}

// Attach names the cache that is told of this channel's changes at once.
func (c *Channel) Attach(reader Reader) { c.reader.Store(&reader) }

// Wake tells other instances that a lease has ended, without waiting. If that
// fails, they find out by polling.
func (c *Channel) Wake(hash uint64) {
	c.writer.batcher.Add(request{Change: Change{Op: wake}, channel: c, hash: hash})
}

// Sending reports whether the log may have a change that the reader has not been told of.
func (c *Channel) Sending() bool { return c.sending.Load() > 0 }

// ClearSoon makes a Clear pending, and does not wait for its delivery.
func (c *Channel) ClearSoon() { c.addPending([]Change{{Op: Clear}}, false) }

// Deliver returns nil when Redis has confirmed all changes and this instance has
// applied them. If keep is set, those that fail become pending, unless the error
// is ErrRejected.
func (c *Channel) Deliver(ctx context.Context, changes []Change, keep bool) error {
	var first error
	for chunk := range slices.Chunk(changes, batchSize) {
		var failed []Change
		for i, err := range c.attempt(ctx, chunk, nil) {
			if errors.Is(err, ErrRejected) {
				return err
			} else if err != nil {
				failed, first = append(failed, chunk[i]), cmp.Or(first, err)
			}
		}
		if keep {
			c.addPending(failed, false)
		} else {
			c.dropLocal(failed, false)
		}
	}
	return first
}

// attempt sends changes and applies here those that Redis confirms.
func (c *Channel) attempt(ctx context.Context, changes []Change, replayed []bool) []error {
	if err := ctx.Err(); err != nil {
		return slices.Repeat([]error{err}, len(changes))
	}
	c.sending.Add(1)
	errs := make([]error, len(changes))
	requests := slices.Grow(make([]request, 0, 1), len(changes)) // one change needs no allocation
	for i, change := range changes {
		requests = append(requests, request{Change: change, channel: c, hash: keys.Hash(change.Text), replay: replayed != nil && replayed[i]})
	}
	futures := c.writer.batcher.AddAll(slices.Grow(make([]batcher.Future[request, receipt], 0, 1), len(changes)), requests)
	hashes := make([]uint64, 0, len(changes))
	position, onlyKeys := uint64(0), true
	for i, future := range futures {
		r, err := future.Wait(ctx)
		errs[i] = errors.Join(err, r.err)
		if errs[i] != nil {
			continue
		}
		position = max(position, r.position)
		if kinds[changes[i].Op] == backend.Keys {
			hashes = append(hashes, requests[i].hash)
		} else {
			onlyKeys = false
		}
	}
	if reader := c.reader.Load(); reader != nil {
		(*reader).Changed(hashes)
	}
	c.sending.Add(-1)
	if err := c.writer.config.Dependents.CatchUp(ctx, c.name, position, onlyKeys); err != nil {
		for i := range errs {
			errs[i] = cmp.Or(errs[i], err)
		}
	}
	return errs
}
