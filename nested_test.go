package seawall_test

import (
	"context"
	"testing"
	"time"

	"github.com/seawall/seawall"
)

func TestNestedLoadsShareASlot(t *testing.T) {
	inBubble(t, func(t *testing.T, f *fleet) {
		var c *cache
		c = f.join(config{Name: "item", Policy: policy{TTL: time.Minute, MaxConcurrentLoads: 1}, Load: func(ctx context.Context, key int) (string, error) {
			time.Sleep(time.Millisecond)
			if key == 0 {
				return "root", nil
			}
			return c.Get(ctx, key/2)
		}})
		began := time.Now()
		storm(t, 32, 32, func(i int) error { return check(c, i, "root") })
		between(t, "the time", time.Since(began), 0, time.Second)
	})
}

func TestLoaderCycleIsAnError(t *testing.T) {
	for _, length := range []int{1, 2, 3} {
		inBubble(t, func(t *testing.T, f *fleet) {
			var c *cache
			c = f.join(config{Name: "item", Policy: policy{TTL: time.Minute}, Load: func(ctx context.Context, key int) (string, error) {
				time.Sleep(time.Millisecond)
				return c.Get(ctx, (key+1)%length)
			}})
			for _, r := range []*call{start(ctx, c, 0), start(ctx, c, length-1)} {
				r.fails(t, seawall.ErrUnavailable)
				mentions(t, r.err, "cycle")
				between(t, "the wait", r.took, 0, 10*time.Millisecond)
			}
		})
	}
}

func TestNestedFailureIsNotAbsence(t *testing.T) {
	inBubble(t, func(t *testing.T, f *fleet) {
		o, store := newOrigin(1), f.store()
		inner := open(t, store, o.config(policy{}))
		outer := open(t, store, config{Name: "page", Policy: policy{TTL: time.Minute}, Load: inner.Get})
		fails(t, outer, 9, seawall.ErrNotFound)
		o.fail(errOrigin)
		fails(t, outer, 0, seawall.ErrUnavailable, errOrigin)
		o.fail(nil)
		f.converges(outer, 0, "v1")
	})
}

func TestNestedBatchStaysWithinTheCap(t *testing.T) {
	inBubble(t, func(t *testing.T, f *fleet) {
		o := newOrigin(40)
		o.slow(time.Millisecond)
		var c *cache
		c = f.join(config{Name: "item", Policy: policy{TTL: time.Minute, MaxConcurrentLoads: 2}, Load: func(ctx context.Context, key int) (string, error) {
			if key >= 0 {
				return o.load(ctx, key)
			}
			parts, err := c.GetMany(ctx, span(0, 40))
			return parts[39], err
		}})
		began := time.Now()
		storm(t, 8, 8, func(i int) error { return check(c, -1-i, "v1") })
		between(t, "the time", time.Since(began), 0, time.Second)
		between(t, "the most loads at once", o.busiest(), 1, 2)
		equal(t, "loads", o.loads(), 40)
	})
}

func TestPassedOnBatchErrorIsNotAbsence(t *testing.T) {
	inBubble(t, func(t *testing.T, f *fleet) {
		store := f.store()
		prices := open(t, store, config{Name: "price", Policy: policy{TTL: time.Hour}, Load: func(_ context.Context, key int) (string, error) {
			if key == 2 {
				return "", errOrigin
			}
			return "9.99", nil
		}})
		products := open(t, store, config{Name: "product", Policy: policy{TTL: time.Hour}, LoadMany: func(ctx context.Context, keys []int) (map[int]string, error) {
			found, err := prices.GetMany(ctx, keys)
			if err != nil {
				return nil, err
			}
			return found, nil
		}})
		_, err := products.GetMany(ctx, []int{1, 2, 3})
		wraps(t, err, errOrigin)
		pass(time.Second)
		gives(t, products, 1, "9.99")
	})
}

func TestNestedReadsOfAnotherCacheMerge(t *testing.T) {
	inBubble(t, func(t *testing.T, f *fleet) {
		store, o := f.store(), newOrigin(2)
		categories := open(t, store, o.config(policy{MaxConcurrentLoads: 1}))
		products := open(t, store, config{Name: "product", Policy: policy{TTL: time.Hour}, Load: func(ctx context.Context, _ int) (string, error) {
			return categories.Get(ctx, 1)
		}})
		_, g := held(t, o, categories, 0)
		for key := range 20 {
			start(ctx, products, key)
		}
		pass(time.Millisecond)
		equal(t, "queued loads", categories.Stats().QueuedLoads, 1)
		g.open()
		gives(t, products, 19, "v1")
	})
}
