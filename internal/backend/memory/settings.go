package memory

import (
	"context"
	"maps"
	"time"
)

type report struct {
	text    string
	expires uint64
}

// Edit implements backend.Backend.
func (c *Conn) Edit(ctx context.Context, cache string, set map[string]string, remove []string) (map[string]string, error) {
	return do(ctx, c, func(s *Server) map[string]string {
		settings := s.cache(cache).settings
		for _, field := range remove {
			delete(settings, field)
		}
		maps.Copy(settings, set)
		return maps.Clone(settings)
	})
}

// Publish implements backend.Backend.
func (c *Conn) Publish(ctx context.Context, instance, text string, ttl time.Duration) error {
	_, err := do(ctx, c, func(s *Server) struct{} {
		now := s.micros()
		s.reports[instance] = report{text, now + uint64(ttl.Microseconds())}
		maps.DeleteFunc(s.reports, func(_ string, r report) bool { return r.text == "" || r.expires < now })
		return struct{}{}
	})
	return err
}

// Reports implements backend.Backend.
func (c *Conn) Reports(ctx context.Context) ([]string, uint64, error) {
	texts, err := do(ctx, c, func(s *Server) (texts []string) {
		for _, r := range s.reports {
			if r.expires >= s.micros() {
				texts = append(texts, r.text)
			}
		}
		return texts
	})
	return texts, c.server.micros(), err
}
