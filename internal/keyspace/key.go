package keyspace

import (
	"github.com/redstart-db/redstart/internal/storage/arena"
	"github.com/redstart-db/redstart/internal/storage/table"
	"github.com/redstart-db/redstart/internal/value"
)

// Key is a handle on a name in a database, whether or not the key exists. It is
// the value.Cell of the key's value. Any number of handles may be open on one
// name: each sees the others' changes.
type Key struct {
	Name []byte
	Hash uint64

	db        *DB
	partition *partition
	version   uint64
	ref       arena.Ref
	slot      table.Slot
	record
	hidden bool // missing only because it may not be deleted
	usage
}

// usage is what has been done through a handle.
type usage struct {
	expectedKind value.Kind
	changed      bool
	emptied      bool
}

// Open points k at a name, which must outlive it and must not alias the arena,
// and expires the key if it is due.
func (db *DB) Open(k *Key, name []byte, hash uint64) { db.OpenAt(k, name, hash, new(Hint)) }

// OpenAt is Open for a key that may have been prefetched.
func (db *DB) OpenAt(k *Key, name []byte, hash uint64, h *Hint) {
	k.Name, k.Hash, k.db = name, hash, db
	k.usage = usage{}
	ks := db.ks
	k.version, k.hidden, k.partition = ks.version, false, db.partitionOf(hash)
	k.ref, k.slot = k.partition.FindAt(h, hash, name)
	if k.ref == 0 {
		k.record = record{}
		return
	}
	k.open(ks.arena, k.ref, name)
	if k.meta[0]&flagTTL != 0 && ks.Expired(k.time(flagTTL)) {
		k.expire()
	}
}

// find looks the key up again, and keeps what the handle knows of its own use.
func (k *Key) find() {
	usage := k.usage
	k.db.Open(k, k.Name, k.Hash)
	k.usage = usage
}

func (k *Key) expire() {
	if ks := k.db.ks; ks.Expiry == ExpiryDeletes && !ks.locked.Has(SlotOf(k.Hash)) {
		k.drop(false)
	} else {
		k.ref, k.record, k.hidden = 0, record{}, true
	}
}

// view points k at a record, for reading only.
func (db *DB) view(k *Key, p *partition, ref arena.Ref) {
	k.partition = p
	k.Name, k.db, k.version, k.ref = table.Key(db.ks.arena, ref), db, db.ks.version, ref
	k.open(db.ks.arena, ref, k.Name)
}

func (k *Key) refresh() {
	if k.version != k.db.ks.version {
		k.find()
	}
}

// DB returns the key's database.
func (k *Key) DB() *DB { return k.db }

// Heap implements value.Cell.
func (k *Key) Heap() *value.Heap { return k.db.ks.Heap }

// Exists reports whether the key has a value.
func (k *Key) Exists() bool {
	k.refresh()
	return k.ref != 0
}

// Kind returns the kind of the value, or None.
func (k *Key) Kind() value.Kind {
	k.refresh()
	return k.kind()
}

// Type returns the type of the value. That of a missing key has only a Name.
func (k *Key) Type() *value.Type { return k.Heap().Types.OfKind(k.Kind()) }

// Expect reports whether the key is missing or of the given kind, which is then
// the kind that Splice and SetObject create.
func (k *Key) Expect(kind value.Kind) bool {
	k.expectedKind = kind
	actual := k.Kind()
	return actual == kind || actual == value.None
}

// Bytes returns a string or a packed collection, or nil. It is valid until the
// next change to the key.
func (k *Key) Bytes() []byte {
	k.refresh()
	if k.flags()&flagObject != 0 {
		return nil
	}
	return k.value
}

// Object implements value.Cell.
func (k *Key) Object() value.Object {
	k.refresh()
	return k.db.ks.objectIn(&k.record)
}

// ExpiresAt returns when the key expires, in Unix milliseconds, or zero.
func (k *Key) ExpiresAt() int64 {
	k.refresh()
	return k.time(flagTTL)
}

// SubkeyExpiry implements value.Cell.
func (k *Key) SubkeyExpiry() int64 {
	k.refresh()
	return k.time(flagSubkeyTTL)
}

// Raw reports whether MarkRaw was called since the value was last replaced.
func (k *Key) Raw() bool {
	k.refresh()
	return k.flags()&flagRaw != 0
}

// Memory returns the bytes that an existing key takes: its record, its value
// and its share of the table.
func (k *Key) Memory() int {
	object := k.Object()
	size := k.db.ks.arena.Cap(k.ref) + min(k.partition.Memory()/max(k.partition.Len(), 1), 16)
	if object != nil {
		size += object.Memory()
	}
	return size
}

// Emptied reports, once, whether Clear removed the key.
func (k *Key) Emptied() bool {
	emptied := k.emptied
	k.emptied = false
	return emptied
}

// Hidden reports whether a key that was just opened is missing only because of
// ExpiryHides.
func (k *Key) Hidden() bool { return k.hidden }

// DropHidden expires a hidden key after all.
func (k *Key) DropHidden() {
	ks := k.db.ks
	mode := ks.Expiry
	ks.Expiry = ExpiryOff
	k.find()
	ks.Expiry = mode
	if ks.Expired(k.ExpiresAt()) {
		k.drop(false)
	}
}

// Pin keeps a long string's Bytes unchanged, even if the key is changed or deleted. The value
// must be of arena.MinPinSize bytes or more.
func (k *Key) Pin() *arena.Pin {
	k.refresh()
	return k.db.ks.arena.Pin(k.ref)
}

// Edit implements value.Cell. A pinned value is first copied.
func (k *Key) Edit() {
	k.beginChange()
	if k.isPinned() {
		k.rewrite(k.flags(), 0, 0, 0)
	}
}

// beginChange precedes every change.
func (k *Key) beginChange() {
	k.refresh()
	ks := k.db.ks
	if k.hidden {
		k.DropHidden()
	}
	if k.changed {
		return
	}
	k.changed = true
	if k.ref != 0 {
		k.captureBeforeChange()
		if ks.policy.order == byModification {
			k.setHead(k.flags(), ks.access)
		}
	}
	ks.observer.Changing(k)
}

// Splice implements value.Cell.
func (k *Key) Splice(offset, remove, insert int) []byte {
	k.beginChange()
	if k.ref == 0 {
		k.reshape(kindCode(k.expectedKind), 0, 0, insert)
		k.setKind(k.expectedKind)
		k.db.ks.observer.Created(k)
	} else {
		k.reshape(k.flags(), offset, remove, insert)
	}
	return k.value
}

// MarkRaw notes that an existing string was changed in place, which OBJECT
// ENCODING reports, or with false that it was rewritten whole.
func (k *Key) MarkRaw(raw bool) {
	k.refresh()
	if raw {
		k.meta[0] |= flagRaw
	} else {
		k.meta[0] &^= flagRaw
	}
}

// SetObject implements value.Cell.
func (k *Key) SetObject(o value.Object) {
	k.beginChange()
	flags, created := k.flags(), k.ref == 0
	if created {
		flags = kindCode(k.expectedKind)
	}
	k.db.ks.releaseValue(&k.record)
	if o == nil {
		k.reshape(flags&^flagObject, 0, len(k.value), 0)
	} else {
		k.reshape(flags|flagObject, 0, len(k.value), handleSize)
		k.db.ks.objects.add(o, k.value)
	}
	if created {
		k.setKind(k.expectedKind)
		k.db.ks.observer.Created(k)
	}
}

// SetExpiresAt makes an existing key expire after the given time, or with zero
// never.
func (k *Key) SetExpiresAt(at int64) {
	k.beginChange()
	k.countTTL(k.time(flagTTL), -1)
	k.countTTL(at, 1)
	k.schedule(flagTTL, at)
}

// SetSubkeyExpiry implements value.Cell. It does not count as a change.
func (k *Key) SetSubkeyExpiry(at int64) {
	if k.Exists() {
		k.captureBeforeChange()
		k.schedule(flagSubkeyTTL, at)
	}
}

func (k *Key) countTTL(expiresAt int64, sign int) {
	k.db.countTTL(expiresAt, sign)
	k.partition.countTTL(expiresAt, sign)
}

func (k *Key) schedule(flag byte, at int64) {
	if at != 0 && k.flags()&flag == 0 {
		k.reshape(k.flags()|flag, 0, 0, 0)
	}
	k.setTime(flag, at)
	k.db.schedule(k.Hash, k.slot, at)
}

// Reset replaces whatever the key holds with n undefined packed bytes, which it
// returns, and the given expiration time, zero for none.
func (k *Key) Reset(kind value.Kind, n int, expiresAt int64) []byte {
	return k.reset(kind, 0, n, expiresAt)
}

func (k *Key) reset(kind value.Kind, flags byte, n int, expiresAt int64) []byte {
	k.beginChange()
	ks, old := k.db.ks, k.kind()
	if k.flags()&(flagObject|flagTTL|flagSubkeyTTL) != 0 {
		ks.releaseValue(&k.record)
		k.countTTL(k.time(flagTTL), -1)
		k.setTime(flagTTL, 0)
	}
	if expiresAt != 0 {
		flags |= flagTTL
	}
	k.reshape(flags|kindCode(kind), 0, len(k.value), n)
	k.setKind(kind)
	if expiresAt != 0 {
		k.countTTL(expiresAt, 1)
		k.schedule(flagTTL, expiresAt)
	}
	if old == value.None {
		ks.observer.Created(k)
	} else {
		ks.observer.Replaced(k, old)
	}
	return k.value
}

// SetString replaces whatever the key holds with a string and an expiration time.
func (k *Key) SetString(text []byte, expiresAt int64) {
	copy(k.reset(value.String, 0, len(text), expiresAt), text)
}

// Store replaces whatever the key holds with the value of from, which is left
// empty, and an expiration time.
func (k *Key) Store(kind value.Kind, from *value.Detached, expiresAt int64) {
	packed, object, subkeyExpiry := from.Take()
	k.store(kind, 0, packed, object, expiresAt, subkeyExpiry)
	from.Recycle(packed)
}

func (k *Key) store(kind value.Kind, flags byte, packed []byte, object value.Object, expiresAt, subkeyExpiry int64) {
	if object != nil {
		k.db.ks.objects.add(object, k.reset(kind, flags|flagObject, handleSize, expiresAt))
	} else {
		copy(k.reset(kind, flags, len(packed), expiresAt), packed)
	}
	k.schedule(flagSubkeyTTL, subkeyExpiry)
}

// CopyFrom replaces whatever the key holds with a copy of another, existing
// key's value and expiration time.
func (k *Key) CopyFrom(source *Key) {
	object := source.Object()
	if object != nil {
		object = object.Clone()
	}
	k.store(source.kind(), source.flags()&flagRaw, source.value, object, source.ExpiresAt(), source.SubkeyExpiry())
}

// MoveFrom is CopyFrom, and deletes the source. A large value is not copied.
func (k *Key) MoveFrom(source *Key) {
	source.beginChange()
	k.beginChange()
	if source.Exists() && k.takeRecord(source) {
		return
	}
	k.store(source.kind(), source.flags()&flagRaw, source.value, source.Object(), source.ExpiresAt(), source.SubkeyExpiry())
	if source.Object() != nil {
		k.db.ks.objects.remove(source.value)
	}
	k.setHead(k.flags(), source.access())
	source.unlink()
}

// Delete removes the key, and reports whether it existed.
func (k *Key) Delete() bool {
	if !k.Exists() {
		return false
	}
	k.beginChange()
	k.db.ks.releaseValue(&k.record)
	k.unlink()
	return true
}

// Clear implements value.Cell.
func (k *Key) Clear() { k.emptied = k.Delete() }

// drop removes a key that no command asked to remove.
func (k *Key) drop(evicted bool) {
	k.captureBeforeChange()
	k.db.ks.releaseValue(&k.record)
	k.unlink()
	k.db.ks.observer.Dropped(k, evicted)
}

func (k *Key) unlink() {
	ref := k.ref
	k.detach()
	k.db.ks.arena.Free(ref)
}

// detach takes the key's record out of its table.
func (k *Key) detach() {
	ks := k.db.ks
	k.countTTL(k.time(flagTTL), -1)
	k.partition.Delete(k.Hash, k.slot)
	k.db.count(k.Hash, -1)
	ks.version++
	k.ref, k.record, k.version = 0, record{}, ks.version
}

// releaseValue frees the record's Object, if it has one: now if it is small.
func (ks *Keyspace) releaseValue(r *record) {
	if r.flags()&flagObject == 0 {
		return
	}
	const maxBlocks = 64
	object := ks.objects.remove(r.value)
	blockCount := object.Len()
	if counter, ok := object.(value.BlockCounter); ok {
		blockCount = counter.BlockCount()
	}
	if blockCount > maxBlocks || !object.Free(maxBlocks) {
		ks.garbage = append(ks.garbage, object)
	}
}
