package stream

import (
	"math"
	"strconv"
)

// ID identifies an entry: a time in Unix milliseconds and a sequence number.
type ID struct{ Ms, Seq uint64 }

// MaxID is the greatest ID. The minimum is the zero ID, which no entry has.
var MaxID = ID{math.MaxUint64, math.MaxUint64}

// MaxIDLength is the length of the longest ID as text.
const MaxIDLength = 41

// Less reports whether id comes before other.
func (id ID) Less(other ID) bool {
	return id.Ms < other.Ms || id.Ms == other.Ms && id.Seq < other.Seq
}

// Next returns the ID after id, unless it is the greatest.
func (id ID) Next() (next ID, ok bool) {
	if id.Seq == math.MaxUint64 {
		return ID{id.Ms + 1, 0}, id != MaxID
	}
	return ID{id.Ms, id.Seq + 1}, true
}

// Previous returns the ID before id, unless it is the minimum.
func (id ID) Previous() (previous ID, ok bool) {
	if id.Seq == 0 {
		return ID{id.Ms - 1, math.MaxUint64}, id != ID{}
	}
	return ID{id.Ms, id.Seq - 1}, true
}

// Append appends id as text.
func (id ID) Append(buf []byte) []byte {
	return strconv.AppendUint(append(strconv.AppendUint(buf, id.Ms, 10), '-'), id.Seq, 10)
}

func (id ID) String() string { return string(id.Append(nil)) }
