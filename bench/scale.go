package main

import (
	"context"
	"fmt"
	"runtime"
	"runtime/metrics"
	"sync"
	"time"

	"github.com/seawall/seawall"
	"github.com/seawall/seawall/internal/clock"
)

// liveHeap returns the bytes that the last garbage collection kept.
func liveHeap() uint64 {
	samples := []metrics.Sample{{Name: "/gc/heap/live:bytes"}}
	metrics.Read(samples)
	return samples[0].Value.Uint64()
}

// weigh runs a job, and returns its time and the most that the live heap grew by.
func weigh(job func()) (took time.Duration, grew uint64) {
	runtime.GC()
	before, peak := liveHeap(), uint64(0)
	ctx, stop := context.WithCancel(context.Background())
	var group sync.WaitGroup
	group.Go(func() {
		for clock.Sleep(ctx, 5*time.Millisecond) {
			peak = max(peak, liveHeap())
		}
	})
	began := time.Now()
	job()
	took = time.Since(began)
	stop()
	group.Wait()
	runtime.GC()
	return took, max(peak, liveHeap(), before) - before
}

const scaleHeading = "| Job | Keys | Time | For each key | Redis CPU | Peak growth of the live heap |\n|---|--:|--:|--:|--:|--:|\n"

// reportJob runs a job, and prints its row under scaleHeading.
func (r *rig) reportJob(job string, keys int, do func()) {
	redisCPU := r.meter()
	before := redisCPU()
	took, grew := weigh(do)
	each := func(total time.Duration) string { return short(total / time.Duration(keys)) }
	fmt.Printf("| %s | %s | %s | %s | %s | %.1f MB |\n", job, count(float64(keys)), short(took), each(took), each(redisCPU()-before), float64(grew)/1e6)
}

func firstIDs(n int) []int {
	ids := make([]int, n)
	for id := range ids {
		ids[id] = id
	}
	return ids
}

func batchedCache[V any](r *rig, name string, m model[V]) *seawall.Cache[int, V] {
	return cacheOf(field[V]{rig: r, model: m, local: localSize}, name, itself, func(c *seawall.Config[int, V]) { c.LoadMany = m.loadMany })
}

func largeBatches(r *rig) {
	fmt.Print(scaleHeading)
	for _, n := range []int{10_000, 100_000} {
		cache, ids := batchedCache(r, fmt.Sprint("batch", n), product), firstIDs(n)
		for _, job := range []string{"GetMany, cold", "GetMany, cached"} {
			r.reportJob(job, n, func() {
				values := must(cache.GetMany(context.Background(), ids))
				for _, id := range ids {
					if !product.valid(values[id], id) {
						check(errWrongAnswer)
					}
				}
			})
		}
	}
}

func largeInvalidations(r *rig) {
	fmt.Print(scaleHeading)
	ctx := context.Background()
	for _, n := range []int{100_000, 1_000_000} {
		cache, ids := batchedCache(r, fmt.Sprint("erased", n), page(20)), firstIDs(n)
		must(cache.Warm(ctx, countTo(n), seawall.WarmOptions{}))
		r.reportJob("Invalidate stored keys in one call", n, func() { check(cache.Invalidate(ctx, ids...)) })
	}
}

func largeFilters(r *rig) {
	fmt.Print(scaleHeading)
	f := field[Product]{rig: r, model: product, local: localSize}
	for _, n := range []int{1_000_000, 10_000_000} {
		r.reportJob("Build and copy the Bloom filter", n, func() {
			for cache := cacheOf(f, fmt.Sprint("filter", n), itself, withFilter[Product](n)); !cache.Stats().Bloom.Ready; {
				time.Sleep(time.Millisecond)
			}
		})
	}
}

func largeWarmUps(r *rig) {
	fmt.Print(scaleHeading)
	for _, n := range []int{100_000, 1_000_000} {
		cache := batchedCache(r, fmt.Sprint("warm", n), page(20))
		r.reportJob("Warm, 20 B values", n, func() {
			if must(cache.Warm(context.Background(), countTo(n), seawall.WarmOptions{})).Loaded != n {
				check(errWrongAnswer)
			}
		})
	}
}
