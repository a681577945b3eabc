// Package ratelog keeps an outage from flooding the application's log: each
// message is written at most once in ten seconds, with the number held back.
// Messages are constants, so their table is small.
package ratelog

import (
	"context"
	"log/slog"
	"sync"
	"time"
)

const interval = 10 * time.Second

// Logger is safe for concurrent use.
type Logger struct {
	to *slog.Logger

	mu   sync.Mutex // guards seen
	seen map[string]history
}

type history struct {
	written time.Time
	held    int
}

// New wraps a logger.
func New(to *slog.Logger) *Logger { return &Logger{to: to, seen: map[string]history{}} }

// With returns a logger with more attributes, and limits of its own.
func (l *Logger) With(args ...any) *Logger { return New(l.to.With(args...)) }

// Info logs at slog.LevelInfo.
func (l *Logger) Info(message string, args ...any) { l.log(slog.LevelInfo, message, args) }

// Warn logs at slog.LevelWarn.
func (l *Logger) Warn(message string, args ...any) { l.log(slog.LevelWarn, message, args) }

func (l *Logger) log(level slog.Level, message string, args []any) {
	l.mu.Lock()
	h := l.seen[message]
	due := h.written.IsZero() || time.Since(h.written) >= interval
	if due {
		l.seen[message] = history{written: time.Now()}
	} else {
		l.seen[message] = history{h.written, h.held + 1}
	}
	l.mu.Unlock()
	if !due {
		return
	}
	if h.held > 0 {
		args = append(args, "repeats", h.held)
	}
	l.to.Log(context.Background(), level, "seawall: "+message, args...)
}
