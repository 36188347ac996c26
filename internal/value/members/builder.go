package members

import (
	"math"
	"sync"

	"github.com/redstart-db/redstart/internal/storage/arena"
	"github.com/redstart-db/redstart/internal/storage/table"
	"github.com/redstart-db/redstart/internal/value"
)

// Builder adds many members to a Table that nothing else uses yet. It makes their
// records first, so that the table is given its size once and its cache misses overlap.
type Builder struct {
	// Added, if not nil, is called by Finish for each new record, in order, but not for a duplicate.
	Added func(member []byte, score float64, ref arena.Ref)

	table         *Table
	chunks        []*stagedChunk
	stagedCount   int
	existingCount int  // how many of them the table had already
	hasTTL        bool // some have expiration times
}

type staged struct {
	hash uint64
	ref  arena.Ref
}

const stagedPerChunk = 1024

// stagedChunk is pooled, so that building a large value leaves no garbage of its size.
type stagedChunk [stagedPerChunk]staged

var stagedChunks = sync.Pool{New: func() any { return new(stagedChunk) }}

func (b *Builder) stagedAt(i int) *staged {
	return &b.chunks[uint(i)/stagedPerChunk][uint(i)%stagedPerChunk]
}

// Buildable is a large set, hash or sorted set.
type Buildable interface {
	// Build returns a builder for about count more members. The value may be used
	// again after Finish.
	Build(count int) *Builder
}

// Build implements Buildable.
func (t *Table) Build(count int) *Builder {
	b := &Builder{table: t, chunks: make([]*stagedChunk, 0, 1+(t.Len()+count)/stagedPerChunk), existingCount: t.Len()}
	if t.Len() == 0 {
		return b
	}
	t.index.Free(math.MaxInt, func(ref arena.Ref) {
		item := t.At(ref)
		b.stage(&item, ref)
	})
	t.newIndex()
	return b
}

// Add takes a member.
func (b *Builder) Add(item *value.Item) { b.stage(item, b.table.newRecord(item)) }

func (b *Builder) stage(item *value.Item, ref arena.Ref) {
	if b.stagedCount%stagedPerChunk == 0 {
		b.chunks = append(b.chunks, stagedChunks.Get().(*stagedChunk))
	}
	*b.stagedAt(b.stagedCount) = staged{b.table.index.Hash(item.Member), ref}
	b.stagedCount++
	b.hasTTL = b.hasTTL || item.ExpiresAt != 0
}

// Finish puts the records in the table. If a member came twice it reports false,
// and the value may only be freed.
func (b *Builder) Finish() (distinct bool) {
	const distance = 12
	t := b.table
	t.index.Reserve(b.stagedCount)
	for i := range b.stagedCount {
		s := b.stagedAt(i)
		if i+distance < b.stagedCount {
			t.index.PrefetchInsert(b.stagedAt(i + distance).hash)
		}
		if duplicate, _ := t.index.Find(s.hash, table.Key(t.arena, s.ref)); duplicate != 0 {
			t.release(s.ref)
			continue
		}
		if slot := t.index.Insert(s.hash, s.ref); b.hasTTL {
			t.index.ScheduleExpiration(s.hash, slot, t.At(s.ref).ExpiresAt)
		}
		if b.Added != nil && i >= b.existingCount {
			member, score := t.scored(s.ref)
			b.Added(member, score, s.ref)
		}
	}
	for _, chunk := range b.chunks {
		stagedChunks.Put(chunk)
	}
	b.chunks = nil
	return t.Len() == b.stagedCount
}
