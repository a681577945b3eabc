package catalog

import (
	"context"
	"fmt"
	"iter"
	"slices"
	"strings"
)

const columns = "id, category, name, price_cents"

func scan(row interface{ Scan(...any) error }) (p Product, err error) {
	err = row.Scan(&p.ID, &p.Category, &p.Name, &p.PriceCents)
	return p, err
}

// Product reads one product. The error is sql.ErrNoRows if there is none.
func (db *DB) Product(ctx context.Context, id int64) (Product, error) {
	return scan(db.pool.QueryRowContext(ctx, `SELECT `+columns+` FROM `+db.table+` WHERE id = $1`, id))
}

// Products reads those of the products that exist.
func (db *DB) Products(ctx context.Context, ids []int64) (map[int64]Product, error) {
	const maxParameters = 1000
	found := make(map[int64]Product, len(ids))
	for chunk := range slices.Chunk(ids, maxParameters) {
		marks, args := make([]string, len(chunk)), make([]any, len(chunk))
		for i, id := range chunk {
			marks[i], args[i] = fmt.Sprint("$", i+1), id
		}
		products, err := db.list(ctx, `id IN (`+strings.Join(marks, ", ")+`)`, args...)
		if err != nil {
			return nil, err
		}
		for _, p := range products {
			found[p.ID] = p
		}
	}
	return found, nil
}

// Page reads a page of a category. One past the end is empty rather than absent,
// because absence carries no tag, and an insert must be able to fill it.
func (db *DB) Page(ctx context.Context, page Page) ([]Product, error) {
	return db.list(ctx, `category = $1 ORDER BY id LIMIT $2 OFFSET $3`, page.Category, PageSize, (page.Number-1)*PageSize)
}

func (db *DB) list(ctx context.Context, where string, args ...any) ([]Product, error) {
	rows, err := db.pool.QueryContext(ctx, `SELECT `+columns+` FROM `+db.table+` WHERE `+where, args...)
	if err != nil {
		return nil, err
	}
	defer rows.Close()
	products := []Product{}
	for rows.Next() {
		p, err := scan(rows)
		if err != nil {
			return nil, err
		}
		products = append(products, p)
	}
	return products, rows.Err()
}

// IDs yields the id of every product, for the Bloom filter. It must report a scan
// that was cut short, or the filter would deny the rest.
func (db *DB) IDs(ctx context.Context) iter.Seq2[int64, error] {
	return func(yield func(int64, error) bool) {
		rows, err := db.pool.QueryContext(ctx, `SELECT id FROM `+db.table)
		if err != nil {
			yield(0, err)
			return
		}
		defer rows.Close()
		for rows.Next() {
			var id int64
			if err := rows.Scan(&id); !yield(id, err) || err != nil {
				return
			}
		}
		if err := rows.Err(); err != nil {
			yield(0, err)
		}
	}
}
