package journal

// A segment is a header followed by records, and then perhaps by zeros that were
// written ahead to make commits cheap. Integers are little-endian.
//
//	header   magic[8] version:4 first:8 salt:8 id[16] crc:4
//	record   length:8 index:8 term:8 durable:4 crc:4 sum:8 data[length]
//
// The record's crc covers its data. Its sum covers the 32 bytes before it and is
// seeded with the segment's random salt and the record's offset, so that neither
// a user's value nor a block of another file can be mistaken for a record.
//
// durable is how much of the segment had been synced when the record was written.
// It distinguishes corruption from a torn tail: see findLaterSync.
//
// A record whose length is all ones is a close record. It has no data and takes no index.
// Close writes one, whose durable field covers the last entries.

import (
	"crypto/rand"
	"encoding/binary"
	"encoding/hex"
	"errors"
	"fmt"
	"hash/crc32"
	"math"
	"strconv"
	"strings"

	"github.com/zeebo/xxh3"
)

const (
	// Directory is the subdirectory of a data directory that holds the segments.
	Directory = "journal"
	// GroupFile is the file in Directory that makes a data directory a group member's.
	GroupFile = "group.json"
	// Version is the version of new segments. Version 1 has the same layout, but no
	// entry with the header of effects.go, which its releases cannot decode.
	Version = 2

	magic             = "RDSTJRNL"
	segmentSuffix     = ".seg"
	segmentHeaderSize = 48
	recordHeaderSize  = 40
	closeRecordLength = math.MaxUint64
)

var (
	le         = binary.LittleEndian
	castagnoli = crc32.MakeTable(crc32.Castagnoli)
)

// ID names one history of entries. A snapshot records it beside its index, so
// that it is never continued by another journal's entries.
type ID [16]byte

// NewID returns a random ID.
func NewID() (id ID) {
	rand.Read(id[:])
	return id
}

// MarshalText returns the ID in hex.
func (id ID) MarshalText() ([]byte, error) { return hex.AppendEncode(nil, id[:]), nil }

// UnmarshalText reads the ID from hex.
func (id *ID) UnmarshalText(text []byte) error {
	b, err := hex.AppendDecode(nil, text)
	if err != nil || len(b) != len(id) {
		return fmt.Errorf("%q is not the ID of a journal", text)
	}
	*id = ID(b)
	return nil
}

// Checksum returns the CRC-32C of data.
func Checksum(data []byte) uint32 { return crc32.Checksum(data, castagnoli) }

func segmentName(first uint64) string { return fmt.Sprintf("%020d%s", first, segmentSuffix) }

func parseSegmentName(name string) (first uint64, ok bool) {
	first, err := strconv.ParseUint(strings.TrimSuffix(name, segmentSuffix), 10, 64)
	return first, err == nil && first > 0 && name == segmentName(first)
}

type segmentHeader struct {
	version uint32
	first   uint64
	salt    uint64
	id      ID
}

func (h segmentHeader) encode() []byte {
	b := le.AppendUint32([]byte(magic), h.version)
	b = le.AppendUint64(b, h.first)
	b = le.AppendUint64(b, h.salt)
	b = append(b, h.id[:]...)
	return le.AppendUint32(b, crc32.Checksum(b, castagnoli))
}

// ErrVersion reports a segment that only another release can read.
var ErrVersion = errors.New("unsupported journal version")

func decodeSegmentHeader(b []byte) (segmentHeader, error) {
	switch {
	case len(b) < segmentHeaderSize || string(b[:8]) != magic:
		return segmentHeader{}, errors.New("not a journal segment")
	case le.Uint32(b[44:]) != crc32.Checksum(b[:44], castagnoli):
		return segmentHeader{}, errors.New("wrong checksum in the segment header")
	case le.Uint32(b[8:]) < 1 || le.Uint32(b[8:]) > Version:
		return segmentHeader{}, fmt.Errorf("%w %d: this release reads versions 1 to %d", ErrVersion, le.Uint32(b[8:]), Version)
	}
	return segmentHeader{version: le.Uint32(b[8:]), first: le.Uint64(b[12:]), salt: le.Uint64(b[20:]), id: ID(b[28:44])}, nil
}

// record is a view of bytes that begin with a record header.
type record []byte

// appendRecord appends a header whose other fields are set by finish.
func appendRecord(b []byte, length, index, term uint64) []byte {
	var r [recordHeaderSize]byte
	le.PutUint64(r[0:], length)
	le.PutUint64(r[8:], index)
	le.PutUint64(r[16:], term)
	return append(b, r[:]...)
}

func (r record) isCloseRecord() bool { return le.Uint64(r) == closeRecordLength }
func (r record) index() uint64       { return le.Uint64(r[8:]) }
func (r record) term() uint64        { return le.Uint64(r[16:]) }
func (r record) durable() int64      { return int64(le.Uint32(r[24:])) }
func (r record) crc() uint32         { return le.Uint32(r[28:]) }

func (r record) length() uint64 {
	if r.isCloseRecord() {
		return 0
	}
	return le.Uint64(r)
}

func (r record) sum(salt uint64, offset int64) uint64 {
	return xxh3.HashSeed(r[:32], salt+uint64(offset))
}

func (r record) hasValidSum(salt uint64, offset int64) bool {
	return le.Uint64(r[32:]) == r.sum(salt, offset)
}

// finish completes the header for its offset in a segment. crc is that of the data.
func (r record) finish(salt uint64, offset, durable int64, crc uint32) {
	le.PutUint32(r[24:], uint32(min(durable, math.MaxUint32))) // A lower value is always safe.
	le.PutUint32(r[28:], crc)
	le.PutUint64(r[32:], r.sum(salt, offset))
}
