package keyspace

import (
	"encoding/binary"

	"github.com/redstart-db/redstart/internal/storage/arena"
	"github.com/redstart-db/redstart/internal/storage/table"
	"github.com/redstart-db/redstart/internal/value"
)

// A key's record is, in order:
//
//	length, name    as package table requires
//	flags           1 byte
//	access          3 bytes: the LRU clock, or LFU minutes and count
//	expiresAt       8 bytes, with flagTTL; zero is none
//	subkeyExpiry    8 bytes, with flagSubkeyTTL; zero is none
//	kind            1 byte, if the kind in flags is value.Extension
//	length, value   packed bytes, or with flagObject a 4-byte handle
//
// A long value starts at the next multiple of pinnedAlignment after its length, so that it
// can stay where it is under another name.
//
// So a 16-byte name with a 32-byte value takes 54 bytes.
const (
	kindMask      = 1<<3 - 1
	flagTTL       = 1 << 3
	flagSubkeyTTL = 1 << 4
	flagObject    = 1 << 5
	flagRaw       = 1 << 6 // a string that was changed in place
	flagMark      = 1 << 7 // see Capture

	extensionCode = byte(value.Extension)

	accessMask = 1<<24 - 1
	handleSize = 4
)

// MaxValueSize is the longest packed value.
const MaxValueSize = 1<<32 - 1

// record is a view of what follows the name. That of a missing key is zero.
type record struct {
	meta  []byte
	value []byte
}

// metaSize returns the bytes from flags up to the value's length: 4, and 8 for each time,
// and 1 for an extension kind. A lookup takes fewer instructions than that sum.
func metaSize(flags byte) int {
	const sizes = "\x04\x04\x04\x04\x04\x04\x04\x05" + "\x0c\x0c\x0c\x0c\x0c\x0c\x0c\x0d" +
		"\x0c\x0c\x0c\x0c\x0c\x0c\x0c\x0d" + "\x14\x14\x14\x14\x14\x14\x14\x15"
	return int(sizes[flags&(kindMask|flagTTL|flagSubkeyTTL)])
}

// kindCode returns the bits of flags that stand for a kind.
func kindCode(kind value.Kind) byte { return byte(min(kind, value.Extension)) }

func (r *record) kind() value.Kind {
	if code := value.Kind(r.flags() & kindMask); code != value.Extension {
		return code
	}
	return value.Kind(r.meta[len(r.meta)-1])
}

// setKind completes a record whose flags hold kindCode(kind).
func (r *record) setKind(kind value.Kind) {
	if kind >= value.Extension {
		r.meta[len(r.meta)-1] = byte(kind)
	}
}

func (r *record) open(a *arena.Arena, ref arena.Ref, name []byte) {
	offset := table.KeySize(name)
	rest := a.From(ref, offset)
	size := metaSize(rest[0])
	r.meta = rest[:size:size]
	if n := int(rest[size]); table.LengthSize(n) == 1 {
		r.value = rest[size+1:][:n:n]
	} else {
		n = len(table.Field(a, ref, offset+size))
		r.value = a.At(ref, valueStart(offset+size, n), n)
	}
}

// valueStart returns the offset of a value, given that of its length.
func valueStart(offset, length int) int {
	offset += table.LengthSize(length)
	if length >= minPinnedSize {
		return (offset + pinnedAlignment - 1) &^ (pinnedAlignment - 1)
	}
	return offset
}

// recordAt returns a view that is valid until the next call.
func (ks *Keyspace) recordAt(ref arena.Ref) *record {
	ks.peeked.open(ks.arena, ref, table.Key(ks.arena, ref))
	return &ks.peeked
}

func (r *record) flags() byte {
	if len(r.meta) == 0 {
		return 0
	}
	return r.meta[0]
}

func (r *record) access() uint32 { return binary.LittleEndian.Uint32(r.meta) >> 8 }

func (r *record) setHead(flags byte, access uint32) {
	binary.LittleEndian.PutUint32(r.meta, access<<8|uint32(flags))
}

// timeField returns the bytes of the key's or the sub-keys' expiration time, which must be there.
func (r *record) timeField(flag byte) []byte {
	if flag == flagTTL {
		return r.meta[4:]
	}
	return r.meta[4+r.meta[0]&flagTTL:]
}

func (r *record) time(flag byte) int64 {
	if r.flags()&flag == 0 {
		return 0
	}
	return int64(binary.LittleEndian.Uint64(r.timeField(flag)))
}

func (r *record) setTime(flag byte, at int64) {
	if r.flags()&flag != 0 {
		binary.LittleEndian.PutUint64(r.timeField(flag), uint64(at))
	}
}

// due returns the earlier of the key's and the sub-keys' expiration times, or zero.
func (r *record) due() int64 {
	expiresAt, subkeyExpiry := r.time(flagTTL), r.time(flagSubkeyTTL)
	if expiresAt == 0 || subkeyExpiry == 0 {
		return expiresAt + subkeyExpiry
	}
	return min(expiresAt, subkeyExpiry)
}

func (ks *Keyspace) dueOf(ref arena.Ref) int64 { return ks.recordAt(ref).due() }

func (ks *Keyspace) objectIn(r *record) value.Object {
	if r.flags()&flagObject == 0 {
		return nil
	}
	return ks.objects.byHandle[binary.LittleEndian.Uint32(r.value)]
}

// objects lets records refer to Go values by number.
type objects struct {
	byHandle    []value.Object
	freeHandles []uint32
	live        int
}

func (o *objects) add(object value.Object, handle []byte) {
	id := uint32(len(o.byHandle))
	if last := len(o.freeHandles) - 1; last >= 0 {
		id, o.freeHandles = o.freeHandles[last], o.freeHandles[:last]
	} else {
		o.byHandle = append(o.byHandle, nil)
	}
	o.byHandle[id] = object
	o.live++
	binary.LittleEndian.PutUint32(handle, id)
}

func (o *objects) remove(handle []byte) value.Object {
	id := binary.LittleEndian.Uint32(handle)
	object := o.byHandle[id]
	o.byHandle[id] = nil
	o.freeHandles = append(o.freeHandles, id)
	o.live--
	return object
}

// reshape gives the key a record with the given flags, and its value spliced.
// It keeps the kind and times that the flags have room for.
func (k *Key) reshape(flags byte, offset, remove, insert int) {
	length := len(k.value) - remove + insert
	if length >= minSizeWithTTLField {
		flags |= flagTTL
	}
	flags = flags&^flagMark | k.partition.mark
	if insert != remove || flags != k.flags() || k.isPinned() {
		k.rewrite(flags, offset, remove, insert)
	}
}

func (k *Key) rewrite(flags byte, offset, remove, insert int) {
	ks, old := k.db.ks, &k.record
	length := len(old.value) - remove + insert
	expiresAt, subkeyExpiry := old.time(flagTTL), old.time(flagSubkeyTTL)
	kind := value.None
	if flags&kindMask == extensionCode {
		kind = old.kind()
	}
	access := ks.initialAccess()
	if k.ref != 0 {
		access = old.access()
	}
	nameSize := table.KeySize(k.Name)
	start := valueStart(nameSize+metaSize(flags), length)
	size, ref := start+length, k.ref
	if ref == 0 || !canReuseBlock(ks.arena.Cap(ref), size) || k.isPinned() {
		capacity := size
		if offset > minSizeWithHeadroom && insert > remove {
			capacity += size / 4
		}
		if offset > minSizeWithHeadroom && ks.arena.Grow(ref, capacity) {
			// Copying hundreds of megabytes to append a few would stall every client.
			old.open(ks.arena, ref, k.Name)
		} else {
			ref, _ = table.NewRecord(ks.arena, k.Name, capacity-nameSize)
		}
	}
	block := ks.arena.Bytes(ref, size)
	value := block[start:]
	if offset > 0 || remove < len(old.value) {
		oldStart := valueStart(nameSize+len(old.meta), len(old.value))
		head, tail := old.value[:offset], old.value[offset+remove:]
		// Within one block, the order keeps each part from overwriting the other.
		if start > oldStart {
			copy(value[offset+insert:], tail)
			copy(value, head)
		} else {
			copy(value, head)
			copy(value[offset+insert:], tail)
		}
	}
	k.initView(block[nameSize:], flags, value)
	k.setHead(flags, access)
	k.setTime(flagTTL, expiresAt)
	k.setTime(flagSubkeyTTL, subkeyExpiry)
	k.setKind(kind)
	k.linkRecord(ref)
}

// initView points the view at what follows a name, and writes the value's length there.
func (r *record) initView(rest []byte, flags byte, value []byte) {
	table.PutLength(rest[metaSize(flags):], len(value))
	r.meta, r.value = rest[:metaSize(flags)], value
}

// isPinned reports whether a reply is being sent from the value, which must then stay as it is.
func (k *Key) isPinned() bool { return len(k.value) >= minPinnedSize && k.db.ks.arena.Pinned(k.ref) }

// takeRecord gives the record of a long value to a missing key, if the new name
// leaves the value in place, and reports whether it did.
func (k *Key) takeRecord(source *Key) bool {
	ks, old, ref := k.db.ks, source.record, source.ref
	start := valueStart(table.KeySize(k.Name)+len(old.meta), len(old.value))
	if k.ref != 0 || len(old.value) < minPinnedSize || start != valueStart(table.KeySize(source.Name)+len(old.meta), len(old.value)) {
		return false
	}
	flags, kind, access, expiresAt, subkeyExpiry := old.flags(), old.kind(), old.access(), old.time(flagTTL), old.time(flagSubkeyTTL)
	source.detach()
	k.refresh()
	rest := table.PutLength(ks.arena.Bytes(ref, start), len(k.Name))
	k.initView(rest[copy(rest, k.Name):], flags, old.value)
	k.setHead(flags&^flagMark|k.partition.mark, access)
	k.setTime(flagTTL, expiresAt)
	k.setTime(flagSubkeyTTL, subkeyExpiry)
	k.setKind(kind)
	k.linkRecord(ref)
	k.countTTL(expiresAt, 1)
	k.db.schedule(k.Hash, k.slot, k.due())
	ks.observer.Created(k)
	return true
}

const (
	// minSizeWithTTLField is the length from which a record always has room for a
	// expiration time, so that setting one never moves a long value.
	minSizeWithTTLField = 1024
	// minPinnedSize is the length from which a value is pinned for replies, and not copied
	// to be renamed.
	minPinnedSize   = arena.MinPinSize
	pinnedAlignment = 256
	// minSizeWithHeadroom is the length from which size classes are too close together
	// to make repeated appends cheap.
	minSizeWithHeadroom = 128 << 10
)

// canReuseBlock reports whether a block may stay in use for a record of the given size.
func canReuseBlock(capacity, size int) bool { return size <= capacity && capacity <= size+size/3+4 }

func (k *Key) linkRecord(ref arena.Ref) {
	ks := k.db.ks
	switch {
	case k.ref == 0:
		if ks.clustered && k.partition.Len() >= maxPartitionKeys && k.partition.width > 1 {
			k.db.split(k.partition)
			k.partition = k.db.partitionOf(k.Hash)
		}
		k.slot = k.partition.Insert(k.Hash, ref)
		k.db.count(k.Hash, 1)
	case k.ref != ref:
		k.partition.Replace(k.Hash, k.slot, ref)
		ks.arena.Free(k.ref)
	}
	ks.version++
	k.ref, k.version = ref, ks.version
}
