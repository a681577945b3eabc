package lock

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"strconv"
	"time"

	"github.com/redis/go-redis/v9"
)

// A claim is one call's pursuit of a lock in Redis. Only that call touches it.
type claim struct {
	locker    *Locker
	gate      *gate
	id        string // "<locker>.<claim>": its name in the queue
	attempts  int
	contended bool  // a plain SET NX would probably fail
	ticket    int64 // its place in the queue, as a time on Redis's clock; 0 until it has one
}

func (l *Locker) newClaim(g *gate) *claim {
	id := l.id + "." + strconv.FormatUint(l.claims.Add(1), 36)
	return &claim{locker: l, gate: g, id: id, contended: l.contended[g.group].Load()}
}

// pursue makes attempts until one wins, the deadline passes or the call is interrupted.
func (c *claim) pursue(ctx context.Context, deadline time.Time) (*attempt, error) {
	l := c.locker
	for {
		queue := time.Now().Before(deadline)
		a, t := c.try(ctx, queue)
		if t.yes >= l.majority() {
			if time.Since(a.sent) < l.cfg.validity() {
				return a, nil
			}
			t.err = fmt.Errorf("%w: the lock ran out before the reply was read", ErrUnavailable)
		}

		mayHoldSome := t.no < len(l.nodes)
		if queue && l.interrupted(ctx) == nil && !permanent(t.err) && time.Now().Before(deadline) {
			if mayHoldSome {
				a.undo(ctx, c.ticket)
			}
			l.sleep(ctx, c.gate, deadline, t.err != nil)
			if l.interrupted(ctx) == nil {
				continue
			}
		}
		if mayHoldSome || queue || c.attempts > 1 {
			a.undo(ctx, 0)
		}
		return nil, cmp.Or(l.interrupted(ctx), t.err, ErrBusy)
	}
}

// try asks every node for the lock once, and if queue is set, for a place in
// the queue where it is busy.
func (c *claim) try(ctx context.Context, queue bool) (*attempt, tally) {
	// Each attempt has its own token, or the late undoing of one could release the next.
	c.attempts++
	a := &attempt{locker: c.locker, gate: c.gate, token: c.id + "." + strconv.Itoa(c.attempts), sent: time.Now()}
	select {
	case <-c.gate.wake: // this attempt answers it
	default:
	}
	t := a.acquire(ctx, c.contended, queue, c.ticket)
	// With one ticket for all nodes, their queues agree on who is next.
	c.contended, c.ticket = true, earlier(c.ticket, t.ticket)
	return a, t
}

// permanent reports whether waiting cannot cure err.
func permanent(err error) bool {
	return errors.Is(err, redis.ErrClosed) || redis.IsAuthError(err) || redis.IsPermissionError(err)
}
