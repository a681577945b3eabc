package clock

import (
	"math/rand/v2"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"
)

func TestRedisTimeIsAlwaysInsideTheBracket(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		c, random := New(), rand.New(rand.NewPCG(1, 2))
		offset := int64(1_790_000_000_000_000) // microseconds
		redis := func() int64 { return offset + int64(c.Now())/1000 }
		travel := func() { time.Sleep(time.Duration(random.IntN(20_000)) * time.Microsecond) }
		for i := range 500 {
			if i%100 == 99 { // another primary, an hour off
				offset += int64(1-i/100%2*2) * time.Hour.Microseconds()
			}
			sent := c.Now()
			travel()
			seen := redis()
			travel()
			c.Sample(sent, uint64(seen))

			now := c.Now()
			if low, exact, high := c.Earliest(now), redis()/1000, c.Latest(now); low > exact || exact > high || high-low > now.Sub(sent).Milliseconds()+1 {
				t.Fatalf("sample %d: %d is not in %d..%d, or that is wider than the round trip", i, exact, low, high)
			}
			if local := c.Local(redis() / 1000); local > now {
				t.Fatalf("sample %d: a value would look %v younger than it is", i, local.Sub(now))
			}
			time.Sleep(500 * time.Millisecond)
		}
	})
}

func TestASlowReplyDoesNotLoosenTheBracket(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		c := New()
		c.Sample(0, 5_000_000)
		time.Sleep(time.Second)
		c.Sample(0, 5_500_000)
		if low, high := c.Earliest(c.Now()), c.Latest(c.Now()); low < 5999 || high > 6001 {
			t.Errorf("the bracket is %d..%d, want about 6000", low, high)
		}
	})
}

func TestFarTimesDoNotOverflow(t *testing.T) {
	if Time(1).Add(1<<63-1) != Never || Never.Add(time.Second) != Never || New().Local(1<<48-1) != Never || Time(5).Add(-2) != 3 {
		t.Error("a far time wrapped round")
	}
}

func TestATimeoutEitherExpiresOrIsStopped(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var fired atomic.Int32
		expired := func() { fired.Add(1) }
		after := func(d time.Duration, want int32) {
			t.Helper()
			time.Sleep(d)
			if synctest.Wait(); fired.Load() != want {
				t.Fatalf("it has expired %d times, want %d", fired.Load(), want)
			}
		}
		timeout := AfterFunc(time.Second, expired)
		after(900*time.Millisecond, 0)
		inTime := timeout.Pause()
		timeout.Start(time.Second, expired)
		after(999*time.Millisecond, 0) // the first deadline does not count for the second use
		after(time.Millisecond, 1)
		if !inTime || timeout.Stop() {
			t.Error("Pause and Stop do not tell whether they came in time")
		}
		timeout.Start(time.Hour, expired)
		timeout.Pause()
		timeout.Start(time.Second, expired)
		after(time.Second, 2)
		timeout.Start(time.Second, expired)
		timeout.Stop()
		after(2*time.Hour, 2)
	})
}
