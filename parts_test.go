package seawall_test

import (
	"context"
	"errors"
	"fmt"
	"sync"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/seawall/seawall"
	"github.com/seawall/seawall/internal/access"
	"github.com/seawall/seawall/internal/coherence/writer"
)

// site is one instance with three levels of caches. Each level's value is that of the level below.
type site struct {
	store               *seawall.Store
	item, section, page *cache
}

// composer builds values from other caches, and counts how often.
type composer struct{ builds atomic.Int64 }

func (b *composer) config(name string, build func(context.Context, int) (string, error), changes ...func(*config)) config {
	c := config{Name: name, Policy: policy{TTL: time.Hour, NotFoundTTL: time.Hour}, Load: func(ctx context.Context, key int) (string, error) {
		b.builds.Add(1)
		return build(ctx, key)
	}}
	for _, change := range changes {
		change(&c)
	}
	return c
}

func (b *composer) site(f *fleet, store *seawall.Store, item config, changes ...func(*config)) site {
	s := site{store: store, item: open(f.t, store, item)}
	s.section = open(f.t, store, new(composer).config("section", s.item.Get, changes...))
	s.page = open(f.t, store, b.config("page", s.section.Get, changes...))
	return s
}

func TestAnInvalidationReachesAllThatWasBuiltFromIt(t *testing.T) {
	type invalidator interface {
		Invalidate(context.Context, ...int) error
		InvalidateTags(context.Context, ...string) error
		Clear(context.Context) error
	}
	for name, invalidate := range map[string]func(invalidator) error{
		"key":   func(w invalidator) error { return w.Invalidate(ctx, 0) },
		"tag":   func(w invalidator) error { return w.InvalidateTags(ctx, "even") },
		"Clear": func(w invalidator) error { return w.Clear(ctx) },
	} {
		t.Run(name, func(t *testing.T) {
			onBoth(t, func(t *testing.T, f *fleet) {
				o, pages := newOrigin(2), new(composer)
				item := o.config(policy{TTL: time.Hour}, byParity)
				a, b, withoutLocal := pages.site(f, f.store(), item), pages.site(f, f.store(), item), pages.site(f, f.store(), item, noLocal)
				outsider, err := seawall.NewInvalidator[int](f.store(), "item")
				must(t, err)
				for _, s := range []site{a, b, withoutLocal} {
					givesAll(t, s.page, span(0, 2), "v1")
				}
				equal(t, "builds", pages.builds.Load(), 2)

				o.set(0, "v2")
				must(t, invalidate(a.item))
				gives(t, a.page, 0, "v2")
				f.converges(b.page, 0, "v2")
				f.converges(withoutLocal.page, 0, "v2")

				o.set(0, "v3")
				must(t, invalidate(outsider))
				late := pages.site(f, f.store(), item)
				gives(t, late.page, 0, "v3")
				f.converges(a.page, 0, "v3")
				if name != "Clear" {
					before := pages.builds.Load()
					for _, s := range []site{a, b, withoutLocal, late} {
						gives(t, s.page, 1, "v1")
					}
					equal(t, "builds of another page", pages.builds.Load(), before)
				}
			})
		})
	}
}

// The outbox's relay and the command line deliver in this way.
func TestADeliveryWithoutTypesReachesDependents(t *testing.T) {
	for name, change := range map[string]writer.Invalidation{
		"key": {Cache: "item", Keys: []string{"0"}}, "tag": {Cache: "item", Tags: []string{"even"}}, "Clear": {Cache: "item", Clear: true},
	} {
		t.Run(name, func(t *testing.T) {
			onBoth(t, func(t *testing.T, f *fleet) {
				o, pages := newOrigin(1), new(composer)
				item := o.config(policy{TTL: time.Hour}, byParity)
				s := pages.site(f, f.store(), item)
				gives(t, s.page, 0, "v1")
				o.set(0, "v2")
				must(t, access.Of(s.store).Writer.DeliverOnce(ctx, change))
				gives(t, s.page, 0, "v2")
				o.set(0, "v3")
				must(t, access.Of(f.store()).Writer.DeliverOnce(ctx, change))
				gives(t, pages.site(f, f.store(), item).page, 0, "v3")
				f.converges(s.page, 0, "v3")
			})
		})
	}
}

func TestWithoutALocalTierAPartIsInvalidatedAtOnce(t *testing.T) {
	const n = 100
	onBoth(t, func(t *testing.T, f *fleet) {
		o, pages := newOrigin(n), new(composer)
		item := o.config(policy{TTL: time.Hour}, noLocal)
		s, other := pages.site(f, f.store(), item, noLocal), f.join(item)
		givesAll(t, s.page, span(0, n), "v1")
		for key := range n {
			o.set(key, "v2")
			must(t, other.Invalidate(ctx, key))
			gives(t, s.page, key, "v2")
		}
		equal(t, "builds", pages.builds.Load(), 2*n)
	})
}

func TestAPageIsNeverStoredFromALaggingPart(t *testing.T) {
	f, o, pages := onRedis(t), newOrigin(400), new(composer)
	item := o.config(policy{TTL: time.Hour})
	a, b := pages.site(f, f.store(), item), pages.site(f, f.store(), item)
	givesAll(t, b.page, span(0, 400), "v1")
	storm(t, 8, 400, func(key int) error {
		o.set(key, "v2")
		err := errors.Join(a.item.Invalidate(ctx, key), a.page.Invalidate(ctx, key))
		_, _ = b.page.Fetch(ctx, key, options{}) // which may be built from the old item
		return errors.Join(err, check(a.page, key, "v2"))
	})
	givesAll(t, pages.site(f, f.store(), item).page, span(0, 400), "v2")
}

func TestAChangeDuringTheFirstBuildIsNotLost(t *testing.T) {
	onBoth(t, func(t *testing.T, f *fleet) {
		o, pages := newOrigin(1), new(composer)
		item := o.config(policy{TTL: time.Hour})
		a, writer := pages.site(f, f.store(), item), f.join(item)
		read, g := held(t, o, a.page, 0)
		o.set(0, "v2")
		must(t, writer.Invalidate(ctx, 0))
		g.open()
		read.gives(t, "v1")
		gives(t, pages.site(f, f.store(), item).page, 0, "v2")
		gives(t, a.page, 0, "v2")
	})
}

func TestAbsenceIsAPart(t *testing.T) {
	for name, filtered := range map[string]bool{"remembered": false, "denied by the filter": true} {
		t.Run(name, func(t *testing.T) {
			onBoth(t, func(t *testing.T, f *fleet) {
				o, pages := newOrigin(1), new(composer)
				item := o.config(policy{TTL: time.Hour, NotFoundTTL: time.Hour})
				if filtered {
					o.filtered(&item)
				}
				a, b := pages.site(f, f.store(), item), pages.site(f, f.store(), item)
				f.until("the filter is ready", func() bool { return !filtered || a.item.Stats().Bloom.Ready })
				for _, s := range []site{a, a, b} {
					fails(t, s.page, 7, seawall.ErrNotFound)
				}
				equal(t, "builds", pages.builds.Load(), 1)
				o.set(7, "v1")
				must(t, a.item.Invalidate(ctx, 7))
				gives(t, a.page, 7, "v1")
				f.converges(b.page, 7, "v1")
			})
		})
	}
}

func TestWhichReadsAreParts(t *testing.T) {
	for name, test := range map[string]struct {
		read     func(ctx context.Context, items *cache) string
		followed bool
	}{
		"GetMany": {func(ctx context.Context, items *cache) string {
			values, _ := items.GetMany(ctx, span(0, 3))
			return values[0]
		}, true},
		"more than a list holds": {func(ctx context.Context, items *cache) string {
			values, _ := items.GetMany(ctx, span(0, 3000))
			return values[0]
		}, true},
		"another goroutine": {func(ctx context.Context, items *cache) (value string) {
			ctx, cancel := context.WithCancel(ctx)
			defer cancel()
			var group sync.WaitGroup
			group.Go(func() { value, _ = items.Get(ctx, 0) })
			group.Go(func() { _, _ = items.Get(ctx, 1) })
			group.Wait()
			return value
		}, true},
		"Untracked": {func(ctx context.Context, items *cache) string {
			value, _ := items.Get(seawall.Untracked(ctx), 0)
			return value
		}, false},
	} {
		t.Run(name, func(t *testing.T) {
			inBubble(t, func(t *testing.T, f *fleet) {
				o, pages := newOrigin(3000), new(composer)
				join := func() (items, page *cache) {
					store := f.store()
					items = open(t, store, o.config(policy{TTL: time.Hour}, o.batched))
					return items, open(t, store, pages.config("page", func(ctx context.Context, _ int) (string, error) { return test.read(ctx, items), nil }))
				}
				items, page := join()
				gives(t, items, 0, "v1") // so that the loader's read is a local hit
				gives(t, page, 0, "v1")
				_, other := join()
				gives(t, other, 0, "v1")
				equal(t, "builds", pages.builds.Load(), 1)
				o.set(0, "v2")
				must(t, items.Invalidate(ctx, 0))
				_, late := join()
				want := map[bool]string{true: "v2", false: "v1"}[test.followed]
				gives(t, late, 0, want)
				gives(t, page, 0, want)
				synctest.Wait() // the other instance has a local copy, and hears of the change from the log
				gives(t, other, 0, want)
			})
		})
	}
}

func TestStrangersNeverShareParts(t *testing.T) {
	const n = 300
	for name, fill := range map[string]func(*testing.T, *cache){
		"a flood": func(t *testing.T, page *cache) { storm(t, n, n, func(key int) error { return check(page, key, "v1") }) },
		"Warm": func(t *testing.T, page *cache) {
			_, err := page.Warm(ctx, each(span(0, n)), seawall.WarmOptions{})
			must(t, err)
		},
	} {
		t.Run(name, func(t *testing.T) {
			inBubble(t, func(t *testing.T, f *fleet) {
				o, store := newOrigin(n), f.store()
				items := open(t, store, o.config(policy{TTL: time.Hour}, o.batched))
				var built atomic.Int64
				page := open(t, store, config{Name: "page", Policy: policy{TTL: time.Hour}, LoadMany: func(ctx context.Context, keys []int) (map[int]string, error) {
					built.Add(int64(len(keys)))
					time.Sleep(20 * time.Millisecond) // so that strangers gather before the first read of a part
					return items.GetMany(ctx, keys)
				}})
				fill(t, page)
				equal(t, "failed loads", page.Stats().LoadErrors, 0)
				built.Store(0)
				o.set(7, "v2")
				must(t, items.Invalidate(ctx, 7))
				storm(t, n, n, func(key int) error { return errorOf(page.Get(ctx, key)) })
				gives(t, page, 7, "v2")
				equal(t, "pages built again", built.Load(), 1)
			})
		})
	}
}

func TestAStaleOrMissingPartMakesAStaleValueForMaxLag(t *testing.T) {
	for name, p := range map[string]policy{"stale": {TTL: time.Second, StaleIfError: time.Hour}, "a fallback": {TTL: time.Second}} {
		t.Run(name, func(t *testing.T) {
			inBubble(t, func(t *testing.T, f *fleet) {
				o, pages := newOrigin(1), new(composer)
				join := func() (items, page *cache) {
					store := f.store()
					items = open(t, store, o.config(p, func(c *config) {
						c.Fallback = func(context.Context, int, error) (string, error) { return "v1", nil }
					}))
					return items, open(t, store, pages.config("page", func(ctx context.Context, key int) (string, error) {
						result, err := items.Fetch(ctx, key, options{})
						return result.Value, err
					}, func(c *config) { c.Policy.StaleWhileRevalidate = time.Hour }))
				}
				items, a := join()
				_, b := join()
				gives(t, items, 0, "v1")
				pass(time.Minute)
				o.fail(errOrigin)
				for _, page := range []*cache{a, a, b, b} {
					equal(t, "stale", fetch(t, page, 0, options{}).Stale, true)
					pass(maxLag / 5)
				}
				equal(t, "builds", pages.builds.Load(), 1)
				o.fail(nil)
				o.set(0, "v2")
				pass(maxLag / 4)
				equal(t, "after MaxLag", fetch(t, a, 0, options{}), seawall.Result[string]{Value: "v2", Source: seawall.SourceOrigin})
				pass(30 * time.Minute)
				equal(t, "a fresh part does not shorten its life", fetch(t, a, 0, options{}).Stale, false)
				equal(t, "builds", pages.builds.Load(), 2)
			})
		})
	}
}

func TestAPartFromALaggingReplicaCapsTheValue(t *testing.T) {
	inBubble(t, func(t *testing.T, f *fleet) {
		o := newOrigin(1)
		s := new(composer).site(f, f.store(), o.config(policy{TTL: time.Hour, ReplicaLag: 5 * time.Second}), func(c *config) {
			c.Policy.StaleWhileRevalidate = time.Hour
		})
		pass(time.Minute)
		must(t, s.item.Invalidate(ctx, 0))
		gives(t, s.page, 0, "v1") // the replica is behind
		o.set(0, "v2")
		pass(4 * time.Second)
		gives(t, s.page, 0, "v1")
		pass(time.Second + time.Millisecond)
		gives(t, s.page, 0, "v2")
	})
}

func TestMaxAgeBindsTheParts(t *testing.T) {
	inBubble(t, func(t *testing.T, f *fleet) {
		o, pages := newOrigin(1), new(composer)
		item := o.config(policy{TTL: time.Hour})
		a, b := pages.site(f, f.store(), item), pages.site(f, f.store(), item)
		for i, s := range []site{a, b} {
			gives(t, a.item, 0, fmt.Sprint("v", i+1))
			pass(time.Minute)
			o.set(0, fmt.Sprint("v", i+2))
			must(t, a.page.Invalidate(ctx, 0))
			gives(t, a.page, 0, fmt.Sprint("v", i+1)) // a new page, from an old item
			equal(t, "value", fetch(t, s.page, 0, options{MaxAge: time.Second}).Value, fmt.Sprint("v", i+2))
		}
	})
}

func TestWithoutRedisAValueIsNoLaterThanMaxLag(t *testing.T) {
	inBubble(t, func(t *testing.T, f *fleet) {
		o, pages, instance := newOrigin(1), new(composer), f.instance()
		item := o.config(policy{TTL: time.Hour})
		s, writer := pages.site(f, instance.Store, item), f.join(item)
		instance.CutOff()
		pass(2 * maxLag)
		gives(t, s.item, 0, "v1")
		o.set(0, "v2")
		must(t, writer.Invalidate(ctx, 0))
		pass(maxLag * 3 / 4)
		gives(t, s.page, 0, "v1")
		gives(t, s.page, 0, "v1")
		equal(t, "builds", pages.builds.Load(), 1)
		pass(maxLag / 4)
		gives(t, s.page, 0, "v2")

		o.set(0, "v3")
		wraps(t, s.item.Invalidate(ctx, 0), seawall.ErrInvalidationPending)
		gives(t, s.page, 0, "v3")
	})
}

func TestAPendingInvalidationReachesValuesInRedis(t *testing.T) {
	inBubble(t, func(t *testing.T, f *fleet) {
		o, instance := newOrigin(1), f.instance()
		s := new(composer).site(f, instance.Store, o.config(policy{TTL: time.Hour}), noLocal)
		gives(t, s.page, 0, "v1")
		o.set(0, "v2")
		instance.CutOff()
		wraps(t, s.item.Invalidate(ctx, 0), seawall.ErrInvalidationPending)
		pass(time.Millisecond) // its first retry fails too
		instance.Restore()
		gives(t, s.page, 0, "v2")
	})
}

func TestAPartFromAnotherStoreIsNoLaggingCopy(t *testing.T) {
	onBoth(t, func(t *testing.T, f *fleet) {
		o, own := newOrigin(200), seawall.NewMemoryStore()
		defer own.Close()
		writer, items := f.pair(o.config(policy{TTL: time.Hour}))
		page := open(t, own, new(composer).config("page", items.Get))
		givesAll(t, page, span(0, 200), "v1")
		storm(t, 4, 200, func(key int) error {
			o.set(key, "v2")
			return errors.Join(writer.Invalidate(ctx, key), page.Invalidate(ctx, key), check(page, key, "v2"))
		})
		equal(t, "stale", fetch(t, page, 0, options{}).Stale, false)
	})
}

func TestLosingTheIndexOrTheLogIsNeverWrong(t *testing.T) {
	for _, lost := range []string{"changes", "log", "control:item"} {
		t.Run(lost, func(t *testing.T) {
			f, o, pages := onRedis(t), newOrigin(2), new(composer)
			item := o.config(policy{TTL: time.Hour}, byParity)
			a := pages.site(f, f.store(), item)
			givesAll(t, a.page, span(0, 2), "v1")
			o.set(0, "v2")
			o.set(1, "v2")
			must(t, errors.Join(a.item.Invalidate(ctx, 0), a.item.InvalidateTags(ctx, "odd")))
			equal(t, "keys removed", f.redis.Del(ctx, f.prefix+":{"+f.prefix+"}:"+lost).Val(), 1)
			givesAll(t, pages.site(f, f.store(), item).page, span(0, 2), "v2")
			givesAll(t, a.page, span(0, 2), "v2")
		})
	}
}

func TestAnInstanceThatLostTheLogLoadsNothing(t *testing.T) {
	inBubble(t, func(t *testing.T, f *fleet) {
		o, pages, instance := newOrigin(100), new(composer), f.instance()
		item := o.config(policy{TTL: time.Hour}, twentyTags)
		s, writer := pages.site(f, instance.Store, item), f.join(item)
		givesAll(t, s.page, span(0, 100), "v1")
		instance.CutOff()
		o.set(0, "v2")
		must(t, writer.InvalidateTags(ctx, "0 3"))
		for key := range 20_000 { // which trims the log
			must(t, writer.Invalidate(ctx, 1000+key))
		}
		instance.Restore()
		pass(maxLag)
		givesAll(t, s.item, span(1, 100), "v1")
		givesAll(t, s.page, span(1, 100), "v1")
		gives(t, s.page, 0, "v2")
		equal(t, "builds and loads", [2]int{int(pages.builds.Load()), o.loads()}, [2]int{101, 101})
	})
}

func TestWatchesLeaveWithTheirValues(t *testing.T) {
	o, store := newOrigin(20), seawall.NewMemoryStore()
	defer store.Close()
	items := open(t, store, o.config(policy{TTL: time.Hour}))
	page := open(t, store, new(composer).config("page", func(ctx context.Context, _ int) (string, error) {
		return "page", errorOf(items.GetMany(ctx, span(0, 20)))
	}, func(c *config) { c.Local.MaxEntries = 10 }))
	readAll := func() { storm(t, 4, 2000, func(key int) error { return check(page, key, "page") }) }
	readAll()
	before := heap()
	for range 5 {
		readAll()
	}
	between(t, "the heap's growth", heap()-before, -1<<30, 1<<20)
}
