// Package seawall keeps a database standing when its cache fails it: a hot key
// expires, callers ask for rows that do not exist, or Redis itself goes away.
//
// A [Store] is one instance's connection to the state that a fleet shares, in
// Redis or in memory. A [Cache] on it is given a loader, and reads go
//
//	local tier -> Bloom filter -> Redis entry -> lease -> origin guard -> loader
//
// Under default settings a key is loaded once for the whole fleet, an
// invalidation wins against loads in flight, and reads go on without Redis.
// docs/consistency.md states each promise with its conditions.
//
// A zero setting means its default, and [Off] turns one off.
package seawall
