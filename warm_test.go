package seawall_test

import (
	"context"
	"errors"
	"fmt"
	"math"
	"math/rand/v2"
	"sync/atomic"
	"testing"
	"time"

	"github.com/seawall/seawall"
)

func TestWarmSkipsWhatIsFresh(t *testing.T) {
	onBoth(t, func(t *testing.T, f *fleet) {
		o := newOrigin(250)
		a, b := f.pair(o.config(policy{TTL: time.Hour}, o.batched))
		givesAll(t, b, span(0, 120), "v1")
		var steps []seawall.WarmProgress
		total, err := a.Warm(ctx, each(span(0, 250)), seawall.WarmOptions{
			BatchSize: 100, Progress: func(p seawall.WarmProgress) { steps = append(steps, p) },
		})
		must(t, err)
		equal(t, "the total", total, seawall.WarmProgress{Loaded: 130, Skipped: 120})
		equal(t, "the progress", fmt.Sprint(steps), "[{0 100 0} {80 120 0} {130 120 0}]")
		givesAll(t, b, span(0, 250), "v1")
		equal(t, "calls", o.loads(), 3)
	})
}

func TestWarmKeepsToTheLimits(t *testing.T) {
	inBubble(t, func(t *testing.T, f *fleet) {
		o := newOrigin(600)
		o.slow(time.Second)
		c, began := f.join(o.config(policy{TTL: time.Hour, MaxLoadsPerSecond: 5, LoadTimeout: 1100 * time.Millisecond})), time.Now()
		total, err := c.Warm(ctx, each(span(0, 600)), seawall.WarmOptions{})
		must(t, err)
		equal(t, "the total", total, seawall.WarmProgress{Loaded: 600})
		between(t, "the time", time.Since(began), 118*time.Second, 5*time.Minute)
		between(t, "the most loads at once", o.busiest(), 2, 15)
	})
}

func TestWarmOverlapsTwoBatchesWhereTheOriginHasRoom(t *testing.T) {
	for maxLoads, want := range map[int]int{32: 2, 4: 1} {
		inBubble(t, func(t *testing.T, f *fleet) {
			o := newOrigin(100)
			o.slow(time.Second)
			c := f.join(o.config(policy{TTL: time.Hour, MaxConcurrentLoads: maxLoads}, o.batched))
			total, err := c.Warm(ctx, each(span(0, 100)), seawall.WarmOptions{BatchSize: 10})
			must(t, err)
			equal(t, "the total", total, seawall.WarmProgress{Loaded: 100})
			equal(t, "the most calls at once", o.busiest(), want)
		})
	}
}

func TestWarmCountsItsLastBatchWhenTheKeysFail(t *testing.T) {
	inBubble(t, func(t *testing.T, f *fleet) {
		o, errCursor := newOrigin(2), errors.New("the cursor broke")
		o.slow(time.Second)
		keys := func(yield func(int, error) bool) { _ = yield(0, nil) && yield(1, nil) && yield(0, errCursor) }
		total, err := f.join(o.config(policy{}, o.batched)).Warm(ctx, keys, seawall.WarmOptions{BatchSize: 1})
		wraps(t, err, errCursor)
		equal(t, "the total", total, seawall.WarmProgress{Loaded: 2})
	})
}

func TestWarmDoesNotWaitForItsOwnLoadOfARepeatedKey(t *testing.T) {
	inBubble(t, func(t *testing.T, f *fleet) {
		o := newOrigin(2)
		o.slow(time.Second)
		c := f.join(o.config(policy{TTL: time.Hour, WaitTimeout: seawall.Off}, o.batched))
		total, err := c.Warm(ctx, each([]int{0, 1, 0, 1}), seawall.WarmOptions{BatchSize: 2})
		must(t, err)
		equal(t, "the total", total, seawall.WarmProgress{Loaded: 2, Skipped: 2})
	})
}

func TestWarmStopsLoadingWhenItsKeysPanic(t *testing.T) {
	inBubble(t, func(t *testing.T, f *fleet) {
		o := newOrigin(50)
		c := f.join(o.config(policy{TTL: time.Hour, MaxLoadsPerSecond: 1}))
		defer func() {
			equal(t, "the panic", recover(), any("the cursor broke"))
			pass(time.Minute)
			between(t, "calls", o.loads(), 0, 1)
		}()
		keys := func(yield func(int, error) bool) {
			each(span(0, 50))(yield)
			panic("the cursor broke")
		}
		_, err := c.Warm(ctx, keys, seawall.WarmOptions{BatchSize: 50})
		t.Errorf("Warm returned %v", err)
	})
}

func TestWarmReportsTrouble(t *testing.T) {
	inBubble(t, func(t *testing.T, f *fleet) {
		o := newOrigin(1000)
		c := f.join(o.config(policy{}, func(c *config) {
			c.Load = func(ctx context.Context, key int) (string, error) {
				if key == 3 {
					return "", errOrigin
				}
				return o.load(ctx, key)
			}
		}))
		total, err := c.Warm(ctx, each(span(0, 10)), seawall.WarmOptions{BatchSize: 2})
		wraps(t, err, errOrigin)
		equal(t, "the total", total, seawall.WarmProgress{Loaded: 9, Failed: 1})

		errCursor := errors.New("the cursor broke")
		_, err = c.Warm(ctx, func(yield func(int, error) bool) { yield(0, errCursor) }, seawall.WarmOptions{})
		wraps(t, err, errCursor)

		caller, cancel := context.WithCancel(ctx)
		total, err = c.Warm(caller, each(span(10, 1000)), seawall.WarmOptions{BatchSize: 10, Progress: func(seawall.WarmProgress) { cancel() }})
		wraps(t, err, context.Canceled)
		equal(t, "loaded before the cancellation", total.Loaded, 10)

		f.memory.Fail(errors.New("no route"))
		_, err = c.Warm(ctx, each(span(20, 1000)), seawall.WarmOptions{})
		wraps(t, err, seawall.ErrUnavailable)
		equal(t, "loads", o.loads(), 19)
	})
}

func TestRefreshReloadsWhileReadersKeepTheOldValue(t *testing.T) {
	onBoth(t, func(t *testing.T, f *fleet) {
		o := newOrigin(1)
		c := o.config(policy{TTL: time.Hour, LeaseTTL: time.Minute})
		a, b := f.pair(c)
		gives(t, a, 0, "v1")
		o.set(0, "v2")
		g, done := o.gate(t), make(chan error)
		go func() { done <- a.Refresh(ctx, 0) }()
		g.await(t)
		gives(t, a, 0, "v1")
		gives(t, b, 0, "v1")
		g.open()
		must(t, <-done)
		gives(t, a, 0, "v2")
		f.converges(b, 0, "v2")
		equal(t, "loads", o.loads(), 2)

		o.fail(errOrigin)
		wraps(t, a.Refresh(ctx, 0), errOrigin)
		gives(t, f.join(c), 0, "v2")
	})
}

func TestRefreshDoesNotShareAnEarlierLoad(t *testing.T) {
	for instance := range 2 {
		inBubble(t, func(t *testing.T, f *fleet) {
			o := newOrigin(1)
			caches := f.four(o.config(policy{}))
			first, g := held(t, o, caches[0], 0)
			o.set(0, "v2")
			time.AfterFunc(time.Second, g.open)
			must(t, caches[instance].Refresh(ctx, 0))
			first.gives(t, "v1")
			gives(t, caches[instance], 0, "v2")
			gives(t, caches[3], 0, "v2")
		})
	}
}

func TestPinnedKeysAreRefreshedOnceForTheFleet(t *testing.T) {
	inBubble(t, func(t *testing.T, f *fleet) {
		o := newOrigin(2)
		o.slow(10 * time.Millisecond)
		caches := f.four(o.config(policy{Jitter: seawall.Off}))
		for _, c := range caches[:3] {
			must(t, c.Pin(0))
		}
		pass(time.Second)
		equal(t, "loads at once", o.loads(), 1)
		for range 10 {
			pass(time.Minute + time.Second)
			gives(t, caches[3], 0, "v1")
		}
		equal(t, "misses", caches[3].Stats().Misses, 0)
		between(t, "loads in ten minutes", o.loads(), 11, 14)

		for _, c := range caches {
			c.Unpin(0)
		}
		before := o.loads()
		pass(3 * time.Minute)
		equal(t, "loads after Unpin", o.loads()-before, 0)
		mentions(t, caches[0].Pin(span(0, 100_001)...), "100000")
	})
}

func TestHottestKeysAreRefreshed(t *testing.T) {
	inBubble(t, func(t *testing.T, f *fleet) {
		o := newOrigin(3)
		a, b := f.pair(o.config(policy{TTL: 10 * time.Second, EarlyRefresh: seawall.Off}, func(c *config) { c.RefreshHottest = 1 }))
		for _, c := range []*cache{a, b} {
			gives(t, c, 1, "v1")
			for range 20_000 {
				gives(t, c, 0, "v1")
			}
		}
		pass(11 * time.Second)
		equal(t, "loads of the hot key", o.loadsOf(0), 2)
		equal(t, "loads of the cold key", o.loadsOf(1), 1)
		between(t, "the hot key's age", fetch(t, b, 0, options{}).Age, time.Second, 5*time.Second)
	})
}

func TestHotKeysOfAZipfTrace(t *testing.T) {
	inBubble(t, func(t *testing.T, f *fleet) {
		// The filter answers for most of the million keys, so that the tail is quick.
		o := newOrigin(1000)
		c := f.join(o.config(policy{}, o.filtered))
		zipf := rand.NewZipf(rand.New(rand.NewPCG(3, 4)), 1.1, 1, 999_999)
		for range 1_000_000 {
			_, _ = c.Get(ctx, int(zipf.Uint64()))
		}
		hot, found := c.HotKeys(20), 0
		for i, h := range hot {
			if h.Key < 20 {
				found++
			}
			between(t, "the rate", h.PerSecond, 1, hot[max(i-1, 0)].PerSecond)
		}
		between(t, "keys found of the true top 20", found, 19, 20)
		equal(t, "the hottest", hot[0].Key, 0)
		equal(t, "keys for a negative n", len(c.HotKeys(-1)), 0)
		between(t, "keys for a huge n", len(c.HotKeys(math.MaxInt)), 20, 100_000)

		pass(2 * time.Minute)
		for range 20_000 {
			gives(t, c, 777, "v1")
		}
		equal(t, "the hottest later", c.HotKeys(1)[0].Key, 777)
	})
}

func TestPinsOutsideTheLocalTierAreNotReadOnEveryRound(t *testing.T) {
	inBubble(t, func(t *testing.T, f *fleet) {
		var decoded atomic.Int64
		o := newOrigin(100)
		settings := o.config(policy{TTL: time.Hour})
		settings.Local.Disabled = true
		settings.VersionOf = func(string) uint64 { return uint64(decoded.Add(1)) }
		c := f.join(settings)
		must(t, c.Pin(span(0, 100)...))
		pass(5 * time.Second)
		decoded.Store(0)
		pass(30 * time.Second)
		equal(t, "values read", decoded.Load(), 0)
		must(t, c.Invalidate(ctx, 7))
		pass(2 * time.Second)
		equal(t, "loads of an invalidated pin", o.loadsOf(7), 2)
	})
}
