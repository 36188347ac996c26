package members

import (
	"reflect"

	"github.com/redstart-db/redstart/internal/storage/arena"
	"github.com/redstart-db/redstart/internal/storage/table"
	"github.com/redstart-db/redstart/internal/value"
)

// Table is a large value: one record for each entry, in a hash table. It is a
// value.Object, Freezer and Prefetcher, and accounts for all that it holds.
// Whoever changes a Table in a cell calls Edit on the cell first.
type Table struct {
	index  *table.Table
	heap   *value.Heap
	arena  *arena.Arena
	layout Layout
	memory int // of the records and the headers; zero once freed
}

var headerSize = int(reflect.TypeFor[Table]().Size() + reflect.TypeFor[table.Table]().Size())

// Position is where a member is, or would go. It is valid until the next change.
type Position struct {
	Ref  arena.Ref // the member's record, or zero if it is absent
	hash uint64
	slot table.Slot
}

// NewTable returns an empty table. Its layout is Bare, Scored or Timed.
func NewTable(h *value.Heap, layout Layout) *Table {
	t := &Table{heap: h, arena: h.Arena, layout: layout, memory: headerSize}
	t.newIndex()
	h.Arena.Charge(headerSize)
	return t
}

func (t *Table) newIndex() {
	t.index = table.New(t.arena, t.heap.Seed, func(ref arena.Ref) int64 { return t.At(ref).ExpiresAt })
}

// Len implements value.Object.
func (t *Table) Len() int { return t.index.Len() }

// Memory implements value.Object.
func (t *Table) Memory() int { return t.memory + t.index.Memory() }

// At returns the entry in a record.
func (t *Table) At(ref arena.Ref) (item value.Item) {
	item.Member = table.Key(t.arena, ref)
	switch offset := table.KeySize(item.Member); t.layout {
	case Scored:
		item.Score = scoreOf(t.arena.At(ref, offset, scoreSize))
	case Timed:
		item.Value = table.Field(t.arena, ref, offset)
		item.ExpiresAt = decodeExpiresAt(table.Field(t.arena, ref, offset+table.KeySize(item.Value)))
	}
	return item
}

// Find looks a member up.
func (t *Table) Find(member []byte) Position {
	hash := t.index.Hash(member)
	ref, slot := t.index.Find(hash, member)
	return Position{ref, hash, slot}
}

// Put stores item at the position that Find gave for its member, and returns its
// record, which is the same one if the entry's size is. As an exception, item
// may hold bytes of the entry that it replaces.
func (t *Table) Put(p Position, item value.Item) arena.Ref {
	if p.Ref != 0 {
		if old, size := t.At(p.Ref), t.layout.Size(&item); t.layout.Size(&old) == size {
			t.index.BeforeChange(p.hash)
			t.layout.put(t.arena.Bytes(p.Ref, size), &item)
			t.index.ScheduleExpiration(p.hash, p.slot, item.ExpiresAt)
			return p.Ref
		}
	}
	ref := t.newRecord(&item)
	if p.Ref == 0 {
		p.slot = t.index.Insert(p.hash, ref)
	} else {
		t.index.Replace(p.hash, p.slot, ref)
		t.release(p.Ref)
	}
	t.index.ScheduleExpiration(p.hash, p.slot, item.ExpiresAt)
	return ref
}

func (t *Table) newRecord(item *value.Item) arena.Ref {
	size := t.layout.Size(item)
	ref := t.arena.Alloc(size)
	t.memory += arena.CapacityFor(size)
	t.layout.put(t.arena.Bytes(ref, size), item)
	return ref
}

// Add stores an item whose member the table lacks, and returns its record.
func (t *Table) Add(item value.Item) arena.Ref {
	return t.Put(Position{hash: t.index.Hash(item.Member)}, item)
}

// Delete removes the member that Find found.
func (t *Table) Delete(p Position) {
	t.index.Delete(p.hash, p.slot)
	t.release(p.Ref)
}

// DeleteFrom is Delete for the table that c holds. It clears c with the last member.
func (t *Table) DeleteFrom(c value.Cell, p Position) {
	if t.Len() == 1 {
		c.Clear()
		return
	}
	c.Edit()
	t.Delete(p)
}

func (t *Table) release(ref arena.Ref) {
	t.memory -= t.arena.Cap(ref)
	t.arena.Free(ref)
}

// All yields every entry, for use with range. The table must not change meanwhile.
func (t *Table) All(yield func(value.Item) bool) {
	t.index.All(func(ref arena.Ref) bool {
		// As in Run.All, At would be twice as slow.
		switch t.layout { //nolint:exhaustive // The other is Timed.
		case Bare:
			return yield(value.Item{Member: table.Key(t.arena, ref)})
		case Scored:
			member, score := t.scored(ref)
			return yield(value.Item{Member: member, Score: score})
		}
		field := table.Key(t.arena, ref)
		offset := table.KeySize(field)
		text := table.Field(t.arena, ref, offset)
		return yield(value.Item{Member: field, Value: text, ExpiresAt: decodeExpiresAt(table.Field(t.arena, ref, offset+table.KeySize(text)))})
	})
}

// scored is Run.Scored for a record.
func (t *Table) scored(ref arena.Ref) (member []byte, score float64) {
	member = table.Key(t.arena, ref)
	if t.layout == Bare {
		return member, 1
	}
	return member, scoreOf(t.arena.At(ref, table.KeySize(member), scoreSize))
}

func (t *Table) each(visit Visit) (completed bool) {
	completed = true
	t.index.All(func(ref arena.Ref) bool {
		completed = visit(t.scored(ref))
		return completed
	})
	return completed
}

// Random returns a record, each with the same probability.
func (t *Table) Random() arena.Ref { return t.index.Random(t.heap.Random) }

// Index returns the hash table, for reading it and for sweeping its expiration times.
func (t *Table) Index() *table.Table { return t.index }

// Clone implements value.Object.
func (t *Table) Clone() value.Object {
	clone := NewTable(t.heap, t.layout)
	clone.memory = t.memory
	clone.index.CopyFrom(t.index)
	return clone
}

// Free implements value.Object.
func (t *Table) Free(budget int) (done bool) {
	done = t.index.Free(budget, t.arena.Free)
	if done && t.memory != 0 {
		t.arena.Charge(-headerSize)
		t.memory = 0
	}
	return done
}

// Defrag implements value.Object.
func (t *Table) Defrag(cursor uint64) uint64 { return t.index.Defrag(cursor, nil) }

// Freeze implements value.Freezer.
func (t *Table) Freeze(emit func(*value.Item)) {
	var item value.Item
	t.index.BeginCapture(func(ref arena.Ref) {
		item = t.At(ref)
		emit(&item)
	})
}

// CaptureNext implements value.Freezer.
func (t *Table) CaptureNext() (done bool) { return t.index.CaptureNext() }

// PrefetchEach starts to load every step'th of the first few members named.
func (t *Table) PrefetchEach(names [][]byte, step int) {
	const maxMemberLen = 256 // of a member that is cheaper to hash twice than to wait for
	var hashes [32]uint64
	n := 0
	for i := 0; i < len(names) && n < len(hashes) && len(names[i]) <= maxMemberLen; i, n = i+step, n+1 {
		hashes[n] = t.index.Hash(names[i])
		t.index.PrefetchBucket(hashes[n])
	}
	for _, hash := range hashes[:n] {
		t.index.PrefetchRecord(hash)
	}
}

// Prefetch implements value.Prefetcher. It leaves the likely record in p.Ref.
func (t *Table) Prefetch(p *value.Probe) (more bool) {
	if p.Step == 0 {
		p.Hash = t.index.Hash(p.Member)
		t.index.PrefetchBucket(p.Hash)
		return true
	}
	p.Ref = t.index.PrefetchRecord(p.Hash)
	return false
}
