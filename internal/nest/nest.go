// Package nest keeps loaders that read from caches from deadlocking.
//
// A loader holds a slot of its origin guard. If its own read had to queue for
// another, a full guard would wait for itself; so it lends its slot, to one nested
// load at a time. And loads that wait for each other would do so until they timed
// out; so each nested wait is an edge in a graph, and one that closes a cycle is
// refused. A cycle across instances is not seen, and ends in a timeout.
package nest

import (
	"context"
	"errors"
	"sync"
	"sync/atomic"
	"time"

	"github.com/seawall/seawall/internal/guard"
)

// ErrCycle is the error of a read that waits for its own loader.
var ErrCycle = errors.New("the loader reads a key whose load is waiting for it, which is a cycle")

// graph guards every Scope's waits. Only nested reads that miss take it.
var graph sync.Mutex

// Scope is one call of a loader.
type Scope struct {
	context.Context
	parent *Scope
	guard  *guard.Guard
	lent   atomic.Pointer[chan struct{}] // holds a token while the slot is lent
	waits  map[*Load]int
}

// Load is something that reads wait for. It gets a Scope when its loader starts.
type Load struct{ atomic.Pointer[Scope] }

type scopeKey struct{}

// Value makes the Scope, which is its loader's context, findable from contexts
// derived from it.
func (s *Scope) Value(key any) any {
	if key == (scopeKey{}) {
		return s
	}
	return s.Context.Value(key)
}

// From returns the Scope of the loader that ctx came from, or nil.
func From(ctx context.Context) *Scope {
	s, _ := ctx.Value(scopeKey{}).(*Scope)
	return s
}

// Await notes that the loader waits for a load, until Resume.
func (s *Scope) Await(load *Load) error {
	graph.Lock()
	defer graph.Unlock()
	if s.reachedFrom(load, map[*Scope]bool{}) {
		return ErrCycle
	}
	if s.waits == nil {
		s.waits = map[*Load]int{}
	}
	s.waits[load]++
	return nil
}

// Resume ends an Await that succeeded.
func (s *Scope) Resume(load *Load) {
	graph.Lock()
	defer graph.Unlock()
	if s.waits[load]--; s.waits[load] == 0 {
		delete(s.waits, load)
	}
}

func (s *Scope) reachedFrom(load *Load, seen map[*Scope]bool) bool {
	other := load.Load()
	if other == nil || other == s || seen[other] {
		return other == s
	}
	seen[other] = true
	for next := range other.waits {
		if s.reachedFrom(next, seen) {
			return true
		}
	}
	return false
}

// Gate admits one load: through its guard, or on a slot that an enclosing load of
// the same guard lends it.
type Gate struct {
	parent *Scope
	guard  *guard.Guard
	loan   chan struct{} // nil if there is no lender
}

// NewGate returns the gate for a load that parent, which may be nil, has caused.
func NewGate(g *guard.Guard, parent *Scope) Gate {
	lender := parent.Lender(g)
	if lender == nil {
		return Gate{parent: parent, guard: g}
	}
	loan := make(chan struct{}, 1)
	lender.lent.CompareAndSwap(nil, &loan)
	return Gate{parent, g, *lender.lent.Load()}
}

// Lender returns the nearest Scope, from s outwards, that holds a slot of the guard.
func (s *Scope) Lender(g *guard.Guard) *Scope {
	for s != nil && s.guard != g {
		s = s.parent
	}
	return s
}

// Scope returns the context for the loader that the gate has admitted.
func (g Gate) Scope(ctx context.Context) *Scope {
	return &Scope{Context: ctx, parent: g.parent, guard: g.guard}
}

// Busy reports whether the load must call Enter rather than TryEnter.
func (g Gate) Busy() bool { return g.loan != nil || g.guard.Busy() }

// TryEnter is the guard's, for a gate that was not Busy.
func (g Gate) TryEnter() (bool, error) { return g.guard.TryEnter() }

// Enter waits for a slot.
func (g Gate) Enter(ctx context.Context, patience time.Duration) error {
	if g.loan == nil {
		return g.guard.Enter(ctx, patience)
	}
	timer := time.NewTimer(patience)
	defer timer.Stop()
	select {
	case g.loan <- struct{}{}:
	case <-timer.C:
		return guard.ErrOverloaded
	case <-ctx.Done():
		return context.Cause(ctx)
	}
	err := g.guard.Throttle(ctx, patience)
	if err != nil {
		<-g.loan
	}
	return err
}

// Leave gives the slot back. used says whether the origin was called.
func (g Gate) Leave(used bool) {
	if g.loan == nil {
		g.guard.Leave(used)
	} else {
		<-g.loan
	}
}
