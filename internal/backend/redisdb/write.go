package redisdb

import (
	"context"
	"sync"
	"time"

	"github.com/redis/go-redis/v9"

	"github.com/seawall/seawall/internal/backend"
)

// errand is the part of a Write that goes to one node in one pipeline.
type errand struct {
	node     *node
	key      string // one that the node serves
	commands []redis.Cmder
	carries  [][]int // for each command, the changes that fail with it
	err      error

	deletions []any // keys for one DEL, where the server allows that
	deleted   []int // their changes
}

func (e *errand) add(command redis.Cmder, changes ...int) {
	e.commands, e.carries = append(e.commands, command), append(e.carries, changes)
}

// Write implements backend.Backend. Changes for the log's own node take one
// round trip, since a pipeline keeps their order; the other nodes go first.
func (db *DB) Write(ctx context.Context, origin uint64, changes []backend.Change) backend.Receipt {
	receipt := backend.Receipt{Errs: make([]error, len(changes))}
	logNode, err := db.route(ctx, db.logKey())
	last := &errand{node: logNode, key: db.logKey()}
	errands := map[*node]*errand{logNode: last}
	durable := false
	for i, change := range changes {
		durable = durable || change.Kind != backend.Wake
		if receipt.Errs[i] = err; err == nil && change.Key.Name != "" {
			receipt.Errs[i] = db.planErase(ctx, errands, change, i)
		}
	}
	if err != nil {
		return receipt
	}
	delete(errands, logNode)
	receipt.Lost = db.runErrands(ctx, errands, receipt.Errs, true)

	if last.deletions != nil {
		last.add(redis.NewIntCmd(ctx, append([]any{"del"}, last.deletions...)...), last.deleted...)
	}
	erases := len(last.commands)
	batches := backend.Pack(origin, changes, receipt.Errs)
	for _, batch := range batches {
		keys := append([]string{db.logKey()}, db.cacheKeys(batch.Cache)...)
		last.add(redis.NewStringSliceCmd(ctx, appendScript.args(keys, incarnation(), batch.Body())...), batch.Changes...)
	}
	if len(batches) == 0 {
		return receipt
	}
	lost := db.runErrands(ctx, map[*node]*errand{logNode: last}, receipt.Errs, durable)
	if receipt.Lost = receipt.Lost || lost; last.err != nil {
		return receipt
	}
	if last.deletions != nil && db.crossSlot(last.commands[erases-1].Err()) {
		again := db.Write(ctx, origin, changes)
		again.Lost = again.Lost || receipt.Lost
		return again
	}
	receipt.Settings = map[string]map[string]string{}
	for i, batch := range batches {
		if reply, err := last.commands[erases+i].(*redis.StringSliceCmd).Result(); err == nil {
			receipt.Now, receipt.Position = number(reply[0]), max(receipt.Position, number(reply[1]))
			receipt.Settings[batch.Cache] = fields(reply[2:])
		}
	}
	return receipt
}

func (db *DB) planErase(ctx context.Context, errands map[*node]*errand, change backend.Change, index int) error {
	name := change.Key.Name
	n, err := db.route(ctx, name)
	if err != nil {
		return err
	}
	if errands[n] == nil {
		errands[n] = &errand{node: n, key: name}
	}
	switch e := errands[n]; {
	case change.Tombstone != "":
		args := buryScript.args([]string{name}, change.Tombstone, change.Keep.Milliseconds())
		e.add(redis.NewStringSliceCmd(ctx, args...), index)
	case db.oneSlot.Load():
		e.add(redis.NewIntCmd(ctx, "del", name), index)
	default:
		e.deletions, e.deleted = append(e.deletions, name), append(e.deleted, index)
	}
	return nil
}

// runErrands runs errands side by side, each followed by its node's witness if
// it is durable. It notes failures in errs, and reports whether a witness found
// earlier writes undone.
func (db *DB) runErrands(ctx context.Context, errands map[*node]*errand, errs []error, durable bool) (lost bool) {
	var group sync.WaitGroup
	var oaths []*oath
	for _, e := range errands {
		commands := e.commands
		if o := db.swear(ctx, e, durable); o != nil {
			oaths, commands = append(oaths, o), append(commands[:len(commands):len(commands)], o.command)
		}
		run := func() {
			_, e.err = call(ctx, e.node, e.key, db.timeout, func(ctx context.Context) (struct{}, error) {
				return struct{}{}, db.send(ctx, commands...)
			})
		}
		if len(errands) == 1 {
			run()
		} else {
			group.Go(run)
		}
	}
	group.Wait()

	for _, e := range errands {
		for i, changes := range e.carries {
			err := e.err
			if err == nil { // else the commands may still be in the client's hands
				err = e.commands[i].Err()
			}
			for _, change := range changes {
				if errs[change] == nil {
					errs[change] = err
				}
			}
		}
	}
	for _, o := range oaths {
		lost = o.broken() || lost
	}
	return lost
}

// Verify implements backend.Backend.
func (db *DB) Verify(ctx context.Context) (lost bool, err error) {
	for _, w := range db.witness {
		if w.value == "" {
			continue
		}
		n, failure := db.route(ctx, w.key)
		var found string
		if failure == nil {
			command := w.rewrite(ctx, "")
			found, failure = call(ctx, n, w.key, db.timeout, func(ctx context.Context) (string, error) {
				_ = db.send(ctx, command) // the command holds the error
				return command.Result()
			})
		}
		if failure == nil {
			left := found
			if time.Since(w.written) >= backend.VerifyWindow {
				left = ""
			}
			lost = w.update(found, left) || lost
		} else {
			err = failure
		}
	}
	return lost, err
}
