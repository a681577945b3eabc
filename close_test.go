package seawall_test

import (
	"context"
	"errors"
	"testing"
	"testing/synctest"
	"time"

	"github.com/seawall/seawall"
)

func TestUseAfterClose(t *testing.T) {
	onBoth(t, func(t *testing.T, f *fleet) {
		o, store := newOrigin(1), f.store()
		c := open(t, store, o.config(policy{}, o.filtered, withFallback))
		f.until("the filter is ready", func() bool { return c.Stats().Bloom.Ready })
		writer, err := seawall.NewInvalidator[int](store, "item")
		must(t, err)
		gives(t, c, 0, "v1")
		must(t, errors.Join(store.Close(), store.Close(), store.Shutdown(ctx)))
		for name, err := range map[string]error{
			"Get": errorOf(c.Get(ctx, 0)), "Get of a denied key": errorOf(c.Get(ctx, 9)),
			"GetMany": errorOf(c.GetMany(ctx, []int{0})), "Fetch": errorOf(c.Fetch(ctx, 0, options{})),
			"Invalidate": c.Invalidate(ctx, 0), "InvalidateTags": c.InvalidateTags(ctx, "a"), "Clear": c.Clear(ctx),
			"Refresh": c.Refresh(ctx, 0), "RebuildBloom": c.RebuildBloom(ctx), "Pin": c.Pin(0),
			"Warm": errorOf(c.Warm(ctx, each([]int{0}), seawall.WarmOptions{})), "Sweep": errorOf(c.Sweep(ctx, time.Hour)),
			"SetPolicy": c.SetPolicy(policy{TTL: time.Hour}), "Invalidator": writer.Invalidate(ctx, 0),
			"New": refusal(store, o.config(policy{})), "NewInvalidator": errorOf(seawall.NewInvalidator[int](store, "other")),
		} {
			if !errors.Is(err, seawall.ErrClosed) {
				t.Errorf("%s gave %v", name, err)
			}
		}
		equal(t, "loads in the figures", store.Stats().Caches["item"].Loads, 1)
	})
}

func TestCloseCancelsLoadsAndGivesLeasesBack(t *testing.T) {
	inBubble(t, func(t *testing.T, f *fleet) {
		o, store := newOrigin(1), f.store()
		a := open(t, store, o.config(policy{MaxConcurrentLoads: 1}, func(c *config) {
			c.Load = func(ctx context.Context, _ int) (string, error) {
				<-ctx.Done()
				return "", ctx.Err()
			}
		}))
		b := f.join(o.config(policy{}))
		leader := start(ctx, a, 0)
		synctest.Wait()
		sharer, queued, elsewhere := start(ctx, a, 0), start(ctx, a, 1), start(ctx, b, 0)
		synctest.Wait()
		must(t, store.Close())
		for _, r := range []*call{leader, sharer, queued} {
			r.fails(t, seawall.ErrClosed)
		}
		elsewhere.gives(t, "v1")
		between(t, "B's wait", elsewhere.took, 0, leaseTTL/10)
	})
}

func TestShutdownDrains(t *testing.T) {
	inBubble(t, func(t *testing.T, f *fleet) {
		o, instance := newOrigin(2), f.instance()
		a, b := open(t, instance.Store, o.config(policy{})), f.join(o.config(policy{}))
		gives(t, b, 0, "v1")
		running, g := held(t, o, a, 1)
		instance.CutOff()
		o.set(0, "v2")
		wraps(t, a.Invalidate(ctx, 0), seawall.ErrInvalidationPending)
		time.AfterFunc(time.Second, g.open)
		time.AfterFunc(5*time.Second, instance.Restore)
		must(t, instance.Store.Shutdown(ctx))
		running.gives(t, "v1")
		f.converges(b, 0, "v2")
	})
}

func TestShutdownReportsWhatItCouldNotDeliver(t *testing.T) {
	inBubble(t, func(t *testing.T, f *fleet) {
		instance := f.instance()
		c := open(t, instance.Store, newOrigin(1).config(policy{}))
		instance.CutOff()
		wraps(t, c.Invalidate(ctx, 0), seawall.ErrInvalidationPending)
		limit, cancel := context.WithTimeout(ctx, time.Second)
		defer cancel()
		err := instance.Store.Shutdown(limit)
		wraps(t, err, seawall.ErrInvalidationPending)
		mentions(t, err, "item")
	})
}

func TestReadsThatRaceCloseLeaveNothingToServe(t *testing.T) {
	for range 100 {
		store := seawall.NewMemoryStore()
		c := open(t, store, newOrigin(4).config(policy{}))
		time.AfterFunc(time.Millisecond, func() { store.Close() })
		storm(t, 4, 4, func(key int) (err error) {
			for err == nil {
				_, err = c.Fetch(ctx, key, options{MaxAge: 1})
			}
			return nil
		})
		must(t, store.Close())
		for key := range 4 {
			fails(t, c, key, seawall.ErrClosed)
		}
	}
}
