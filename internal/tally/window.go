package tally

import (
	"maps"
	"time"
)

// Window tells how much some counters have risen of late. The counters start from
// zero, as the zero Window does. It is not safe for concurrent use.
type Window[K comparable] struct {
	base    map[K]uint64 // the counters when the window starts
	samples []sample[K]  // oldest first
}

type sample[K comparable] struct {
	at     time.Time
	totals map[K]uint64
}

// Rise keeps the counters' present totals, and returns those that have risen within
// the last span, and by how much.
func (w *Window[K]) Rise(totals map[K]uint64, span time.Duration) map[K]uint64 {
	for len(w.samples) > 0 && time.Since(w.samples[0].at) >= span {
		w.base, w.samples = w.samples[0].totals, w.samples[1:]
	}
	latest := w.base
	if n := len(w.samples); n > 0 {
		latest = w.samples[n-1].totals
	}
	if !maps.Equal(totals, latest) { // so counters that stand still take no memory
		w.samples = append(w.samples, sample[K]{time.Now(), totals})
	}
	rise := map[K]uint64{}
	for name, total := range totals {
		if total > w.base[name] {
			rise[name] = total - w.base[name]
		}
	}
	return rise
}
