// Package memory is the backend in process. One Server stands where Redis would,
// and each instance reaches it through a Conn.
//
// One mutex covers everything, since local hits never come here. Entries are
// bounded by bytes, and chosen at random when some must go.
package memory

import (
	"context"
	"sync"
	"sync/atomic"
	"time"

	"github.com/seawall/seawall/internal/backend"
)

// Server is safe for concurrent use.
type Server struct {
	started time.Time // written once

	mu       sync.Mutex // guards the rest
	entries  map[string]storedEntry
	bytes    int
	takes    uint32
	log      []backend.Record
	head     uint64        // outlasts a flush, so that positions never repeat
	appended chan struct{} // closed and replaced by each append
	index    *index        // nil until the first LookUp
	caches   map[string]*cacheState
	reports  map[string]report
}

// NewServer returns an empty server.
func NewServer() *Server {
	s := &Server{started: time.Now(), appended: make(chan struct{})}
	s.Flush()
	return s
}

// Flush forgets everything, as FLUSHALL does.
func (s *Server) Flush() {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.entries, s.bytes, s.log, s.index = map[string]storedEntry{}, 0, nil, nil
	s.caches, s.reports = map[string]*cacheState{}, map[string]report{}
}

// micros is the server's clock, which the host's wall clock cannot move.
func (s *Server) micros() uint64 {
	return uint64(s.started.UnixMicro() + time.Since(s.started).Microseconds())
}

// Network stands between a Conn and its Server. It may call deliver late,
// several times or never, from any goroutine. If it returns nil, the caller gets
// the result of the last delivery that has finished, and there must be one.
type Network func(ctx context.Context, deliver func()) error

// Conn implements backend.Backend.
type Conn struct {
	server  *Server
	network Network
	failing atomic.Bool
}

var _ backend.Backend = (*Conn)(nil)

// Connect returns a connection. A nil network delivers each step once, at once.
func (s *Server) Connect(network Network) *Conn { return &Conn{server: s, network: network} }

// do carries a step to the server, where it runs under the lock.
func do[T any](ctx context.Context, c *Conn, step func(*Server) T) (result T, err error) {
	s := c.server
	if err := ctx.Err(); err != nil {
		return result, err
	}
	if c.network == nil {
		s.mu.Lock()
		defer s.mu.Unlock()
		return step(s), nil
	}
	var latest T // guarded by s.mu
	err = c.network(ctx, func() {
		s.mu.Lock()
		defer s.mu.Unlock()
		latest = step(s)
	})
	c.failing.Store(err != nil && ctx.Err() == nil)
	if err != nil {
		return result, err
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	return latest, nil
}

// Verify implements backend.Backend. Memory is never rolled back.
func (c *Conn) Verify(context.Context) (bool, error) { return false, nil }

// RoundTrip implements backend.Backend. Memory is no distance away.
func (c *Conn) RoundTrip() time.Duration { return 0 }

// Breakers implements backend.Backend, by whether the last step failed.
func (c *Conn) Breakers() map[string]bool { return map[string]bool{"memory": c.failing.Load()} }

// Close implements backend.Backend. A Conn has no goroutine.
func (c *Conn) Close() {}
