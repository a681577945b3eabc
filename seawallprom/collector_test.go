package seawallprom_test

import (
	"context"
	"fmt"
	"log"
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/promhttp"
	"github.com/prometheus/client_golang/prometheus/testutil"
	"go.uber.org/goleak"

	"github.com/seawall/seawall"
	"github.com/seawall/seawall/seawallprom"
)

func TestMain(m *testing.M) { goleak.VerifyTestMain(m) }

func newStore(tb testing.TB) *seawall.Store {
	store := seawall.NewMemoryStore()
	tb.Cleanup(func() { store.Close() })
	return store
}

func newCache(tb testing.TB, store *seawall.Store, name string, loadTime time.Duration) *seawall.Cache[int, int] {
	tb.Helper()
	cache, err := seawall.New(store, seawall.Config[int, int]{
		Name: name, Policy: seawall.Policy{TTL: time.Hour},
		Load: func(_ context.Context, key int) (int, error) { time.Sleep(loadTime); return key, nil },
	})
	if err != nil {
		tb.Fatal(err)
	}
	return cache
}

func read(tb testing.TB, cache *seawall.Cache[int, int], key int) {
	if _, err := cache.Get(context.Background(), key); err != nil {
		tb.Fatal(err)
	}
}

func scrape(registry *prometheus.Registry) string {
	page := httptest.NewRecorder()
	promhttp.HandlerFor(registry, promhttp.HandlerOpts{}).ServeHTTP(page, httptest.NewRequest(http.MethodGet, "/metrics", nil))
	return page.Body.String()
}

func TestFiguresOfACacheAddedLater(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		store, registry := newStore(t), prometheus.NewPedanticRegistry()
		registry.MustRegister(seawallprom.NewCollector(store))
		if page := scrape(registry); strings.Contains(page, "cache=") || !strings.Contains(page, "seawall_pending_invalidations 0\n") {
			t.Fatalf("an empty store exports:\n%s", page)
		}
		cache := newCache(t, store, "late", 20*time.Millisecond)
		for range 4 {
			read(t, cache, 1)
		}
		cache.SetDegraded(true)
		page := scrape(registry)
		for _, line := range []string{
			`# TYPE seawall_reads_total counter`,
			`seawall_reads_total{cache="late",result="local"} 3`,
			`seawall_reads_total{cache="late",result="miss"} 1`,
			`seawall_load_duration_seconds_bucket{cache="late",le="0.01"} 0`,
			`seawall_load_duration_seconds_bucket{cache="late",le="0.025"} 1`,
			`seawall_load_duration_seconds_sum{cache="late"} 0.02`,
			`seawall_origin_breaker{cache="late",state="closed"} 1`,
			`# TYPE seawall_degraded gauge`,
			`seawall_degraded{cache="late"} 1`,
		} {
			if !strings.Contains(page, line+"\n") {
				t.Errorf("no line %s in:\n%s", line, page)
			}
		}
		if strings.Contains(page, "seawall_bloom") {
			t.Error("a cache without a filter exports one")
		}
	})
}

func TestSeriesDoNotGrowWithKeys(t *testing.T) {
	store := newStore(t)
	cache, collector := newCache(t, store, "c", 0), seawallprom.NewCollector(store)
	before := testutil.CollectAndCount(collector)
	for key := range 500 {
		read(t, cache, key)
	}
	store.Close() // a scrape may come during shutdown
	if after := testutil.CollectAndCount(collector); after != before {
		t.Errorf("%d series became %d", before, after)
	}
	if problems, err := testutil.CollectAndLint(collector); err != nil || len(problems) > 0 {
		t.Errorf("lint: %v, %v", problems, err)
	}
}

func TestTwoStores(t *testing.T) {
	registry := prometheus.NewPedanticRegistry()
	for _, name := range []string{"a", "b"} {
		prometheus.WrapRegistererWith(prometheus.Labels{"store": name}, registry).MustRegister(seawallprom.NewCollector(newStore(t)))
	}
	if n, err := testutil.GatherAndCount(registry, "seawall_log_lag_seconds"); n != 2 || err != nil {
		t.Errorf("got %d series, %v; want 2", n, err)
	}
}

func TestNilStore(t *testing.T) {
	if err := prometheus.NewRegistry().Register(seawallprom.NewCollector(nil)); err == nil || !strings.Contains(err.Error(), "the store is nil") {
		t.Errorf("got %v", err)
	}
}

// BenchmarkLocalHit compares a hit without metrics with one under ten scrapes a second.
func BenchmarkLocalHit(b *testing.B) {
	for _, scraped := range []bool{false, true} {
		b.Run(fmt.Sprint("scraped=", scraped), func(b *testing.B) {
			store := newStore(b)
			cache := newCache(b, store, "c", 0)
			read(b, cache, 1)
			if scraped {
				registry := prometheus.NewRegistry()
				registry.MustRegister(seawallprom.NewCollector(store))
				go func(ctx context.Context) {
					for ; ctx.Err() == nil; time.Sleep(100 * time.Millisecond) {
						scrape(registry)
					}
				}(b.Context())
			}
			b.ReportAllocs()
			for b.Loop() {
				read(b, cache, 1)
			}
		})
	}
}

func ExampleNewCollector() {
	store := seawall.NewMemoryStore()
	defer store.Close()

	registry := prometheus.NewRegistry()
	if err := registry.Register(seawallprom.NewCollector(store)); err != nil {
		log.Print(err)
		return
	}

	page := httptest.NewRecorder()
	promhttp.HandlerFor(registry, promhttp.HandlerOpts{}).ServeHTTP(page, httptest.NewRequest(http.MethodGet, "/metrics", nil))
	for line := range strings.Lines(page.Body.String()) {
		if strings.HasPrefix(line, "seawall_pending") {
			fmt.Print(line)
		}
	}
	// Output: seawall_pending_invalidations 0
}
