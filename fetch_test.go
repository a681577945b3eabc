package seawall_test

import (
	"testing"
	"testing/synctest"
	"time"

	"github.com/seawall/seawall"
)

func TestFetchTellsSourceAndAge(t *testing.T) {
	inBubble(t, func(t *testing.T, f *fleet) {
		o := newOrigin(1)
		o.slow(time.Second)
		a, b := f.pair(o.config(policy{}))
		for i, step := range []struct {
			c      *cache
			source seawall.Source
		}{{a, seawall.SourceOrigin}, {a, seawall.SourceLocal}, {b, seawall.SourceRedis}, {b, seawall.SourceLocal}} {
			got, age := fetch(t, step.c, 0, options{}), time.Duration(i+1)*time.Second
			equal(t, "the result", got, seawall.Result[string]{Value: "v1", Source: step.source, Age: got.Age})
			between(t, "the age", got.Age, age, age+2*time.Millisecond)
			pass(time.Second)
		}
	})
}

func TestMaxAge(t *testing.T) {
	inBubble(t, func(t *testing.T, f *fleet) {
		o := newOrigin(1)
		o.slow(10 * time.Millisecond)
		caches := f.four(o.config(policy{StaleIfError: time.Hour}, withFallback))
		gives(t, caches[0], 0, "v1")
		o.set(0, "v2")
		pass(10 * time.Second)
		equal(t, "a value young enough", fetch(t, caches[1], 0, options{MaxAge: 11 * time.Second}).Value, "v1")
		storm(t, 40, 40, func(i int) error {
			got, err := caches[i%4].Fetch(ctx, 0, options{MaxAge: 5 * time.Second})
			equal(t, "the value", got.Value, "v2")
			return err
		})
		equal(t, "loads", o.loads(), 2)
		pass(10 * time.Second)
		o.fail(errOrigin)
		_, err := caches[0].Fetch(ctx, 0, options{MaxAge: 5 * time.Second})
		wraps(t, err, seawall.ErrUnavailable, errOrigin)
		gives(t, caches[0], 0, "v2")
	})
}

func versioned(c *config) {
	c.VersionOf = func(value string) uint64 { return uint64(value[1] - '0') }
}

func TestMinVersion(t *testing.T) {
	inBubble(t, func(t *testing.T, f *fleet) {
		o := newOrigin(1)
		o.slow(10 * time.Millisecond)
		caches := f.four(o.config(policy{}, versioned, withFallback))
		gives(t, caches[0], 0, "v1")
		o.set(0, "v3")
		equal(t, "a version high enough", fetch(t, caches[1], 0, options{MinVersion: 1}).Value, "v1")
		storm(t, 40, 40, func(i int) error {
			got, err := caches[i%4].Fetch(ctx, 0, options{MinVersion: 2})
			equal(t, "the value", got.Value, "v3")
			return err
		})
		equal(t, "loads", o.loads(), 2)

		began := time.Now()
		for i := range uint64(1000) { // a new impossible version each time
			_, err := caches[0].Fetch(ctx, 0, options{MinVersion: 5000 - i})
			wraps(t, err, seawall.ErrVersionUnmet)
			pass(5 * time.Millisecond)
		}
		between(t, "loads for impossible versions", o.loads()-2, 1, 2*int(time.Since(began).Seconds()+1))
		gives(t, caches[0], 0, "v3")
		o.set(0, "v4")
		must(t, caches[0].Invalidate(ctx, 0))
		equal(t, "an announced version", fetch(t, caches[0], 0, options{MinVersion: 4}).Value, "v4")
	})
}

func TestStoredVersionNeverGoesBackwards(t *testing.T) {
	inBubble(t, func(t *testing.T, f *fleet) {
		o := newOrigin(1)
		o.set(0, "v5")
		c := o.config(policy{StaleWhileRevalidate: seawall.Forever}, versioned)
		a := f.join(c)
		gives(t, a, 0, "v5")
		o.set(0, "v4")
		wraps(t, a.Refresh(ctx, 0), seawall.ErrVersionUnmet)
		pass(time.Minute)
		gives(t, a, 0, "v5")
		synctest.Wait()
		equal(t, "loads", o.loads(), 3)
		gives(t, f.join(c), 0, "v5")
	})
}

func TestTinyMaxAgeIsMetByAnyLaterLoad(t *testing.T) {
	store := seawall.NewMemoryStore()
	defer store.Close()
	c := open(t, store, newOrigin(4).config(policy{}))
	storm(t, 32, 20_000, func(i int) error {
		_, err := c.Fetch(ctx, i%4, options{MaxAge: 1})
		return err
	})
}

func TestInvalidationEndsTheRefusalOfAVersion(t *testing.T) {
	inBubble(t, func(t *testing.T, f *fleet) {
		o := newOrigin(0)
		settings := o.config(policy{})
		settings.VersionOf = func(value string) uint64 { return uint64(value[1] - '0') }
		c, g := f.join(settings), o.gate(t)
		go func() { _, _ = c.Fetch(ctx, 0, options{MinVersion: 1}) }()
		g.await(t)
		o.set(0, "v1")
		must(t, c.Invalidate(ctx, 0))
		g.open()
		pass(time.Millisecond)
		equal(t, "value", fetch(t, c, 0, options{MinVersion: 1}).Value, "v1")
	})
}

func TestPanicInVersionOfIsAnError(t *testing.T) {
	inBubble(t, func(t *testing.T, f *fleet) {
		settings := newOrigin(1).config(policy{})
		a := f.join(settings)
		gives(t, a, 0, "v1")
		settings.VersionOf = func(string) uint64 { panic("no version") }
		_, err := f.join(settings).Fetch(ctx, 0, options{MinVersion: 1})
		mentions(t, err, "VersionOf panicked")
	})
}
