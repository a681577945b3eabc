package seawall_test

import (
	"context"
	"fmt"
	"testing"
	"testing/synctest"
	"time"

	"github.com/seawall/seawall"
)

func TestRefreshOutlivesItsReader(t *testing.T) {
	inBubble(t, func(t *testing.T, f *fleet) {
		value := "v1"
		c := f.join(config{Name: "item", Policy: policy{TTL: time.Minute, StaleWhileRevalidate: time.Hour}, Load: func(ctx context.Context, _ int) (string, error) {
			time.Sleep(time.Second)
			return value, ctx.Err()
		}})
		gives(t, c, 0, "v1")
		value = "v2"
		pass(time.Minute)
		caller, cancel := context.WithCancel(ctx)
		start(caller, c, 0).gives(t, "v1")
		cancel()
		pass(time.Second)
		gives(t, c, 0, "v2")
		equal(t, "refreshes", c.Stats().Refreshes, 1)
	})
}

func TestRefreshPoolIsBounded(t *testing.T) {
	inBubble(t, func(t *testing.T, f *fleet) {
		const keys = 5000
		o := newOrigin(keys + 1)
		c := f.join(o.config(policy{StaleWhileRevalidate: seawall.Forever}))
		givesAll(t, c, span(0, keys), "v1")
		pass(time.Minute)
		o.slow(time.Second)
		began := time.Now()
		for range 5 {
			givesAll(t, c, span(0, 100), "v1")
			pass(100 * time.Millisecond)
		}
		equal(t, "tasks for 100 keys read five times", c.Stats().LogicalExpiries, 100)
		givesAll(t, c, span(0, keys), "v1")
		synctest.Wait()
		equal(t, "the time, in which no reader refreshed", time.Since(began), 500*time.Millisecond)
		s := c.Stats()
		between(t, "dropped", s.RefreshesDropped, 1, keys)
		equal(t, "queued and dropped", s.LogicalExpiries+s.RefreshesDropped, keys)
		between(t, "running", s.RunningLoads, 1, 16)

		o.slow(0)
		miss := start(ctx, c, keys)
		miss.gives(t, "v1")
		equal(t, "a miss's wait behind the refreshes", miss.took, 0)
		pass(time.Second)
		equal(t, "refreshes", c.Stats().Refreshes, s.LogicalExpiries)
	})
}

func TestFailedRefreshBacksOffAcrossInstances(t *testing.T) {
	inBubble(t, func(t *testing.T, f *fleet) {
		o := newOrigin(1)
		o.slow(10 * time.Millisecond)
		caches := f.four(o.config(policy{StaleWhileRevalidate: time.Minute}))
		gives(t, caches[0], 0, "v1")
		pass(time.Minute)
		o.fail(errOrigin)
		for i := range 5000 {
			gives(t, caches[i%4], 0, "v1")
			pass(10 * time.Millisecond)
		}
		between(t, "failed refreshes in 50 s", o.loads()-1, 5, 40)
		gives(t, f.join(o.config(policy{StaleWhileRevalidate: time.Minute})), 0, "v1")
	})
}

func TestRefreshOfADeletedRowStoresAbsence(t *testing.T) {
	inBubble(t, func(t *testing.T, f *fleet) {
		o := newOrigin(1)
		a, b := f.pair(o.config(policy{StaleWhileRevalidate: seawall.Forever}))
		gives(t, a, 0, "v1")
		o.remove(0)
		pass(time.Minute)
		gives(t, a, 0, "v1")
		synctest.Wait()
		fails(t, a, 0, seawall.ErrNotFound)
		fails(t, b, 0, seawall.ErrNotFound)
		equal(t, "loads", o.loads(), 2)
	})
}

func TestSweepRemovesOnlyAbandonedEntries(t *testing.T) {
	inBubble(t, func(t *testing.T, f *fleet) {
		o := newOrigin(300)
		c := f.join(o.config(policy{StaleWhileRevalidate: seawall.Forever}, noLocal))
		neighbour := o.config(policy{StaleWhileRevalidate: seawall.Forever}, noLocal, func(c *config) { c.Name = "items" })
		givesAll(t, c, span(0, 200), "v1")
		gives(t, f.join(neighbour), 0, "v1")
		gives(t, f.join(o.config(policy{TTL: time.Hour})), 200, "v1")
		pass(5 * time.Minute)
		must(t, c.Refresh(ctx, 0))
		g := o.gate(t)
		gives(t, c, 1, "v1")
		g.await(t)
		removed, err := c.Sweep(ctx, 4*time.Minute)
		must(t, err)
		equal(t, "removed", removed, 198)
		left := f.stored()
		equal(t, "left", len(left), 3)
		for _, key := range []int{0, 1, 200} {
			equal(t, fmt.Sprint("key ", key, " is kept"), left[f.entry(key)] != "", true)
		}
		equal(t, "another cache's value", fetch(t, f.join(neighbour), 0, options{}).Source, seawall.SourceRedis)
	})
}

func TestSweepInRedis(t *testing.T) {
	f, o := onRedis(t), newOrigin(1200)
	c := f.join(o.config(policy{StaleIfError: seawall.Forever}, o.batched))
	givesAll(t, c, span(0, 1200), "v1")
	removed, err := c.Sweep(ctx, time.Hour)
	must(t, err)
	equal(t, "removed while young", removed, 0)
	f.until("all are swept", func() bool {
		n, err := c.Sweep(ctx, time.Millisecond)
		must(t, err)
		removed += n
		return removed == 1200
	})
	equal(t, "left", len(f.stored()), 0)
}

func TestRunOfMissesDoesNotMakeAReaderWaitForARefresh(t *testing.T) {
	inBubble(t, func(t *testing.T, f *fleet) {
		o := newOrigin(1)
		settings := o.config(policy{TTL: time.Minute, StaleWhileRevalidate: seawall.Forever})
		settings.Local.Disabled = true
		c := f.join(settings)
		gives(t, c, 0, "v1")
		pass(2 * time.Minute)
		_, g := held(t, o, c, 0)
		defer g.open()
		for key := range 20 {
			fails(t, c, 100+key, seawall.ErrNotFound)
		}
		r := start(ctx, c, 0)
		r.gives(t, "v1")
		equal(t, "wait", r.took, 0)
	})
}

func TestRefreshThatStoresNothingDropsTheLocalCopy(t *testing.T) {
	inBubble(t, func(t *testing.T, f *fleet) {
		o := newOrigin(1)
		a, b := f.pair(o.config(policy{TTL: 10 * time.Second, StaleWhileRevalidate: time.Hour, NotFoundTTL: seawall.Off}))
		gives(t, a, 0, "v1")
		gives(t, b, 0, "v1")
		o.remove(0)
		pass(11 * time.Second)
		for _, c := range []*cache{a, b} {
			gives(t, c, 0, "v1")
			pass(time.Second)
			fails(t, c, 0, seawall.ErrNotFound)
		}
	})
}
