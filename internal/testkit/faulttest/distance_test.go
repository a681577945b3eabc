package faulttest

import (
	"context"
	"fmt"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/redis/go-redis/v9"

	"github.com/seawall/seawall"
	"github.com/seawall/seawall/internal/testkit/testserver"
)

// distantPair returns an instance that is 10 ms from Redis and has the hook, and one that is near.
// The first is patient, since a miss reads first once trust has lapsed.
func distantPair(t *testing.T, poolSize int, hook meddler, options ...option) (far, near *instance) {
	server, o := testserver.Redis(t), newOrigin()
	link := server.Proxy(t)
	link.SetDelay(5 * time.Millisecond)
	client := closing(t, redis.NewClient(&redis.Options{Addr: link.Addr, PoolSize: poolSize}))
	client.AddHook(hook)
	far, near = join(t, client, o, append([]option{noLocal, patient}, options...)...), join(t, server.Client(t), o, noLocal)
	awaitSharing(far, near)
	return far, near
}

// counting counts the round trips for the key "k".
func counting(trips *atomic.Int64) meddler {
	return meddler{"k", func(_ redis.Cmder, send func() error) error {
		trips.Add(1)
		return send()
	}}
}

func TestALoneMissMakesTwoRoundTripsToADistantRedis(t *testing.T) {
	t.Parallel()
	var trips atomic.Int64
	far, near := distantPair(t, 20, counting(&trips))
	for _, key := range numbered("warm", 3) {
		near.want(1, key)
		far.want(1, key)
	}
	for _, want := range []struct {
		source seawall.Source
		trips  int64
	}{{seawall.SourceOrigin, 2}, {seawall.SourceRedis, 1}} {
		got := far.read("k")
		if made := trips.Swap(0); got.Source != want.source || made != want.trips {
			t.Errorf("a read from %s made %d round trips, want %d from %s", got.Source, made, want.trips, want.source)
		}
	}
	wantNoLoads(t, near.origin, func() { near.want(1, "k") })
}

func TestAMissByTheLeaseStepCountsAsARecentMiss(t *testing.T) {
	t.Parallel()
	var trips atomic.Int64
	far, near := distantPair(t, 20, counting(&trips))
	hits := numbered("hit", 100) // two such runs cost more than a miss saves, and one does not
	_, err := near.GetMany(ctx, hits)
	must(t, err)
	for _, key := range numbered("new", 2) {
		far.want(1, key)
		_, err := far.GetMany(ctx, hits)
		must(t, err)
	}
	far.want(1, "k")
	if got := trips.Load(); got != 2 {
		t.Errorf("the miss made %d round trips, want 2", got)
	}
}

func TestGetOrLoadRefreshesAStaleValueThatTheLeaseStepFound(t *testing.T) {
	t.Parallel()
	const ttl = 100 * time.Millisecond
	far, _ := distantPair(t, 20, meddler{"k", func(_ redis.Cmder, send func() error) error { return send() }})
	cache, err := seawall.New(far.store, seawall.Config[string, int]{
		Name: "sites", Local: seawall.LocalConfig{Disabled: true}, Policy: seawall.Policy{TTL: ttl, StaleWhileRevalidate: time.Hour},
	})
	must(t, err)
	for version := 1; version <= 2; version++ {
		got, err := cache.GetOrLoad(ctx, "k", func(context.Context) (int, error) { return version, nil })
		if got != version || err != nil {
			t.Fatalf("got version %d and the error %v, want version %d", got, err, version)
		}
		time.Sleep(2 * ttl)
	}
}

func TestAHitUnderWayLeavesTheLastLoadToAMiss(t *testing.T) {
	t.Parallel()
	reached, release := make(chan struct{}, 1), make(chan struct{})
	far, near := distantPair(t, 20, meddler{"k", func(_ redis.Cmder, send func() error) error {
		reached <- struct{}{}
		<-release
		return send()
	}})
	near.want(1, "k")
	must(t, far.SetPolicy(seawall.Policy{TTL: time.Hour, MaxLoadsPerSecond: 0.01, MaxBatch: 1}))

	var hit sync.WaitGroup
	defer hit.Wait()
	defer close(release)
	hit.Go(func() {
		if _, err := far.Get(ctx, "k"); err != nil {
			t.Error(err)
		}
	})
	<-reached
	far.want(1, "new")
}

func TestReadsOfADistantRedisUseAFifthOfThePool(t *testing.T) {
	t.Parallel()
	for poolSize, want := range map[int]int64{20: 4, 50: 10, 1000: 16} {
		t.Run(fmt.Sprint(poolSize), func(t *testing.T) {
			t.Parallel()
			var stall sync.RWMutex
			var underWay atomic.Int64
			far, near := distantPair(t, poolSize, meddler{"k", func(_ redis.Cmder, send func() error) error {
				underWay.Add(1)
				stall.RLock()
				defer stall.RUnlock()
				return send()
			}}, func(s *setup) { s.store.MaxLag = maxLag }) // the test waits for a check
			near.want(1, "k")

			stall.Lock()
			var group sync.WaitGroup
			peek := func() {
				if _, found, err := far.Peek(ctx, "k"); !found || err != nil {
					t.Errorf("found is %t, with the error %v", found, err)
				}
			}
			for started := range want {
				group.Go(peek)
				testserver.Eventually(t, "a read to leave beside the others", func() bool { return underWay.Load() > started })
			}
			group.Go(peek)
			far.awaitChecks(1)
			if got := underWay.Load(); got != want {
				t.Errorf("%d reads are under way, want %d", got, want)
			}
			stall.Unlock()
			group.Wait()
		})
	}
}
