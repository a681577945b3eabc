package tier

import (
	"testing"
	"time"
)

type link time.Duration

func (l link) RoundTrip() time.Duration { return time.Duration(l) }

func TestHowManyHitsAskForTheLeaseAfterAMiss(t *testing.T) {
	for _, c := range []struct {
		name      string
		roundTrip time.Duration
		size      int
		want      int
	}{
		{"in memory", 0, 100, 0},
		{"on the same host", 40 * time.Microsecond, 100, 0},
		{"in another zone", time.Millisecond, 100, 16},
		{"in another zone, with large values", time.Millisecond, 1 << 20, 0},
		{"on another continent", 100 * time.Millisecond, 100, 166},
		{"on another continent, with huge values", 100 * time.Millisecond, 20 << 20, 0},
	} {
		var recent recentReads
		recent.add(c.size)
		for range 2 { // a miss starts the count again
			recent.add(0)
			hits := 0
			for ; recent.worthTrying(link(c.roundTrip)) && hits < 1000; hits++ {
				recent.add(c.size)
			}
			if hits != c.want {
				t.Errorf("%s: %d hits, want %d", c.name, hits, c.want)
			}
		}
	}
}

func TestACacheIsColdFromItsEighthMissUntilAHit(t *testing.T) {
	var recent recentReads
	for misses := 1; misses <= 2*coldAfter; misses++ {
		recent.add(0)
		if recent.cold() != (misses >= coldAfter) {
			t.Errorf("after %d misses, cold is %t", misses, recent.cold())
		}
	}
	recent.add(100)
	if recent.cold() {
		t.Error("it is cold after a hit")
	}
}
