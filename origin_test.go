package seawall_test

import (
	"context"
	"errors"
	"iter"
	"maps"
	"slices"
	"sync"
	"testing"
	"time"

	"github.com/seawall/seawall"
)

var errOrigin = errors.New("the origin is down")

// origin is a database that counts its queries, and can be slowed, failed or gated.
type origin struct {
	mu            sync.Mutex // guards the rest
	rows          map[int]string
	delay         time.Duration
	err           error
	gates         []*gate
	calls, scans  int
	perKey        map[int]int
	running, peak int
}

// newOrigin returns an origin in which the keys 0 to n-1 have the value "v1".
func newOrigin(n int) *origin {
	o := &origin{rows: make(map[int]string, n), perKey: map[int]int{}}
	for key := range n {
		o.rows[key] = "v1"
	}
	return o
}

func (o *origin) locked(f func()) {
	o.mu.Lock()
	defer o.mu.Unlock()
	f()
}

func (o *origin) set(key int, value string) { o.locked(func() { o.rows[key] = value }) }
func (o *origin) remove(key int)            { o.locked(func() { delete(o.rows, key) }) }
func (o *origin) fail(err error)            { o.locked(func() { o.err = err }) }
func (o *origin) slow(d time.Duration)      { o.locked(func() { o.delay = d }) }
func (o *origin) loads() (n int)            { o.locked(func() { n = o.calls }); return n }
func (o *origin) loadsOf(key int) (n int)   { o.locked(func() { n = o.perKey[key] }); return n }
func (o *origin) scanned() (n int)          { o.locked(func() { n = o.scans }); return n }
func (o *origin) busiest() (n int)          { o.locked(func() { n = o.peak }); return n }

// gate holds one load after it has read the origin, whatever its context says.
type gate struct {
	reached, opened chan struct{}
	open            func()
}

// gate holds the next load that no earlier gate holds, until the test ends at most.
func (o *origin) gate(t *testing.T) *gate {
	g := &gate{reached: make(chan struct{}), opened: make(chan struct{})}
	g.open = sync.OnceFunc(func() { close(g.opened) })
	t.Cleanup(g.open)
	o.locked(func() { o.gates = append(o.gates, g) })
	return g
}

// await returns once a load is held.
func (g *gate) await(t *testing.T) {
	t.Helper()
	select {
	case <-g.reached:
	case <-time.After(time.Minute):
		t.Fatal("no load reached the gate")
	}
}

func (o *origin) loadMany(_ context.Context, keys []int) (map[int]string, error) {
	found := map[int]string{}
	var g *gate
	o.mu.Lock()
	o.calls++
	o.running++
	o.peak = max(o.peak, o.running)
	for _, key := range keys {
		o.perKey[key]++
		if value, ok := o.rows[key]; ok {
			found[key] = value
		}
	}
	if len(o.gates) > 0 {
		g, o.gates = o.gates[0], o.gates[1:]
	}
	delay, err := o.delay, o.err
	o.mu.Unlock()
	defer o.locked(func() { o.running-- })

	if g != nil {
		close(g.reached)
		<-g.opened
	}
	time.Sleep(delay)
	return found, err
}

func (o *origin) load(ctx context.Context, key int) (string, error) {
	found, err := o.loadMany(ctx, []int{key})
	value, ok := found[key]
	if err == nil && !ok {
		err = seawall.ErrNotFound
	}
	return value, err
}

func (o *origin) keys(context.Context) iter.Seq2[int, error] {
	o.mu.Lock()
	defer o.mu.Unlock()
	o.scans++
	return each(slices.Collect(maps.Keys(o.rows)))
}

// config describes a cache on the origin. The TTL defaults to a minute.
func (o *origin) config(p policy, changes ...func(*config)) config {
	if p.TTL == 0 {
		p.TTL = time.Minute
	}
	c := config{Name: "item", Load: o.load, Policy: p}
	for _, change := range changes {
		change(&c)
	}
	return c
}

// Changes for origin.config.

func (o *origin) batched(c *config) { c.LoadMany = o.loadMany }

func (o *origin) filtered(c *config) {
	o.locked(func() { c.Bloom = seawall.BloomConfig[int]{Keys: o.keys, Capacity: max(len(o.rows), 1000)} })
}

func noLocal(c *config) { c.Local.Disabled = true }

func byParity(c *config) {
	c.Tags = func(key int, _ string) []string { return []string{[]string{"even", "odd"}[key%2]} }
}

// span returns the keys from first up to, but without, end.
func span(first, end int) []int {
	keys := make([]int, end-first)
	for i := range keys {
		keys[i] = first + i
	}
	return keys
}

func each(keys []int) iter.Seq2[int, error] {
	return func(yield func(int, error) bool) {
		for _, key := range keys {
			if !yield(key, nil) {
				return
			}
		}
	}
}
