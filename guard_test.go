package seawall_test

import (
	"context"
	"errors"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/seawall/seawall"
)

// withFallback gives a stand-in that names its cause.
func withFallback(c *config) {
	c.Fallback = func(_ context.Context, _ int, cause error) (string, error) {
		for _, known := range []error{seawall.ErrOverloaded, seawall.ErrWaitTimeout, seawall.ErrBreakerOpen, seawall.ErrDegraded, errOrigin} {
			if errors.Is(cause, known) {
				return known.Error(), nil
			}
		}
		return "", cause
	}
}

func TestFallbackIsToldTheCause(t *testing.T) {
	for cause, provoke := range map[error]func(*testing.T, *origin, *cache) (mend func()){
		errOrigin: func(_ *testing.T, o *origin, _ *cache) func() {
			o.fail(errOrigin)
			return func() { o.fail(nil) }
		},
		seawall.ErrDegraded: func(_ *testing.T, _ *origin, c *cache) func() {
			c.SetDegraded(true)
			return func() { c.SetDegraded(false) }
		},
		seawall.ErrWaitTimeout: func(t *testing.T, o *origin, c *cache) func() {
			_, g := held(t, o, c, 0)
			return g.open
		},
		seawall.ErrOverloaded: func(t *testing.T, o *origin, c *cache) func() {
			_, g := held(t, o, c, 1)
			return g.open
		},
		seawall.ErrBreakerOpen: func(t *testing.T, o *origin, c *cache) func() {
			o.fail(errOrigin)
			for key := 1; key < 100; key++ {
				fails(t, c, key, seawall.ErrUnavailable)
			}
			equal(t, "the breaker", c.Stats().Breaker, "open")
			return func() { o.fail(nil) }
		},
	} {
		t.Run(cause.Error(), func(t *testing.T) {
			inBubble(t, func(t *testing.T, f *fleet) {
				o := newOrigin(100)
				c := f.join(o.config(policy{MaxConcurrentLoads: 1, WaitTimeout: time.Second}, withFallback))
				mend := provoke(t, o, c)
				equal(t, "the result", fetch(t, c, 0, options{}), seawall.Result[string]{Value: cause.Error(), Source: seawall.SourceFallback})
				fails(t, c, 0, seawall.ErrUnavailable, cause)
				mend()
				f.converges(c, 0, "v1")
				_, err := c.Fetch(ctx, 100, options{})
				wraps(t, err, seawall.ErrNotFound)
				equal(t, "fallbacks", c.Stats().Fallbacks, 1)
				equal(t, "the breaker", c.Stats().Breaker, "closed")
			})
		})
	}
}

func TestDegradedCacheServesOnlyWhatItHas(t *testing.T) {
	inBubble(t, func(t *testing.T, f *fleet) {
		o := newOrigin(50)
		a, b := f.pair(o.config(policy{StaleWhileRevalidate: time.Hour}))
		gives(t, a, 0, "v1")
		pass(time.Minute)
		gives(t, a, 1, "v1")
		b.SetDegraded(true)
		for key := 2; key < 50; key++ {
			fails(t, b, key, seawall.ErrUnavailable, seawall.ErrDegraded)
		}
		gives(t, b, 1, "v1")
		gives(t, b, 0, "v1")
		wraps(t, b.Refresh(ctx, 0), seawall.ErrDegraded)
		pass(time.Second)
		equal(t, "loads", o.loads(), 2)
		equal(t, "degraded", b.Stats().Degraded, true)
		gives(t, a, 2, "v1")
	})
}

func TestMaxConcurrentLoads(t *testing.T) {
	for setting, peak := range map[int]int{0: 32, 5: 5, seawall.Off: 300} {
		for _, outage := range []error{nil, errors.New("no route")} {
			inBubble(t, func(t *testing.T, f *fleet) {
				o := newOrigin(300)
				o.slow(10 * time.Millisecond)
				c := f.join(o.config(policy{MaxConcurrentLoads: setting}))
				f.memory.Fail(outage)
				storm(t, 600, 600, func(i int) error { return check(c, i%300, "v1") })
				equal(t, "the most loads at once", o.busiest(), peak)
				equal(t, "loads", o.loads(), 300)
			})
		}
	}
}

func TestMaxLoadsPerSecondIsForTheWholeFleet(t *testing.T) {
	for _, outage := range []error{nil, errors.New("no route")} {
		inBubble(t, func(t *testing.T, f *fleet) {
			o := newOrigin(1000)
			caches := f.four(o.config(policy{MaxLoadsPerSecond: 100}))
			pass(maxLag)
			f.memory.Fail(outage)
			began := time.Now()
			storm(t, 40, 1000, func(i int) error { return check(caches[i%4], i, "v1") })
			between(t, "the time for 1,000 loads", time.Since(began), 8900*time.Millisecond, 10500*time.Millisecond)
		})
	}
}

func TestHitsAreNeverThrottled(t *testing.T) {
	inBubble(t, func(t *testing.T, f *fleet) {
		o := newOrigin(200)
		givesAll(t, f.join(o.config(policy{})), span(0, 100), "v1")
		c := f.join(o.config(policy{MaxConcurrentLoads: 1, MaxLoadsPerSecond: 1}))
		held(t, o, c, 100)
		for key := 101; key < 120; key++ {
			start(ctx, c, key)
		}
		synctest.Wait()
		began := time.Now()
		storm(t, 10, 200, func(i int) error { return check(c, i%100, "v1") })
		givesAll(t, c, span(0, 100), "v1")
		equal(t, "the wait", time.Since(began), 0)
	})
}

func TestFailureIsSharedAndBackedOff(t *testing.T) {
	inBubble(t, func(t *testing.T, f *fleet) {
		o := newOrigin(1)
		o.slow(10 * time.Millisecond)
		o.fail(errOrigin)
		a, b := f.pair(o.config(policy{}))
		end := time.Now().Add(5 * time.Second)
		storm(t, 200, 200, func(i int) error {
			for ; time.Now().Before(end); time.Sleep(50 * time.Millisecond) {
				if _, err := []*cache{a, b}[i%2].Get(ctx, 0); !errors.Is(err, seawall.ErrUnavailable) || errors.Is(err, seawall.ErrNotFound) {
					return errors.Join(errors.New("the read did not fail as unavailable"), err)
				}
			}
			return nil
		})
		between(t, "loads", o.loads(), 2, 16)
		o.fail(nil)
		pass(5 * time.Second)
		gives(t, a, 0, "v1")
		gives(t, b, 0, "v1")
	})
}

func TestOriginOutageUnderStaleIfError(t *testing.T) {
	inBubble(t, func(t *testing.T, f *fleet) {
		o := newOrigin(100)
		o.slow(5 * time.Millisecond)
		a, b := f.pair(o.config(policy{StaleIfError: time.Hour}))
		givesAll(t, a, span(0, 100), "v1")
		pass(time.Minute)
		o.fail(errOrigin)
		var reads atomic.Int64
		end := time.Now().Add(10 * time.Second)
		storm(t, 200, 200, func(g int) (err error) {
			for i := g; err == nil && time.Now().Before(end); i++ {
				err = check([]*cache{a, b}[g%2], i%100, "v1")
				reads.Add(1)
				time.Sleep(80 * time.Millisecond)
			}
			return err
		})
		between(t, "calls of the origin, of one for each read", o.loads()-100, 1, int(reads.Load()/100)-1)
		o.fail(nil)
		o.set(0, "v2")
		pass(5 * time.Second)
		gives(t, a, 0, "v2")
	})
}

func TestBadKeysAndAbsenceDoNotBlockHealthyKeys(t *testing.T) {
	inBubble(t, func(t *testing.T, f *fleet) {
		o := newOrigin(100)
		c := f.join(o.config(policy{}, func(c *config) {
			c.Load = func(ctx context.Context, key int) (string, error) {
				if key < 0 {
					return "", errOrigin
				}
				return o.load(ctx, key)
			}
		}))
		for round := range 20 {
			for i := range 50 {
				fails(t, c, -1-i%5, errOrigin)
				fails(t, c, 1000+50*round+i, seawall.ErrNotFound)
				pass(20 * time.Millisecond)
			}
			gives(t, c, round, "v1")
		}
	})
}

func TestQueuedLoadDoesNotHideAValueStoredElsewhere(t *testing.T) {
	inBubble(t, func(t *testing.T, f *fleet) {
		o := newOrigin(2)
		a, b := f.pair(o.config(policy{TTL: time.Hour, MaxConcurrentLoads: 1}))
		_, g := held(t, o, a, 0)
		defer g.open()
		queued := start(ctx, a, 1)
		pass(time.Millisecond)
		gives(t, b, 1, "v1")
		later := start(ctx, a, 1)
		later.gives(t, "v1")
		equal(t, "wait", later.took, 0)
		queued.gives(t, "v1")
	})
}

func TestBatchErrorsForEveryKeyOpenTheBreaker(t *testing.T) {
	inBubble(t, func(t *testing.T, f *fleet) {
		c := f.join(config{Name: "item", Policy: policy{TTL: time.Hour}, LoadMany: func(_ context.Context, keys []int) (map[int]string, error) {
			return nil, &seawall.BatchError[int]{Errors: map[int]error{keys[0]: errOrigin}}
		}})
		for key := range 100 {
			fails(t, c, key, seawall.ErrUnavailable)
		}
		equal(t, "breaker", c.Stats().Breaker, "open")
	})
}

func TestRateIsStillSharedJustAfterAnOutage(t *testing.T) {
	inBubble(t, func(t *testing.T, f *fleet) {
		const instances, limit = 20, 200
		o := newOrigin(0)
		reading, stop := context.WithCancel(ctx)
		defer stop()
		for i := range instances {
			c := f.join(o.config(policy{TTL: time.Hour, MaxLoadsPerSecond: limit}))
			go func() {
				for key := i; reading.Err() == nil; key += instances {
					_, _ = c.Get(reading, key)
				}
			}()
			pass(7 * time.Millisecond)
		}
		pass(maxLag)
		f.memory.Fail(errOrigin)
		pass(3 * maxLag)
		f.memory.Fail(nil)
		before := o.loads()
		pass(time.Second)
		between(t, "loads in the first second", o.loads()-before, limit/2, limit+instances)
	})
}
