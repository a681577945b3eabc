package writer

import (
	"maps"
	"slices"

	"github.com/seawall/seawall/internal/backend"
	"github.com/seawall/seawall/internal/clock"
)

// journal holds confirmed changes, oldest first, until Redis is seen to still have
// them after backend.VerifyWindow. So an outage does not make it forget them.
type journal struct {
	blocks     [][]confirmed           // none is empty; blocks keep growth from copying the whole journal
	usage      usage                   // of all caches together
	overflowed map[*Channel]clock.Time // for each channel, the time of the last change dropped to make room
}

const blockSize = 256

type confirmed struct {
	Change
	channel *Channel
	at      clock.Time
}

func (j *journal) empty() bool { return len(j.blocks) == 0 && len(j.overflowed) == 0 }

func (j *journal) add(channel *Channel, change Change, now clock.Time) {
	for !j.usage.fits(change.Text) {
		oldest := &j.blocks[0][0]
		j.overflowed[oldest.channel] = oldest.at
		j.dropOldest()
	}
	last := len(j.blocks) - 1
	if last < 0 || len(j.blocks[last]) == cap(j.blocks[last]) {
		j.blocks, last = append(j.blocks, make([]confirmed, 0, blockSize)), last+1
	}
	j.blocks[last] = append(j.blocks[last], confirmed{change, channel, now})
	j.usage.add(change.Text, 1)
}

func (j *journal) dropOldest() {
	first := j.blocks[0]
	j.usage.add(first[0].Text, -1)
	first[0], j.blocks[0] = confirmed{}, first[1:]
	if len(first) == 1 {
		j.blocks[0], j.blocks = nil, j.blocks[1:]
	}
}

func (j *journal) forget(before clock.Time) {
	for len(j.blocks) > 0 && j.blocks[0][0].at < before {
		j.dropOldest()
	}
	maps.DeleteFunc(j.overflowed, func(_ *Channel, at clock.Time) bool { return at < before })
}

// verify looks for lost writes, on the batcher's worker.
func (w *Writer) verify() {
	asked := w.config.Clock.Now()
	lost, err := w.config.Backend.Verify(w.ctx)
	if lost {
		w.replay()
	} else if err == nil {
		w.journal.forget(asked.Add(-backend.VerifyWindow))
		w.needsVerify.Store(!w.journal.empty())
	}
}

// replay makes all that the journal holds pending again, on the batcher's worker.
// The journal keeps their first times, so that repeated losses do not keep them forever.
func (w *Writer) replay() {
	if w.journal.empty() {
		return
	}
	w.config.Log.Warn("Redis may have lost confirmed invalidations; sending them again", "count", w.journal.usage.changes)
	changes := map[*Channel][]Change{}
	for channel := range w.journal.overflowed {
		changes[channel] = []Change{{Op: Clear}}
	}
	for _, l := range slices.Concat(w.journal.blocks...) {
		if l.Op == Renewed { // the newer value may be gone too
			l.Op = Key
		}
		changes[l.channel] = append(changes[l.channel], l.Change)
	}
	for channel, list := range changes {
		channel.addPending(list, true)
	}
}
