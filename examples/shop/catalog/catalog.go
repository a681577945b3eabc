package catalog

import (
	"context"
	"iter"
	"log/slog"
	"time"

	"github.com/seawall/seawall"
)

// The names of the caches, which the outbox and the seawall command use too.
const (
	ProductCache = "product"
	PageCache    = "page"
)

// DefaultPolicy keeps a value for half an hour, and an hour more if the database is down.
var DefaultPolicy = seawall.Policy{TTL: 30 * time.Minute, StaleIfError: time.Hour}

// Database is what the catalogue needs of a *DB.
type Database interface {
	Product(ctx context.Context, id int64) (Product, error)
	Products(ctx context.Context, ids []int64) (map[int64]Product, error)
	Page(ctx context.Context, page Page) ([]Product, error)
	IDs(ctx context.Context) iter.Seq2[int64, error]
	SetPrice(ctx context.Context, id, cents int64) (Product, error)
	Insert(ctx context.Context, p Product) error
}

// Catalog is safe for concurrent use. Read from its caches, and write through its methods.
type Catalog struct {
	Products *seawall.Cache[int64, Product]
	Pages    *seawall.Cache[Page, []Product]

	db Database
}

// New opens the catalogue's caches. capacity is how many product ids the Bloom filter
// has room for; with 0 there is no filter.
func New(store *seawall.Store, db Database, capacity int) (*Catalog, error) {
	var filter seawall.BloomConfig[int64]
	if capacity > 0 {
		filter = seawall.BloomConfig[int64]{Keys: db.IDs, Capacity: capacity}
	}
	products, err := seawall.New(store, seawall.Config[int64, Product]{
		Name:     ProductCache,
		Load:     db.Product,  // its sql.ErrNoRows is remembered as absence
		LoadMany: db.Products, // one query for all that a batch lacks
		Policy:   DefaultPolicy,
		Bloom:    filter, // ids that do not exist never reach the database
	})
	if err != nil {
		return nil, err
	}
	pages, err := seawall.New(store, seawall.Config[Page, []Product]{
		Name:   PageCache,
		Load:   db.Page,
		Policy: DefaultPolicy,
		// A write does not know which pages it changes, so it names their category.
		Tags: func(page Page, _ []Product) []string { return []string{categoryTag(page.Category)} },
	})
	if err != nil {
		return nil, err
	}
	return &Catalog{Products: products, Pages: pages, db: db}, nil
}

// SetPrice changes a product's price, and returns the product as it now is.
func (c *Catalog) SetPrice(ctx context.Context, id, cents int64) (Product, error) {
	p, err := c.db.SetPrice(ctx, id, cents)
	if err == nil {
		c.forget(ctx, p)
	}
	return p, err
}

// Insert adds a product.
func (c *Catalog) Insert(ctx context.Context, p Product) error {
	err := c.db.Insert(ctx, p)
	if err == nil {
		c.forget(ctx, p)
	}
	return err
}

// forget lets a client read its own write, without waiting for the outbox's relay.
// A failure does not fail the write, which has committed with its outbox rows.
func (c *Catalog) forget(ctx context.Context, p Product) {
	for _, err := range []error{
		c.Products.Invalidate(ctx, p.ID),
		c.Pages.InvalidateTags(ctx, categoryTag(p.Category)),
	} {
		if err != nil {
			slog.Debug("leaving an invalidation to the outbox", "product", p.ID, "error", err)
		}
	}
}
