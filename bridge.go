package seawall

import (
	"context"
	"fmt"

	"github.com/seawall/seawall/internal/backend"
	"github.com/seawall/seawall/internal/bridge"
	"github.com/seawall/seawall/internal/keys"
	"github.com/seawall/seawall/internal/writer"
)

func init() {
	bridge.Deliver = func(ctx context.Context, store any, change bridge.Change) error {
		return store.(*Store).deliver(ctx, change)
	}
	bridge.Backend = func(store any) (backend.Backend, string) {
		return store.(*Store).backend, store.(*Store).config.Prefix
	}
	bridge.NewStore = func(b backend.Backend, config any) (any, error) {
		return checkedStore(b, config.(StoreConfig))
	}
}

func (s *Store) deliver(ctx context.Context, change bridge.Change) error {
	changes, err := tagChanges(change.Tags)
	if err == nil {
		err = bridge.CheckName(change.Cache)
	}
	for _, key := range change.Keys {
		if len(key) > keys.MaxLen {
			err = fmt.Errorf("a key is %d bytes long, and the limit is %d", len(key), keys.MaxLen)
		}
		changes = append(changes, writer.Change{Op: writer.Key, Text: key, Shape: change.Shape})
	}
	if err != nil {
		return fmt.Errorf("%w: %w", bridge.ErrRejected, err)
	}
	if change.Clear {
		changes = append(changes, writer.Change{Op: writer.Clear})
	}
	if s.closed() {
		return ErrClosed
	}
	return s.writer.Channel(change.Cache).Deliver(ctx, changes, false)
}
