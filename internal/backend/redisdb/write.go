package redisdb

import (
	"cmp"
	"context"
	"slices"
	"time"

	"github.com/redis/go-redis/v9"

	"github.com/seawall/seawall/internal/backend"
	"github.com/seawall/seawall/internal/backend/hashslot"
)

// Write implements backend.Backend. An entry must be gone before its record is
// appended, or a reader could drop its copy and fetch the old value again. One
// pipeline keeps that order only for a plain DEL on a single server: shards work in
// parallel, and a script that must be loaded is sent again after the rest.
func (db *DB) Write(ctx context.Context, origin uint64, changes []backend.Change) backend.Receipt {
	logNode, err := db.route(ctx, db.logKey())
	receipt := backend.Receipt{Errs: slices.Repeat([]error{err}, len(changes))}
	if err != nil {
		return receipt
	}
	lostBefore := db.limitEntryCounters(ctx)
	proof := logNode.awaitProof(ctx)

	// The changes that erase an entry.
	withRecords, beforeRecords := make([]int, 0, len(changes)), []int(nil)
	for i := range changes {
		switch change := &changes[i]; {
		case change.Key.Name == "":
		case change.Tombstone == "" && proof.OneServer && db.cluster == nil:
			withRecords = append(withRecords, i)
		default:
			beforeRecords = append(beforeRecords, i)
		}
	}
	lostOnEntries := db.erase(ctx, changes, beforeRecords, receipt.Errs)
	receipt.Lost = lostBefore || lostOnEntries

	records := backend.Pack(origin, changes, receipt.Errs)
	if len(records) == 0 {
		return receipt
	}
	w := &nodeWrite{pipeline: &pipeline{node: logNode, key: db.logKey()}, proof: proof}
	var via []string
	if len(withRecords) > 0 {
		del := append(make([]any, 0, 1+len(withRecords)), "del")
		for _, i := range withRecords {
			del = append(del, changes[i].Key.Name)
		}
		w.add(redis.NewIntCmd(ctx, del...), withRecords...)
		// If shards have appeared, a counter that is routed by an entry is refused or missing.
		via = []string{changes[withRecords[0]].Key.Name}
	}
	appends := make([]*redis.StringSliceCmd, len(records))
	for i, record := range records {
		keys := append(db.logSlotKeys(db.cacheKeys(record.Cache)...), db.indexKey())
		appends[i] = redis.NewStringSliceCmd(ctx, appendScript.args(keys, incarnation(), record.Body())...)
		w.add(appends[i], record.Changes...)
	}
	if slices.ContainsFunc(changes, func(c backend.Change) bool { return c.Kind != backend.Wake }) {
		w.raise(ctx, cmp.Or(db.nodeCounter(ctx, logNode, proof), db.counters.log), via...)
	}
	w.send(ctx)
	lostOnLog := db.finishWrite(ctx, w, receipt.Errs)
	receipt.Lost = receipt.Lost || lostOnLog
	if w.err != nil {
		return receipt
	}

	receipt.Settings = map[string]map[string]string{}
	for i, record := range records {
		if reply, err := appends[i].Result(); err == nil {
			receipt.Now, receipt.Position = number(reply[0]), max(receipt.Position, number(reply[1]))
			receipt.Settings[record.Cache] = fields(reply[2:])
		}
	}
	return receipt
}

// erase erases the entries of the changes with the given indexes, one command each.
// It puts failures in errs, and reports whether earlier writes were lost.
func (db *DB) erase(ctx context.Context, changes []backend.Change, indexes []int, errs []error) (lost bool) {
	if len(indexes) == 0 {
		return false
	}
	byNode, writes := pipelines{}, map[*pipeline]*nodeWrite{}
	for _, i := range indexes {
		name := changes[i].Key.Name
		p, err := byNode.forKey(ctx, db, name)
		if err != nil {
			errs[i] = err
			continue
		}
		if writes[p] == nil {
			writes[p] = &nodeWrite{pipeline: p, proof: p.node.awaitProof(ctx)}
		}
		w := writes[p]
		w.add(eraseCommand(ctx, changes[i]), i)
		if !w.proof.OneServer {
			w.raise(ctx, db.entryCounter(hashslot.TagBeside(name)))
		}
	}
	for _, w := range writes {
		if c := db.nodeCounter(ctx, w.node, w.proof); c != nil {
			w.raise(ctx, c)
		}
	}
	byNode.send(ctx)
	for _, w := range writes {
		lostHere := db.finishWrite(ctx, w, errs)
		lost = lost || lostHere
	}
	return lost
}

func eraseCommand(ctx context.Context, change backend.Change) redis.Cmder {
	if change.Tombstone == "" {
		return redis.NewIntCmd(ctx, "del", change.Key.Name)
	}
	return redis.NewStringSliceCmd(ctx, tombstoneScript.args([]string{change.Key.Name}, change.Tombstone, change.Keep.Milliseconds())...)
}

// nodeWrite is the part of a Write that goes to one node in one pipeline.
type nodeWrite struct {
	*pipeline
	proof *proof
	steps []writeStep // one for each command
}

// writeStep says what a command is for: it carries changes, or it raises a counter
// that covers the commands since the counter before it.
type writeStep struct {
	changes []int
	counter *writeCounter
}

func (w *nodeWrite) add(command redis.Cmder, changes ...int) {
	w.commands, w.steps = append(w.commands, command), append(w.steps, writeStep{changes: changes})
}

func (w *nodeWrite) raise(ctx context.Context, c *writeCounter, via ...string) {
	c.sent++
	w.commands, w.steps = append(w.commands, c.raise(ctx, counterTTL, via...)), append(w.steps, writeStep{counter: c})
}

// finishWrite puts a sent write's failures in errs, updates its counters, and
// reports whether earlier writes were lost.
func (db *DB) finishWrite(ctx context.Context, w *nodeWrite, errs []error) (lost bool) {
	refused, wrote := false, false
	for i, step := range w.steps {
		err := w.errOf(w.commands[i])
		refused = refused || mayBeSharding(err)
		c := step.counter
		if c == nil {
			wrote = wrote || err == nil
			for _, change := range step.changes {
				errs[change] = cmp.Or(errs[change], err)
			}
			continue
		}
		if !wrote {
			continue
		}
		if w.commands[i].(*redis.BoolCmd).Val() {
			lost = true
			c.reset()
			_ = db.do(ctx, c.key, 0, c.raise(ctx, counterTTL))
		}
		// If the counter was not raised, the next check reports this write as lost.
		c.confirmed, c.writtenAt, wrote = c.sent, time.Now(), false
	}
	if w.proof.OneServer && (lost || refused) {
		w.node.discardProof(w.proof)
	}
	return lost
}
