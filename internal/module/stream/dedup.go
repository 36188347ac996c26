package stream

import (
	"hash/maphash"
	"math"

	"github.com/redstart-db/redstart/internal/storage/arena"
)

// Window bounds the idempotency records that a stream keeps for each producer.
type Window struct {
	Seconds int32 // counted from the time in the entry's ID
	Size    int32
}

// IdempotencyStats counts the idempotent additions since a stream was created.
type IdempotencyStats struct{ Recorded, Duplicates int64 }

// dedup maps a producer's idempotent ID for a message to the entry's ID.
//
// Producers and messages take serial numbers from one counter. A producer is the record at
// (its serial, 0), and its messages follow at (its serial, theirs), the oldest first. A
// producer has at least one message.
type dedup struct {
	IdempotencyStats
	records             index[dedupRecord]
	byName              index[ID]     // (hash of the name, serial) to a key in records
	nondeterministicTip index[uint64] // (the entry's time, serial) to a message's producer
	serial              uint64
	producers           int
}

type dedupRecord struct {
	name     arena.Ref
	length   uint32
	messages uint32 // of a producer
	entry    ID     // of a message
}

func (n *dedupRecord) blockRef() *arena.Ref { return &n.name }

func (n *dedupRecord) text(m *allocator) []byte { return m.heap.Arena.Bytes(n.name, int(n.length)) }

// nameKey returns the key in byName of the record with a key and a name.
func nameKey(m *allocator, key ID, name []byte) ID {
	hash := maphash.Bytes(m.heap.Seed, name)
	if key.Seq == 0 {
		return ID{hash, key.Ms}
	}
	return ID{hash + key.Ms, key.Seq}
}

// find returns the key of a producer's message, or for producer zero of a
// producer. It is zero if there is none.
func (d *dedup) find(m *allocator, producer uint64, name []byte) (key ID) {
	hash := maphash.Bytes(m.heap.Seed, name) + producer
	d.byName.ascend(m, ID{hash, 0}, func(r *record[ID]) bool {
		if r.key.Ms != hash {
			return false
		}
		inScope := r.value.Seq == 0 && producer == 0 || r.value.Seq != 0 && r.value.Ms == producer
		if inScope && string(d.records.get(m, r.value).text(m)) == string(name) {
			key = r.value
		}
		return key == ID{}
	})
	return key
}

func (d *dedup) findMessage(m *allocator, producer, message []byte) (key ID) {
	if key = d.find(m, 0, producer); key == (ID{}) {
		return key
	}
	return d.find(m, key.Ms, message)
}

func (d *dedup) addRecord(m *allocator, key ID, name []byte, entry ID) {
	d.records.put(m, key, dedupRecord{name: m.store(name, len(name)), length: uint32(len(name)), entry: entry})
	d.byName.put(m, nameKey(m, key, name), key)
}

func (d *dedup) removeRecord(m *allocator, key ID) (entry ID) {
	n, _ := d.records.remove(m, key)
	d.byName.remove(m, nameKey(m, key, n.text(m)))
	m.release(n.name)
	return n.entry
}

func (d *dedup) removeMessage(m *allocator, message ID) {
	d.nondeterministicTip.remove(m, ID{d.removeRecord(m, message).Ms, message.Seq})
	producer := d.records.edit(m, ID{message.Ms, 0})
	producer.messages--
	if producer.messages == 0 {
		d.removeRecord(m, ID{message.Ms, 0})
		d.producers--
	}
}

func (d *dedup) free(m *allocator, budget int) int {
	return d.nondeterministicTip.free(m, d.byName.free(m, d.records.free(m, budget)))
}

// Window returns the stream's window.
func (s *Stream) Window() Window { return s.window }

// SetWindow changes the window and deletes every idempotency record.
func (s *Stream) SetWindow(w Window) {
	s.window = w
	if s.dedup != nil {
		s.dedup.free(&s.allocator, math.MaxInt)
		s.dedup.producers = 0
	}
}

// IdempotencyStats returns the counts of idempotent additions.
func (s *Stream) IdempotencyStats() IdempotencyStats {
	if s.dedup == nil {
		return IdempotencyStats{}
	}
	return s.dedup.IdempotencyStats
}

// SetIdempotencyStats replaces the counts of idempotent additions.
func (s *Stream) SetIdempotencyStats(t IdempotencyStats) {
	if t != s.IdempotencyStats() {
		s.ensureDedup().IdempotencyStats = t
	}
}

func (s *Stream) ensureDedup() *dedup {
	if s.dedup == nil {
		s.dedup = new(dedup)
		s.charge(sizeOf[dedup]())
	}
	return s.dedup
}

// isExpired reports whether an entry's time is outside the window.
func (s *Stream) isExpired(ms uint64, now int64) bool {
	cutoff := now - 1000*int64(s.window.Seconds)
	return cutoff >= 0 && ms <= uint64(cutoff)
}

// FindMessage returns the entry ID of a producer's message, if it is within the window.
func (s *Stream) FindMessage(producer, message []byte, now int64) (entry ID, found bool) {
	if s.dedup != nil {
		if key := s.dedup.findMessage(&s.allocator, producer, message); key != (ID{}) {
			entry = s.dedup.records.get(&s.allocator, key).entry
			return entry, !s.isExpired(entry.Ms, now)
		}
	}
	return entry, false
}

// RecordMessage records the entry ID of a producer's message, replacing any earlier record of
// it. Beyond the window's size, the producer's oldest record is deleted.
func (s *Stream) RecordMessage(producer, message []byte, entry ID) {
	m, d := &s.allocator, s.ensureDedup()
	if old := d.findMessage(m, producer, message); old != (ID{}) {
		d.removeMessage(m, old)
	}
	d.serial++
	owner := d.find(m, 0, producer)
	if owner == (ID{}) {
		owner = ID{d.serial, 0}
		d.addRecord(m, owner, producer, ID{})
		d.producers++
		d.serial++
	}
	d.addRecord(m, ID{owner.Ms, d.serial}, message, entry)
	d.nondeterministicTip.put(m, ID{entry.Ms, d.serial}, owner.Ms)
	d.Recorded++
	n := d.records.edit(m, owner)
	n.messages++
	if n.messages > uint32(s.window.Size) {
		d.removeMessage(m, d.records.ceiling(m, ID{owner.Ms, 1}).key)
	}
}

// ExpireMessages deletes up to limit records that are outside the window.
func (s *Stream) ExpireMessages(now int64, limit int) {
	for d := s.dedup; d != nil && d.nondeterministicTip.count > 0 && limit > 0; limit-- {
		oldest := d.nondeterministicTip.first(&s.allocator)
		if !s.isExpired(oldest.key.Ms, now) {
			return
		}
		d.removeMessage(&s.allocator, ID{oldest.value, oldest.key.Seq})
	}
}

// Tracked returns how many producers and messages are within the window. For
// time zero, it counts all that Messages yields.
func (s *Stream) Tracked(now int64) (producers, messages int) {
	m, d := &s.allocator, s.dedup
	if d == nil {
		return 0, 0
	}
	producers, messages = d.producers, d.nondeterministicTip.count
	expiredCounts := map[uint64]uint32{}
	d.nondeterministicTip.ascend(m, ID{}, func(r *record[uint64]) bool {
		if !s.isExpired(r.key.Ms, now) {
			return false
		}
		messages--
		expiredCounts[r.value]++
		if expiredCounts[r.value] == d.records.get(m, ID{r.value, 0}).messages {
			producers--
		}
		return true
	})
	return producers, messages
}

// Message is a record made by RecordMessage, valid until the stream changes.
type Message struct {
	Producer, Name []byte
	Entry          ID
	// Index counts from zero to Of, the number of the producer's messages.
	Index, Of int
}

// Messages yields the records, each producer's together and the oldest first.
func (s *Stream) Messages(yield func(Message) bool) {
	if s.dedup == nil {
		return
	}
	var message Message
	s.dedup.records.ascend(&s.allocator, ID{}, func(r *record[dedupRecord]) bool {
		if r.key.Seq == 0 {
			message = Message{Producer: r.value.text(&s.allocator), Index: -1, Of: int(r.value.messages)}
			return true
		}
		message.Name, message.Entry = r.value.text(&s.allocator), r.value.entry
		message.Index++
		return yield(message)
	})
}

// NextExpiry returns when the oldest record expires, or zero if there is none.
func (s *Stream) NextExpiry() int64 {
	if s.dedup == nil || s.dedup.nondeterministicTip.count == 0 {
		return 0
	}
	const farFuture = 1 << 62
	return int64(min(s.dedup.nondeterministicTip.first(&s.allocator).key.Ms, farFuture)) + 1000*int64(s.window.Seconds)
}
