// Package outbox makes invalidations survive a crash. A [Writer] records each
// one as a row in the same SQL transaction as the write that calls for it, and a
// [Relay] delivers committed rows to a [seawall.Store] at least once and removes
// them.
//
//	table := outbox.Table{Dialect: outbox.PostgreSQL} // table.Schema() creates it
//
//	products, err := outbox.NewWriter[int64](table, "product")
//	err = products.Invalidate(ctx, outbox.SQL(tx), id) // or outbox.Pgx(tx), outbox.GORM(tx)
//
//	relay, err := outbox.NewRelay(store, db, outbox.RelayConfig{Table: table})
//	go relay.Run(ctx)
//
// It works with PostgreSQL, MySQL, MariaDB and SQLite, and imports no driver.
package outbox
