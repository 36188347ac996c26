package journal

// The data of a server's entry is its effects: RESP commands that start in database 0.
// In format 2 they follow a header, which Raft replicates with them:
//
//	effectsMark:1 commitTime:8 markersSize:uvarint markers commands
//
// A marker is a uvarint: its distance in bytes of commands from the marker before it,
// times four, plus its kind. The commands of format 1 have no header. The first byte
// tells the two apart, so a segment of either version may hold both.

import (
	"encoding/binary"
	"errors"
	"fmt"
	"iter"
	"math"
	"slices"

	"github.com/redstart-db/redstart/internal/network/resp"
)

const (
	// ConfChangeMark begins the data of an entry that holds a Raft configuration change and
	// no effects.
	ConfChangeMark = 0
	effectsMark    = 2

	markerKindBits = 2
)

// IsConfChange reports whether data begins with ConfChangeMark.
func IsConfChange(data []byte) bool { return len(data) > 0 && data[0] == ConfChangeMark }

// MarkerKind is what a Marker says about the commands that follow it.
type MarkerKind uint8

// The kinds of marker. Their values are stored.
const (
	// TransactionBegin and TransactionEnd enclose the effects of a transaction, a script
	// or a command, if it has more than one.
	TransactionBegin MarkerKind = iota
	TransactionEnd
	// Expired and Evicted give the Cause of the next effect.
	Expired
	Evicted
)

// Marker annotates a byte offset in an entry's commands.
type Marker struct {
	Offset int
	Kind   MarkerKind
}

// AppendEffectsHeader appends the header for commands that were committed at commitTime,
// in Unix microseconds. markers must be in the order of their offsets.
func AppendEffectsHeader(b []byte, commitTime int64, markers []Marker) []byte {
	b = le.AppendUint64(append(b, effectsMark), uint64(commitTime))
	start, offset := len(b), 0
	for _, m := range markers {
		b, offset = binary.AppendUvarint(b, uint64(m.Offset-offset)<<markerKindBits|uint64(m.Kind)), m.Offset
	}
	var size [binary.MaxVarintLen64]byte
	return slices.Insert(b, start, binary.AppendUvarint(size[:0], uint64(len(b)-start))...)
}

// Effects is the decoded data of an entry, and refers to that data.
type Effects struct {
	// CommitTime is in Unix microseconds, and never less than that of an earlier entry.
	// It is zero for an entry of format 1, or without effects.
	CommitTime int64
	Commands   []byte
	markers    []byte
	hasHeader  bool
}

var errEffectsHeader = errors.New("the entry has a malformed header")

// DecodeEffects decodes the data of an entry of either format.
func DecodeEffects(data []byte) (Effects, error) {
	const fixedSize = 1 + 8
	switch {
	case len(data) == 0 || IsConfChange(data):
		return Effects{}, nil
	case data[0] != effectsMark:
		return Effects{Commands: data}, nil
	case len(data) < fixedSize:
		return Effects{}, errEffectsHeader
	}
	size, n := binary.Uvarint(data[fixedSize:])
	if n <= 0 || size > uint64(len(data)-fixedSize-n) {
		return Effects{}, errEffectsHeader
	}
	rest := data[fixedSize+n:]
	return Effects{CommitTime: int64(le.Uint64(data[1:])), Commands: rest[size:], markers: rest[:size], hasHeader: true}, nil
}

// Cause is why an effect happened.
type Cause uint8

// The causes. An effect of format 1 counts as a client's.
const (
	ByClient Cause = iota
	ByExpiry
	ByEviction
)

// Effect is one command of an entry, other than SELECT.
type Effect struct {
	Args   [][]byte // valid until the next iteration
	Raw    []byte   // Args in RESP; with an error, all that could not be decoded
	Offset int      // of Raw in Effects.Commands
	DB     int
	Cause  Cause
	// IsFirst and IsLast are the bounds of its transaction, script or command. An entry
	// of format 1 counts as one transaction.
	IsFirst, IsLast bool
}

// All yields the effects in order. An error ends the iteration.
func (e Effects) All() iter.Seq2[Effect, error] {
	return func(yield func(Effect, error) bool) {
		parser, markers := resp.Parser{MaxBulk: math.MaxInt64}, markerDecoder{rest: e.markers, inTransaction: !e.hasHeader}
		effect := Effect{IsFirst: true}
		for end := 0; end < len(e.Commands); {
			var size int
			effect.Offset, effect.Raw = end, e.Commands[end:]
			effect.Args, size, _ = parser.Parse(effect.Raw, effect.Args[:0]) // An error leaves no arguments.
			end += size
			if len(effect.Args) == 0 || !markers.advance(effect.Offset, false) {
				yield(effect, fmt.Errorf("the last %d bytes of the entry are malformed", len(effect.Raw)))
				return
			}
			if db, ok := parseSelect(effect.Args); ok {
				effect.DB = db
				continue
			}
			effect.Raw, effect.Cause, markers.cause = effect.Raw[:size:size], markers.cause, ByClient
			markers.advance(end, true) // An invalid marker is reported with the next command.
			effect.IsLast = !markers.inTransaction || end == len(e.Commands)
			if !yield(effect, nil) {
				return
			}
			effect.IsFirst = effect.IsLast
		}
	}
}

func parseSelect(args [][]byte) (db int, ok bool) {
	if len(args) != 2 || !resp.Is(args[0], "select") {
		return 0, false
	}
	n, ok := resp.ParseInt(args[1])
	return int(n), ok && n >= 0
}

// markerDecoder is the state that the markers up to offset have produced.
type markerDecoder struct {
	rest          []byte
	offset        int
	inTransaction bool
	cause         Cause
}

// advance applies the markers at offset; with onlyEnd, just a leading TransactionEnd. It
// reports false for a marker that is malformed or lies before offset, within a command.
func (d *markerDecoder) advance(offset int, onlyEnd bool) bool {
	for len(d.rest) > 0 {
		value, n := binary.Uvarint(d.rest)
		distance, kind := value>>markerKindBits, MarkerKind(value&(1<<markerKindBits-1))
		if n <= 0 || distance < uint64(offset-d.offset) {
			return false
		}
		if distance > uint64(offset-d.offset) || onlyEnd && kind != TransactionEnd {
			break
		}
		d.rest, d.offset = d.rest[n:], offset
		switch kind {
		case TransactionBegin, TransactionEnd:
			d.inTransaction = kind == TransactionBegin
		case Expired:
			d.cause = ByExpiry
		case Evicted:
			d.cause = ByEviction
		}
	}
	return true
}
