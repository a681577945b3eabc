package seawall_test

import (
	"errors"
	"testing"
	"time"

	"github.com/seawall/seawall"
)

func TestInvalidatorReachesReaders(t *testing.T) {
	eachInvalidation(t, func(t *testing.T, invalidate func(writes) error) {
		onBoth(t, func(t *testing.T, f *fleet) {
			o := newOrigin(1)
			reader := f.join(o.config(policy{TTL: time.Hour}, byParity, o.filtered))
			writer, err := seawall.NewInvalidator[int](f.store(), "item")
			must(t, err)
			fails(t, reader, 7, seawall.ErrNotFound)
			o.set(7, "new")
			must(t, writer.Invalidate(ctx, 7))
			f.converges(reader, 7, "new")
			equal(t, "scans for the filter", o.scanned(), 1)

			gives(t, reader, 0, "v1")
			o.set(0, "v2")
			must(t, invalidate(writer))
			f.converges(reader, 0, "v2")
		})
	})
}

func TestInvalidatorChecksTheKeyShape(t *testing.T) {
	onBoth(t, func(t *testing.T, f *fleet) {
		o := newOrigin(1)
		reader, store := f.join(o.config(policy{TTL: time.Hour})), f.store()
		gives(t, reader, 0, "v1")
		type pair struct{ Tenant, ID int }
		wrong, err := seawall.NewInvalidator[pair](store, "item")
		must(t, err)
		err = wrong.Invalidate(ctx, pair{})
		mentions(t, err, "shape")
		equal(t, "pending", errors.Is(err, seawall.ErrInvalidationPending), false)

		narrow, err := seawall.NewInvalidator[int32](store, "item")
		must(t, err)
		o.set(0, "v2")
		must(t, narrow.Invalidate(ctx, 0))
		f.converges(reader, 0, "v2")
	})
}

func TestReplicaLagEndsWhatALaggingLoadStored(t *testing.T) {
	const lag = 5 * time.Second
	eachInvalidation(t, func(t *testing.T, invalidate func(writes) error) {
		inBubble(t, func(t *testing.T, f *fleet) {
			replica := newOrigin(1)
			a, b := f.pair(replica.config(policy{TTL: time.Hour, ReplicaLag: lag, StaleWhileRevalidate: seawall.Forever}, byParity))
			writer, err := seawall.NewInvalidator[int](f.store(), "item")
			must(t, err)
			gives(t, a, 0, "v1")
			pass(time.Minute)
			must(t, invalidate(writer))
			pass(maxLag)
			gives(t, a, 0, "v1")
			gives(t, b, 0, "v1")
			equal(t, "loads within the window", replica.loads(), 2)
			pass(lag - maxLag)
			replica.set(0, "v2")
			pass(5 * time.Millisecond)
			gives(t, b, 0, "v2")
			gives(t, a, 0, "v2")
			pass(time.Minute)
			gives(t, a, 0, "v2")
			equal(t, "loads after the window", replica.loads(), 3)
		})
	})
}

func TestReplicaLagEndsAbsenceAfterAnInsert(t *testing.T) {
	inBubble(t, func(t *testing.T, f *fleet) {
		replica := newOrigin(1)
		a, b := f.pair(replica.config(policy{TTL: time.Hour, ReplicaLag: 5 * time.Second}))
		must(t, a.Invalidate(ctx, 7))
		fails(t, b, 7, seawall.ErrNotFound)
		pass(5 * time.Second)
		replica.set(7, "new")
		pass(5 * time.Millisecond)
		gives(t, b, 7, "new")
	})
}

func TestReplicaLagInRedis(t *testing.T) {
	eachInvalidation(t, func(t *testing.T, invalidate func(writes) error) {
		f := onRedis(t)
		reader := f.join(newOrigin(1).config(policy{TTL: time.Hour, ReplicaLag: 5 * time.Minute}, byParity, noLocal))
		must(t, invalidate(reader))
		gives(t, reader, 0, "v1")
		between(t, "the time to live", f.redis.PTTL(ctx, f.entry(0)).Val(), 4*time.Minute, 5*time.Minute+10*time.Second)
	})
}

func TestInvalidationEndsABackOff(t *testing.T) {
	for name, invalidate := range map[string]func(*cache) error{
		"key":   func(c *cache) error { return c.Invalidate(ctx, 0) },
		"clear": func(c *cache) error { return c.Clear(ctx) },
	} {
		t.Run(name, func(t *testing.T) {
			inBubble(t, func(t *testing.T, f *fleet) {
				o := newOrigin(1)
				c := f.join(o.config(policy{}))
				o.fail(errOrigin)
				fails(t, c, 0, errOrigin)
				o.fail(nil)
				must(t, invalidate(c))
				gives(t, c, 0, "v1")
			})
		})
	}
}
