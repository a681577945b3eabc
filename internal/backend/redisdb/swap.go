package redisdb

import (
	"context"
	"encoding/binary"
	"errors"

	"github.com/redis/go-redis/v9"

	"github.com/seawall/seawall/internal/backend"
	"github.com/seawall/seawall/internal/backend/batcher"
)

// Swap implements backend.Backend.
func (db *DB) Swap(ctx context.Context, steps []backend.Swap) []backend.Reply {
	var left []leftStep
	replies := scatter(ctx, steps, db.swapBatcher, func(step *backend.Swap, future swapFuture) (backend.Reply, error) {
		if step.Step == backend.Renew { // no caller waits for it
			return future.Wait(ctx)
		}
		reply, err := future.WaitOrLeave(ctx, step.Key)
		if errors.Is(err, errLeft) {
			left = append(left, leftStep{*step, future})
		}
		return reply, err
	})
	if left != nil {
		db.finishLater(left)
	}
	db.readLargeEntries(ctx, steps, replies)
	return replies
}

// errLargeEntry marks, until Swap returns, a step that failed without returning its entry.
var errLargeEntry = errors.New("the entry is too large for a script to return")

// readLargeEntries completes those replies with plain reads.
func (db *DB) readLargeEntries(ctx context.Context, steps []backend.Swap, replies []backend.Reply) {
	var places []int
	var keys []backend.Key
	for i := range replies {
		if errors.Is(replies[i].Err, errLargeEntry) {
			places, keys = append(places, i), append(keys, steps[i].Key)
		}
	}
	if keys == nil {
		return
	}
	for i, reply := range db.GetMany(ctx, keys) {
		replies[places[i]] = reply
	}
}

func (db *DB) swapBatcher(ctx context.Context, step backend.Swap) (*batcher.Batcher[backend.Swap, backend.Reply], error) {
	if db.wouldOvertakeCommit(&step) {
		return nil, errLeft
	}
	n, err := db.route(ctx, step.Key.Name)
	if err != nil {
		return nil, err
	}
	b := n.swaps
	if step.Step == backend.Commit {
		db.sizes.set(step.Key.Hash, len(step.Section))
	}
	if step.Step == backend.Renew {
		b = n.renewals
	} else if db.sizes.get(step.Key.Hash) > 0 {
		b = n.largeSwaps
	}
	return b, n.checkBreaker(step.Key.Name)
}

func (db *DB) swapCost(step backend.Swap) (backend.Key, int) {
	return step.Key, max(len(step.Section), db.sizes.get(step.Key.Hash))
}

// swap sends one batch: as one script where all its keys are proved to share a server.
func (n *node) swap(ctx context.Context, steps []backend.Swap) ([]backend.Reply, error) {
	db, replies := n.db, make([]backend.Reply, len(steps))
	if p := n.mergingProof(); p.OneServer && len(steps) > 1 {
		command := swapCommand(ctx, steps, p.canary)
		err := db.send(ctx, command)
		if !mayBeSharding(command.Err()) {
			db.readSwapReplies(command, steps, replies)
			return replies, err
		}
		n.discardProof(p)
	}
	commands := make([]redis.Cmder, len(steps))
	for i := range steps {
		commands[i] = swapCommand(ctx, steps[i:i+1])
	}
	err := db.send(ctx, commands...)
	for i, command := range commands {
		db.readSwapReplies(command.(*redis.StringSliceCmd), steps[i:i+1], replies[i:i+1])
	}
	return replies, err
}

// swapCommand returns a script that fails if it is given a canary and does not find it.
func swapCommand(ctx context.Context, steps []backend.Swap, canary ...string) *redis.StringSliceCmd {
	args := append(make([]any, 0, 6+2*len(steps)), "evalsha", swapScript.sha, len(steps)+len(canary))
	now := int64(0)
	for _, step := range steps {
		args, now = append(args, step.Key.Name), max(now, step.Now)
	}
	for _, key := range canary {
		args = append(args, key)
	}
	args = append(args, now)
	orders := make([]byte, 0, 9*len(steps))
	for i := range steps {
		orders = binary.BigEndian.AppendUint64(append(orders, byte(steps[i].Step)), uint64(steps[i].Expect))
	}
	args = append(args, orders)
	for i := range steps {
		args = append(args, steps[i].Section)
	}
	return redis.NewStringSliceCmd(ctx, args...)
}

func (db *DB) readSwapReplies(command *redis.StringSliceCmd, steps []backend.Swap, replies []backend.Reply) {
	values, err := command.Result()
	if err == nil && len(values) != len(replies) {
		err = errors.New("redis returned a short reply")
	}
	for i := range replies {
		if err != nil {
			replies[i].Err = err
			continue
		}
		status, data := values[i][0], values[i][1:]
		replies[i] = backend.Reply{Done: status != 'n', Watched: status == 'w', Healed: status == 'h', Data: data}
		if hash := steps[i].Key.Hash; status == 'l' {
			replies[i] = backend.Reply{Err: errLargeEntry}
			db.sizes.set(hash, max(db.sizes.get(hash), largeValue))
		}
	}
}
