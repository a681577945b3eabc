package seawall_test

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"math/rand/v2"
	"slices"
	"testing"
	"testing/synctest"
	"time"

	"github.com/seawall/seawall"
)

func TestGetManyLoadsOnlyWhatIsMissing(t *testing.T) {
	onBoth(t, func(t *testing.T, f *fleet) {
		o := newOrigin(5)
		a, b := f.pair(o.config(policy{TTL: time.Hour}, o.batched, func(c *config) { c.Load = nil }))
		gives(t, a, 0, "v1")
		gives(t, b, 1, "v1")
		for _, c := range []*cache{a, a, b} {
			got, err := c.GetMany(ctx, []int{0, 1, 2, 2, 3, 99, 0, 99})
			must(t, err)
			equal(t, "the values", fmt.Sprint(got), "map[0:v1 1:v1 2:v1 3:v1]")
		}
		fails(t, b, 99, seawall.ErrNotFound)
		equal(t, "calls", o.loads(), 3)
		equal(t, "loads by key", fmt.Sprint(o.perKey), "map[0:1 1:1 2:1 3:1 99:1]")
		got, err := a.GetMany(ctx, nil)
		must(t, err)
		equal(t, "values for no keys", len(got), 0)
	})
}

func TestGetManyMergesWithGets(t *testing.T) {
	inBubble(t, func(t *testing.T, f *fleet) {
		o := newOrigin(10)
		o.slow(time.Second)
		a, b := f.pair(o.config(policy{}, o.batched))
		calls := []*call{start(ctx, a, 0), start(ctx, b, 1)}
		synctest.Wait()
		batch := make(chan error)
		go func() {
			_, err := a.GetMany(ctx, span(0, 10))
			batch <- err
		}()
		synctest.Wait()
		for _, r := range append(calls, start(ctx, a, 2), start(ctx, b, 3)) {
			r.gives(t, "v1")
		}
		must(t, <-batch)
		equal(t, "calls", o.loads(), 3)
		for key := range 10 {
			equal(t, fmt.Sprint("loads of key ", key), o.loadsOf(key), 1)
		}
	})
}

func TestOverlappingBatchesLoadEachKeyOnce(t *testing.T) {
	for _, slots := range []int{1, 32} {
		onBoth(t, func(t *testing.T, f *fleet) {
			o := newOrigin(400)
			o.slow(5 * time.Millisecond)
			caches := f.four(o.config(policy{TTL: time.Hour, LeaseTTL: time.Minute, MaxConcurrentLoads: slots}, o.batched))
			storm(t, 40, 40, func(i int) error {
				got, err := caches[i%4].GetMany(ctx, rand.New(rand.NewPCG(2, uint64(i))).Perm(400)[:150])
				equal(t, "values", len(got), 150)
				return err
			})
			twice := slices.DeleteFunc(span(0, 400), func(key int) bool { return o.loadsOf(key) == 1 })
			equal(t, fmt.Sprintf("with %d slots, keys not loaded exactly once", slots), len(twice), 0)
		})
	}
}

func TestGetManyWithoutLoadManyKeepsToTheCap(t *testing.T) {
	inBubble(t, func(t *testing.T, f *fleet) {
		keys := span(0, scaled(100_000)) // more than the guard's queue holds
		o := newOrigin(len(keys))
		o.slow(time.Millisecond)
		givesAll(t, f.join(o.config(policy{TTL: time.Hour})), keys, "v1")
		equal(t, "loads", o.loads(), len(keys))
		equal(t, "the most loads at once", o.busiest(), 32)
	})
}

func TestGetManyFailsKeyByKey(t *testing.T) {
	inBubble(t, func(t *testing.T, f *fleet) {
		o := newOrigin(3)
		a, b := f.pair(o.config(policy{}, func(c *config) {
			c.LoadMany = func(ctx context.Context, keys []int) (map[int]string, error) {
				found, _ := o.loadMany(ctx, keys)
				return found, &seawall.BatchError[int]{Errors: map[int]error{1: errOrigin, 2: seawall.ErrNotFound}}
			}
		}))
		got, err := a.GetMany(ctx, span(0, 4))
		failed, ok := errors.AsType[*seawall.BatchError[int]](err)
		if !ok || len(failed.Errors) != 1 || !maps.Equal(got, map[int]string{0: "v1"}) {
			t.Fatalf("GetMany = %v, %v", got, err)
		}
		wraps(t, failed.Errors[1], seawall.ErrUnavailable, errOrigin)
		fails(t, b, 2, seawall.ErrNotFound)
		f.converges(b, 1, "v1")
	})
}

func TestFailedBatchIsNotAbsence(t *testing.T) {
	for _, failure := range []error{errOrigin, seawall.ErrNotFound} {
		inBubble(t, func(t *testing.T, f *fleet) {
			o := newOrigin(3)
			c := f.join(o.config(policy{}, o.batched))
			gives(t, c, 0, "v1")
			o.fail(failure)
			got, err := c.GetMany(ctx, span(0, 3))
			wraps(t, err, seawall.ErrUnavailable)
			equal(t, "the values", fmt.Sprint(got), "map[0:v1]")
			o.fail(nil)
			pass(time.Second)
			givesAll(t, c, span(0, 3), "v1")
		})
	}
}

func TestGetManyLeavesOnItsContext(t *testing.T) {
	inBubble(t, func(t *testing.T, f *fleet) {
		o := newOrigin(10)
		o.slow(5 * time.Second)
		c, began := f.join(o.config(policy{}, o.batched)), time.Now()
		caller, cancel := context.WithTimeout(ctx, time.Second)
		defer cancel()
		_, err := c.GetMany(caller, span(0, 10))
		wraps(t, err, context.DeadlineExceeded)
		equal(t, "the wait", time.Since(began), time.Second)
		givesAll(t, c, span(0, 10), "v1")
		equal(t, "calls", o.loads(), 1)
	})
}

func TestInvalidationDuringABatchVoidsOnlyItsKey(t *testing.T) {
	inBubble(t, func(t *testing.T, f *fleet) {
		o := newOrigin(10)
		o.slow(time.Second)
		a, b := f.pair(o.config(policy{}, o.batched))
		time.AfterFunc(time.Second/2, func() {
			o.set(0, "v2")
			equal(t, "the error", b.Invalidate(ctx, 0), nil)
		})
		givesAll(t, a, span(0, 10), "v1")
		gives(t, a, 0, "v2")
		givesAll(t, b, span(1, 10), "v1")
		equal(t, "calls", o.loads(), 2)
	})
}

func TestLoadManyMayReturnAKeyInAnotherForm(t *testing.T) {
	inBubble(t, func(t *testing.T, f *fleet) {
		day := time.Date(2026, 1, 2, 0, 0, 0, 0, time.UTC)
		days := open(t, f.store(), seawall.Config[time.Time, int]{Name: "day", Policy: policy{TTL: time.Hour},
			LoadMany: func(context.Context, []time.Time) (map[time.Time]int, error) {
				return map[time.Time]int{day.In(time.FixedZone("", 0)): 7}, nil
			}})
		got, err := days.GetMany(ctx, []time.Time{day, day.Add(time.Hour)})
		must(t, err)
		equal(t, "values", len(got), 1)
		equal(t, "value", got[day], 7)

		names := open(t, f.store(), seawall.Config[string, int]{Name: "name", Policy: policy{TTL: time.Hour},
			LoadMany: func(context.Context, []string) (map[string]int, error) { return map[string]int{"bob": 1}, nil }})
		_, err = names.Get(ctx, "Bob")
		mentions(t, err, "another case")
	})
}
