package catalog

import (
	"context"
	"database/sql"
	"errors"
	"fmt"
	"net/url"
	"os"
	"path/filepath"

	_ "github.com/jackc/pgx/v5/stdlib" // driver "pgx"
	_ "modernc.org/sqlite"             // driver "sqlite", in pure Go

	"github.com/seawall/seawall/outbox"
)

// DB is the catalogue's tables. It is safe for concurrent use.
type DB struct {
	// Written once.
	pool          *sql.DB
	tempDir       string // SQLite's
	table         string
	outbox        outbox.Table
	productOutbox *outbox.Writer[int64]
	pageOutbox    *outbox.Writer[Page]
}

// Open connects to the PostgreSQL at address, or with "" makes a SQLite database
// that lasts until Close. It uses the tables NAME_product and NAME_outbox, and
// creates them if they are missing.
func Open(ctx context.Context, address, name string) (*DB, error) {
	db := &DB{table: name + "_product", outbox: outbox.Table{Dialect: outbox.PostgreSQL, Name: name + "_outbox"}}
	err := db.connect(address)
	if err == nil {
		db.productOutbox, err = outbox.NewWriter[int64](db.outbox, ProductCache) // which also checks name
	}
	if err == nil {
		db.pageOutbox, err = outbox.NewWriter[Page](db.outbox, PageCache)
	}
	if err == nil {
		err = db.createTables(ctx)
	}
	if err != nil {
		return nil, errors.Join(fmt.Errorf("opening the database: %w", err), db.Close())
	}
	return db, nil
}

func (db *DB) connect(address string) (err error) {
	const connections = 16
	driver := "pgx"
	if address == "" {
		if db.tempDir, err = os.MkdirTemp("", "seawall-shop-"); err != nil {
			return err
		}
		driver, db.outbox.Dialect = "sqlite", outbox.SQLite
		address = filepath.Join(db.tempDir, "shop.db") +
			"?_txlock=immediate&_pragma=busy_timeout(30000)&_pragma=journal_mode(wal)&_pragma=synchronous(off)"
	} else if u, err := url.Parse(address); err != nil || u.Scheme != "postgres" && u.Scheme != "postgresql" {
		return errors.New("its URL must look like postgres://user:password@host:5432/name") // err would show the password
	}
	if db.pool, err = sql.Open(driver, address); err != nil {
		return err
	}
	db.pool.SetMaxOpenConns(connections)
	db.pool.SetMaxIdleConns(connections)
	return nil
}

func (db *DB) createTables(ctx context.Context) error {
	outboxSchema, err := db.outbox.Schema()
	if err != nil {
		return err
	}
	// In SQLite only INTEGER makes the id the row's own key. In PostgreSQL, two
	// processes that create one table at once collide unless they take turns.
	integer, statements := "INTEGER", []string{}
	if db.outbox.Dialect == outbox.PostgreSQL {
		integer, statements = "BIGINT", []string{`SELECT pg_advisory_xact_lock(hashtext('` + db.table + `'))`}
	}
	statements = append(statements, outboxSchema,
		`CREATE TABLE IF NOT EXISTS `+db.table+` (
			id `+integer+` PRIMARY KEY, category BIGINT NOT NULL, name TEXT NOT NULL, price_cents BIGINT NOT NULL)`,
		`CREATE INDEX IF NOT EXISTS `+db.table+`_category ON `+db.table+` (category, id)`)
	return db.transact(ctx, func(tx *sql.Tx) error {
		for _, statement := range statements {
			if _, err := tx.ExecContext(ctx, statement); err != nil {
				return err
			}
		}
		return nil
	})
}

// Seed adds those of the products with ids from first to last that are missing, a
// hundred to a category. As after any bulk import, the caches are then cleared.
func (db *DB) Seed(ctx context.Context, first, last int64) error {
	return db.transact(ctx, func(tx *sql.Tx) error {
		result, err := tx.ExecContext(ctx, `
			WITH RECURSIVE ids (n) AS (SELECT CAST($1 AS BIGINT) UNION ALL SELECT n + 1 FROM ids WHERE n < $2)
			INSERT INTO `+db.table+` (`+columns+`)
			SELECT n, (n + 99) / 100, 'Product ' || n, 99 + n % 100 * 100 FROM ids WHERE n <= $2
			ON CONFLICT DO NOTHING`, first, last)
		if err != nil {
			return err
		}
		if added, err := result.RowsAffected(); err != nil || added == 0 {
			return err
		}
		return errors.Join(db.productOutbox.Clear(ctx, outbox.SQL(tx)), db.pageOutbox.Clear(ctx, outbox.SQL(tx)))
	})
}

// DropTables removes the two tables that Open made.
func (db *DB) DropTables(ctx context.Context) error {
	for _, table := range []string{db.table, db.outbox.Name} {
		if _, err := db.pool.ExecContext(ctx, `DROP TABLE `+table); err != nil {
			return fmt.Errorf("dropping table %s: %w", table, err)
		}
	}
	return nil
}

// Close closes the connections, and removes a SQLite database.
func (db *DB) Close() (err error) {
	if db.pool != nil {
		err = db.pool.Close()
	}
	return errors.Join(err, os.RemoveAll(db.tempDir))
}
