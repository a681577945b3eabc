package flight

import (
	"context"
	"maps"
	"slices"
	"sync"
	"sync/atomic"
)

// Table holds the flights that callers may join. The zero value is ready, and it is
// safe for concurrent use.
type Table[T any] struct {
	seq  atomic.Uint64
	size atomic.Int32 // of byHash, for a look without the lock

	mu       sync.Mutex // guards the rest
	byHash   map[uint64]*Flight[T]
	peak     int
	unlisted map[*Flight[T]]struct{} // voided flights that are still under way
}

// Seq returns the number that a caller notes when it starts.
func (t *Table[T]) Seq() uint64 { return t.seq.Load() }

// NextSeq returns a number above those of all callers so far. It is taken before a
// step that finds a result valid.
func (t *Table[T]) NextSeq() uint64 { return t.seq.Add(1) }

// Caller describes a read that wants to join a flight.
type Caller struct {
	Name string // of the entry, which tells two keys with one hash apart
	Hash uint64
	Seq  uint64
	// Plain says that it takes any value that may be served.
	Plain bool
	// SkippedRead says that it chose not to read Redis, and Missed that it did and found no value.
	SkippedRead, Missed bool
	// Batched says that a flight which it begins may share its goroutine with other keys.
	Batched bool
	// OwnLoader says that the cache's own loader makes the read. It does not join a Batched flight
	// that is not loading yet, which may be waiting for that very loader to return.
	OwnLoader bool
	// MustLead keeps it from joining any flight.
	MustLead bool
}

// Empty reports whether there is no flight to join.
func (t *Table[T]) Empty() bool { return t.size.Load() == 0 }

// ReplacesRead reports whether the key has a flight that a caller may join without
// reading Redis first.
func (t *Table[T]) ReplacesRead(hash uint64) bool {
	if t.Empty() {
		return false
	}
	t.mu.Lock()
	defer t.mu.Unlock()
	f := t.byHash[hash]
	return f != nil && f.missed && f.replacesRead()
}

// Join adds the caller to the key's flight, or lists a new one in its place, for which
// begin fills in the attempt and returns the batch. The Waiter has no Flight if the
// caller must read Redis first.
func (t *Table[T]) Join(c Caller, begin func(attempt *T) *Batch) Waiter[T] {
	t.mu.Lock()
	defer t.mu.Unlock()
	f := t.byHash[c.Hash]
	switch {
	case f == nil:
	case c.SkippedRead && !f.replacesRead():
		return Waiter[T]{}
	case f.name == c.Name && !c.MustLead && (!c.OwnLoader || !f.batched || f.loadSeq != 0):
		f.waiters.Add(1)
		if f.loadSeq == 0 || c.Seq < f.loadSeq {
			return Waiter[T]{Flight: f, seq: c.Seq}
		}
		if f.overtaken == nil {
			f.overtaken = make(chan struct{})
		}
		return Waiter[T]{Flight: f, seq: c.Seq, overtaken: f.overtaken}
	default:
		t.void(f)
	}
	f = &Flight[T]{name: c.Name, hash: c.Hash, plain: c.Plain, missed: c.Missed, batched: c.Batched, done: make(chan struct{})}
	f.batch = begin(&f.Attempt)
	f.waiters.Store(1)
	if t.byHash == nil {
		t.byHash = map[uint64]*Flight[T]{}
	}
	t.byHash[c.Hash] = f
	t.peak = max(t.peak, len(t.byHash))
	t.size.Store(int32(len(t.byHash)))
	return Waiter[T]{Flight: f, Leads: true, seq: c.Seq}
}

// void takes a listed flight off the table. Invalidations no longer find it there, so
// it must assume that one has come.
func (t *Table[T]) void(f *Flight[T]) {
	f.voided = true
	if t.unlisted == nil {
		t.unlisted = map[*Flight[T]]struct{}{}
	}
	t.unlisted[f] = struct{}{}
	if f.overtaken != nil {
		close(f.overtaken)
	}
	t.remove(f)
}

func (t *Table[T]) remove(f *Flight[T]) {
	if t.byHash[f.hash] != f {
		return
	}
	delete(t.byHash, f.hash)
	t.size.Store(int32(len(t.byHash)))
	const worthFreeing = 4096 // a map never shrinks
	if len(t.byHash) == 0 && t.peak > worthFreeing {
		t.byHash, t.peak = nil, 0
	}
}

// BeginLoad must be called before the loader is.
func (t *Table[T]) BeginLoad(flights []*Flight[T]) {
	t.mu.Lock()
	defer t.mu.Unlock()
	seq := t.NextSeq()
	for _, f := range flights {
		f.loadSeq = seq
	}
}

// Voided reports whether an invalidation may have come since the flight's load began.
func (t *Table[T]) Voided(f *Flight[T]) bool {
	t.mu.Lock()
	defer t.mu.Unlock()
	return f.voided
}

// HasUnlisted reports whether the key has a matching flight under way that callers
// cannot join. match may read only what is written once.
func (t *Table[T]) HasUnlisted(hash uint64, match func(attempt *T) bool) bool {
	t.mu.Lock()
	defer t.mu.Unlock()
	for f := range t.unlisted {
		if f.hash == hash && match(&f.Attempt) {
			return true
		}
	}
	return false
}

// Finish ends a flight, whose Attempt holds the result, and releases its callers.
func (t *Table[T]) Finish(f *Flight[T], validity Validity) {
	t.mu.Lock()
	t.remove(f)
	delete(t.unlisted, f)
	t.mu.Unlock()
	f.validity = validity
	close(f.done)
}

// Invalidate keeps later callers from sharing the keys' running loads, and wakes the
// flights that wait for a lease which the invalidation has removed.
func (t *Table[T]) Invalidate(hashes []uint64) { t.each(hashes, t.invalidate) }

// InvalidateAll is Invalidate for every key.
func (t *Table[T]) InvalidateAll() {
	t.mu.Lock()
	defer t.mu.Unlock()
	for _, f := range t.byHash {
		t.invalidate(f)
	}
}

func (t *Table[T]) invalidate(f *Flight[T]) {
	if f.loadSeq != 0 {
		t.void(f)
		return
	}
	f.invalidations.Add(1)
	f.wake()
}

// Wake wakes the keys' flights, because their leases have ended.
func (t *Table[T]) Wake(hashes []uint64) { t.each(hashes, (*Flight[T]).wake) }

func (t *Table[T]) each(hashes []uint64, do func(*Flight[T])) {
	if t.Empty() {
		return
	}
	t.mu.Lock()
	defer t.mu.Unlock()
	for _, hash := range hashes {
		if f := t.byHash[hash]; f != nil {
			do(f)
		}
	}
}

// Drain waits for the flights that are under way now, or until ctx ends.
func (t *Table[T]) Drain(ctx context.Context) {
	t.mu.Lock()
	flights := slices.AppendSeq(slices.Collect(maps.Values(t.byHash)), maps.Keys(t.unlisted))
	t.mu.Unlock()
	for _, f := range flights {
		select {
		case <-f.done:
		case <-ctx.Done():
			return
		}
	}
}
