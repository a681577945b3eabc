// Package redisdb is the backend on the caller's go-redis client.
//
// The client's own timeouts and retries are not ours to set, and it cannot be
// interrupted. So every call runs on a goroutine that can be left behind, and a
// breaker for each node keeps such goroutines few. They end when the client gives
// up, which may be after Close.
//
// A node that refuses connections is down, and its breaker opens at once. One that is
// silent may be pausing, and has the whole timeout: see latency.
//
// Commands go through the client itself, so its hooks see them and it follows
// Cluster redirections. They are grouped by node beforehand, so that one stalled
// shard does not hold up the rest.
//
// An address may be a proxy that hides shards or replicas. Until it is proved to be
// one server (see proof), each command names one slot, reads cannot be sent to a
// replica, and no order is assumed between the commands of a pipeline's slots.
package redisdb

import (
	"context"
	"maps"
	"sync"
	"sync/atomic"
	"time"

	"github.com/redis/go-redis/v9"

	"github.com/seawall/seawall/internal/backend"
	"github.com/seawall/seawall/internal/spawn"
)

// maxNodes bounds the table of nodes where addresses keep changing.
const maxNodes = 1024

// DB implements backend.Backend.
type DB struct {
	// Written once.
	client   redis.UniversalClient
	cluster  clusterClient // nil for any other client
	only     *node         // nil on Cluster
	poolSize int           // for each node; zero if unknown, or if commands fail when connections run out
	prefix   string
	meta     string // what the names in the log's slot start with
	logName  string
	timeout  time.Duration
	ctx      context.Context // ends with Close
	cancel   context.CancelFunc
	group    *spawn.Group

	discovered  atomic.Bool // the Cluster client has its slot map, so routing does not block
	sizes       sizeHints
	counters    counters
	xread       xreadState
	leftCommits sync.Map   // the tokens that they expect, while they are queued or under way
	nodesMu     sync.Mutex // serialises changes to nodes, which are copies
	nodes       atomic.Pointer[map[string]*node]
	discovery   *node // stands for the Cluster until its nodes are known
}

var _ backend.Backend = (*DB)(nil)

// New checks that the client can serve, and does not touch the network.
func New(client redis.UniversalClient, prefix string, timeout time.Duration) (*DB, error) {
	db := &DB{
		client: client, timeout: timeout, group: spawn.NewGroup(),
		prefix: prefix, meta: prefix + ":{" + prefix + "}:",
	}
	db.logName = db.meta + "log"
	options, err := db.inspectClient()
	if err != nil {
		return nil, err
	}
	db.ctx, db.cancel = context.WithCancel(context.Background())
	db.counters.log = db.newCounter(prefix)
	db.nodes.Store(&map[string]*node{})
	switch {
	case db.cluster != nil:
		db.discovery = newNode(db, "cluster", nil)
	case options != nil:
		db.only = db.nodeAt(options.Addr, options)
	default:
		db.only = db.nodeAt("redis", nil)
	}
	return db, nil
}

// route returns the node that serves a key.
func (db *DB) route(ctx context.Context, key string) (*node, error) {
	n, _, err := db.primary(ctx, key)
	return n, err
}

// primary returns the node that serves a key, and a client for that node alone.
func (db *DB) primary(ctx context.Context, key string) (_ *node, _ redis.UniversalClient, err error) {
	var client *redis.Client
	switch {
	case db.cluster == nil:
		return db.only, db.client, nil
	case db.discovered.Load():
		client, err = db.cluster.MasterForKey(db.ctx, key)
	default:
		client, err = call(ctx, db.discovery, key, db.timeout, func(ctx context.Context) (*redis.Client, error) {
			return db.cluster.MasterForKey(ctx, key)
		})
		db.discovered.CompareAndSwap(false, err == nil)
	}
	if err != nil {
		return nil, nil, err
	}
	return db.nodeOf(client), client, nil
}

func (db *DB) nodeOf(primary *redis.Client) *node {
	options := primary.Options()
	return db.nodeAt(options.Addr, options)
}

func (db *DB) nodeAt(address string, options *redis.Options) *node {
	if n := (*db.nodes.Load())[address]; n != nil {
		return n
	}
	db.nodesMu.Lock()
	defer db.nodesMu.Unlock()
	nodes := maps.Clone(*db.nodes.Load())
	if nodes[address] == nil {
		if len(nodes) >= maxNodes {
			clear(nodes)
		}
		nodes[address] = newNode(db, address, options)
		db.nodes.Store(&nodes)
	}
	return nodes[address]
}

// RoundTrip implements backend.Backend.
func (db *DB) RoundTrip() time.Duration {
	if db.cluster != nil && !db.discovered.Load() {
		return 0
	}
	n, err := db.route(db.ctx, db.logKey())
	if err != nil {
		return 0
	}
	return n.latency.quickest()
}

// Breakers implements backend.Backend. It leaves out nodes that nothing has
// been routed to since they failed, such as a replaced primary.
func (db *DB) Breakers() map[string]bool {
	states := map[string]bool{}
	for address, n := range *db.nodes.Load() {
		if open, inUse := n.state(); inUse || n == db.only {
			states[address] = open
		}
	}
	if db.cluster != nil && len(states) == 0 {
		states[db.discovery.address], _ = db.discovery.state()
	}
	return states
}

// Close implements backend.Backend. It waits one timeout for calls that are
// stuck inside the client.
func (db *DB) Close() {
	db.cancel()
	db.group.Wait(db.timeout)
}

func (db *DB) logKey() string   { return db.logName }
func (db *DB) indexKey() string { return db.meta + "changes" }

// logSlotKeys returns the keys of a script in the log's slot. The log comes first,
// so that a proxy that routes by the first key and ignores hash tags keeps them together.
func (db *DB) logSlotKeys(others ...string) []string { return append([]string{db.logKey()}, others...) }

// cacheKey names one of a cache's keys in the log's slot.
func (db *DB) cacheKey(cache, part string) string { return db.meta + part + ":" + cache }

// The parts of a cache.
const (
	controlPart  = "control"
	filterPart   = "filter"
	settingsPart = "settings"
	buildingPart = "building"
	uploadPart   = "upload"
	readersPart  = "readers"
)

// cacheKeys returns the keys that the append and check scripts both start with.
func (db *DB) cacheKeys(cache string) []string {
	return []string{
		db.cacheKey(cache, controlPart), db.cacheKey(cache, settingsPart),
		db.cacheKey(cache, filterPart), db.cacheKey(cache, buildingPart),
	}
}
