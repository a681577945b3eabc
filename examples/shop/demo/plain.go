package demo

import (
	"context"
	"database/sql"
	"encoding/json"
	"errors"
	"strconv"
	"sync"
	"sync/atomic"
	"time"

	"github.com/redis/go-redis/v9"

	"github.com/seawall/seawall"
	"github.com/seawall/seawall/examples/shop/catalog"
)

// plain is cache-aside as a careful team writes it: it remembers absent rows, gives
// Redis the same time limit that Seawall does, and reads the database when Redis fails.
type plain struct {
	db        catalog.Database
	instances []keyValue
	prefix    string
	timeout   time.Duration
	ttl       time.Duration // changed only between storms
	misses    atomic.Int64
}

func (p *plain) get(ctx context.Context, instance int, id int64) (product catalog.Product, err error) {
	cache, key := p.instances[instance], p.key(id)
	limited, cancel := context.WithTimeout(ctx, p.timeout)
	text, cacheErr := cache.get(limited, key)
	cancel()
	if cacheErr == nil && len(text) == 0 {
		return product, seawall.ErrNotFound
	}
	if cacheErr == nil && json.Unmarshal(text, &product) == nil {
		return product, nil
	}

	p.misses.Add(1)
	product, err = p.db.Product(ctx, id)
	ttl := p.ttl
	switch {
	case errors.Is(err, sql.ErrNoRows):
		text, ttl, err = nil, time.Minute, seawall.ErrNotFound
	case err != nil:
		return product, err
	default:
		text, _ = json.Marshal(product) // numbers and a string cannot fail
	}
	if cacheErr == nil || errors.Is(cacheErr, redis.Nil) { // else do not wait for Redis twice
		limited, cancel := context.WithTimeout(ctx, p.timeout)
		defer cancel()
		_ = cache.set(limited, key, text, ttl) // the next read tries again
	}
	return product, err
}

func (p *plain) key(id int64) string { return p.prefix + ":" + strconv.FormatInt(id, 10) }

func (p *plain) setPolicy(policy seawall.Policy) error {
	p.ttl = policy.TTL // it has none of the other settings
	return nil
}

func (p *plain) missed() int { return int(p.misses.Load()) }

func (p *plain) idle() bool { return true }

func (p *plain) expiry(ctx context.Context, instance int, id int64) (time.Time, error) {
	ctx, cancel := context.WithTimeout(ctx, p.timeout)
	defer cancel()
	return p.instances[instance].expiry(ctx, p.key(id))
}

// keyValue is Redis, or its stand-in. A missing key is redis.Nil.
type keyValue interface {
	get(ctx context.Context, key string) ([]byte, error)
	set(ctx context.Context, key string, value []byte, ttl time.Duration) error
	expiry(ctx context.Context, key string) (time.Time, error)
}

type inRedis struct{ client *redis.Client }

func (r inRedis) get(ctx context.Context, key string) ([]byte, error) {
	return r.client.Get(ctx, key).Bytes()
}

func (r inRedis) set(ctx context.Context, key string, value []byte, ttl time.Duration) error {
	return r.client.Set(ctx, key, value, ttl).Err()
}

func (r inRedis) expiry(ctx context.Context, key string) (time.Time, error) {
	left, err := r.client.PTTL(ctx, key).Result()
	if err == nil && left < 0 {
		err = redis.Nil
	}
	return time.Now().Add(left), err
}

// inMemory keeps bytes behind a link, as Seawall's memory store does.
type inMemory struct {
	link    *link
	entries sync.Map // of stored
}

type stored struct {
	value   []byte
	expires time.Time
}

func (m *inMemory) find(ctx context.Context, key string) (stored, error) {
	if err := m.link.pass(ctx); err != nil {
		return stored{}, err
	}
	if entry, ok := m.entries.Load(key); ok && time.Now().Before(entry.(stored).expires) {
		return entry.(stored), nil
	}
	return stored{}, redis.Nil
}

func (m *inMemory) get(ctx context.Context, key string) ([]byte, error) {
	entry, err := m.find(ctx, key)
	return entry.value, err
}

func (m *inMemory) set(ctx context.Context, key string, value []byte, ttl time.Duration) error {
	err := m.link.pass(ctx)
	if err == nil {
		m.entries.Store(key, stored{value, time.Now().Add(ttl)})
	}
	return err
}

func (m *inMemory) expiry(ctx context.Context, key string) (time.Time, error) {
	entry, err := m.find(ctx, key)
	return entry.expires, err
}
