package changes

import (
	"context"
	"math"
	"slices"
	"time"

	"github.com/seawall/seawall/internal/backend"
	"github.com/seawall/seawall/internal/clock"
	"github.com/seawall/seawall/internal/format/deps"
	"github.com/seawall/seawall/internal/format/entry"
)

// Value is a value to check, and the result of that. It belongs to one goroutine.
type Value struct {
	Cache *Cache
	Tags  entry.Tags
	Parts deps.List
	// The value reflects the changes to its tags and to its parts up to these log positions.
	// A check that finds no later change moves them on.
	TagsThrough, PartsThrough uint64
	Incarnation               uint32     // from its stamp
	LoadedAt                  clock.Time // the start of its load
	// LoadedHere says that this instance read the parts, each after BeforeRead.
	LoadedHere bool
	// AtOnce makes the changes to its parts count as soon as Redis has confirmed them, and not
	// only when this instance has heard of them. That costs a round trip.
	AtOnce bool

	Verdict Verdict
	// ChangedAt is, unless the value is Valid, no earlier than the last change in the log.
	ChangedAt uint64
}

// Verdict is the result of a check.
type Verdict uint8

// The results of a check.
const (
	Unknown Verdict = iota // only Redis can tell, and has not
	Valid
	Changed
)

// Check gives each value its verdict. It asks Redis about those that are older than what
// this instance remembers, all in one go.
// That is given up at leaveAt, unless it is zero.
func (t *Tracker) Check(ctx context.Context, leaveAt time.Time, values ...*Value) {
	const rounds = 3 // a round is in vain only if much is forgotten meanwhile
	for _, v := range values {
		v.Verdict = Unknown
	}
	if !t.catchUp(ctx, leaveAt, values) {
		return
	}
	for round := 0; ; round++ {
		questions := t.checkHere(values)
		if len(questions) == 0 || round == rounds {
			return
		}
		if err := t.index.ask(ctx, leaveAt, questions); err != nil {
			return
		}
	}
}

// catchUp tracks the caches of the values' parts, and waits for the changes to them that
// must count although the log has yet to bring them. It reports whether they have come.
func (t *Tracker) catchUp(ctx context.Context, leaveAt time.Time, values []*Value) bool {
	var position uint64
	var atOnce []string
	for _, v := range values {
		for name := range v.Parts.Groups() {
			t.trackKeys(t.Cache(name))
			if v.AtOnce && !slices.Contains(atOnce, name) {
				atOnce = append(atOnce, name)
			}
		}
		if !v.LoadedHere {
			position = t.required.Load()
		}
	}
	if atOnce == nil && position <= t.Position() {
		return true
	}
	ctx, cancel := backend.UntilLeave(ctx, leaveAt)
	defer cancel()
	last, err := t.index.lastChange(ctx, atOnce)
	return err == nil && t.config.AwaitPosition(ctx, max(position, last))
}

// Recheck reports whether a value that Check found valid still is, by what this instance knows now.
func (t *Tracker) Recheck(v *Value) bool {
	if v.Verdict == Valid {
		v.Verdict = Unknown
		t.checkHere([]*Value{v})
	}
	return v.Verdict == Valid
}

func (t *Tracker) checkHere(values []*Value) (questions []question) {
	t.mu.RLock()
	defer t.mu.RUnlock()
	for _, v := range values {
		if v.Verdict == Unknown {
			questions = append(questions, t.judge(v)...)
		}
	}
	return questions
}

// judge sets a value's verdict by what this instance remembers. For Unknown it returns what
// to ask. The caller holds the lock.
func (t *Tracker) judge(v *Value) (questions []question) {
	v.ChangedAt = 0
	own := t.newQuestion(v, v.Cache, v.TagsThrough, v.Cache.tagsFrom)
	own.pendingFrom = v.LoadedAt
	own.Own = entry.Stamp{Incarnation: max(v.Incarnation, 1), Counter: v.TagsThrough}
	for i := range v.Tags.Len() {
		own.compare(deps.Subject{Kind: deps.Tag, Hash: v.Tags.At(i)})
	}
	if own.Subjects != nil {
		questions = append(questions, own)
	}
	for name, group := range v.Parts.Groups() {
		c := t.caches[name]
		part := t.newQuestion(v, c, v.PartsThrough, c.keysFrom)
		if v.LoadedHere { // what changed before the cache was first read does not matter
			part = t.newQuestion(v, c, max(v.PartsThrough, c.keysFrom), c.keysFrom)
			part.pendingFrom = v.LoadedAt
		}
		part.compareGroup(group)
		if part.Subjects != nil {
			questions = append(questions, part)
		}
	}
	switch {
	case v.Verdict == Changed, !v.LoadedHere && t.Position() < t.required.Load():
		return nil
	case questions == nil:
		v.Verdict = Valid
		v.moveOn(t.Position())
	}
	return questions
}

func (v *Value) moveOn(position uint64) {
	v.TagsThrough, v.PartsThrough = max(v.TagsThrough, position), max(v.PartsThrough, position)
}

// question compares a value with subjects of one cache. Its query collects those that may
// have changed at a time which this instance does not remember.
type question struct {
	backend.Query
	recent  *recent
	cache   *Cache
	value   *Value
	through uint64 // the value reflects the changes up to here
	floor   uint64 // every later change is remembered
	askedAt uint64 // the other subjects are unchanged up to here
	// Undelivered changes from then on count. Another instance may have read a part at any
	// time after such a change, and still got the old one.
	pendingFrom clock.Time
}

func (t *Tracker) newQuestion(v *Value, c *Cache, through, trackedFrom uint64) question {
	return question{
		Query: backend.Query{Cache: c.name}, recent: &t.recent, cache: c, value: v,
		through: through, floor: max(t.recent.floor, trackedFrom), askedAt: t.Position(), pendingFrom: math.MinInt64,
	}
}

func (q *question) lastChange(s deps.Subject) uint64 {
	position, known := q.recent.get(q.cache.id(s))
	if !known {
		return q.floor
	}
	return position
}

func (q *question) compare(s deps.Subject) {
	if q.cache.undelivered.PendingSince(s, q.pendingFrom) {
		q.value.Verdict = Changed
	}
	last := q.lastChange(s)
	if last <= q.through {
		return
	}
	q.value.ChangedAt = max(q.value.ChangedAt, last)
	if last > q.floor {
		q.value.Verdict = Changed
	} else {
		q.Subjects = append(q.Subjects, s)
	}
}

func (q *question) compareGroup(group deps.Group) {
	quiet := q.lastChange(deps.Subject{Kind: deps.Any}) <= q.through && q.cache.undelivered.Pending() == 0
	if quiet {
		return
	}
	q.compare(deps.Subject{Kind: deps.Clear})
	for s := range group.All() {
		q.compare(s)
	}
}
