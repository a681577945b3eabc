package integration

import (
	"runtime"
	"runtime/metrics"
	"strconv"
	"testing"
	"time"

	"github.com/seawall/seawall/integration/sqlserver"
	"github.com/seawall/seawall/outbox"
)

// BenchmarkDrain has one relay deliver a backlog of distinct keys to Redis. The
// two sizes show whether memory grows with the backlog.
func BenchmarkDrain(b *testing.B) {
	for _, engine := range engines {
		b.Run(string(engine.dialect), func(b *testing.B) {
			database := engine.start(b)
			for _, backlog := range []int{10_000, 100_000} {
				b.Run(strconv.Itoa(backlog), func(b *testing.B) { drain(b, newFixture(b, engine.dialect, database), backlog) })
			}
		})
	}
}

// BenchmarkDrainWithOldStatistics meets a backlog while PostgreSQL's planner
// still believes that the table is nearly empty, as it is on a normal day.
func BenchmarkDrainWithOldStatistics(b *testing.B) {
	f := newFixture(b, outbox.PostgreSQL, sqlserver.PostgreSQL(b))
	f.recordBacklog(20_000)
	f.insert("2, 'price', 'clear', '', ''") // stays, so that the table keeps its pages
	f.wantDrained(20_000)
	f.exec("VACUUM ANALYZE " + f.table.Name)
	drain(b, f, 100_000)
}

func drain(b *testing.B, f *fixture, backlog int) {
	var peak uint64
	for b.Loop() {
		b.StopTimer()
		f.recordBacklog(backlog)
		runtime.GC()
		stop := watchHeap()
		b.StartTimer()
		f.wantDrained(backlog)
		peak = max(peak, stop())
	}
	b.ReportMetric(float64(b.N*backlog)/b.Elapsed().Seconds(), "rows/s")
	b.ReportMetric(float64(peak)/(1<<20), "peak-heap-MiB")
}

// watchHeap samples the process's heap, garbage included, until stop is called.
func watchHeap() (stop func() (peak uint64)) {
	result := make(chan uint64)
	go func() {
		sample := []metrics.Sample{{Name: "/memory/classes/heap/objects:bytes"}}
		var peak uint64
		for tick := time.Tick(time.Millisecond); ; {
			metrics.Read(sample)
			peak = max(peak, sample[0].Value.Uint64())
			select {
			case result <- peak:
				return
			case <-tick:
			}
		}
	}()
	return func() uint64 { return <-result }
}
