// Package backend is the shared state of a fleet, as simple storage steps.
//
// Nothing here decides whether a value is fresh, a lease has lapsed or a filter
// is due. Those rules are written once, above this interface; a backend only
// reads, compares and swaps. Package redisdb implements it on Redis and package
// memory in process, and the suite in this directory tests both.
//
// Any step may be carried out twice, or after its caller was told that it
// failed. Each is safe under both.
package backend

import (
	"context"
	"time"

	"github.com/seawall/seawall/internal/format/entry"
)

// Backend is safe for concurrent use, except where a method says otherwise.
// Every method returns within the backend's timeout, or when its context ends.
type Backend interface {
	// Get returns an entry, or "" if there is none.
	Get(ctx context.Context, key Key) (string, error)
	// GetMany is Get for each key.
	GetMany(ctx context.Context, keys []Key) []Reply
	// Swap carries out each step on its own, atomically.
	Swap(ctx context.Context, steps []Swap) []Reply
	// Scan calls page with the names of the entries that start with prefix.
	Scan(ctx context.Context, prefix string, page func(names []string) error) error

	// Write erases the changes' entries and then appends the changes to the log.
	// Calls to Write and Verify must not overlap.
	Write(ctx context.Context, origin uint64, changes []Change) Receipt
	// Verify reports whether a confirmed Write may have been undone since the
	// last call to either. It stops watching those older than VerifyWindow.
	Verify(ctx context.Context) (lost bool, err error)
	// Check reads the head of the log and the state of caches from the primary.
	Check(ctx context.Context, request Check) (Status, error)
	// Follow returns some records after a position, and waits up to block for
	// one. An empty result proves nothing.
	Follow(ctx context.Context, after uint64, block time.Duration) ([]Record, error)
	// LookUp brings the change index up to date, and reads from it.
	LookUp(ctx context.Context, request Lookup) (Changes, error)

	// ReadFilter returns the header of a cache's filter, and up to length bytes
	// from offset in its bits.
	ReadFilter(ctx context.Context, cache string, offset, length int) (header, data string, err error)
	// Build carries out one step of building a Bloom filter. It returns the
	// filter's header, or "" if the step's condition did not hold.
	Build(ctx context.Context, cache string, step BuildStep) (header string, err error)
	// Denies reports, for each hash, whether the cache's filter rules it out.
	Denies(ctx context.Context, cache string, hashes []uint64) ([]bool, error)

	// Edit sets and removes fields of a cache's settings and returns them all.
	// The cache "" stands for the store's list of caches.
	Edit(ctx context.Context, cache string, set map[string]string, remove []string) (map[string]string, error)
	// Publish stores an instance's report, which lapses after ttl. An empty report withdraws it.
	Publish(ctx context.Context, instance, report string, ttl time.Duration) error
	// Reports returns the current reports, and those that lapsed within LapsedReportLife.
	Reports(ctx context.Context) (Reports, error)
	// Prefixes calls found with the prefix of each fleet on the same Redis. It scans all keys.
	Prefixes(ctx context.Context, found func(prefix string)) error

	// RoundTrip returns how long the quickest of the recent calls to the log's server took, or
	// zero if that is not known.
	RoundTrip() time.Duration
	// Breakers reports, by address, whether each node's breaker is open.
	Breakers() map[string]bool
	// Close waits for the backend's goroutines. Other calls must have returned.
	Close()
}

// VerifyWindow is how long after a Write its loss is still looked for.
const VerifyWindow = time.Minute

// Key names an entry, and says how long its reader can wait for it.
type Key struct {
	Name string // the whole Redis key
	Hash uint64 // of the user's encoded key
	// LeaveAt, unless zero, is when a read or a Swap may fail rather than wait for a
	// server that is slower than usual. A lease that is taken after that is given back.
	// It travels with the key so that the steps which a read causes inherit it.
	LeaveAt time.Time
	// Shared, unless nil, takes the place of LeaveAt for work that other readers may join.
	Shared *SharedLeave
}

// EntryPrefix returns what the names of a cache's entries start with.
func EntryPrefix(prefix, cache string) string { return prefix + ":" + cache + ":" }

// Step is a kind of Swap.
type Step byte

// Each step does nothing unless entry.Find would return the expected token.
const (
	// Take writes the header and keeps the body, or creates an empty section.
	// It replaces the lower half of the new token with the time. Without that:
	//
	//	A: takes the lease, loads v1
	//	B: writes v2, deletes the entry
	//	A's Take, delivered again, puts the same token back; A commits v1
	Take Step = 't'
	// Renew is Patch that keeps the Watched flag and does not wait behind other steps.
	Renew Step = 'n'
	// Patch writes the header and keeps the body.
	Patch Step = 'p'
	// Commit replaces the section, which may turn a plain one into an extended one.
	Commit Step = 'c'
	// Remove deletes the section.
	Remove Step = 'r'
	// Watch sets the Watched flag.
	Watch Step = 'w'
)

// WatchedGrace is how long an entry lasts, at least, after a step on a watched
// section, so that waiters find the result of a load slower than its TTL.
const WatchedGrace = time.Second

// Swap is a step on one section. Only Take creates a section. Whatever writes
// also sets the entry to expire with its last section.
type Swap struct {
	Key     Key
	Step    Step
	Expect  entry.Token
	Section string // a header, which names the fingerprint; for Commit, with its body
	Now     int64  // Redis's clock in milliseconds, as the caller knows it
}

// Reply is the outcome of a read or a Swap.
type Reply struct {
	Err     error
	Done    bool // the step was carried out, now or by an earlier delivery
	Watched bool // the section was watched
	Healed  bool // the step replaced something that was not an entry
	// Data is the entry for a read, and for a Take or Watch that was not done.
	// For one that was, it is the section's header.
	Data string
}

// Check asks for a Status.
type Check struct {
	Caches []string
	// Instance, unless empty, counts as a reader of the caches for the time Alive.
	// With an Alive of zero it stops counting, and followers are woken.
	Instance string
	Alive    time.Duration
}

// Status is the shared state at one moment.
type Status struct {
	Now         uint64 // Redis's clock in microseconds
	First, Head uint64 // positions of the oldest and newest records
	Caches      []CacheStatus
}

// CacheStatus is one cache's part of a Status.
type CacheStatus struct {
	Control  Control
	Filter   string // the filter's header, or ""
	Building bool   // another filter is being built
	Readers  int
	Settings map[string]string
}
