package main

import (
	"context"
	"fmt"
	"runtime"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/redis/go-redis/v9"

	"github.com/seawall/seawall"
)

// study is a measurement of Seawall that has no rival.
type study struct {
	name string
	run  func(*rig)
}

var studies = []study{
	{"Study: waking remote waiters", wakeUps},
	{"Study: small values beside large ones", besideLargeValues},
	{"Study: Redis memory for large text", storedSizes},
	{"Study: ten times the size, GetMany", largeBatches},
	{"Study: ten times the size, Invalidate", largeInvalidations},
	{"Study: ten times the size, Bloom filter", largeFilters},
	{"Study: ten times the size, Warm", largeWarmUps},
	{"Study: KeyOf", derivedKeys},
	{"Study: 100 idle caches", idleCaches},
	{"Study: the log with 100 instances", largeFleet},
	{"Study: entries as strings or as hashes", stringsOrHashes},
}

// wakeUps times from the end of a load, so the commit is included, until the last
// of 30 waiters on three other instances has returned.
func wakeUps(r *rig) {
	const trials, others, waiters = 200, 3, 10
	ctx, f := context.Background(), field[Product]{rig: r, model: product, local: localSize}
	started, release := make(chan struct{}), make(chan struct{})
	holder := cacheOf(f, "waking", itself, func(c *seawall.Config[int, Product]) {
		c.Load = func(_ context.Context, id int) (Product, error) {
			started <- struct{}{}
			<-release
			return product.make(id), nil
		}
	})
	var remotes []contender
	for range others {
		remotes = append(remotes, f.seawall("waking", nil))
	}
	var delays []time.Duration
	for id := range trials {
		var group sync.WaitGroup
		group.Go(func() { must(holder.Get(ctx, id)) })
		<-started
		for i := range others * waiters {
			group.Go(func() { check(remotes[i%others].do(ctx, id)) })
		}
		time.Sleep(5 * time.Millisecond)
		released := time.Now()
		release <- struct{}{}
		group.Wait()
		delays = append(delays, time.Since(released))
	}
	fmt.Printf("From the loader's return to the last remote waiter's: median %s, p99 %s.\n", short(quantile(delays, 0.5)), short(quantile(delays, 0.99)))
}

// besideLargeValues times one caller of small values while four others read large
// ones. A second store, which shares only the server and the cores with them, shows
// how much of the slowdown is theirs.
func besideLargeValues(r *rig) {
	store, redisCPU := r.store(), r.meter()
	small, large := field[Product]{rig: r, model: product, keys: 1000}, field[Page]{rig: r, model: page(1 << 20), keys: 16}
	same, other := small.reader("", must(seawall.New(store, configOf(small, "small", itself, nil)))), small.seawall("small", nil)
	largeReader := large.reader("", must(seawall.New(store, configOf(large, "large", itself, nil))))
	prime(same, small.keys)
	prime(largeReader, large.keys)
	report := func(label string, c contender) {
		s := run(c, traffic{1, uniform(small.keys), 1}, 2*time.Second, redisCPU)
		fmt.Printf("- %s: %s a second, p99 %s.\n", label, count(s.perSecond), short(s.p99))
	}
	report("Small reads alone", same)
	var group sync.WaitGroup
	group.Go(func() { run(largeReader, traffic{4, uniform(large.keys), 1}, 5*time.Second, redisCPU) })
	report("Beside reads of 1 MB through the same store", same)
	report("Beside reads of 1 MB through another store", other)
	group.Wait()
}

// idleCaches reads one key of each cache in a store, and then leaves them alone.
func idleCaches(r *rig) {
	const caches, untilIdle, length = 100, 45 * time.Second, 20 * time.Second // by then their hot keys have faded
	f, server := field[Product]{rig: r, model: product, local: localSize}, r.servers[0]
	runtime.GC()
	heap, store := liveHeap(), r.store()
	for i := range caches {
		prime(f.reader("", must(seawall.New(store, configOf(f, fmt.Sprint("idle", i), itself, nil)))), 1)
	}
	time.Sleep(untilIdle)
	commands := server.Commands()
	time.Sleep(length)
	perSecond := float64(server.Commands()-commands) / length.Seconds()
	runtime.GC()
	fmt.Printf("%.0f Redis commands a second, with those inside scripts, and %.1f MB of heap.\n", perSecond, float64(liveHeap()-heap)/1e6)
}

// largeFleet has one writer invalidate at rising rates while 100 instances follow
// the log, and times how long a marker takes to leave the last one's local tier.
func largeFleet(r *rig) {
	const instances, marker, length = 100, 0, 3 * time.Second
	ctx, redisCPU := context.Background(), r.meter()
	var version atomic.Int64
	config := seawall.Config[int, int64]{
		Name: "fleet", Policy: seawall.Policy{TTL: ttl},
		Load: func(context.Context, int) (int64, error) { return version.Load(), nil },
	}
	var caches []*seawall.Cache[int, int64]
	for range instances {
		caches = append(caches, must(seawall.New(r.store(), config)))
	}
	writer := must(seawall.NewInvalidator[int](r.store(), config.Name))

	fmt.Print("| Keys in a call | Keys a second, asked | Reached | Until all 100 see a change, median | Worst | Redis CPU |\n|--:|--:|--:|--:|--:|--:|\n")
	for _, load := range [][2]int{{1, 0}, {1, 1000}, {1, 10_000}, {100, 10_000}, {100, 100_000}, {100, 1_000_000}} {
		perCall, rate := load[0], load[1]
		var sent atomic.Int64
		var group sync.WaitGroup
		cpu, began := redisCPU(), time.Now()
		for range 32 {
			group.Go(func() {
				for keys := make([]int, perCall); time.Since(began) < length; {
					if float64(sent.Load()) >= time.Since(began).Seconds()*float64(rate) {
						time.Sleep(time.Millisecond)
						continue
					}
					last := int(sent.Add(int64(perCall)))
					for i := range keys {
						keys[i] = last - i
					}
					check(writer.Invalidate(ctx, keys...))
				}
			})
		}
		var delays []time.Duration
		for time.Since(began) < length {
			want := version.Add(1)
			check(writer.Invalidate(ctx, marker))
			changed := time.Now()
			var readers sync.WaitGroup
			for _, cache := range caches {
				readers.Go(func() {
					for must(cache.Get(ctx, marker)) != want {
						time.Sleep(time.Millisecond)
					}
				})
			}
			readers.Wait()
			delays = append(delays, time.Since(changed))
			time.Sleep(100 * time.Millisecond)
		}
		group.Wait()
		took := time.Since(began)
		fmt.Printf("| %d | %s | %s | %s | %s | %.0f%% |\n", perCall, count(float64(rate)), count(float64(sent.Load())/took.Seconds()),
			short(quantile(delays, 0.5)), short(slices.Max(delays)), 100*float64(redisCPU()-cpu)/float64(took))
	}
}

// stringsOrHashes times the two ways to keep several fingerprints under one key.
func stringsOrHashes(r *rig) {
	const width = 64
	ctx, client, redisCPU := context.Background(), r.client(), r.meter()
	data := string(make([]byte, 300))
	var names, hashes []string
	for id := range width {
		names, hashes = append(names, fmt.Sprint("string:", id)), append(hashes, fmt.Sprint("hash:", id))
		check(client.Set(ctx, names[id], data, 0).Err())
		check(client.HSet(ctx, hashes[id], "fingerprint", data).Err())
	}
	for _, c := range []contender{
		{name: "One MGET of strings", do: func(ctx context.Context, _ int) error { return client.MGet(ctx, names...).Err() }},
		{name: "A pipeline of HGETs", do: func(ctx context.Context, _ int) error {
			_, err := client.Pipelined(ctx, func(pipe redis.Pipeliner) error {
				for _, name := range hashes {
					pipe.HGet(ctx, name, "fingerprint")
				}
				return nil
			})
			return err
		}},
	} {
		s := run(c, traffic{2, uniform(1), 1}, time.Second, redisCPU)
		fmt.Printf("- %s: %s keys a second, %s of Redis CPU for each.\n", c.name, count(width*s.perSecond), short(s.redisCPU/width))
	}
}
