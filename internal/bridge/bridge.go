// Package bridge lets the module's other packages reach parts of a
// *seawall.Store that are not public. The root package fills in each function
// when it is initialised, so a package that holds a Store can rely on them.
package bridge

import (
	"context"
	"errors"
	"fmt"
	"regexp"

	"github.com/seawall/seawall/internal/backend"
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

// Backend returns the backend of a *seawall.Store, and its prefix.
var Backend func(store any) (b backend.Backend, prefix string)

// NewStore returns a *seawall.Store on any backend, given a seawall.StoreConfig.
var NewStore func(b backend.Backend, config any) (store any, err error)

// MaxTagLen is the length of the longest tag, in bytes.
const MaxTagLen = 1024

var validName = regexp.MustCompile(`^[A-Za-z0-9_.-]{1,100}$`)

// CheckName returns an error if a cache cannot have this name.
func CheckName(name string) error {
	if !validName.MatchString(name) {
		return fmt.Errorf("the cache name %.120q must be 1 to 100 letters, digits, '_', '.' or '-'", name)
	}
	return nil
}

// CheckTag returns an error if a value cannot have this tag.
func CheckTag(tag string) error {
	if tag == "" || len(tag) > MaxTagLen {
		return fmt.Errorf("the tag %.40q is %d bytes long, and must be 1 to %d", tag, len(tag), MaxTagLen)
	}
	return nil
}
