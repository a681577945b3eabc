package backend

import (
	"encoding/binary"
	"time"

	"github.com/seawall/seawall/internal/format/wire"
)

// The bounds of the log, which hold it to about 35 MB.
const (
	MaxRecords      = 16384
	MaxRecordHashes = 256
	MaxRecordAge    = 5 * time.Minute
)

// Kind says what a record announces.
type Kind byte

// The kinds of record. Readers pass over those that they do not know.
const (
	Keys  Kind = 'k' // these keys changed; also adds them to the filters
	Tags  Kind = 't' // these tags were invalidated; also stamps their cells
	Clear Kind = 'c' // also raises the floor and removes the filters
	Wake  Kind = 'w' // these keys' leases ended
)

// Change is one key, tag or clear on its way to the log.
type Change struct {
	Cache string
	Kind  Kind
	Key   Key // the entry to erase first, if it has a Name; for a tag, only the Hash

	// Tombstone, unless empty, takes the erased entry's place for the time Keep.
	Tombstone string
	Keep      time.Duration
}

// Receipt is the outcome of a Write.
type Receipt struct {
	Errs     []error // for each change
	Position uint64  // of the last record appended
	Now      uint64  // Redis's clock in microseconds, or zero
	Lost     bool    // as from Verify
	// Settings holds those of each cache that a record was appended for.
	Settings map[string]map[string]string
}

// Record is one element of the log. Its position is the time of its append in
// microseconds, made to increase. Since each names the one before it, a reader
// notices a trim, a flush and a rollback alike: the chain does not join.
type Record struct {
	Position    uint64
	Previous    uint64 // zero for the first
	Incarnation uint32 // of the control record, for Tags and Clear
	Kind        Kind   // zero in a record that only marks a position
	Origin      uint64 // the writing instance
	Cache       string
	Hashes      []uint64
}

// PackedRecord is a record yet to be appended, and the changes that it carries.
type PackedRecord struct {
	Record
	Changes []int // indexes
}

// Pack merges into few records the changes that have no error yet.
func Pack(origin uint64, changes []Change, errs []error) []*PackedRecord {
	type group struct {
		cache string
		kind  Kind
	}
	var records []*PackedRecord
	filling := map[group]*PackedRecord{}
	for i := range changes {
		if errs[i] != nil {
			continue
		}
		change := &changes[i]
		g := group{change.Cache, change.Kind}
		r := filling[g]
		if r == nil || len(r.Hashes) == MaxRecordHashes {
			r = &PackedRecord{Record: Record{Kind: g.kind, Origin: origin, Cache: g.cache}}
			filling[g] = r
			records = append(records, r)
		}
		if change.Kind != Clear {
			r.Hashes = append(r.Hashes, change.Key.Hash)
		}
		r.Changes = append(r.Changes, i)
	}
	return records
}

// recordLinkSize is the length of what the appending step puts before a
// record's body: the format, the previous position and the incarnation.
const recordLinkSize = 1 + 7 + 4

// Body encodes the part of a record that its writer knows.
func (r *Record) Body() []byte {
	body := make([]byte, 0, 10+len(r.Cache)+8*len(r.Hashes))
	body = append(body, byte(r.Kind))
	body = binary.BigEndian.AppendUint64(body, r.Origin)
	body = append(body, byte(len(r.Cache)))
	body = append(body, r.Cache...)
	for _, hash := range r.Hashes {
		body = binary.BigEndian.AppendUint64(body, hash)
	}
	return body
}

// ParseRecord decodes a stored record. One that cannot be read comes back with
// no Previous, so its reader sees a break and trusts nothing from before it.
func ParseRecord(position uint64, data string) Record {
	broken := Record{Position: position}
	if len(data) < recordLinkSize || data[0] != wire.Format {
		return broken
	}
	r := Record{Position: position, Previous: wire.Uint(data[1:8]), Incarnation: uint32(wire.Uint(data[8:12]))}
	body := data[recordLinkSize:]
	if body == "" {
		return r
	}
	if len(body) < 10 {
		return broken
	}
	nameEnd := 10 + int(body[9])
	if nameEnd > len(body) || (len(body)-nameEnd)%8 != 0 {
		return broken
	}
	r.Kind, r.Origin, r.Cache = Kind(body[0]), wire.Uint(body[1:9]), body[10:nameEnd]
	r.Hashes = make([]uint64, (len(body)-nameEnd)/8)
	for i := range r.Hashes {
		r.Hashes[i] = wire.Uint(body[nameEnd+8*i:][:8])
	}
	return r
}
