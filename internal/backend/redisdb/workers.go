package redisdb

import "time"

// Each batch under way takes one of the client's connections, and a request that finds all
// workers busy waits for a second round trip. But a batch also costs both sides processor time,
// so where Redis is near, few large batches carry more than many small ones.

const (
	// batchInterval is how often a batch may leave for a distant node.
	batchInterval = 80 * time.Microsecond
	// parallelSize is the batcher.Limits.ParallelSize for small values.
	parallelSize = 24
)

// mostWorkers bounds each of a node's busy batchers, so that together they leave half of a large pool.
func (db *DB) mostWorkers() int { return min(max(db.poolSize/5, 4), 16) }

// usefulWorkers returns how many batches of one kind are worth having under way.
func (n *node) usefulWorkers() int {
	least := 4
	if n.db.cluster != nil { // the other nodes' batches keep the process busy too
		least = 2
	}
	return max(least, int(n.latency.quickest()/batchInterval))
}
