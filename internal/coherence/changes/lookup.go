package changes

import (
	"context"
	"maps"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/seawall/seawall/internal/backend"
	"github.com/seawall/seawall/internal/backend/batcher"
	"github.com/seawall/seawall/internal/clock"
	"github.com/seawall/seawall/internal/format/deps"
	"github.com/seawall/seawall/internal/format/entry"
)

const (
	// These bound the time for which one step holds Redis up.
	subjectsInQuery, subjectsInLookup = 1024, 4096

	refreshEvery = time.Second
	longestKeep  = 30 * 24 * time.Hour
)

// anyChange is the subjects of a query for a cache's last change. It is only read.
var anyChange = []deps.Subject{{Kind: deps.Any}}

// index is the change index in Redis, as one instance uses it.
type index struct {
	tracker *Tracker
	batcher *batcher.Batcher[backend.Query, answer] // merges concurrent queries
	started sync.Once
}

// answer is the reply to one query.
type answer struct {
	through uint64
	last    []backend.LastChange
}

func newIndex(t *Tracker) *index {
	x := &index{tracker: t}
	x.batcher = batcher.New(batcher.Config[backend.Query, answer]{
		Limits: batcher.Limits{Workers: 4, Size: 512, ParallelSize: 24}, Life: t.config.Life, Group: t.config.Group,
		Send: func(batch *batcher.Batch[backend.Query, answer]) bool {
			batch.Finish(x.send(batch.Requests))
			return true
		},
	})
	return x
}

// send answers a batch. Its queries for a cache's last change are all alike, so one stands for the rest.
func (x *index) send(queries []backend.Query) ([]answer, error) {
	x.started.Do(func() { x.tracker.config.Group.Go(x.keepAlive) })
	var distinct []backend.Query
	places, byCache := make([]int, len(queries)), map[string]int{}
	for i, query := range queries {
		place, repeated := byCache[query.Cache]
		alike := query.Own == entry.Stamp{} && slices.Equal(query.Subjects, anyChange)
		if !alike || !repeated {
			place, distinct = len(distinct), append(distinct, query)
		}
		if alike {
			byCache[query.Cache] = place
		}
		places[i] = place
	}
	found, err := x.answerAll(distinct)
	if err != nil {
		return nil, err
	}
	answers := make([]answer, len(queries))
	for i, place := range places {
		answers[i] = found[place]
	}
	return answers, nil
}

func (x *index) answerAll(queries []backend.Query) ([]answer, error) {
	answers := make([]answer, 0, len(queries))
	for len(queries) > 0 {
		n := 0
		for subjects := 0; n < len(queries) && subjects < subjectsInLookup; n++ {
			subjects += len(queries[n].Subjects)
		}
		changes, err := x.lookUp(queries[:n])
		if err != nil {
			return nil, err
		}
		for _, query := range queries[:n] {
			answers = append(answers, answer{changes.Through, changes.Last[:len(query.Subjects)]})
			changes.Last = changes.Last[len(query.Subjects):]
		}
		queries = queries[n:]
	}
	return answers, nil
}

func (x *index) lookUp(queries []backend.Query) (backend.Changes, error) {
	config := &x.tracker.config
	request := backend.Lookup{Queries: queries, Keep: min(config.LongestLife(), longestKeep) + time.Minute}
	return backend.LookUpToHead(config.Life, config.Backend, request)
}

// keepAlive renews the index and its record of the tracked caches, and has it take in what
// writers of older releases have appended. A round that fails is made up for by the next.
func (x *index) keepAlive() {
	t := x.tracker
	for clock.Sleep(t.config.Life, refreshEvery) {
		t.mu.RLock()
		caches := slices.Collect(maps.Values(t.caches))
		t.mu.RUnlock()
		var queries []backend.Query
		for _, c := range caches {
			if c.tracksKeys.Load() {
				queries = append(queries, backend.Query{Cache: c.name})
			}
		}
		_, _ = x.lookUp(queries)
	}
}

// lastChange returns a position in the log that is no earlier than the last change in some caches.
func (x *index) lastChange(ctx context.Context, caches []string) (position uint64, err error) {
	queries := make([]backend.Query, len(caches))
	for i, name := range caches {
		queries[i] = backend.Query{Cache: name, Subjects: anyChange}
	}
	answers, err := x.query(ctx, queries)
	for _, a := range answers {
		position = max(position, min(a.last[0].Position, a.through))
	}
	return position, err
}

// ask has Redis answer questions. Their values become Changed, or move on.
func (x *index) ask(ctx context.Context, leaveAt time.Time, whole []question) error {
	ctx, cancel := backend.UntilLeave(ctx, leaveAt)
	defer cancel()
	var questions []question
	var queries []backend.Query
	for _, q := range whole {
		for subjects := range slices.Chunk(q.Subjects, subjectsInQuery) {
			q.Subjects = subjects
			questions = append(questions, q)
			if q.Own.Incarnation == 0 { // which may spare the next value its lookup
				q.Subjects = append(subjects, deps.Subject{Kind: deps.Any}) //nolint:gocritic // a chunk has no spare room
			}
			queries = append(queries, q.Query)
		}
	}
	t := x.tracker
	t.mu.RLock()
	resets := t.resets
	t.mu.RUnlock()
	answers, err := x.query(ctx, queries)
	if err != nil {
		return err
	}

	t.mu.Lock()
	defer t.mu.Unlock()
	through := afterAll
	for i, q := range questions {
		q.value.ChangedAt, through = 0, min(through, answers[i].through, q.askedAt)
	}
	for i, q := range questions {
		for _, last := range answers[i].last[:len(q.Subjects)] {
			if last.Position > q.through {
				q.value.Verdict, q.value.ChangedAt = Changed, max(q.value.ChangedAt, last.Position)
			}
		}
		q.value.moveOn(through)
		for j, s := range queries[i].Subjects {
			// Only an answer from before the floor says more than the log has.
			last, floor := answers[i].last[j], max(q.floor, t.recent.floor)
			_, known := t.recent.get(q.cache.id(s))
			if !known && !last.FromCells && last.Position < floor && floor <= answers[i].through && resets == t.resets {
				t.recent.add(q.cache.id(s), last.Position)
			}
		}
	}
	return nil
}

func (x *index) query(ctx context.Context, queries []backend.Query) ([]answer, error) {
	answers := make([]answer, len(queries))
	for i, future := range x.batcher.AddAll(nil, queries) {
		a, err := future.Wait(ctx)
		if err != nil {
			return nil, err
		}
		answers[i] = a
	}
	return answers, nil
}

// BeforeStoring has Redis index all that can invalidate the values, and waits for the log to
// reach the start of that record. Check then moves them on to there. A value from before that
// start is invalid to other instances, so a failure here costs no more than a load.
func (t *Tracker) BeforeStoring(ctx context.Context, values []*Value) {
	needed := map[*atomic.Uint64]backend.Query{}
	for _, v := range values {
		if v.Tags != "" {
			needed[&v.Cache.tagsIndexedFrom] = backend.Query{Cache: v.Cache.name, Own: entry.Stamp{Incarnation: 1}}
		}
		for name := range v.Parts.Groups() {
			needed[&t.Cache(name).indexedFrom] = backend.Query{Cache: name}
		}
	}
	var start uint64
	for from, query := range needed {
		if from.Load() == 0 {
			answers, err := t.index.query(ctx, []backend.Query{query})
			if err != nil {
				return
			}
			from.CompareAndSwap(0, answers[0].through)
		}
		start = max(start, from.Load())
	}
	t.config.AwaitPosition(ctx, start)
}
