// Package tally counts events that many goroutines cause at once.
//
// One shared counter would cost a local hit more than the lookup does, as its
// cache line moves between cores. So counters are striped by the address of the
// caller's stack, which is steady for a goroutine and free to read. Goroutines
// that land on one stripe only share a line; no count is lost.
package tally

import (
	"sync/atomic"
	"unsafe"
)

const (
	stripeBits = 6
	// Width is how many counters a Set holds: one cache line of them.
	Width = 8
)

// Set is a group of counters. The zero value is ready.
type Set struct {
	stripes [1 << stripeBits][Width]atomic.Uint64
}

// Add adds one to counter i, and returns its new value on the caller's stripe.
func (s *Set) Add(i int) uint64 {
	var onStack byte
	page := uint64(uintptr(unsafe.Pointer(&onStack))) >> 11
	return s.stripes[page*0x9E3779B97F4A7C15>>(64-stripeBits)][i].Add(1)
}

// Sum returns the value of counter i.
func (s *Set) Sum(i int) (sum uint64) {
	for stripe := range s.stripes {
		sum += s.stripes[stripe][i].Load()
	}
	return sum
}
