package catalog

import (
	"context"
	"database/sql"
	"errors"

	"github.com/seawall/seawall"
	"github.com/seawall/seawall/outbox"
)

// SetPrice changes a price. The error is seawall.ErrNotFound if there is no such product.
func (db *DB) SetPrice(ctx context.Context, id, cents int64) (Product, error) {
	if err := validatePrice(cents); err != nil {
		return Product{}, err
	}
	p, err := db.change(ctx, `UPDATE `+db.table+` SET price_cents = $1 WHERE id = $2`, cents, id)
	if errors.Is(err, sql.ErrNoRows) {
		return p, seawall.ErrNotFound
	}
	return p, err
}

// Insert adds a product. It needs an invalidation as much as an update does: that
// ends the remembered absence of the id, and adds it to the Bloom filter.
func (db *DB) Insert(ctx context.Context, p Product) error {
	if err := p.validate(); err != nil {
		return err
	}
	_, err := db.change(ctx, `INSERT INTO `+db.table+` (`+columns+`) VALUES ($1, $2, $3, $4) ON CONFLICT DO NOTHING`,
		p.ID, p.Category, p.Name, p.PriceCents)
	if errors.Is(err, sql.ErrNoRows) {
		return ErrExists
	}
	return err
}

// change runs a statement that writes one product, and records its invalidations in
// the same transaction. If the process dies after the commit, a relay still delivers them.
func (db *DB) change(ctx context.Context, statement string, args ...any) (p Product, err error) {
	err = db.transact(ctx, func(tx *sql.Tx) error {
		if p, err = scan(tx.QueryRowContext(ctx, statement+` RETURNING `+columns, args...)); err != nil {
			return err
		}
		if err := db.productOutbox.Invalidate(ctx, outbox.SQL(tx), p.ID); err != nil {
			return err
		}
		return db.pageOutbox.InvalidateTags(ctx, outbox.SQL(tx), categoryTag(p.Category))
	})
	return p, err
}

// Relay delivers the recorded invalidations to store until ctx ends. Every instance runs one.
func (db *DB) Relay(ctx context.Context, store *seawall.Store) error {
	relay, err := outbox.NewRelay(store, db.pool, outbox.RelayConfig{Table: db.outbox})
	if err != nil {
		return err
	}
	return relay.Run(ctx)
}

// transact commits what do did, unless it fails.
func (db *DB) transact(ctx context.Context, do func(*sql.Tx) error) error {
	tx, err := db.pool.BeginTx(ctx, nil)
	if err != nil {
		return err
	}
	defer tx.Rollback() //nolint:errcheck // it does nothing after a commit
	if err := do(tx); err != nil {
		return err
	}
	return tx.Commit()
}
