package redisdb

import (
	"cmp"
	"context"
	"maps"
	"slices"
	"sync"

	"github.com/redis/go-redis/v9"

	"github.com/seawall/seawall/internal/backend"
)

// errand is the part of a Write that goes to one node in one pipeline.
type errand struct {
	node     *node
	key      string // one that the node serves
	commands []redis.Cmder
	carries  [][]int // for each command, the changes that fail with it
	witness  *witness
	oath     *redis.IntCmd
	err      error // if set, the commands may still be in the client's hands
}

func (e *errand) add(command redis.Cmder, changes ...int) {
	e.commands, e.carries = append(e.commands, command), append(e.carries, changes)
}

// Write implements backend.Backend. An entry must be gone before its record is
// appended, or a reader could drop its copy and fetch the old value again. One
// pipeline keeps that order only for a plain DEL on a single server: a command that
// is redirected, or a script that must be loaded, is sent again after the rest.
func (db *DB) Write(ctx context.Context, origin uint64, changes []backend.Change) backend.Receipt {
	logNode, err := db.route(ctx, db.logKey())
	receipt := backend.Receipt{Errs: slices.Repeat([]error{err}, len(changes))}
	if err != nil {
		return receipt
	}
	first := map[*node]*errand{}
	del, deleted := []any{"del"}, []int(nil)
	durable := false
	for i, change := range changes {
		durable = durable || change.Kind != backend.Wake
		switch {
		case change.Key.Name == "":
		case change.Tombstone == "" && !db.oneSlot.Load():
			del, deleted = append(del, change.Key.Name), append(deleted, i)
		default:
			receipt.Errs[i] = db.planErase(ctx, first, change, i)
		}
	}
	receipt.Lost = db.runErrands(ctx, slices.Collect(maps.Values(first)), receipt.Errs, true)

	batches := backend.Pack(origin, changes, receipt.Errs)
	if len(batches) == 0 {
		return receipt
	}
	last := &errand{node: logNode, key: db.logKey()}
	if deleted != nil {
		last.add(redis.NewIntCmd(ctx, del...), deleted...)
	}
	appends := make([]*redis.StringSliceCmd, len(batches))
	for i, batch := range batches {
		keys := append([]string{db.logKey()}, db.cacheKeys(batch.Cache)...)
		appends[i] = redis.NewStringSliceCmd(ctx, appendScript.args(keys, incarnation(), batch.Body())...)
		last.add(appends[i], batch.Changes...)
	}
	lost := db.runErrands(ctx, []*errand{last}, receipt.Errs, durable)
	if receipt.Lost = receipt.Lost || lost; last.err != nil {
		return receipt
	}
	if deleted != nil && db.crossSlot(last.commands[0].Err()) {
		again := db.Write(ctx, origin, changes)
		again.Lost = again.Lost || receipt.Lost
		return again
	}
	receipt.Settings = map[string]map[string]string{}
	for i, batch := range batches {
		if reply, err := appends[i].Result(); err == nil {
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
	if change.Tombstone == "" {
		errands[n].add(redis.NewIntCmd(ctx, "del", name), index)
	} else {
		args := buryScript.args([]string{name}, change.Tombstone, change.Keep.Milliseconds())
		errands[n].add(redis.NewStringSliceCmd(ctx, args...), index)
	}
	return nil
}

// runErrands runs errands side by side, each followed by its node's witness if
// they are durable. It notes failures in errs, and reports whether a witness found
// earlier writes undone.
func (db *DB) runErrands(ctx context.Context, errands []*errand, errs []error, durable bool) (lost bool) {
	var group sync.WaitGroup
	for i, e := range errands {
		if durable {
			db.swear(ctx, e)
		}
		commands := slices.Clip(e.commands)
		if e.oath != nil {
			commands = append(commands, e.oath)
		}
		run := func() {
			_, e.err = call(ctx, e.node, e.key, db.timeout, func(ctx context.Context) (struct{}, error) {
				return struct{}{}, db.send(ctx, commands...)
			})
		}
		if i == len(errands)-1 {
			run()
		} else {
			group.Go(run)
		}
	}
	group.Wait()

	for _, e := range errands {
		for i, changes := range e.carries {
			err := e.err
			if err == nil {
				err = e.commands[i].Err()
			}
			for _, change := range changes {
				errs[change] = cmp.Or(errs[change], err)
			}
		}
		lost = db.hear(ctx, e) || lost
	}
	return lost
}
