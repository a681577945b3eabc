package lock

import (
	"cmp"
	"context"
	"time"
)

// A gate lines up one Locker's callers for one name, so that only the first
// of them talks to Redis.
type gate struct {
	// Written once.
	group int
	keys  []string      // the lock and its queue
	turn  chan struct{} // full while a caller pursues or holds the lock; senders queue in order
	wake  chan struct{} // signalled when Redis has reserved the lock for that caller

	// Guarded by Locker.mu.
	users  int
	holder *hold
}

// enter waits for the caller's turn at name.
func (l *Locker) enter(ctx context.Context, name string, deadline time.Time) (*gate, error) {
	keys := l.keys(name)
	l.mu.Lock()
	g := l.gates[keys[0]]
	if g == nil {
		g = &gate{group: groupOf(name), keys: keys, turn: make(chan struct{}, 1), wake: make(chan struct{}, 1)}
		l.gates[keys[0]] = g
	}
	g.users++
	l.mu.Unlock()

	select {
	case g.turn <- struct{}{}:
		return g, nil
	default:
	}
	select {
	case g.turn <- struct{}{}:
		return g, nil
	case <-time.After(time.Until(deadline)):
	case <-ctx.Done():
	case <-l.life.Done():
	}
	l.mu.Lock()
	defer l.mu.Unlock()
	l.forget(g)
	return nil, cmp.Or(l.interrupted(ctx), ErrBusy)
}

// leave ends the caller's turn.
func (l *Locker) leave(g *gate) {
	l.mu.Lock()
	defer l.mu.Unlock()
	g.holder = nil
	<-g.turn
	l.forget(g)
}

// forget is called with mu held.
func (l *Locker) forget(g *gate) {
	if g.users--; g.users == 0 {
		delete(l.gates, g.keys[0])
	}
}
