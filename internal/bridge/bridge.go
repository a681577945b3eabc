// Package bridge lets the module's other packages reach parts of a
// *seawall.Store that are not public. The root package fills in each function
// when it is initialised, so a package that holds a Store can rely on them.
package bridge

import (
	"context"
	"errors"
)

// ErrRejected marks a Change that no retry can deliver: a bad cache name, an
// oversized key or tag, or a key shape that the cache's readers do not use.
var ErrRejected = errors.New("invalidation rejected")

// Change is an invalidation whose keys are already encoded.
type Change struct {
	Cache string
	Shape string // of the key type, from package keys; needed only with Keys
	Keys  []string
	Tags  []string
	Clear bool
}

// Deliver applies a change through a *seawall.Store. It returns nil only when
// Redis has confirmed all of it. A failed change is not queued: the caller
// still holds it and tries again.
var Deliver func(ctx context.Context, store any, change Change) error
