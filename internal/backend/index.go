package backend

import (
	"context"
	"errors"
	"time"

	"github.com/seawall/seawall/internal/format/deps"
	"github.com/seawall/seawall/internal/format/entry"
)

// The change index says when each tag was last invalidated, and each key of the caches that
// have dependents. It is made from the log, so it also covers writers that do not know of it,
// and it outlasts the log.
//
// It forgets changes that are too old to matter, and the oldest in a bucket that is full. It
// then answers with a floor, the position up to which changes may be missing. So an answer may
// be too late, which costs a load, but is never too early.
//
// The first Lookup creates it, and the first that names a cache's keys starts their record.
// Both end when no Lookup has asked for them for the time Keep.
const (
	IndexBuckets    = 1 << 15
	IndexBucketSize = 68
)

// Lookup asks for Changes.
type Lookup struct {
	Queries []Query
	// Keep is the longest life of a value that will be checked against the index.
	Keep time.Duration
}

// Query asks when subjects of one cache last changed.
type Query struct {
	Cache    string
	Subjects []deps.Subject
	// Own is set for the tags of one of the cache's own values. Where the index has no record
	// as old as this stamp, the cells of the control record answer in its place.
	Own entry.Stamp
}

// Changes is the answer to a Lookup.
type Changes struct {
	// Through is the log position up to which the index is complete, and Head is the log's.
	// One step indexes a bounded number of records, so Through may be behind.
	Through, Head uint64
	// Last has an element for each subject of each query, in order.
	Last []LastChange
}

// LastChange is a log position that is no earlier than a subject's last change.
type LastChange struct {
	Position uint64
	// FromCells says that it holds only for values with the query's incarnation.
	FromCells bool
}

// LookUpToHead repeats a Lookup until the index has all that was in the log at the first.
func LookUpToHead(ctx context.Context, b Backend, request Lookup) (Changes, error) {
	changes, err := b.LookUp(ctx, request)
	for head := changes.Head; err == nil && changes.Through < min(head, changes.Head); {
		before := changes.Through
		changes, err = b.LookUp(ctx, request)
		if err == nil && changes.Through <= before {
			err = errors.New("the change index does not catch up with the log")
		}
	}
	return changes, err
}
