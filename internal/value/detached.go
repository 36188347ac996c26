package value

import (
	"math"
	"slices"

	"github.com/redstart-db/redstart/internal/storage/buffer"
)

// Detached is a Cell under no key, for a result that is being built. Its owner
// either stores it under a key or calls Clear.
type Detached struct {
	heap         *Heap
	packed       []byte
	spare        []byte // the memory of an earlier packed value
	object       Object
	subkeyExpiry int64
}

// maxReusedBytes is the most memory that a cell keeps for its next packed value.
const maxReusedBytes = 64 << 10

// NewDetached returns an empty cell.
func NewDetached(h *Heap) *Detached { return &Detached{heap: h} }

// Detached returns the heap's own detached cell, for a result that is stored or cleared
// before the next call. It allocates nothing.
func (h *Heap) Detached() *Detached {
	h.detached.heap = h
	return &h.detached
}

// Heap implements Cell.
func (d *Detached) Heap() *Heap { return d.heap }

// Bytes implements Cell.
func (d *Detached) Bytes() []byte { return d.packed }

// Object implements Cell.
func (d *Detached) Object() Object { return d.object }

// SubkeyExpiry implements Cell.
func (d *Detached) SubkeyExpiry() int64 { return d.subkeyExpiry }

// Edit implements Cell. A detached value has no observer.
func (d *Detached) Edit() {}

// Splice implements Cell.
func (d *Detached) Splice(offset, remove, insert int) []byte {
	old := d.packed
	if old == nil {
		old, d.spare = d.spare, nil
	}
	size := len(old) - remove + insert
	if size > max(cap(old), maxReusedBytes) {
		d.packed = buffer.Larger(old, size-len(old))[:size]
	} else {
		d.packed = slices.Grow(old, max(size-len(old), 0))[:size]
	}
	copy(d.packed[offset+insert:], old[offset+remove:])
	return d.packed
}

// SetObject implements Cell.
func (d *Detached) SetObject(o Object) {
	if d.object != nil {
		d.object.Free(math.MaxInt)
	}
	d.dropPacked()
	d.object = o
}

func (d *Detached) dropPacked() {
	if d.packed != nil && cap(d.packed) <= maxReusedBytes {
		d.spare = d.packed[:0]
	}
	d.packed = nil
}

// SetSubkeyExpiry implements Cell.
func (d *Detached) SetSubkeyExpiry(at int64) { d.subkeyExpiry = at }

// Clear implements Cell.
func (d *Detached) Clear() {
	d.SetObject(nil)
	d.subkeyExpiry = 0
}

// Recycle says that the bytes which Take returned are no longer needed.
func (*Detached) Recycle(packed []byte) {
	if cap(packed) > maxReusedBytes {
		buffer.Put(packed)
	}
}

// Take empties the cell and returns what it held. The bytes are valid until the
// cell is used again.
func (d *Detached) Take() (packed []byte, o Object, subkeyExpiry int64) {
	packed, o, subkeyExpiry = d.packed, d.object, d.subkeyExpiry
	d.dropPacked()
	d.object, d.subkeyExpiry = nil, 0
	return packed, o, subkeyExpiry
}
