package main

import (
	"context"
	"errors"
	"fmt"
	"iter"
	"math/rand/v2"
	"slices"
	"strconv"

	"github.com/seawall/seawall"
)

// work is one comparison.
type work struct {
	name     string
	target   float64 // the ratio aimed at; zero if the work only checks that nothing was tuned to one case
	topology topology
	traffic  traffic
	keys     int // how many to read once before timing
	setUp    func(*rig) []contender
}

const (
	traceLength = 1 << 20
	batchSize   = 100
	localSize   = 10_000
	// fast is the timeEvery of works whose operations take nanoseconds.
	fast = 256
)

func uniform(keys int) []int32 {
	random := rand.New(rand.NewPCG(1, 2))
	return trace(func() uint64 { return random.Uint64N(uint64(keys)) })
}

func zipf(keys int) []int32 {
	return trace(rand.NewZipf(rand.New(rand.NewPCG(1, 2)), 1.07, 1, uint64(keys-1)).Uint64)
}

func trace(next func() uint64) []int32 {
	ids := make([]int32, traceLength)
	for i := range ids {
		ids[i] = int32(next())
	}
	return ids
}

func with(first contender, rest []contender, more ...contender) []contender {
	return append(append([]contender{first}, rest...), more...)
}

func sharedHits(name string, keys int, ids []int32) work {
	return work{name: name, target: 3, keys: keys, traffic: traffic{2, ids, fast}, setUp: func(r *rig) []contender {
		f := field[Product]{rig: r, model: product, keys: keys, local: localSize}
		return []contender{f.seawall("shared", shareValues), f.sturdyc(), f.bareOtter()}
	}}
}

func copiedHits[V any](name string, target float64, m model[V], keys int) work {
	return work{name: name, target: target, keys: keys, traffic: traffic{2, uniform(keys), fast}, setUp: func(r *rig) []contender {
		f := field[V]{rig: r, model: m, keys: keys, local: localSize}
		return with(f.seawall("copied", nil), f.copyingRivals(), f.asideWithOurCodec())
	}}
}

func redisHits[V any](name string, target float64, m model[V], keys, callers int, on topology) work {
	return work{name: name, target: target, topology: on, keys: keys, traffic: traffic{callers, uniform(keys), 1}, setUp: func(r *rig) []contender {
		f := field[V]{rig: r, model: m, keys: keys}
		if target == 0 {
			return with(f.seawall("remote", nil), f.rivals())
		}
		return with(f.seawall("remote", nil), f.rivals(), f.asideWithOurCodec(), f.autoPipelined(), f.bareGet())
	}}
}

func coldFill(name string, target float64, callers int, on topology) work {
	return work{name: name, target: target, topology: on, traffic: traffic{callers, nil, 1}, setUp: func(r *rig) []contender {
		f := field[Product]{rig: r, model: product, local: localSize}
		return with(f.seawall("cold", nil), f.rivals())
	}}
}

// missesAmongHits has one caller without a local tier, and a new key in every fifth read on average.
func missesAmongHits(name string, on topology) work {
	const keys = 500
	return work{name: name, topology: on, keys: keys, traffic: traffic{1, uniform(keys), 1}, setUp: func(r *rig) []contender {
		f := field[Product]{rig: r, model: product, keys: keys}
		contenders := with(f.seawall("mixed", nil), f.rivals())
		for i, c := range contenders {
			contenders[i].do = func(ctx context.Context, id int) error {
				if id%5 == 0 {
					id = keys + int(newKeys.Add(1))
				}
				return c.do(ctx, id)
			}
		}
		return contenders
	}}
}

func keyedWorks[K comparable](kind string, key func(int) K) []work {
	const keys = 5000
	return []work{
		{name: "Local hit, shared, " + kind + " keys", keys: keys, traffic: traffic{2, zipf(keys), fast}, setUp: func(r *rig) []contender {
			f := field[Product]{rig: r, model: product, keys: keys, local: localSize}
			return []contender{keyed(f, key, shareValues), f.sturdyc()}
		}},
		{name: "Redis hit, " + kind + " keys", keys: keys, traffic: traffic{64, uniform(keys), 1}, setUp: func(r *rig) []contender {
			f := field[Product]{rig: r, model: product, keys: keys}
			return with(keyed(f, key, nil), f.rivals())
		}},
	}
}

func sizedWorks[V any](size string, m model[V], keys int) []work {
	return []work{
		copiedHits("Local hit, private copy, "+size, 0, m, min(keys, 1000)),
		redisHits("Redis hit, "+size, 0, m, keys, 64, standalone),
	}
}

func works() []work {
	const keys = 10_000
	all := []work{
		sharedHits("Local hit, shared, one hot key", 1, uniform(1)),
		sharedHits("Local hit, shared, Zipf", 5000, zipf(5000)),
		copiedHits("Local hit, private copy", 10, product, 5000),
		{name: "Zipf over 100,000 keys, 10,000 local", target: 3, keys: 100_000, traffic: traffic{64, zipf(100_000), 4}, setUp: func(r *rig) []contender {
			f := field[Product]{rig: r, model: product, keys: 100_000, local: localSize}
			return with(f.seawall("mixed", nil), f.rivals(), f.asideWithOurCodec())
		}},
		redisHits("Redis hit, 64 callers", 2, product, keys, 64, standalone),
		redisHits("Redis hit, one caller", 0.8, product, keys, 1, standalone),
		{name: "GetMany of 100 from Redis", target: 3, keys: keys, traffic: traffic{4, uniform(keys), 1}, setUp: batches},
		coldFill("Cold fill, 64 callers", 2, 64, standalone),
	}
	all = append(all, keyedWorks("string", func(id int) string { return "product:" + strconv.Itoa(id) })...)
	all = append(all, keyedWorks("struct", func(id int) tenantKey { return tenantKey{"acme", int64(id)} })...)
	all = append(all, sizedWorks("20 B", page(20), keys)...)
	all = append(all, sizedWorks("4 KB flat", page(4<<10), 2000)...)
	all = append(all, sizedWorks("4 KB nested", order(4<<10), 2000)...)
	all = append(all, sizedWorks("1 MB flat", page(1<<20), 16)...)
	all = append(all, sizedWorks("1 MB nested", order(1<<20), 16)...)
	for _, callers := range []int{8, 1000, 10_000} {
		all = append(all, redisHits(fmt.Sprintf("Redis hit, %d callers", callers), 0, product, keys, callers, standalone))
	}
	all = slices.Concat(all, composedWorks(), adoptionWorks())
	return append(all,
		coldFill("Cold fill, one caller", 0, 1, standalone),
		redisHits("Redis hit, Cluster", 0, product, keys, 64, cluster),
		coldFill("Cold fill, Cluster", 0, 64, cluster),
		redisHits("Redis hit, 1 ms link", 0, product, 2000, 64, delayed),
		coldFill("Cold fill, 1 ms link", 0, 64, delayed),
		coldFill("Cold fill, one caller, 1 ms link", 0, 1, delayed),
		missesAmongHits("One miss in five, one caller", standalone),
		missesAmongHits("One miss in five, one caller, 1 ms link", delayed),
		work{name: "Invalidate, 64 callers", traffic: traffic{64, uniform(keys), 1}, setUp: invalidations},
		work{name: "Invalidate, one caller", traffic: traffic{1, uniform(keys), 1}, setUp: invalidations},
		work{name: "Local hit with each feature", keys: 5000, traffic: traffic{2, zipf(5000), fast}, setUp: features},
	)
}

func batches(r *rig) []contender {
	const keys = 10_000
	f := field[Product]{rig: r, model: product, keys: keys}
	numbers, texts := make([]int, keys+batchSize), make([]string, keys+batchSize)
	for id := range numbers {
		numbers[id], texts[id] = id, strconv.Itoa(id)
	}
	cache := cacheOf(f, "batch", itself, func(c *seawall.Config[int, Product]) { c.LoadMany = product.loadMany })
	client, _ := f.sturdycClient()
	keyOf := client.BatchKeyFn("sturdyc")
	fetch := func(_ context.Context, ids []string) (map[string]Product, error) {
		values := make(map[string]Product, len(ids))
		for _, id := range ids {
			values[id] = product.make(must(strconv.Atoi(id)))
		}
		return values, nil
	}
	return []contender{
		{name: "Seawall", do: func(ctx context.Context, first int) error {
			values, err := cache.GetMany(ctx, numbers[first:first+batchSize])
			for id := first; id < first+batchSize; id++ {
				err = f.verdict(values[id], id, err)
			}
			return err
		}},
		{name: "sturdyc", role: rival, do: func(ctx context.Context, first int) error {
			values, err := client.GetOrFetchBatch(ctx, texts[first:first+batchSize], keyOf, fetch)
			for id := first; id < first+batchSize; id++ {
				err = f.verdict(values[texts[id]], id, err)
			}
			return err
		}},
	}
}

// invalidations leaves sturdyc out, which deletes only its own local copy.
func invalidations(r *rig) []contender {
	f := field[Product]{rig: r, model: product, keys: 10_000, local: localSize}
	store, name := f.store(), f.names("key:") // one store, since each would read the other's log records
	cache, tagged := must(seawall.New(store, configOf(f, "written", itself, nil))), must(seawall.New(store, configOf(f, "tagged", itself, nil)))
	redisCache, aside := f.redisCacheClient(), f.asideClient(0)
	return []contender{
		{name: "Seawall", do: func(ctx context.Context, id int) error { return cache.Invalidate(ctx, id) }},
		{name: "go-redis/cache", role: rival, do: func(ctx context.Context, id int) error { return redisCache.Delete(ctx, name(id)) }},
		{name: "rueidisaside", role: rival, do: func(ctx context.Context, id int) error { return aside.Del(ctx, name(id)) }},
		{name: "Seawall, InvalidateTags", role: reference, do: func(ctx context.Context, id int) error { return tagged.InvalidateTags(ctx, name(id)) }},
	}
}

func countTo(n int) iter.Seq2[int, error] {
	return func(yield func(int, error) bool) {
		for id := range n {
			if !yield(id, nil) {
				return
			}
		}
	}
}

func withFilter[V any](keys int) func(*seawall.Config[int, V]) {
	return func(c *seawall.Config[int, V]) {
		c.Bloom = seawall.BloomConfig[int]{Capacity: keys, Keys: func(context.Context) iter.Seq2[int, error] { return countTo(keys) }}
	}
}

// features times local hits with one feature at a time, beside a plain one.
func features(r *rig) []contender {
	const existing = 1_000_000
	ctx, f := context.Background(), field[Product]{rig: r, model: product, keys: 5000, local: localSize}
	as := func(c contender) contender {
		c.role = reference
		return c
	}
	tagged := cacheOf(f, "tagged", itself, func(c *seawall.Config[int, Product]) {
		shareValues(c)
		c.Tags = func(_ int, p Product) []string { return p.Tags }
	})
	check(tagged.InvalidateTags(ctx, "another"))
	filtered := cacheOf(f, "filtered", itself, withFilter[Product](existing))
	check(filtered.RebuildBloom(ctx))
	fetched := cacheOf(f, "fetched", itself, shareValues)
	return []contender{
		f.seawall("plain", shareValues),
		as(f.reader("with four tags", tagged)),
		as(f.reader("with Prometheus scraping each 100 ms", scraped(f))),
		{name: "through Fetch", role: reference, do: func(ctx context.Context, id int) error {
			result, err := fetched.Fetch(ctx, id, seawall.FetchOptions{})
			return f.verdict(result.Value, id, err)
		}},
		{name: "Bloom denial", role: reference, do: func(ctx context.Context, id int) error {
			// The few false positives are loaded once, and are local hits from then on.
			if _, err := filtered.Get(ctx, existing+id); err != nil && !errors.Is(err, seawall.ErrNotFound) {
				return err
			}
			return nil
		}},
	}
}
