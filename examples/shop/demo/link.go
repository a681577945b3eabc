package demo

import (
	"context"
	"net"
	"os"
	"sync/atomic"
	"time"

	"github.com/redis/go-redis/v9"
)

// link is the network between a fleet and its Redis. While it is frozen nothing gets
// through and nothing is refused, which is the worst kind of outage. It all happens
// in this process: the server is not touched.
type link struct {
	thawed atomic.Pointer[chan struct{}] // nil unless frozen
}

// freeze starts an outage, and returns the function that ends it.
func (l *link) freeze() (thaw func()) {
	thawed := make(chan struct{})
	l.thawed.Store(&thawed)
	return func() {
		l.thawed.Store(nil)
		close(thawed)
	}
}

// pass waits until the link is not frozen, or ctx ends.
func (l *link) pass(ctx context.Context) error {
	if thawed := l.thawed.Load(); thawed != nil {
		select {
		case <-*thawed:
		case <-ctx.Done():
			return ctx.Err()
		}
	}
	return nil
}

// carry makes a Redis client's connections go through the link.
func (l *link) carry(options *redis.Options) {
	dial := redis.NewDialer(options)
	options.Dialer = func(ctx context.Context, network, address string) (net.Conn, error) {
		conn, err := dial(ctx, network, address)
		if err != nil {
			return nil, err
		}
		return &linkedConn{Conn: conn, link: l}, nil
	}
}

// linkedConn holds requests back while its link is frozen.
type linkedConn struct {
	net.Conn
	link     *link
	deadline atomic.Pointer[time.Time] // for writes
}

func (c *linkedConn) SetWriteDeadline(t time.Time) error {
	c.deadline.Store(&t)
	return c.Conn.SetWriteDeadline(t)
}

func (c *linkedConn) Write(p []byte) (int, error) {
	ctx := context.Background()
	if deadline := c.deadline.Load(); deadline != nil && !deadline.IsZero() {
		var cancel context.CancelFunc
		ctx, cancel = context.WithDeadline(ctx, *deadline)
		defer cancel()
	}
	if c.link.pass(ctx) != nil {
		return 0, os.ErrDeadlineExceeded
	}
	return c.Conn.Write(p)
}

// network is the link for Seawall's memory store. It does what the store does with a
// real Redis: a call has a time limit, and once one has timed out the others fail at
// once, until the link is back.
func (l *link) network(timeout time.Duration) func(ctx context.Context, deliver func()) error {
	var failed atomic.Pointer[chan struct{}] // the outage in which a call timed out
	return func(ctx context.Context, deliver func()) error {
		if outage := l.thawed.Load(); outage != nil {
			if failed.Load() == outage {
				return os.ErrDeadlineExceeded
			}
			select {
			case <-*outage:
			case <-ctx.Done():
				return ctx.Err()
			case <-time.After(timeout):
				failed.Store(outage)
				return os.ErrDeadlineExceeded
			}
		}
		deliver()
		return nil
	}
}
