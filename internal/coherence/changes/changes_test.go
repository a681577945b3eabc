package changes

import (
	"context"
	"errors"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/seawall/seawall/internal/backend"
	"github.com/seawall/seawall/internal/backend/memory"
	"github.com/seawall/seawall/internal/clock"
	"github.com/seawall/seawall/internal/format/deps"
	"github.com/seawall/seawall/internal/format/entry"
	"github.com/seawall/seawall/internal/spawn"
)

// rig is a tracker whose log is applied only when the test, or the tracker, asks.
type rig struct {
	t       *testing.T
	tracker *Tracker
	server  *memory.Server
	conn    *memory.Conn     // the test's own
	records []backend.Record // the whole log
	pending pending          // of every cache

	trips         atomic.Int32 // the tracker's, to the server
	down, logLost atomic.Bool
}

type pending map[deps.Subject]clock.Time

func (p pending) Pending() int { return len(p) }

func (p pending) PendingSince(s deps.Subject, since clock.Time) bool {
	at, found := p[s]
	return found && at >= since
}

func withRig(t *testing.T, test func(*rig)) {
	synctest.Test(t, func(t *testing.T) {
		r := &rig{t: t, server: memory.NewServer(), pending: pending{}}
		r.conn = r.server.Connect(nil)
		r.tracker = New(Config{
			Life: t.Context(), Group: spawn.NewGroup(),
			Backend: r.server.Connect(func(_ context.Context, deliver func()) error {
				r.trips.Add(1)
				if r.down.Load() {
					return errors.New("down")
				}
				deliver()
				return nil
			}),
			Undelivered: func(string) Undelivered { return r.pending },
			LongestLife: func() time.Duration { return time.Hour },
			AwaitPosition: func(_ context.Context, position uint64) bool {
				if !r.logLost.Load() {
					r.apply(position)
				}
				return r.tracker.Position() >= position
			},
		})
		r.tracker.Reset(r.write("other", backend.Keys, 0))
		test(r)
	})
}

func (r *rig) head() uint64 { return r.records[len(r.records)-1].Position }

func (r *rig) write(cache string, kind backend.Kind, hash uint64) (position uint64) {
	position = r.conn.Write(r.t.Context(), 0, []backend.Change{{Cache: cache, Kind: kind, Key: backend.Key{Hash: hash}}}).Position
	r.records = append(r.records, backend.Record{Position: position, Cache: cache, Kind: kind, Hashes: []uint64{hash}})
	return position
}

func (r *rig) apply(upTo uint64) {
	for _, record := range r.records {
		if record.Position > r.tracker.Position() && record.Position <= upTo {
			r.tracker.Apply(record)
		}
	}
}

// startIndex has the index record the keys of caches, and returns the position of that.
func (r *rig) startIndex(caches ...string) uint64 {
	for _, cache := range caches {
		if _, err := r.conn.LookUp(r.t.Context(), backend.Lookup{Queries: []backend.Query{{Cache: cache}}, Keep: time.Hour}); err != nil {
			r.t.Fatal(err)
		}
	}
	return r.head()
}

// forget ages the tracker's memory, as a full generation of other changes does.
func (r *rig) forget() { r.tracker.recent.rotate() }

// page returns a value that was built from key 1 of "item", with the log applied up to a position.
func (r *rig) page(through uint64) *Value {
	parts := deps.Builder{Limit: 1}
	parts.Add("item", itemKey, "")
	return &Value{Cache: r.tracker.Cache("page"), Parts: parts.List(), TagsThrough: through, PartsThrough: through}
}

var itemKey = deps.Subject{Kind: deps.Key, Hash: 1}

func (r *rig) want(want Verdict, v *Value) {
	r.t.Helper()
	r.tracker.Check(r.t.Context(), time.Time{}, v)
	if v.Verdict != want {
		r.t.Fatalf("the verdict is %d, want %d", v.Verdict, want)
	}
}

func TestAnAnswerFromRedisIsRemembered(t *testing.T) {
	withRig(t, func(r *rig) {
		old := r.startIndex("item")
		r.tracker.Reset(r.write("item", backend.Keys, 2))
		r.down.Store(true)
		r.want(Unknown, r.page(old))
		r.down.Store(false)
		r.trips.Store(0)
		r.tracker.Reset(r.write("other", backend.Keys, 1))
		r.want(Valid, r.page(old))
		r.want(Valid, r.page(old))
		r.apply(r.write("item", backend.Keys, 1))
		r.want(Changed, r.page(old))
		if trips := r.trips.Load(); trips != 1 {
			t.Errorf("%d round trips, want 1", trips)
		}
	})
}

func TestRepeatedQueriesInABatchGetTheirOwnCachesAnswers(t *testing.T) {
	withRig(t, func(r *rig) {
		r.startIndex("item", "price")
		first, item, price := r.write("item", backend.Keys, 1), r.write("item", backend.Keys, 2), r.write("price", backend.Keys, 1)
		lastOf := func(cache string) backend.Query { return backend.Query{Cache: cache, Subjects: anyChange} }
		oneKey := backend.Query{Cache: "item", Subjects: []deps.Subject{itemKey}}
		answers, err := r.tracker.index.send([]backend.Query{oneKey, lastOf("item"), lastOf("price"), oneKey, lastOf("item"), lastOf("price")})
		if err != nil {
			t.Fatal(err)
		}
		for i, want := range []uint64{first, item, price, first, item, price} {
			if got := answers[i].last[0].Position; got != want {
				t.Errorf("query %d got the position %d, want %d", i, got, want)
			}
		}
	})
}

func TestAWriteFromBeforeTheFirstDependentCountsAtOnce(t *testing.T) {
	withRig(t, func(r *rig) {
		r.startIndex("item")
		earlier := r.write("item", backend.Keys, 2)
		if r.tracker.Wrote("item", r.write("item", backend.Keys, 1)) {
			t.Error("the cache has dependents already")
		}
		r.want(Changed, r.page(earlier))
		r.apply(earlier) // which must not hide the later change
		r.want(Changed, r.page(earlier))
	})
}

func TestNothingFromRedisIsValidUntilTheLogBringsARequiredWrite(t *testing.T) {
	withRig(t, func(r *rig) {
		old := r.startIndex("item")
		r.want(Valid, r.page(old))
		r.logLost.Store(true)
		r.tracker.Require(r.write("item", backend.Keys, 1))
		r.want(Unknown, r.page(old))
		loaded := r.page(old)
		loaded.LoadedHere = true // it may be kept while Redis is down
		r.want(Valid, loaded)

		r.logLost.Store(false)
		r.want(Changed, r.page(old))
		if r.tracker.Recheck(loaded) {
			t.Error("a second look missed the change")
		}
	})
}

func TestAPendingChangeSparesOnlyLaterLoadsOfThisInstance(t *testing.T) {
	withRig(t, func(r *rig) {
		w := &watched{Value: *r.page(r.head())}
		r.want(Valid, &w.Value)
		w.watch = r.tracker.Watch(w.Value, w, 0)
		r.pending[itemKey] = 10
		r.tracker.DropAffected("item", backend.Keys, []uint64{itemKey.Hash})
		if !w.dropped {
			t.Error("a local value was kept")
		}
		for _, c := range []struct {
			here     bool
			loadedAt clock.Time
			want     Verdict
		}{{true, 9, Changed}, {true, 11, Valid}, {false, 11, Changed}} {
			v := r.page(r.head())
			v.LoadedHere, v.LoadedAt = c.here, c.loadedAt
			r.want(c.want, v)
		}
	})
}

func TestMemoryIsBoundedAndTheForgottenIsAskedFor(t *testing.T) {
	withRig(t, func(r *rig) {
		old := r.startIndex()
		r.startIndex("item")
		tagged := func(hash uint64) *Value {
			return &Value{Cache: r.tracker.Cache("item"), Tags: entry.NewTags([]uint64{hash}), TagsThrough: old}
		}
		r.want(Valid, tagged(1))
		r.apply(r.write("item", backend.Tags, 1))
		flood := backend.Record{Position: r.write("other", backend.Keys, 0), Cache: "item", Kind: backend.Tags}
		for hash := range uint64(3 * generationSize) {
			flood.Hashes = append(flood.Hashes, 100+hash)
		}
		r.tracker.Apply(flood)
		if n := len(r.tracker.recent.newer) + len(r.tracker.recent.older); n > 2*generationSize {
			t.Errorf("it remembers %d changes", n)
		}
		r.want(Changed, tagged(1))
		r.want(Valid, tagged(2))
	})
}

func TestACacheWithoutDependentsCostsNothing(t *testing.T) {
	withRig(t, func(r *rig) {
		r.tracker.Cache("item")
		r.write("item", backend.Keys, 1)
		r.apply(r.write("item", backend.Clear, 0))
		time.Sleep(time.Minute)
		if remembered := len(r.tracker.recent.newer); remembered > 0 || r.trips.Load() > 0 {
			t.Errorf("%d changes remembered, and %d round trips", remembered, r.trips.Load())
		}
	})
}
