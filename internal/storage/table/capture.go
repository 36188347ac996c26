package table

import (
	"math/bits"

	"github.com/redstart-db/redstart/internal/storage/arena"
)

// capture is a copy of the table as it was at BeginCapture, taken a segment at a time
// by CaptureNext, or a bucket at a time by the first change to reach it.
type capture struct {
	emit   func(arena.Ref)
	epoch  uint32
	cursor uint64
}

// BeginCapture starts a capture. emit gets each record now in the table exactly once,
// as it is now, in no particular order. The last capture must be complete.
func (t *Table) BeginCapture(emit func(arena.Ref)) {
	t.capture = capture{emit: emit, epoch: t.capture.epoch + 1}
}

// CaptureNext emits up to a segment of records, and reports whether the
// capture is complete.
func (t *Table) CaptureNext() (done bool) {
	c := &t.capture
	if c.emit != nil && t.count > 0 {
		t.captureAt(uint32(c.cursor))
		if c.cursor = t.segmentAt(uint32(c.cursor)).end(uint32(c.cursor)); c.cursor < positions {
			return false
		}
	}
	c.emit = nil
	return true
}

// BeforeChange must precede any change to the bytes of the record with this hash.
// Insert, Replace and Delete call it themselves.
func (t *Table) BeforeChange(hash uint64) {
	if t.capture.emit != nil {
		t.captureAround(t.position(hash))
	}
}

// captureAround captures the buckets that a record lies in, or would be put in.
// Capturing whole segments would make a batch of random writes take tens of
// milliseconds.
func (t *Table) captureAround(position uint32) {
	s := t.uncaptured(position)
	for i, left := s.home(position), len(s.buckets); s.pending != 0 && left > 0; i, left = s.nextBucket(i), left-1 {
		b := &s.buckets[i]
		if s.pending&(1<<i) != 0 {
			b.prefetch(t.arena)
			t.captureBucket(s, i)
		}
		if b.overflowCount() == 0 && b.match(0) != 0 {
			break
		}
	}
}

// captureAt captures what is left of the segment over position.
func (t *Table) captureAt(position uint32) {
	if t.capture.emit == nil {
		return
	}
	for s, i := t.uncaptured(position), 0; s.pending != 0; i++ {
		s.prefetchAhead(t.arena, i)
		if s.pending&(1<<i) != 0 {
			t.captureBucket(s, i)
		}
	}
}

// uncaptured returns the segment over position, with pending up to date.
func (t *Table) uncaptured(position uint32) *segment {
	s := t.segmentAt(position)
	if s.epoch != t.capture.epoch {
		s.epoch, s.pending = t.capture.epoch, 1<<len(s.buckets)-1
	}
	return s
}

func (t *Table) captureBucket(s *segment, i int) {
	s.pending &^= 1 << i
	b := &s.buckets[i]
	for m := b.occupied(); m != 0; m &= m - 1 {
		t.capture.emit(b.ref(bits.TrailingZeros(m)))
	}
}
