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
	witnessLife = 2 * backend.VerifyWindow
	// maxWitnessTries bounds the search for a name that a given node serves.
	maxWitnessTries = 1 << 16
)

// witness is a key that this instance rewrites after each of its writes to a
// node. Replication and snapshots keep the order of writes, so while the key
// holds what was last put there, those writes stand. This finds a failover or a
// restart on any shard, and needs no INFO.
type witness struct {
	key     string
	value   string // "" where nothing is vouched for
	written time.Time
}

// witnesses belongs to the caller of Write and Verify.
type witnesses []*witness

// update reports whether the key was not found as it was left.
func (w *witness) update(found, left string) bool {
	lost := w.value != "" && found != w.value
	w.value = left
	return lost
}

// rewrite returns a command that sets the witness, unless value is empty.
func (w *witness) rewrite(ctx context.Context, value string) *redis.StringCmd {
	return redis.NewStringCmd(ctx, witnessScript.args([]string{w.key}, value, witnessLife.Milliseconds())...)
}

// oath is the rewriting of a witness at the end of an errand.
type oath struct {
	witness *witness
	errand  *errand
	value   string
	command *redis.StringCmd
}

func (db *DB) swear(ctx context.Context, e *errand, durable bool) *oath {
	if !durable {
		return nil
	}
	w := db.witnessOn(ctx, e.node)
	if w == nil {
		return nil
	}
	value := strconv.FormatUint(rand.Uint64(), 36)
	return &oath{witness: w, errand: e, value: value, command: w.rewrite(ctx, value)}
}

// broken reports whether the oath found earlier writes undone.
func (o *oath) broken() bool {
	if o.errand.err != nil {
		return false
	}
	o.witness.written = time.Now()
	found, err := o.command.Result()
	if err != nil { // nothing vouches for this write, so the next look must fail
		o.witness.value = o.value
		return false
	}
	return o.witness.update(found, o.value)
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
