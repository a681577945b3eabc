package backend_test

import (
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/seawall/seawall/internal/backend"
	"github.com/seawall/seawall/internal/backend/redisdb"
	"github.com/seawall/seawall/internal/format/entry"
	"github.com/seawall/seawall/internal/testkit/testserver"
)

// At a round trip of 100 ms, 2,000 loads a second are 400 steps in each round trip, so
// 100 in each of four scripts. The test counts scripts, since a slow machine only makes
// them fuller, and logs the rate.
func TestLeaseStepsShareRoundTripsToADistantRedis(t *testing.T) {
	const callers, loadsEach, leastPerScript = 1600, 5, 100
	server := testserver.Redis(t)
	client, link := server.ProxiedClient(t)
	db, err := redisdb.New(client, "seawall", 20*time.Second)
	must(t, err)
	defer db.Close()
	r := &rig{Backend: db, t: t, prefix: "seawall"}
	r.now = int64(r.check().Now / 1000)
	_, err = db.Topology(ctx)
	must(t, err)
	link.SetDelay(50 * time.Millisecond)

	before, began := server.Commands("evalsha"), time.Now()
	var stored atomic.Int64
	var group sync.WaitGroup
	for caller := range callers {
		group.Go(func() {
			for i := range loadsEach {
				key, lease, value := r.key(caller*loadsEach+i), r.header(1, entry.Leased), r.header(1, entry.Value)
				take := db.Swap(ctx, []backend.Swap{{Key: key, Step: backend.Take, Section: lease.Encode(), Now: r.now}})[0]
				held, _ := entry.ParseHeader(take.Data)
				commit := backend.Swap{Key: key, Step: backend.Commit, Expect: held.Token, Section: value.Section(&entry.Content{Payload: "v"}), Now: r.now}
				if db.Swap(ctx, []backend.Swap{commit})[0].Done {
					stored.Add(1)
				}
			}
		})
	}
	group.Wait()
	took, scripts := time.Since(began), server.Commands("evalsha")-before
	t.Logf("%.0f takes and as many commits a second, in %d scripts", float64(stored.Load())/took.Seconds(), scripts)
	same(t, "values stored", stored.Load(), callers*loadsEach)
	if perScript := 2 * stored.Load() / scripts; perScript < leastPerScript {
		t.Errorf("a script carried %d steps on average, want at least %d", perScript, leastPerScript)
	}
}

func TestAFailedTakeLeavesALargeEntryToAPlainRead(t *testing.T) {
	server := testserver.Redis(t)
	db, err := redisdb.New(server.Client(t), "seawall", 20*time.Second)
	must(t, err)
	defer db.Close()
	r := &rig{Backend: db, t: t, prefix: "seawall"}
	r.now = int64(r.check().Now / 1000)
	value, lease := r.header(1, entry.Value), r.header(1, entry.Leased)
	stored := []string{value.Section(&entry.Content{Payload: strings.Repeat("x", 1<<20)}), value.Section(&entry.Content{Payload: "small"})}
	var takes []backend.Swap
	for i, data := range stored {
		must(t, server.Client(t).Set(ctx, r.key(i).Name, data, 0).Err())
		takes = append(takes, backend.Swap{Key: r.key(i), Step: backend.Take, Section: lease.Encode(), Now: r.now})
	}

	before := server.Commands("getrange")
	for i, reply := range db.Swap(ctx, takes) {
		must(t, reply.Err)
		if reply.Done || reply.Data != stored[i] {
			t.Errorf("take %d: done is %t, with %d of the entry's %d bytes", i, reply.Done, len(reply.Data), len(stored[i]))
		}
	}
	same(t, "reads inside the script, one for each entry's start", server.Commands("getrange")-before, 2)
}
