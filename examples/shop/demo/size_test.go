//go:build !race

package demo

var testSize = fullSize
