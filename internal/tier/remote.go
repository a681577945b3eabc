package tier

import (
	"context"
	"errors"
	"sync/atomic"
	"time"

	"github.com/seawall/seawall/internal/backend"
	"github.com/seawall/seawall/internal/clock"
	"github.com/seawall/seawall/internal/coherence/changes"
	"github.com/seawall/seawall/internal/coherence/control"
	"github.com/seawall/seawall/internal/ratelog"
)

// ErrNoRedis means that Redis cannot be asked or believed now.
var ErrNoRedis = errors.New("redis cannot store the value now")

// RemoteConfig describes the tier in Redis.
type RemoteConfig struct {
	Backend     backend.Backend
	Log         *ratelog.Logger
	Prefix      string // of the entries' names
	Fingerprint uint64
	Cache       *changes.Cache
	// Follower reads the log, and Writer delivers this instance's invalidations.
	Follower interface {
		AwaitTrust(ctx context.Context, view *control.View) bool
		Sync(ctx context.Context) error
	}
	Writer interface {
		Pending() int
		HasPending(encodedKey string) bool
	}
}

// Remote is the tier in Redis. It reads entries and decodes them, and fills the local
// tier with what it finds. It is safe for concurrent use.
type Remote[K comparable, V any] struct {
	// Written once.
	config  RemoteConfig
	local   *Local[K, V]
	values  *Values[K, V]
	tagsOf  func(K, V) []string // nil if values have no tags
	clock   *clock.Clock
	view    *control.View
	tracker *changes.Tracker

	checked    atomic.Bool // a value has had tags or parts
	recent     recentReads
	unreadable atomic.Uint64
}

// NewRemote returns the tier behind a local one, which may be disabled.
func NewRemote[K comparable, V any](local *Local[K, V], values *Values[K, V], tagsOf func(K, V) []string, config RemoteConfig) *Remote[K, V] {
	return &Remote[K, V]{
		config: config, local: local, values: values, tagsOf: tagsOf, clock: local.config.Clock, view: local.config.View, tracker: local.config.Tracker,
	}
}

// Answer answers the requests whose entries hold a value that they accept. The others
// keep what was read, for the lease.
func (t *Remote[K, V]) Answer(ctx context.Context, requests []Request[K, V]) {
	open, last, ended := 0, 0, ctx.Err()
	_, hasDeadline := ctx.Deadline()
	for i := range requests {
		r := &requests[i]
		t.Name(r)
		if !r.Answered() {
			r.Err = ended
		}
		if hasDeadline && !r.Background && !r.InRedis { // the origin alone cannot answer those
			r.ID.LeaveAt = backend.LeaveAt(ctx, t.clock.Standard(r.Start))
		}
		if r.wantsRead() {
			open, last = open+1, i
		}
	}
	switch open {
	case 0:
	case 1: // the common case, which needs no slices
		r := &requests[last]
		if reply := t.readOne(ctx, r.ID, r.Start); reply.Err == nil {
			now := t.clock.Now()
			r.Read, r.Entry = ReadDone, reply.Entry
			t.offer(r, t.Open(ctx, &r.Query, reply, t.local.Enabled(), now), now)
		}
	default:
		t.answerMany(ctx, requests, open)
	}
}

// answerMany makes one round trip for the entries, and at most one for their tags and parts.
func (t *Remote[K, V]) answerMany(ctx context.Context, requests []Request[K, V], open int) {
	ids := make([]backend.Key, 0, open)
	for i := range requests {
		if r := &requests[i]; r.wantsRead() {
			ids = append(ids, r.ID)
		}
	}
	leaveAt := ids[0].LeaveAt
	replies, now := t.Read(ctx, ids), t.clock.Now()
	type pending struct {
		request int
		decoded decoded[K, V]
	}
	var checks []*changes.Value
	var unchecked []pending
	for i := range requests {
		r := &requests[i]
		if !r.wantsRead() {
			continue
		}
		reply := replies[0]
		replies = replies[1:]
		if reply.Err != nil {
			continue
		}
		r.Read, r.Entry = ReadDone, reply.Entry
		d := t.decode(&r.Query, reply, t.local.Enabled(), now)
		if d.check == nil {
			t.offer(r, t.admit(d, r.ID, now), now)
		} else {
			checks, unchecked = append(checks, d.check), append(unchecked, pending{i, d})
		}
	}
	if checks == nil {
		return
	}
	t.tracker.Check(ctx, leaveAt, checks...)
	now = t.clock.Now()
	for _, u := range unchecked {
		r := &requests[u.request]
		t.offer(r, t.admit(u.decoded, r.ID, now), now)
	}
}

func (t *Remote[K, V]) offer(r *Request[K, V], it *Item[K, V], now clock.Time) {
	r.Item = it
	r.Offer(it, FromRedis, now)
	r.Private = r.Answered() && !t.local.Enabled()
}

// Name fills in the name of an open request's entry, and gives the request its own copy
// of the key, since later steps may outlive the call. A key that cannot be encoded fails
// the request.
func (t *Remote[K, V]) Name(r *Request[K, V]) {
	if r.ID.Name == "" && !r.Answered() {
		var buffer [128]byte
		name, err := t.local.keys.Append(append(buffer[:0], t.config.Prefix...), r.Key)
		r.ID.Name, r.Err = string(name), err
		r.Key = t.local.keys.Own(r.Key, r.ID.Name[len(t.config.Prefix):])
	}
}

// Reply is what Redis holds for a key, or why that is not known.
type Reply struct {
	Entry string
	Token FillToken
	Err   error
}

// Check reports whether Redis's entry for a key can be believed by a read that began
// by now, and returns the token that lets the reply into the local tier.
func (t *Remote[K, V]) Check(id backend.Key, now clock.Time) (token FillToken, believed bool) {
	// The token comes first. An invalidation that the checks below do not see yet will
	// void it; one that they no longer see has reached Redis.
	token = FillToken{t.local.items.FillToken(id.Hash), t.view.Generation()}
	return token, !t.config.Writer.HasPending(id.Name[len(t.config.Prefix):]) && t.view.Trusted(now)
}

// AwaitTrust waits for a check of the log, if trust has lapsed while Redis seems well.
func (t *Remote[K, V]) AwaitTrust(ctx context.Context, now clock.Time) {
	if !t.view.Trusted(now) {
		t.config.Follower.AwaitTrust(ctx, t.view)
	}
}

// awaitTrustFor is AwaitTrust until the first of the keys' readers must leave.
func (t *Remote[K, V]) awaitTrustFor(ctx context.Context, now clock.Time, ids ...backend.Key) {
	if t.view.Trusted(now) {
		return
	}
	var leaveAt time.Time
	for _, id := range ids {
		if at := id.Leave(); leaveAt.IsZero() || !at.IsZero() && at.Before(leaveAt) {
			leaveAt = at
		}
	}
	ctx, cancel := backend.UntilLeave(ctx, leaveAt)
	defer cancel()
	t.AwaitTrust(ctx, now)
}

func (t *Remote[K, V]) readOne(ctx context.Context, id backend.Key, now clock.Time) Reply {
	t.awaitTrustFor(ctx, now, id)
	token, believed := t.Check(id, now)
	if !believed {
		return Reply{Err: ErrNoRedis}
	}
	raw, err := t.config.Backend.Get(ctx, id)
	return Reply{raw, token, err}
}

// Read reads entries together. It overwrites ids.
func (t *Remote[K, V]) Read(ctx context.Context, ids []backend.Key) []Reply {
	now := t.clock.Now()
	t.awaitTrustFor(ctx, now, ids...)
	replies, asked := make([]Reply, len(ids)), ids[:0]
	for i, id := range ids {
		if token, believed := t.Check(id, now); believed {
			replies[i].Token, asked = token, append(asked, id)
		} else {
			replies[i].Err = ErrNoRedis
		}
	}
	if len(asked) == 0 {
		return replies
	}
	found := t.config.Backend.GetMany(ctx, asked)
	for i := range replies {
		if replies[i].Err == nil {
			replies[i].Entry, replies[i].Err, found = found[0].Data, found[0].Err, found[1:]
		}
	}
	return replies
}

// MissLikely reports whether a miss is so likely that a read should ask for the lease at once.
// alone says that the cache has no other miss under way. Without trust it reports false, so
// that the wait for trust happens in a read, which knows its deadline.
func (t *Remote[K, V]) MissLikely(alone bool) bool {
	likely := t.recent.cold() || alone && t.recent.worthTrying(t.config.Backend)
	return likely && t.view.Trusted(t.clock.Now())
}

// CountMiss notes a miss that the lease step found, in place of a read.
func (t *Remote[K, V]) CountMiss() { t.recent.add(0) }

// CountUnreadable notes an entry that could not be decoded.
func (t *Remote[K, V]) CountUnreadable() {
	t.unreadable.Add(1)
	t.config.Log.Warn("an entry in Redis could not be read, and will be loaded again")
}

// Unreadable returns how many entries could not be decoded.
func (t *Remote[K, V]) Unreadable() uint64 { return t.unreadable.Load() }
