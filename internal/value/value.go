// Package value holds what the data structures below it share. They know
// nothing of RESP, locks or keys: each works on a Cell, which is a key's value.
//
// A small collection is packed: its bytes lie in the key's own record, in a
// layout that only its package knows. A large one is an Object: a small header
// on the Go heap over bounded, pointer-free blocks in the arena.
package value

import (
	"hash/maphash"
	"math/rand/v2"

	"github.com/redstart-db/redstart/internal/config"
	"github.com/redstart-db/redstart/internal/storage/arena"
)

// Heap is the memory and the settings that the values of one server share.
type Heap struct {
	Arena *arena.Arena
	// Seed seeds every table, so a member has the same hash in all of them.
	Seed   maphash.Seed
	Random *rand.Rand
	// Config holds the encoding thresholds. It is replaced, never changed.
	Config *config.Config
	// Types holds the type of every value in the heap.
	Types *Types

	detached Detached
}

// NewHeap returns an empty heap with fresh seeds.
func NewHeap(c *config.Config) *Heap {
	memory := arena.New()
	memory.NoHugePages = c.DisableTHP
	return &Heap{
		Arena:  memory,
		Seed:   maphash.MakeSeed(),
		Random: rand.New(rand.NewPCG(rand.Uint64(), rand.Uint64())),
		Config: c,
	}
}

// Cell holds a value: packed bytes, an Object, or nothing.
//
// Only a real change may call Edit or the methods after it: they are what makes
// a command count as a write, for the journal, snapshots, WATCH and waiters.
type Cell interface {
	Heap() *Heap
	// Bytes returns a packed value, or nil. It is valid until the next change.
	Bytes() []byte
	// Object returns a large value, or nil.
	Object() Object
	// SubkeyExpiry returns the time set by SetSubkeyExpiry, or zero.
	SubkeyExpiry() int64

	// Edit must come before a change in place to Bytes or to the Object. It may
	// move the bytes, so call Bytes afterwards.
	Edit()
	// Splice replaces remove packed bytes at offset with insert undefined ones,
	// and returns the whole value. On an empty cell it creates the value.
	Splice(offset, remove, insert int) []byte
	// SetObject makes o the value, or with nil empty packed bytes for Splice to
	// fill. An Object that it replaces is freed.
	SetObject(o Object)
	// SetSubkeyExpiry schedules the module's ExpireSubkeys for after the given time, in Unix
	// milliseconds. Zero cancels.
	SetSubkeyExpiry(at int64)
	// Clear empties the cell, as a collection must with its last element.
	Clear()
}

// Object is a large value. It charges the arena for what it holds on the Go heap.
type Object interface {
	// Len returns the number of elements.
	Len() int
	// Memory returns all the bytes that the value takes, in constant time.
	Memory() int
	// Clone returns a copy that shares nothing.
	Clone() Object
	// Free releases about budget blocks, and reports whether none is left.
	// After the first call only Free and CaptureNext may be called. A capture
	// in progress still gets every element.
	Free(budget int) (done bool)
	// Defrag offers a few hundred blocks to Arena.Move, from cursor on. It returns
	// the next cursor, zero at the end. The value may change between calls.
	Defrag(cursor uint64) uint64
}

// Item is an element of a list, set, sorted set or hash, valid only during the
// call that passes it.
type Item struct {
	Member    []byte
	Value     []byte  // of a hash field
	Score     float64 // of a sorted set member
	ExpiresAt int64   // of a hash field, or zero
}

// Freezer is an Object that a snapshot can capture a little at a time, while
// writes continue.
type Freezer interface {
	// Freeze starts a capture: emit gets every present element once, as it is
	// now, from CaptureNext or from a write that is about to change it. A list
	// keeps its order.
	Freeze(emit func(*Item))
	// CaptureNext emits a few hundred elements, and reports whether all have
	// been emitted, as it does on every later call.
	CaptureNext() (done bool)
}

// BlockCounter is an Object that keeps many elements in one block, so that freeing
// it costs less than Len suggests.
type BlockCounter interface {
	BlockCount() int
}

// Prefetcher is an Object that can hide the cache misses of finding a member.
// The engine steps the probes of a batch of commands in turn before it runs
// them, and nothing changes between the steps.
type Prefetcher interface {
	// Prefetch starts the loads of one step, and reports whether there is another.
	Prefetch(p *Probe) (more bool)
}

// Probe is the state of one lookup that is being prefetched.
type Probe struct {
	Args   [][]byte // the whole command, not yet validated
	Member []byte
	Step   int // counts from zero

	// Hash, Ref and Note are the Prefetcher's, to keep between steps.
	Hash  uint64
	Ref   arena.Ref
	State [2]uint64
}
