package seawall_test

import (
	"context"
	"errors"
	"fmt"
	"iter"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/seawall/seawall"
)

func TestPenetration(t *testing.T) {
	ids, absent := scaled(1_000_000), scaled(100_000)
	f, o := onRedis(t), newOrigin(0)
	c := o.config(policy{TTL: time.Hour, NotFoundTTL: time.Hour, LeaseTTL: time.Minute})
	c.Bloom = seawall.BloomConfig[int]{Capacity: ids, Keys: func(context.Context) iter.Seq2[int, error] { return each(span(0, ids)) }}
	caches := f.four(c)
	attack := func(shift int) {
		storm(t, 100, absent, func(i int) error {
			if _, err := caches[(i+shift)%4].Get(ctx, ids+i); !errors.Is(err, seawall.ErrNotFound) {
				return errors.Join(fmt.Errorf("id %d is not absent", ids+i), err)
			}
			return nil
		})
	}
	attack(0)
	queries := o.loads()
	between(t, "queries", queries, 1, max(absent*12/1000, 140))
	attack(1)
	equal(t, "queries on repeat", o.loads()-queries, 0)

	filters := f.redis.Keys(ctx, f.prefix+":{*filter*").Val()
	equal(t, "filters in Redis", len(filters), 1)
	between(t, "its bytes", f.redis.MemoryUsage(ctx, filters[0]).Val(), int64(ids), int64(ids)*14/10)
	stats := caches[3].Stats()
	between(t, "the fill", stats.Bloom.Fill, 0.45, 0.55)
	between(t, "the estimate of keys", stats.Bloom.Keys, ids*95/100, ids*105/100)

	// The filter is asked before the context is, so only a denial is ErrNotFound.
	ended, cancel := context.WithCancel(ctx)
	cancel()
	_, err := caches[3].Get(ended, -1)
	wraps(t, err, seawall.ErrNotFound)
	for id := range ids {
		if _, err := caches[3].Get(ended, id); !errors.Is(err, context.Canceled) {
			t.Fatalf("id %d exists, and gave %v", id, err)
		}
	}
}

// pausing returns a filter whose scans call pause halfway, and end with its error.
func pausing(o *origin, capacity int, pause func(context.Context) error) func(*config) {
	return func(c *config) {
		c.Bloom = seawall.BloomConfig[int]{Capacity: capacity, Keys: func(ctx context.Context) iter.Seq2[int, error] {
			return func(yield func(int, error) bool) {
				seen := 0
				for key, err := range o.keys(ctx) {
					if seen++; seen == 50 {
						err = pause(ctx)
					}
					if !yield(key, err) || err != nil {
						return
					}
				}
			}
		}}
	}
}

// strangers numbers keys that have never been read, so no absence is cached for them.
var strangers atomic.Int64

// denies reports whether the filter answers for keys that have never existed.
func denies(t *testing.T, c *cache) bool {
	t.Helper()
	before := c.Stats().BloomDenials
	for range 3 { // one may be a false positive
		fails(t, c, -int(strangers.Add(1)), seawall.ErrNotFound)
	}
	return c.Stats().BloomDenials > before
}

func TestFilterAdmitsAllUntilOneInstanceHasBuiltIt(t *testing.T) {
	inBubble(t, func(t *testing.T, f *fleet) {
		o := newOrigin(100)
		c := o.config(policy{}, pausing(o, 1000, func(context.Context) error {
			time.Sleep(time.Minute)
			return nil
		}))
		caches := []*cache{open(t, f.store(), c), open(t, f.store(), c), open(t, f.store(), c)}
		pass(30 * time.Second)
		for _, c := range caches {
			equal(t, "ready", c.Stats().Bloom.Ready, false)
			givesAll(t, c, span(0, 100), "v1")
			equal(t, "denies", denies(t, c), false)
		}
		pass(2 * time.Minute)
		for _, c := range caches {
			equal(t, "denies", denies(t, c), true)
		}
		equal(t, "scans", o.scanned(), 1)
	})
}

func TestRebuildNeverDeniesAnExistingID(t *testing.T) {
	onBoth(t, func(t *testing.T, f *fleet) {
		o, next := newOrigin(100), 100
		a := f.join(o.config(policy{TTL: time.Hour}, o.filtered, o.batched))
		halfway, resume := make(chan struct{}), make(chan error)
		b := f.join(o.config(policy{TTL: time.Hour}, o.batched, noLocal, pausing(o, 50_000, func(ctx context.Context) error {
			halfway <- struct{}{}
			select {
			case err := <-resume:
				return err
			case <-ctx.Done():
				return nil
			}
		})))
		insert := func() {
			for range 50 {
				o.set(next, "v1")
				must(t, a.Invalidate(ctx, next))
				next++
			}
			givesAll(t, a, span(0, next), "v1")
			givesAll(t, b, span(0, next), "v1")
			equal(t, "denies", denies(t, b), true)
		}
		for _, ending := range []error{errOrigin, context.Canceled, nil} {
			caller, cancel := context.WithCancel(ctx)
			done := make(chan error)
			go func() { done <- b.RebuildBloom(caller) }()
			<-halfway
			insert()
			if errors.Is(ending, context.Canceled) {
				cancel()
			} else {
				resume <- ending
			}
			wraps(t, <-done, ending)
			cancel()
			insert()
		}
		between(t, "the fill of the larger filter", b.Stats().Bloom.Fill, 0.001, 0.02)
		givesAll(t, f.join(o.config(policy{}, o.filtered)), span(0, next), "v1")
	})
}

func TestFilterIsRebuiltAtItsInterval(t *testing.T) {
	for interval, scans := range map[time.Duration]int{time.Minute: 3, seawall.Off: 1} {
		inBubble(t, func(t *testing.T, f *fleet) {
			o := newOrigin(100)
			a, b := f.pair(o.config(policy{}, o.filtered, func(c *config) { c.Bloom.RebuildInterval = interval }))
			o.remove(5)
			for range 600 {
				pass(250 * time.Millisecond)
				equal(t, "denies", denies(t, a) && denies(t, b), true)
			}
			equal(t, "scans", o.scanned(), scans)
			fails(t, b, 5, seawall.ErrNotFound)
			equal(t, "the deleted key is denied", o.loadsOf(5) == 0, scans > 1)
		})
	}
}

func TestLostFilterDeniesNothingAndComesBack(t *testing.T) {
	for name, lose := range map[string]func(*testing.T, *fleet, *cache){
		"flush": func(t *testing.T, f *fleet, c *cache) {
			f.memory.Flush()
			must(t, c.Invalidate(ctx, 500))
		},
		"clear": func(t *testing.T, _ *fleet, c *cache) { must(t, c.Clear(ctx)) },
	} {
		t.Run(name, func(t *testing.T) {
			inBubble(t, func(t *testing.T, f *fleet) {
				o := newOrigin(100)
				a, b := f.pair(o.config(policy{}, o.filtered))
				o.set(500, "new")
				lose(t, f, a)
				gives(t, a, 500, "new")
				f.converges(b, 500, "new")
				f.until("both deny again", func() bool { return denies(t, a) && denies(t, b) })
				equal(t, "scans", o.scanned(), 2)
				givesAll(t, b, span(0, 100), "v1")
			})
		})
	}
}

func TestCutOffFilterIsNotBelieved(t *testing.T) {
	inBubble(t, func(t *testing.T, f *fleet) {
		o, cut := newOrigin(100), f.instance()
		a, b := open(t, cut.Store, o.config(policy{}, o.filtered)), f.join(o.config(policy{}, o.filtered))
		f.until("A denies", func() bool { return denies(t, a) })
		cut.CutOff()
		pass(time.Millisecond)
		o.set(500, "own")
		wraps(t, a.Invalidate(ctx, 500), seawall.ErrInvalidationPending)
		gives(t, a, 500, "own")
		o.set(501, "other")
		must(t, b.Invalidate(ctx, 501))
		pass(maxLag)
		gives(t, a, 501, "other")
		cut.Restore()
		f.until("A denies again", func() bool { return denies(t, a) })
		gives(t, a, 501, "other")
		f.converges(b, 500, "own")
	})
}

func TestBrokenScanKeepsTheOldFilter(t *testing.T) {
	for name, breakage := range breakages {
		t.Run(name, func(t *testing.T) {
			inBubble(t, func(t *testing.T, f *fleet) {
				o := newOrigin(100)
				var scans atomic.Int32
				c := f.join(o.config(policy{}, pausing(o, 1000, func(context.Context) error {
					if scans.Add(1) == 2 {
						return breakage()
					}
					return nil
				}), func(c *config) { c.Bloom.RebuildInterval = time.Minute }))
				pass(time.Minute + maxLag/4)
				synctest.Wait()
				equal(t, "denies", denies(t, c), true)
				givesAll(t, c, span(0, 100), "v1")
				pass(10 * time.Second)
				equal(t, "scans, with the one that made up for it", scans.Load(), 3)
			})
		})
	}
}

func TestHungScanIsGivenUp(t *testing.T) {
	inBubble(t, func(t *testing.T, f *fleet) {
		o := newOrigin(3)
		var scans atomic.Int32
		settings := o.config(policy{}, o.filtered)
		settings.Bloom.RebuildInterval = time.Minute
		settings.Bloom.Keys = func(ctx context.Context) iter.Seq2[int, error] {
			if scans.Add(1) == 2 {
				<-ctx.Done()
			}
			return o.keys(ctx)
		}
		c := f.join(settings)
		o.set(77, "v1")
		pass(12 * time.Minute)
		gives(t, c, 77, "v1")
	})
}
