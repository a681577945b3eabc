package seawall_test

import (
	"context"
	"database/sql"
	"errors"
	"fmt"
	"testing"
	"testing/synctest"
	"time"

	"github.com/seawall/seawall"
)

func TestLocalCopyExpiresOnTime(t *testing.T) {
	inBubble(t, func(t *testing.T, f *fleet) {
		o := newOrigin(1)
		o.slow(5 * time.Second) // which counts towards the age
		a, b := f.pair(o.config(policy{Jitter: seawall.Off, EarlyRefresh: seawall.Off}))
		gives(t, a, 0, "v1")
		o.set(0, "v2")
		pass(55*time.Second - 10*time.Millisecond)
		gives(t, b, 0, "v1")
		pass(10 * time.Millisecond)
		gives(t, b, 0, "v2")
		gives(t, a, 0, "v2")
		equal(t, "loads", o.loads(), 2)
	})
}

// A bubble's clock says 2000, which is decades behind Redis and the other instance.
func TestHostClocksDoNotMatter(t *testing.T) {
	f, o := onRedis(t), newOrigin(2)
	c := o.config(policy{TTL: 30 * time.Minute, StaleWhileRevalidate: time.Minute})
	fresh := func(t *testing.T, c *cache, key int) {
		got := fetch(t, c, key, options{})
		equal(t, "the source", got.Source, seawall.SourceRedis)
		equal(t, "stale", got.Stale, false)
		between(t, "the age", got.Age, 0, 5*time.Minute)
	}
	ahead := f.join(c)
	gives(t, ahead, 0, "v1")
	synctest.Test(t, func(t *testing.T) {
		behind := (&fleet{t: t, prefix: f.prefix, server: f.server}).join(c)
		fresh(t, behind, 0)
		gives(t, behind, 1, "v1")
	})
	fresh(t, ahead, 1)
	between(t, "the time to live", f.redis.PTTL(ctx, f.entry(1)).Val(), 25*time.Minute, 32*time.Minute)
	equal(t, "loads", o.loads(), 2)
}

func TestJitterSpreadsLifetimes(t *testing.T) {
	inBubble(t, func(t *testing.T, f *fleet) {
		o, keys := newOrigin(1000), span(0, 1000)
		c := f.join(o.config(policy{TTL: time.Second, EarlyRefresh: seawall.Off}))
		givesAll(t, c, keys, "v1")
		for _, step := range []struct {
			pass        time.Duration
			least, most int
		}{{895 * time.Millisecond, 0, 0}, {55 * time.Millisecond, 400, 620}, {50 * time.Millisecond, 1000, 1000}} {
			pass(step.pass)
			givesAll(t, c, keys, "v1")
			between(t, "keys expired", o.loads()-1000, step.least, step.most)
		}
	})
}

func TestTTLFor(t *testing.T) {
	inBubble(t, func(t *testing.T, f *fleet) {
		o := newOrigin(4)
		a, b := f.pair(o.config(policy{}, func(c *config) {
			c.TTLFor = func(key int, _ string) time.Duration {
				return []time.Duration{0, -time.Second, 10 * time.Second, time.Hour}[key]
			}
		}))
		for _, wait := range []time.Duration{0, 10 * time.Second, 50 * time.Second} {
			pass(wait)
			givesAll(t, a, span(0, 4), "v1")
			givesAll(t, b, span(0, 4), "v1")
		}
		for key, loads := range []int{6, 6, 3, 2} {
			equal(t, fmt.Sprint("loads of key ", key), o.loadsOf(key), loads)
		}
	})
}

func TestAbsenceHasItsOwnTTL(t *testing.T) {
	for setting, loads := range map[time.Duration][2]int{0: {1, 2}, 5 * time.Minute: {1, 1}, seawall.Off: {2, 3}} {
		inBubble(t, func(t *testing.T, f *fleet) {
			o := newOrigin(0)
			a, b := f.pair(o.config(policy{TTL: time.Hour, NotFoundTTL: setting, StaleWhileRevalidate: seawall.Forever}))
			fails(t, a, 0, seawall.ErrNotFound)
			pass(50 * time.Second)
			fails(t, b, 0, seawall.ErrNotFound)
			equal(t, "loads within a minute", o.loads(), loads[0])
			pass(10 * time.Second)
			fails(t, a, 0, seawall.ErrNotFound)
			equal(t, "loads after a minute", o.loads(), loads[1])
		})
	}
}

func TestWaysToSayAbsent(t *testing.T) {
	errGone := errors.New("gone")
	for _, way := range []struct {
		err        error
		isNotFound func(error) bool
	}{
		{},
		{err: fmt.Errorf("row: %w", sql.ErrNoRows)},
		{err: errGone, isNotFound: func(err error) bool { return errors.Is(err, errGone) }},
		{err: seawall.ErrNotFound, isNotFound: func(error) bool { return false }},
	} {
		inBubble(t, func(t *testing.T, f *fleet) {
			c := open(t, f.store(), seawall.Config[int, *string]{
				Name: "item", Policy: policy{TTL: time.Minute}, IsNotFound: way.isNotFound,
				Load: func(context.Context, int) (*string, error) { return nil, way.err },
			})
			for range 2 {
				_, err := c.Get(ctx, 0)
				wraps(t, err, seawall.ErrNotFound)
			}
			equal(t, "negative hits", c.Stats().NegativeHits, 1)
		})
	}
}

func TestStaleWindowEndsEvenIfTheRefreshHangs(t *testing.T) {
	inBubble(t, func(t *testing.T, f *fleet) {
		o := newOrigin(1)
		a, b := f.pair(o.config(policy{Jitter: seawall.Off, StaleWhileRevalidate: 5 * time.Second}))
		gives(t, a, 0, "v1")
		o.set(0, "v2")
		pass(time.Minute)
		g := o.gate(t)
		equal(t, "the result", fetch(t, a, 0, options{}), seawall.Result[string]{Value: "v1", Source: seawall.SourceLocal, Age: time.Minute, Stale: true})
		pass(4900 * time.Millisecond)
		gives(t, b, 0, "v1")
		pass(100 * time.Millisecond)
		late := []*call{start(ctx, a, 0), start(ctx, b, 0)}
		pass(time.Second)
		g.open()
		for _, r := range late {
			r.gives(t, "v2")
		}
		equal(t, "loads", o.loads(), 2)
	})
}

func TestColdLoadUnderLogicalExpirationIsGuarded(t *testing.T) {
	inBubble(t, func(t *testing.T, f *fleet) {
		o := newOrigin(1)
		o.slow(10 * time.Millisecond)
		caches := f.four(o.config(policy{StaleWhileRevalidate: seawall.Forever}))
		storm(t, 200, 200, func(i int) error { return check(caches[i%4], 0, "v1") })
		equal(t, "loads", o.loads(), 1)
	})
}

func TestLoadSlowerThanTTLMakesProgress(t *testing.T) {
	for _, window := range []time.Duration{0, seawall.Forever} {
		inBubble(t, func(t *testing.T, f *fleet) {
			o := newOrigin(1)
			o.slow(time.Second)
			caches := f.four(o.config(policy{TTL: 100 * time.Millisecond, StaleWhileRevalidate: window}))
			storm(t, 40, 40, func(i int) error { return check(caches[i%4], 0, "v1") })
			equal(t, "loads", o.loads(), 1)
			o.set(0, "v2")
			f.converges(caches[0], 0, "v2")
		})
	}
}

func TestStaleIfErrorWindow(t *testing.T) {
	inBubble(t, func(t *testing.T, f *fleet) {
		o := newOrigin(1)
		a, b := f.pair(o.config(policy{StaleIfError: time.Minute}))
		gives(t, a, 0, "v1")
		o.set(0, "v2")
		pass(time.Minute)
		gives(t, a, 0, "v2") // a healthy origin gets no stale answers
		o.fail(errOrigin)
		pass(time.Minute)
		for range 10 { // failures do not shorten the window
			for _, c := range []*cache{a, b} {
				got := fetch(t, c, 0, options{})
				equal(t, "the value", got.Value, "v2")
				equal(t, "stale", got.Stale, true)
			}
			givesAll(t, b, []int{0}, "v2")
			pass(5 * time.Second)
		}
		pass(10 * time.Second)
		fails(t, a, 0, seawall.ErrUnavailable)
		fails(t, b, 0, seawall.ErrUnavailable)
	})
}

func TestCutOffInstanceServesStaleOnlyIfTheOriginFailsToo(t *testing.T) {
	inBubble(t, func(t *testing.T, f *fleet) {
		o := newOrigin(2)
		c := f.join(o.config(policy{StaleIfError: time.Hour}))
		givesAll(t, c, span(0, 2), "v1")
		f.memory.Fail(errors.New("no route"))
		pass(maxLag)
		o.set(0, "v2")
		gives(t, c, 0, "v2")
		o.fail(errOrigin)
		equal(t, "stale", fetch(t, c, 1, options{}).Stale, true)
	})
}

func TestEarlyRefreshKeepsABusyKeyFromBlocking(t *testing.T) {
	for setting, waits := range map[float64]int{0: 0, seawall.Off: 5} {
		inBubble(t, func(t *testing.T, f *fleet) {
			o := newOrigin(1)
			o.slow(100 * time.Millisecond)
			a, b := f.pair(o.config(policy{TTL: 3 * time.Second, Jitter: seawall.Off, EarlyRefresh: setting}))
			gives(t, a, 0, "v1")
			waited := 0
			for end := time.Now().Add(16 * time.Second); time.Now().Before(end); time.Sleep(time.Millisecond) {
				began := time.Now()
				gives(t, a, 0, "v1")
				gives(t, b, 0, "v1")
				if time.Since(began) > 0 {
					waited++
				}
			}
			equal(t, "reads that waited", waited, waits)
			between(t, "loads", o.loads(), 6, 8)
		})
	}
}
