package seawall

import (
	"context"
	"errors"
	"fmt"
	"reflect"
	"slices"
	"sync/atomic"
	"time"

	"github.com/seawall/seawall/internal/bridge"
	"github.com/seawall/seawall/internal/clock"
	"github.com/seawall/seawall/internal/entry"
	"github.com/seawall/seawall/internal/keys"
	"github.com/seawall/seawall/internal/nest"
)

var (
	errLoaderExited = errors.New("the loader ended its goroutine")
	errCodec        = errors.New("the codec cannot carry the loaded value")
)

// loaded is what the origin said of one key.
type loaded[K comparable, V any] struct {
	item       *item[K, V] // decoded from payload, so nothing in it is the loader's
	payload    string
	ttl        time.Duration // zero or less: do not cache
	err        error
	retryAfter time.Duration
}

// call is one call of the loader.
type call[K comparable, V any] struct {
	flights    []*flight[K, V]
	start, end clock.Time
	stamp      entry.Stamp // both from before the start
	generation uint32
	results    []loaded[K, V]
}

// load calls the loader for flights that have a slot, and ends them.
func (c *Cache[K, V]) load(t *team, flights []*flight[K, V]) {
	stopRenewing := c.renew(flights)
	l := call[K, V]{flights: flights, generation: c.view.Generation(), stamp: c.view.Stamp(), start: c.clock.Now()}
	c.flights.beginLoad(flights, &c.tick)
	l.results = c.consult(t, flights)
	l.end = c.clock.Now()
	stopRenewing()
	c.commit(&l)
}

// consult runs the loader on a goroutine of its own, which keeps the slot until the
// loader returns. So loaders that hang past their time are still capped.
func (c *Cache[K, V]) consult(t *team, flights []*flight[K, V]) []loaded[K, V] {
	timeout := c.rules.Load().LoadTimeout
	ctx, cancel := context.WithTimeout(c.store.ctx, timeout)
	defer cancel()
	scope := t.gate.Scope(ctx)
	wanted := make([]wantedKey[K, V], len(flights))
	for i, f := range flights {
		f.load.Store(scope)
		wanted[i] = wantedKey[K, V]{f.key, f.id.Hash, f.old}
	}
	purpose, start := flights[0].need.purpose, c.clock.Now()

	var settled atomic.Bool
	done := make(chan []loaded[K, V], 1)
	settle := func(results []loaded[K, V], err error) {
		if !settled.CompareAndSwap(false, true) {
			return
		}
		if ctx.Err() != nil { // a result that comes now may have been cut short
			err = fmt.Errorf("the loader did not finish within %v: %w", timeout, context.Cause(ctx))
		}
		done <- c.judge(wanted, results, err, purpose == renewing, c.clock.Now().Sub(start))
	}
	c.store.group.Go(func() {
		var results []loaded[K, V]
		err := errLoaderExited
		defer func() {
			settle(results, err)
			t.gate.Leave(true)
		}()
		err = protect("the loader", func() (err error) {
			results, err = c.callLoader(scope, t, wanted, purpose == renewing || purpose == auditing)
			return err
		})
	})
	select {
	case results := <-done:
		return results
	case <-ctx.Done():
		settle(nil, nil)
		return <-done
	}
}

// wantedKey is what a loader's goroutine, which may outlive its flights, knows of one.
type wantedKey[K comparable, V any] struct {
	key  K
	hash uint64
	old  *item[K, V]
}

// callLoader returns a result for each key, or an error for all.
func (c *Cache[K, V]) callLoader(scope *nest.Scope, t *team, wanted []wantedKey[K, V], background bool) (results []loaded[K, V], err error) {
	var ctx context.Context = scope
	if observer := c.store.config.Observer; observer != nil {
		var end func(error)
		ctx, end = observer.StartLoad(ctx, Load{Cache: c.config.Name, Keys: len(wanted), Background: background, Caller: t.caller})
		err = errLoaderExited // which stands if it panics, too
		defer func() { end(err) }()
	}
	results = make([]loaded[K, V], len(wanted))
	if c.config.LoadMany == nil || c.config.Load != nil && !t.batch {
		value, failure := c.config.Load(ctx, wanted[0].key)
		if failure != nil && !c.meansAbsence(failure) {
			return nil, failure
		}
		results[0] = c.digest(wanted[0], &value, failure == nil)
		return results, nil
	}

	batch := make([]K, len(wanted))
	for i, w := range wanted {
		batch[i] = w.key
	}
	values, failure := c.config.LoadMany(ctx, batch)
	// Only its own: a wrapped one is about some other batch that the loader read.
	partial, _ := failure.(*BatchError[K]) //nolint:errorlint // see above
	switch {
	case failure == nil || partial != nil && c.isAbout(partial, wanted):
	case !c.meansAbsence(failure):
		return nil, failure
	case len(wanted) > 1: // it cannot be said of which key, and must not pass for absence
		return nil, fmt.Errorf("LoadMany must leave absent keys out, but returned: %s", failure.Error())
	}
	for i, w := range wanted {
		value, found := values[w.key]
		switch {
		case partial == nil:
		case partial.Errors[w.key] == nil:
			if !found && (partial.ours || values == nil) { // the loader gave up, and the key may well exist
				results[i].err = failure
			}
		case c.meansAbsence(partial.Errors[w.key]):
			found = false
		default:
			results[i].err = partial.Errors[w.key]
		}
		if results[i].err == nil {
			results[i] = c.digest(w, &value, found)
		}
	}
	return results, nil
}

// isAbout reports whether every key of a BatchError is one that was asked for.
func (c *Cache[K, V]) isAbout(partial *BatchError[K], wanted []wantedKey[K, V]) bool {
	named := 0
	for _, w := range wanted {
		if partial.Errors[w.key] != nil {
			named++
		}
	}
	return named > 0 && named == len(partial.Errors)
}

// meansAbsence is false for a nested read that failed, whatever its cause wraps.
func (c *Cache[K, V]) meansAbsence(err error) bool {
	return (errors.Is(err, ErrNotFound) || c.config.IsNotFound(err)) && !errors.Is(err, ErrUnavailable)
}

// digest turns what the loader returned for a key into what is stored.
func (c *Cache[K, V]) digest(w wantedKey[K, V], value *V, found bool) (l loaded[K, V]) {
	rules := c.rules.Load()
	if !found || c.pointers && reflect.ValueOf(value).Elem().IsNil() {
		return loaded[K, V]{item: &item[K, V]{key: w.key, absent: true}, ttl: rules.NotFoundTTL}
	}
	if l.ttl = rules.TTL; c.config.TTLFor != nil {
		l.ttl = min(l.ttl, c.config.TTLFor(w.key, *value))
	}
	tags, err := c.tagsOf(w.key, value)
	if err != nil {
		return loaded[K, V]{err: err}
	}
	if l.payload, err = c.values.encode(value); err == nil {
		l.item, err = c.newItem(w.key, tags, l.payload, true)
	}
	if err != nil {
		return loaded[K, V]{err: fmt.Errorf("%w: %w", errCodec, err)}
	}
	if err := c.checkVersion(l.item, w.old); err != nil {
		return loaded[K, V]{err: err}
	}
	return l
}

func (c *Cache[K, V]) tagsOf(key K, value *V) (entry.Tags, error) {
	if c.config.Tags == nil {
		return "", nil
	}
	tags := c.config.Tags(key, *value)
	if len(tags) > entry.MaxTags {
		return "", fmt.Errorf("Config.Tags returned %d tags, and the limit is %d", len(tags), entry.MaxTags)
	}
	hashes := make([]uint64, len(tags))
	for i, tag := range tags {
		if err := bridge.CheckTag(tag); err != nil {
			return "", fmt.Errorf("Config.Tags: %w", err)
		}
		hashes[i] = keys.Hash(tag)
	}
	return entry.NewTags(hashes), nil
}

// judge tells the guard and the counters how a call went, and gives each key that
// failed its time to wait.
func (c *Cache[K, V]) judge(wanted []wantedKey[K, V], results []loaded[K, V], err error, refresh bool, took time.Duration) []loaded[K, V] {
	hashes := make([]uint64, 0, len(wanted))
	failure, failed := err, len(wanted)
	if err != nil {
		for _, w := range wanted {
			hashes = append(hashes, w.hash)
		}
		shared := loaded[K, V]{err: err}
		if !c.store.closed() {
			shared.retryAfter = c.guard.Failed(err, hashes...)
		}
		results = slices.Repeat([]loaded[K, V]{shared}, len(wanted))
	} else {
		for i := range results {
			if l := &results[i]; l.err != nil {
				l.retryAfter, failure = c.guard.BackOff(l.err, wanted[i].hash), l.err
			} else {
				hashes = append(hashes, wanted[i].hash)
			}
		}
		c.guard.Succeeded(hashes...)
		failed -= len(hashes)
	}
	c.counts.noteLoad(took, len(wanted), failed, refresh)
	if refresh && failure != nil && !c.store.closed() {
		if errors.Is(failure, errCodec) { // whose cause may quote the value
			failure = errCodec
		}
		c.log.Warn("a refresh failed; the old value stays", "error", failure)
	}
	return results
}
