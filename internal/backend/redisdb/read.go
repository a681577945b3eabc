package redisdb

import (
	"context"
	"errors"
	"sync"
	"sync/atomic"

	"github.com/redis/go-redis/v9"

	"github.com/seawall/seawall/internal/backend"
	"github.com/seawall/seawall/internal/backend/batcher"
)

// maxReads is the most keys in one batch.
const maxReads = 512

// largeValue is the size from which an entry uses the batchers for large values.
const largeValue = 32 << 10

// sizeHints remembers which entries were large when last seen, as the upper half
// of the hash and the size in one word. A wrong hint only picks the other batcher.
type sizeHints [4096]atomic.Uint64

func (h *sizeHints) get(hash uint64) int {
	if word := h[hash%uint64(len(h))].Load(); word>>32 == hash>>32 {
		return int(uint32(word))
	}
	return 0
}

func (h *sizeHints) set(hash uint64, size int) {
	if size >= largeValue {
		h[hash%uint64(len(h))].Store(hash&^0xFFFFFFFF | uint64(size))
	} else if size > 0 && h.get(hash) > 0 {
		h[hash%uint64(len(h))].Store(0)
	}
}

func (db *DB) readBatcher(ctx context.Context, key backend.Key) (*batcher.Batcher[backend.Key, backend.Reply], error) {
	n, err := db.route(ctx, key.Name)
	if err != nil {
		return nil, err
	}
	if db.sizes.get(key.Hash) > 0 {
		return n.largeReads, n.checkBreaker(key.Name)
	}
	return n.reads, n.checkBreaker(key.Name)
}

// Get implements backend.Backend.
func (db *DB) Get(ctx context.Context, key backend.Key) (string, error) {
	b, err := db.readBatcher(ctx, key)
	if err != nil {
		return "", err
	}
	reply, err := b.Add(key).WaitOrLeave(ctx, key)
	if err != nil {
		return "", err
	}
	return reply.Data, reply.Err
}

// GetMany implements backend.Backend.
func (db *DB) GetMany(ctx context.Context, keys []backend.Key) []backend.Reply {
	return scatter(ctx, keys, db.readBatcher, func(key *backend.Key, future batcher.Future[backend.Key, backend.Reply]) (backend.Reply, error) {
		if !key.MayLeave() {
			return future.Wait(ctx)
		}
		return future.WaitOrLeave(ctx, *key)
	})
}

// scatterWindow bounds how much of a large batch is queued at a time, so that
// other callers get their turns.
const scatterWindow = 1024

// scatter queues each request in its batcher and collects the replies with wait.
func scatter[Q any](
	ctx context.Context, requests []Q,
	batcherOf func(context.Context, Q) (*batcher.Batcher[Q, backend.Reply], error),
	wait func(*Q, batcher.Future[Q, backend.Reply]) (backend.Reply, error),
) []backend.Reply {
	replies := make([]backend.Reply, len(requests))
	var one [1]batcher.Future[Q, backend.Reply]
	futures := one[:0]
	if len(requests) > 1 {
		futures = make([]batcher.Future[Q, backend.Reply], 0, min(len(requests), scatterWindow))
	}
	for start := 0; start < len(requests); start += scatterWindow {
		end := min(start+scatterWindow, len(requests))
		futures = futures[:0]
		var current *batcher.Batcher[Q, backend.Reply]
		flush := func(upTo int) {
			if current != nil {
				futures = current.AddAll(futures, requests[start+len(futures):upTo])
			}
		}
		ended := ctx.Err()
		for i := start; i < end; i++ {
			b, err := batcherOf(ctx, requests[i])
			if err != nil || ended != nil {
				flush(i)
				current, replies[i].Err = nil, errors.Join(err, ended)
				futures = append(futures, batcher.Future[Q, backend.Reply]{})
			} else if b != current {
				flush(i)
				current = b
			}
		}
		flush(end)
		for i, future := range futures {
			if reply := &replies[start+i]; reply.Err == nil {
				var err error
				*reply, err = wait(&requests[start+i], future)
				if err != nil {
					reply.Err = err
				}
			}
		}
	}
	return replies
}

func (db *DB) readCost(key backend.Key) (backend.Key, int) { return key, db.sizes.get(key.Hash) }

// read sends one batch. A key that many callers want is fetched once.
func (n *node) read(ctx context.Context, keys []backend.Key) ([]backend.Reply, error) {
	var (
		seen   [256]uint16      // by hash: one more than the index of a key
		places [maxReads]uint16 // by index: the key's place among the names
	)
	names := append(make([]any, 0, 2+len(keys)), "mget")
	for i, key := range keys {
		slot := &seen[key.Hash%uint64(len(seen))]
		if *slot > 0 && keys[*slot-1].Name == key.Name {
			places[i] = places[*slot-1]
			continue
		}
		*slot, places[i] = uint16(i+1), uint16(len(names)-1)
		names = append(names, key.Name)
	}

	replies := make([]backend.Reply, len(keys))
	if err := n.fetch(ctx, names, replies); err != nil {
		return nil, err
	}
	for i := len(keys) - 1; i >= 0; i-- { // backwards, because places[i] <= i
		replies[i] = replies[places[i]]
		n.db.sizes.set(keys[i].Hash, len(replies[i].Data))
	}
	return replies, nil
}

// fetch reads the keys that an MGET names into the first replies. It sends that
// MGET only where it is proved to reach the primary.
func (n *node) fetch(ctx context.Context, mget []any, replies []backend.Reply) error {
	if p := n.mergingProof(); p.PlainReads {
		command := redis.NewStringSliceCmd(ctx, append(mget, p.canary)...)
		err := n.db.client.Process(ctx, command)
		if err != nil && !mayBeSharding(err) {
			return err
		}
		if values := command.Val(); len(values) == len(mget) && p.endsWithCanary(values) {
			for i, data := range values[:len(values)-1] {
				replies[i].Data = data
			}
			return nil
		}
		n.discardProof(p)
	}
	return n.db.fetchEach(ctx, mget[1:], replies)
}

// fetchEach reads each key with a command that no client or proxy sends to a replica.
func (db *DB) fetchEach(ctx context.Context, names []any, replies []backend.Reply) error {
	commands := make([]redis.Cmder, len(names))
	for i, name := range names {
		if db.cluster != nil {
			commands[i] = redis.NewStringCmd(ctx, "getex", name)
		} else {
			commands[i] = redis.NewStringCmd(ctx, "evalsha", readScript.sha, 1, name)
		}
	}
	if err := db.send(ctx, commands...); err != nil {
		return err
	}
	for i, command := range commands {
		data, err := command.(*redis.StringCmd).Result()
		if err != nil && (errors.Is(err, redis.Nil) || redis.HasErrorPrefix(err, "WRONGTYPE")) {
			err = nil
		}
		replies[i] = backend.Reply{Data: data, Err: err}
	}
	return nil
}

// Scan implements backend.Backend.
func (db *DB) Scan(ctx context.Context, prefix string, page func([]string) error) error {
	if db.cluster == nil {
		return db.scanNode(ctx, db.only, db.client, prefix, page)
	}
	primaries, err := db.primaries(ctx)
	for _, primary := range primaries {
		if err == nil {
			err = db.scanNode(ctx, db.nodeOf(primary), primary, prefix, page)
		}
	}
	return err
}

// primaries lists the Cluster's primaries, which may take a look at each node.
func (db *DB) primaries(ctx context.Context) ([]*redis.Client, error) {
	return call(ctx, db.discovery, db.logKey(), 20*db.timeout, func(ctx context.Context) (all []*redis.Client, err error) {
		var mu sync.Mutex
		err = db.cluster.ForEachMaster(ctx, func(_ context.Context, primary *redis.Client) error {
			mu.Lock()
			defer mu.Unlock()
			all = append(all, primary)
			return nil
		})
		return all, err
	})
}

func (db *DB) scanNode(ctx context.Context, n *node, client redis.Cmdable, prefix string, page func([]string) error) error {
	for cursor := uint64(0); ; {
		command, err := callOptional(ctx, n, prefix, db.timeout, func(ctx context.Context) *redis.ScanCmd {
			return client.Scan(ctx, cursor, prefix+"*", 500)
		})
		if err != nil {
			return err
		}
		var names []string
		names, cursor = command.Val()
		if err := page(names); err != nil || cursor == 0 {
			return err
		}
	}
}
