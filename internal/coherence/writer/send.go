package writer

import (
	"fmt"
	"time"

	"github.com/seawall/seawall/internal/backend"
	"github.com/seawall/seawall/internal/format/entry"
	"github.com/seawall/seawall/internal/format/settings"
)

// send sends one batch, on the batcher's worker.
func (w *Writer) send(requests []request) []receipt {
	receipts := make([]receipt, len(requests))
	todo := make([]int, 0, len(requests))
	for i, r := range requests {
		if r.Op == verify {
			w.verify()
		} else {
			todo = append(todo, i)
		}
	}
	for len(todo) > 0 {
		todo = w.write(requests, receipts, todo)
	}
	now := w.config.Clock.Now()
	for i, r := range requests {
		confirmed := r.Op != wake && r.Op != verify && receipts[i].err == nil
		if confirmed && !r.replay {
			w.journal.add(r.channel, r.Change, now)
		}
		if confirmed && r.Op == Clear {
			w.config.Cleared(r.channel.name)
		}
	}
	if !w.journal.empty() && !w.needsVerify.Load() {
		w.needsVerify.Store(true)
		w.work.Raise()
	}
	return receipts
}

// write sends the requests with the given indexes. It returns those to send again
// because the reply showed that their readers need a longer tombstone.
func (w *Writer) write(requests []request, receipts []receipt, todo []int) (again []int) {
	changes := make([]backend.Change, len(todo))
	sent := w.config.Clock.Now()
	for j, i := range todo {
		changes[j] = requests[i].change(w.config.Clock.Latest(sent))
	}
	outcome := w.config.Backend.Write(w.ctx, w.config.Origin, changes)
	if outcome.Now != 0 {
		w.config.Clock.Sample(sent, outcome.Now)
	}
	if outcome.Lost {
		w.replay()
	}
	w.reportUnread(requests, outcome)
	var readers readers
	for j, i := range todo {
		r := &requests[i]
		receipts[i] = receipt{outcome.Errs[j], outcome.Position}
		if r.Op != Key || outcome.Errs[j] != nil {
			continue
		}
		if readers.channel != r.channel || readers.shape != r.Shape {
			readers = r.channel.learnReaders(outcome.Settings[r.channel.name], r.Shape)
		}
		receipts[i].err = readers.rejection
		if readers.rejection == nil && readers.lag > changes[j].Keep {
			again = append(again, i)
		}
	}
	return again
}

// readers is what a cache's readers require of the keys of one shape.
type readers struct {
	channel   *Channel
	shape     string
	rejection error         // nil if they use that shape
	lag       time.Duration // their ReplicaLag
}

// learnReaders takes in the settings from a write's reply. An empty shape is not checked.
func (c *Channel) learnReaders(known settings.Settings, shape string) readers {
	r := readers{channel: c, shape: shape, lag: known.ReplicaLag()}
	c.lag.Store(int64(r.lag))
	if shape == "" {
		return r
	}
	if err := known.CheckShape(shape); err != nil {
		r.rejection = fmt.Errorf("%w by cache %q: %w", ErrRejected, c.name, err)
	}
	return r
}

func (r *request) change(now int64) backend.Change {
	change := backend.Change{Cache: r.channel.name, Kind: kinds[r.Op], Key: backend.Key{Hash: r.hash}}
	if r.Op != Key {
		return change
	}
	change.Key.Name = r.channel.prefix + r.Text
	change.Keep = time.Duration(r.channel.lag.Load())
	if change.Keep > 0 {
		tombstone := entry.Header{Token: entry.NewToken(), LoadedAt: now, DropAt: now + change.Keep.Milliseconds()}
		change.Tombstone = tombstone.Encode()
	}
	return change
}
