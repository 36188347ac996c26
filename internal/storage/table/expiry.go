package table

import (
	"math"
	"math/bits"

	"github.com/redstart-db/redstart/internal/storage/arena"
)

// Expiration times need no index of their own. Each bucket keeps 24 bits that tell,
// rounded down to 32 ms from its segment's base, when its first record expires;
// each segment, and the table, keep the earliest time below them. A summary may
// be too early, which costs a scan of the bucket, but never too late.

// Never is the next expiration of a table without expiration times.
const Never = math.MaxInt64

const (
	summaryShift = 5
	maxSummary   = 1<<24 - 1
	rebaseAfter  = maxSummary << summaryShift / 2 // about three days
)

type expiry struct {
	expiresAt          func(arena.Ref) int64
	minExpiration      int64
	cursor             uint64 // where the current sweep continues
	sweptMinExpiration int64  // the earliest time in the segments that it has passed
}

// summary is zero for a bucket without expiration times.
func (b *bucket) summary() uint32 { return b.meta >> 8 }

func (b *bucket) setSummary(summary uint32) { b.meta = summary<<8 | uint32(b.overflowCount()) }

func (s *segment) recordExpiration(b *bucket, expiresAt int64) {
	summary := 1 + uint32(min((max(expiresAt, s.base)-s.base)>>summaryShift, maxSummary-1))
	if b.summary() == 0 || summary < b.summary() {
		b.setSummary(summary)
	}
	s.minExpiration = min(s.minExpiration, expiresAt)
}

// ScheduleExpiration tells the table that the record in slot has a new expiration time, in
// milliseconds. Zero, like a postponed expiration time, need not be reported.
func (t *Table) ScheduleExpiration(hash uint64, slot Slot, expiresAt int64) {
	if expiresAt != 0 {
		t.segmentAt(t.position(hash)).recordExpiration(slot.bucket, expiresAt)
		t.expiry.minExpiration = min(t.expiry.minExpiration, expiresAt)
		t.expiry.sweptMinExpiration = min(t.expiry.sweptMinExpiration, expiresAt)
	}
}

// NextExpiration returns a time that no expiration time is before, or Never.
func (t *Table) NextExpiration() int64 { return t.expiry.minExpiration }

// Sweep appends to found the records of one segment whose expiration time is before now,
// and reports whether the sweep has further to go. The table forgets their expiration
// times: the caller must delete each, or call ScheduleExpiration again.
func (t *Table) Sweep(now int64, found []arena.Ref) (_ []arena.Ref, more bool) {
	e := &t.expiry
	if e.minExpiration >= now {
		return found, false
	}
	for t.count > 0 && e.cursor < positions {
		s := t.segmentAt(uint32(e.cursor))
		e.cursor = s.end(uint32(e.cursor))
		due := s.minExpiration < now
		if due {
			found = t.sweepSegment(s, now, found)
		}
		e.sweptMinExpiration = min(e.sweptMinExpiration, s.minExpiration)
		if due {
			return found, true
		}
	}
	e.minExpiration, e.sweptMinExpiration, e.cursor = e.sweptMinExpiration, Never, 0
	return found, e.minExpiration < now
}

func (t *Table) sweepSegment(s *segment, now int64, found []arena.Ref) []arena.Ref {
	rebase := now < s.base || now-s.base > rebaseAfter
	if rebase {
		s.base = now
	}
	s.minExpiration = Never
	var examine uint64
	for i := range s.buckets {
		b := &s.buckets[i]
		if b.summary() == 0 {
			continue
		}
		if due := s.base + int64(b.summary()-1)<<summaryShift; due > now && !rebase {
			s.minExpiration = min(s.minExpiration, due)
			continue
		}
		examine |= 1 << i
		b.prefetch(t.arena)
	}
	for ; examine != 0; examine &= examine - 1 {
		b := &s.buckets[bits.TrailingZeros64(examine)]
		b.setSummary(0)
		for m := b.occupied(); m != 0; m &= m - 1 {
			ref := b.ref(bits.TrailingZeros(m))
			switch expiresAt := t.expiry.expiresAt(ref); {
			case expiresAt == 0:
			case expiresAt < now:
				found = append(found, ref)
			default:
				s.recordExpiration(b, expiresAt)
			}
		}
	}
	return found
}
