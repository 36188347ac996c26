package arena

import "sync/atomic"

// MinPinSize is the capacity of the smallest block that may be pinned. Copying a
// shorter one costs about as much.
const MinPinSize = 16 << 10

// Pin keeps a block's memory in place for a reader on another goroutine. The
// block may be freed meanwhile; its owner must not write to what is being read.
// Close invalidates every pin, so the readers must have stopped by then.
type Pin struct {
	table      *pinTable
	ref        Ref
	next       *Pin
	isReleased atomic.Bool // kept by the checking build only
}

type pinTable struct {
	blocks   map[Ref]pinState
	released atomic.Pointer[Pin] // a stack
}

type pinState struct {
	pinCount int
	freed    bool
}

// Pin pins a block of MinPinSize bytes or more.
func (a *Arena) Pin(ref Ref) *Pin {
	block := a.pins.blocks[ref]
	block.pinCount++
	a.pins.blocks[ref] = block
	return &Pin{table: a.pins, ref: ref}
}

// Unpin releases the pin. Any goroutine may call it, once.
func (l *Pin) Unpin() {
	if checking && l.isReleased.Swap(true) {
		panic("arena: a pin was released twice")
	}
	for {
		if l.next = l.table.released.Load(); l.table.released.CompareAndSwap(l.next, l) {
			return
		}
	}
}

// Pinned reports whether a block has a pin whose release CollectPins has not processed.
func (a *Arena) Pinned(ref Ref) bool { return a.pins.blocks[ref].pinCount > 0 }

// CollectPins processes the released pins, and finishes freeing
// the blocks that waited for them.
func (a *Arena) CollectPins() {
	if a.pins.released.Load() == nil {
		return
	}
	for l := a.pins.released.Swap(nil); l != nil; l = l.next {
		block := a.pins.blocks[l.ref]
		block.pinCount--
		if block.pinCount > 0 {
			a.pins.blocks[l.ref] = block
			continue
		}
		delete(a.pins.blocks, l.ref)
		if block.freed {
			a.FreeRetained(l.ref)
		}
	}
}
