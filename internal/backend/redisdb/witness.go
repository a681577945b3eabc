package redisdb

import (
	"context"
	"math/rand/v2"
	"slices"
	"strconv"
	"time"

	"github.com/redis/go-redis/v9"

	"github.com/seawall/seawall/internal/backend"
)

const (
	// witnessLife is the longest outage after which nothing need be replayed.
	witnessLife = time.Hour
	// maxWitnessTries bounds the search for a name that a given node serves.
	maxWitnessTries = 1 << 16
)

// witness is a counter that this instance raises after each of its writes to a
// node. Replication and snapshots keep the order of writes, so while it is not
// below what was last confirmed, those writes stand. This finds a failover or a
// restart on any shard, and needs no INFO. Its eviction looks the same.
type witness struct {
	key       string
	issued    int64
	confirmed int64 // zero where nothing is vouched for
	written   time.Time
}

// witnesses belongs to the caller of Write and Verify.
type witnesses []*witness

// raise returns a command that answers 1 if confirmed writes were undone.
func (w *witness) raise(ctx context.Context, to int64) *redis.IntCmd {
	return redis.NewIntCmd(ctx, witnessScript.args([]string{w.key}, w.confirmed, to, witnessLife.Milliseconds())...)
}

// swear ends an errand with a raise of its node's witness.
func (db *DB) swear(ctx context.Context, e *errand) {
	if e.witness = db.witnessOn(ctx, e.node); e.witness != nil {
		e.witness.issued++
		e.oath = e.witness.raise(ctx, e.witness.issued)
	}
}

// hear takes in the answer to an errand's oath, and reports whether earlier writes
// were undone.
func (db *DB) hear(ctx context.Context, e *errand) (lost bool) {
	w := e.witness
	if w == nil || e.err != nil || !slices.ContainsFunc(e.commands, func(c redis.Cmder) bool { return c.Err() == nil }) {
		return false // nothing was confirmed
	}
	if lost = e.oath.Val() == 1; lost {
		w.confirmed = 0
		_, _ = db.ask(ctx, w, w.issued)
	}
	// If the witness was not raised, the next look replays this write.
	w.confirmed, w.written = w.issued, time.Now()
	return lost
}

func (db *DB) ask(ctx context.Context, w *witness, raiseTo int64) (lost bool, err error) {
	n, err := db.route(ctx, w.key)
	if err != nil {
		return false, err
	}
	command := w.raise(ctx, raiseTo)
	return call(ctx, n, w.key, db.timeout, func(ctx context.Context) (bool, error) {
		_ = db.send(ctx, command) // the command holds the error
		return command.Val() == 1, command.Err()
	})
}

// Verify implements backend.Backend.
func (db *DB) Verify(ctx context.Context) (lost bool, err error) {
	for _, w := range db.witness {
		if w.confirmed == 0 {
			continue
		}
		undone, failure := db.ask(ctx, w, 0)
		if failure != nil {
			err = failure
		} else if lost = lost || undone; undone || time.Since(w.written) >= backend.VerifyWindow {
			w.confirmed = 0
		}
	}
	return lost, err
}

// witnessOn returns a witness that the node serves now, or nil if it has no slot.
func (db *DB) witnessOn(ctx context.Context, n *node) *witness {
	servedBy := func(w *witness) bool {
		owner, _ := db.route(ctx, w.key)
		return owner == n
	}
	if i := slices.IndexFunc(db.witness, servedBy); i >= 0 {
		return db.witness[i]
	}
	for range maxWitnessTries {
		// The braces keep the name apart from entries.
		w := &witness{key: db.prefix + ":{" + strconv.FormatUint(rand.Uint64(), 36) + "}:witness"}
		if servedBy(w) {
			db.witness = append(db.witness[max(0, len(db.witness)-maxNodes):], w)
			return w
		}
	}
	return nil
}
