//go:build race

package demo

import "time"

// The race detector slows SQLite and the readers about twentyfold.
var testSize = sizes{products: 10_000, reads: 3000, outage: 3 * time.Second}
