package main

import (
	"context"
	"fmt"

	"github.com/seawall/seawall/internal/backend"
	"github.com/seawall/seawall/internal/format/deps"
	"github.com/seawall/seawall/internal/format/entry"
	"github.com/seawall/seawall/internal/ops/fleet"
)

// dependency is something whose invalidation invalidates a value.
type dependency struct {
	Cache string
	Kind  string // key, tag, or all for everything in the cache
	Name  string `json:",omitempty"` // the start of a key, or the hash of a tag
}

func newDependency(cache string, s deps.Subject, label string) dependency {
	d := dependency{Cache: fleet.Quote(cache), Kind: "all"}
	switch s.Kind {
	case deps.Key:
		d.Kind, d.Name = "key", fleet.Quote(label)
		if len(label) == deps.MaxLabel {
			d.Name += "..."
		}
	case deps.Tag:
		d.Kind, d.Name = "tag", fmt.Sprintf("#%016x", s.Hash)
	}
	return d
}

func (d dependency) String() string {
	if d.Kind == "all" {
		return "everything in " + d.Cache
	}
	return fmt.Sprintf("%s %s of %s", d.Kind, d.Name, d.Cache)
}

// explain returns what a value depends on, and each reason why it is invalid.
func (a *assessor) explain(ctx context.Context, stamp entry.Stamp, content *entry.Content) (dependsOn []dependency, reasons []string, err error) {
	if stamp.Incarnation != a.view.Stamp().Incarnation {
		reasons = append(reasons, "Redis lost the cache's control record, which acts as a clear")
	} else if !a.view.Valid(stamp) {
		reasons = append(reasons, "the cache was cleared "+a.ago(a.view.Floor()))
	}

	var queries []backend.Query
	var asked []dependency // one for each subject
	ask := func(s deps.Subject, label string) {
		q := &queries[len(queries)-1]
		q.Subjects, asked = append(q.Subjects, s), append(asked, newDependency(q.Cache, s, label))
	}
	if content.Tags != "" {
		queries = append(queries, backend.Query{Cache: a.cache, Own: stamp})
	}
	for i := range content.Tags.Len() {
		ask(deps.Subject{Kind: deps.Tag, Hash: content.Tags.At(i)}, "")
	}
	for cache, group := range content.Parts.Groups() {
		queries = append(queries, backend.Query{Cache: cache})
		ask(deps.Subject{Kind: deps.Clear}, "")
		for s, label := range group.All() {
			ask(s, label)
		}
	}
	if queries == nil {
		return nil, reasons, nil
	}
	changes, err := backend.LookUpToHead(ctx, a.backend, backend.Lookup{Queries: queries})
	if err != nil {
		return nil, nil, err
	}

	for _, q := range queries {
		cleared := false // which the answers for the cache's keys show too
		for _, s := range q.Subjects {
			d, last := asked[0], changes.Last[0].Position
			asked, changes.Last = asked[1:], changes.Last[1:]
			switch {
			case last <= stamp.Counter || cleared:
			case s.Kind == deps.Clear:
				cleared = true
				reasons = append(reasons, fmt.Sprintf("%s was cleared, or Redis lost the record of its changes, %s", d.Cache, a.ago(last)))
			case s.Kind == deps.Any:
				reasons = append(reasons, fmt.Sprintf("something in %s was invalidated %s", d.Cache, a.ago(last)))
			default:
				reasons = append(reasons, fmt.Sprintf("%s was invalidated %s", d, a.ago(last)))
			}
			if s.Kind != deps.Clear {
				dependsOn = append(dependsOn, d)
			}
		}
	}
	return dependsOn, reasons, nil
}

// ago describes a log position, which is a time in microseconds.
func (a *assessor) ago(position uint64) string {
	return duration(seconds(a.now-int64(position/1000))) + " ago"
}
