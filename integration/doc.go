// Package integration holds the tests that need a SQL driver. It is a module of
// its own, so that the drivers stay out of the module graphs of Seawall's users.
package integration
