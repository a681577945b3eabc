package redisdb

import (
	"context"
	"errors"
	"fmt"

	"github.com/redis/go-redis/v9"

	"github.com/seawall/seawall/internal/backend/redisclient"
)

const (
	// minPool is the smallest pool that leaves one connection for the blocking read of
	// the log, beside those for reads, writes and renewals.
	minPool = 4
	// busyConns is about the most connections that a store uses at once with the fewest workers.
	// It has more workers only where commands can wait for a connection.
	busyConns = 20
)

// clusterClient is a *redis.ClusterClient, or a type that embeds one.
type clusterClient interface {
	Options() *redis.ClusterOptions
	MasterForKey(ctx context.Context, key string) (*redis.Client, error)
	ForEachMaster(ctx context.Context, fn func(context.Context, *redis.Client) error) error
	ReloadState(ctx context.Context)
}

// inspectClient refuses a client that cannot keep the promises. One that hides
// its kind is taken for a single server. Options are returned only for one address.
func (db *DB) inspectClient() (*redis.Options, error) {
	if err := redisclient.Check(db.client); err != nil {
		return nil, err
	}
	if redisclient.HasType(db.client, "AutoPipeliner") {
		return nil, errors.New("a redis.AutoPipeliner hides which server a command goes to: pass the client that it was made from")
	}
	switch client := db.client.(type) {
	case interface{ Options() *redis.Options }:
		o := client.Options()
		return o, db.takeOptions(o.PoolSize, o.MaxActiveConns, redisclient.CachesOnClient(o))
	case clusterClient:
		o := client.Options()
		db.cluster = client
		return nil, db.takeOptions(o.PoolSize, o.MaxActiveConns, redisclient.CachesOnClient(o))
	}
	return nil, nil
}

// takeOptions checks the client's options, and notes the size of its pool.
func (db *DB) takeOptions(poolSize, maxActive int, clientSideCache bool) error {
	if maxActive == 0 || maxActive >= poolSize {
		db.poolSize = poolSize
	}
	switch least := min(poolSize, busyConns); {
	case poolSize < minPool:
		return fmt.Errorf("the Redis client's PoolSize is %d, and must be at least %d: one connection waits on the log", poolSize, minPool)
	case maxActive > 0 && maxActive < least:
		return fmt.Errorf("the Redis client's MaxActiveConns is %d, and must be at least %d: below PoolSize it makes commands fail rather than wait", maxActive, least)
	case clientSideCache:
		return errors.New("the Redis client has client-side caching on, which can answer with an invalidated entry")
	}
	return nil
}
