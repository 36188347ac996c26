// Package snapshot moves data between a keyspace and the RDB format: it saves all
// of it as it was at one instant while writes continue, loads a file, and converts
// single values for DUMP and RESTORE.
//
// Whatever takes a keyspace or a key must be called under the lock that guards it.
package snapshot

// The format stores each value contiguously, but a large collection is captured a chunk at a
// time, by the scan or by whichever write reaches a chunk first. So a save has two stages. The
// first walks the keys, writing the small values and freezing the large. The second writes the
// large ones in turn. A chunk that a write forces out before its collection is being written
// goes to a spill file, and is copied from there at that point.

import (
	"context"

	"github.com/redstart-db/redstart/internal/cluster/slot"
	"github.com/redstart-db/redstart/internal/keyspace"
	"github.com/redstart-db/redstart/internal/storage/vfs"
	"github.com/redstart-db/redstart/internal/value"
)

// stepSize is about how many bytes of values one Step captures.
const stepSize = 64 << 10

// Options say where a snapshot goes and what it holds beside the keys.
type Options struct {
	FS   vfs.FS
	Name string
	// To, if not nil, is written in place of a file of that name, and is left open.
	To vfs.File
	// Slots, if not nil, limits the snapshot to them. It is then for sending, and so
	// is neither compressed nor synced.
	Slots *slot.Set
	// Aux are the file's metadata: names and values, alternating.
	Aux []string
	// ModuleState is the encoded records of the state outside keys.
	ModuleState []byte
	// Ready is called when the file is complete, without the lock. The file
	// replaces any old one only if Ready returns nil.
	Ready func() error
}

// Save is a snapshot in progress. Call Step until it is done, even after Cancel.
type Save struct {
	ks   *keyspace.Keyspace
	scan *keyspace.Capture
	out  *output

	values      value.Encoder
	segments    []segment
	db          int           // the database that the file has selected
	frozen      []*largeValue // waiting to be written, but for the first in the second stage
	spillTarget *largeValue   // whose bytes are being encoded, or nil for the file itself
	keys        int
	total       int
	ended       bool

	sentBytes int
}

// largeValue is a collection that is captured a chunk at a time.
type largeValue struct {
	db        int
	header    []byte // the encoding of all that precedes the elements
	next      func() (done bool)
	isCurrent bool
	spill     []extent // belongs to the output goroutine
}

// Begin starts a snapshot of the current data. The keyspace must have no other capture running.
func Begin(ks *keyspace.Keyspace, o Options) *Save {
	s := &Save{ks: ks, out: startOutput(o), db: -1}
	ks.SetSnapshot(s.advance)
	if o.Slots != nil {
		s.scan = ks.StartSlotCapture(*o.Slots, s.captureKey)
		return s
	}
	e := &s.values.Encoder
	e.Compress = ks.Heap.Config.RDBCompression
	for i := 0; i < len(o.Aux); i += 2 {
		e.Aux(o.Aux[i], o.Aux[i+1])
	}
	e.Buf = append(e.Buf, o.ModuleState...)
	for i := range ks.Databases() {
		if db := ks.DB(i); db.Stored() > 0 {
			s.selectDB(i)
			e.Size(db.Stored(), db.Expiring())
			s.total += db.Stored()
		}
	}
	s.scan = ks.StartCapture(s.captureKey)
	return s
}

// Progress returns how many keys have been captured, of how many.
func (s *Save) Progress() (keys, total int) { return s.keys, s.total }

// Cancel makes the save fail, unless it is already being published. It needs no lock.
func (s *Save) Cancel() { s.out.cancel(context.Canceled) }

// WaitForCapacity waits until the disk has caught up enough for another Step. Call it
// without the lock, which then is never held by the scan while it waits for the disk.
func (s *Save) WaitForCapacity() { s.out.waitForCapacity() }

// Wait returns the size of the file once it is durable under its name. It needs
// no lock.
func (s *Save) Wait() (size int64, err error) { return s.out.wait() }

// Step captures for some tens of microseconds, and reports whether all is captured.
func (s *Save) Step() (done bool) {
	switch {
	case s.ended:
	case s.scan != nil:
		if s.scan.Step(stepSize) {
			s.scan = nil
		}
	case len(s.frozen) > 0:
		s.stepLarge(s.frozen[0])
	default:
		s.ended = true
		s.ks.SetSnapshot(nil)
		s.send(true)
	}
	return s.ended
}

// advance captures about byteCount bytes, for a writer that has outrun the snapshot.
func (s *Save) advance(byteCount int) {
	const minStepBytes = 1 << 10 // the cost of a step that encodes little or nothing
	for byteCount > 0 && !s.ended {
		before := s.countCapturedBytes()
		s.Step()
		byteCount -= max(s.countCapturedBytes()-before, minStepBytes)
	}
}

// countCapturedBytes returns the size of the output so far, before compression.
func (s *Save) countCapturedBytes() int { return s.sentBytes + len(s.values.Buf) + s.values.SavedBytes }

// HasCapacity reports whether a Step would leave writers room in the output queue.
func (s *Save) HasCapacity() bool { return s.out.queued.Load() < writerQueueLimit/2 }

func (s *Save) stepLarge(l *largeValue) {
	if !l.isCurrent {
		l.isCurrent = true
		s.setDestination(nil)
		s.selectDB(l.db)
		s.values.Buf = append(s.values.Buf, l.header...)
		s.segments = append(s.segments, segment{end: len(s.values.Buf), followedBy: l})
	}
	if l.next() {
		s.frozen[0], s.frozen = nil, s.frozen[1:]
	}
}

func (s *Save) selectDB(db int) {
	if db != s.db {
		s.db = db
		s.values.Select(db)
	}
}

// captureKey captures a key, for the scan or for a write that is about to change it.
func (s *Save) captureKey(db int, k *keyspace.Key) {
	s.keys++
	if s.out.cancelled.Load() {
		return
	}
	s.setDestination(nil)
	if o := k.Object(); o != nil && o.Memory() > keyspace.MaxSmallObjectSize && k.Type().EncodeIncrementally != nil {
		s.freeze(db, k)
		return
	}
	s.selectDB(db)
	s.encodeKeyMetadata(k)
	k.Type().Encode(&s.values, k)
}

func (s *Save) encodeKeyMetadata(k *keyspace.Key) {
	s.values.KeyName = k.Name
	if expiresAt := k.ExpiresAt(); expiresAt != 0 {
		s.values.ExpireAt(expiresAt)
	}
	if s.ks.CountsFrequency() {
		s.values.Freq(k.Frequency())
	} else if s.ks.Evicts() {
		s.values.Idle(k.Idle())
	}
}

func (s *Save) freeze(db int, k *keyspace.Key) {
	l, e := &largeValue{db: db}, &s.values
	start := len(e.Buf)
	s.encodeKeyMetadata(k)
	l.next = k.Type().EncodeIncrementally(e, k, func() {
		if l.isCurrent {
			s.setDestination(nil)
		} else {
			s.setDestination(l)
		}
	})
	l.header, e.Buf = append(l.header, e.Buf[start:]...), e.Buf[:start]
	s.frozen = append(s.frozen, l)
}

// setDestination says where the bytes encoded next belong: in a collection's spill, or with
// nil in the file. It first hands a full buffer over.
func (s *Save) setDestination(to *largeValue) {
	if len(s.values.Buf) >= batchSize {
		s.send(false)
	}
	if to != s.spillTarget {
		s.endSegment()
		s.spillTarget = to
	}
}

func (s *Save) endSegment() {
	s.segments = append(s.segments, segment{end: len(s.values.Buf), spill: s.spillTarget})
}

func (s *Save) send(last bool) {
	s.endSegment()
	s.sentBytes += len(s.values.Buf)
	empty := s.out.swapBatch(batch{bytes: s.values.Buf, segments: s.segments, version: s.values.Version(), last: last})
	s.values.Buf, s.segments = empty.bytes, empty.segments
}
