package tier

import (
	"context"
	"strings"

	"github.com/seawall/seawall/internal/backend"
	"github.com/seawall/seawall/internal/clock"
	"github.com/seawall/seawall/internal/coherence/changes"
	"github.com/seawall/seawall/internal/format/deps"
	"github.com/seawall/seawall/internal/format/entry"
)

// Section returns this release's part of an entry: see entry.Find.
func (t *Remote[K, V]) Section(raw string) (section entry.Section, invalidatedAt int64) {
	return entry.Find(raw, t.config.Fingerprint)
}

// Open returns the valid value in a reply, or nil, and offers it to the local tier.
// shared says whether the item may have several readers.
func (t *Remote[K, V]) Open(ctx context.Context, q *Query[K, V], reply Reply, shared bool, now clock.Time) *Item[K, V] {
	d := t.decode(q, reply, shared, now)
	if d.check != nil {
		t.tracker.Check(ctx, q.ID.LeaveAt, d.check)
	}
	return t.admit(d, q.ID, now)
}

// decoded is the value in an entry, before its tags and parts have been checked.
type decoded[K comparable, V any] struct {
	item  *Item[K, V]    // nil if there is none
	check *changes.Value // nil if it has neither
	token FillToken
}

func (t *Remote[K, V]) decode(q *Query[K, V], reply Reply, shared bool, now clock.Time) decoded[K, V] {
	t.recent.add(len(reply.Entry))
	section, _ := entry.Find(reply.Entry, t.config.Fingerprint)
	content, whole := section.Content()
	if !section.Has(entry.Value|entry.Absent) || whole && !t.view.Valid(section.Stamp) {
		return decoded[K, V]{}
	}
	var it *Item[K, V]
	if whole {
		it = t.newItem(q.Key, section.Has(entry.Absent), &content, shared)
	}
	// A load that began in the future was timed by a clock that has since gone back.
	const clockSlack = 1000
	if it == nil || section.LoadedAt > t.clock.Latest(now)+clockSlack {
		t.CountUnreadable()
		return decoded[K, V]{}
	}
	it.Times = TimesOf(&section.Header, min(t.clock.Local(section.LoadedAt), now))
	it.FromStale = content.Stale
	if content.OldestPart != 0 {
		oldest := min(t.clock.Local(content.OldestPart), it.LoadedAt)
		certainAt := oldest.Add(-t.local.config.MaxLag) // a part may be a denial by a filter that lagged
		it.grow(len(content.Parts)).parts = &composition{deps.List(strings.Clone(string(content.Parts))), oldest, certainAt}
	}
	if section.Has(entry.Leased | entry.Failed) {
		it.nextRefresh.Store(int64(min(t.clock.Local(section.Until), now.Add(retryEvery))))
	}
	if it.extra == nil {
		return decoded[K, V]{item: it, token: reply.Token}
	}
	return decoded[K, V]{it, t.newCheck(it, section.Stamp, section.Stamp.Counter, it.LoadedAt), reply.Token}
}

// newItem returns nil on an error, whose text may quote the value.
func (t *Remote[K, V]) newItem(key K, absent bool, content *entry.Content, shared bool) *Item[K, V] {
	if absent {
		it := Absence[K, V](key)
		if content.Tags != "" {
			it.grow(len(content.Tags)).tags = entry.Tags(strings.Clone(string(content.Tags)))
		}
		return it
	}
	payload, err := content.PlainPayload()
	if err != nil {
		return nil
	}
	if t.local.Enabled() && !content.Compressed {
		payload = strings.Clone(payload) // the value's strings would keep the whole entry alive
	}
	it, err := t.values.NewItem(key, content.Tags, payload, shared)
	if err == nil && t.tagsOf != nil {
		err = addTags(it, t.tagsOf)
	}
	if err != nil {
		return nil
	}
	return it
}

// newCheck returns what the tracker needs to check an item, or nil if it has neither tags nor parts.
func (t *Remote[K, V]) newCheck(it *Item[K, V], stamp entry.Stamp, partsThrough uint64, loadedAt clock.Time) *changes.Value {
	if it.Tags() == "" && it.Parts() == "" {
		return nil
	}
	if !t.checked.Load() {
		t.checked.Store(true)
	}
	v := &changes.Value{
		Cache: t.config.Cache, Tags: it.Tags(), Parts: it.Parts(), LoadedAt: loadedAt, AtOnce: !t.local.Enabled(),
		Incarnation: stamp.Incarnation, TagsThrough: max(stamp.Counter, partsThrough), PartsThrough: partsThrough,
	}
	// The view applies a record before the tracker does, so the position is read first.
	position := t.tracker.Position()
	if t.view.Stamp().Counter <= v.TagsThrough { // no tag of this cache has changed since
		v.TagsThrough = max(v.TagsThrough, position)
	}
	return v
}

// admit returns an item that has been checked, if it is valid, and offers it to the local tier.
func (t *Remote[K, V]) admit(d decoded[K, V], id backend.Key, now clock.Time) *Item[K, V] {
	if d.item == nil || d.check != nil && d.check.Verdict != changes.Valid {
		return nil
	}
	t.local.Keep(d.item, d.check, id, d.token, now, clock.Never)
	return d.item
}

// Version changes after anything but a key's own invalidation that may make a value invalid.
func (t *Remote[K, V]) Version() uint64 {
	if t.checked.Load() {
		return t.view.Version() + t.tracker.Version()
	}
	return t.view.Version()
}
