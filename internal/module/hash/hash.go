// Package hash is Redis's hash, with an optional TTL for each field. A small hash is a packed
// run and a large one is a hash table. A hash changes encoding at Redis's thresholds, and
// never back. One that is small except for a long value, such as a job or a session, stays a
// run, with a mark that makes it report "hashtable".
//
// The data structure has no clock: a field exists until it is deleted, and the caller must
// hide it once it has expired.
//
// Invariants:
//   - A run is in order of insertion, except that, as in Redis, the fields with
//     expiration times come first, soonest first.
//   - The cell's SubkeyExpiry is set if any field has a TTL, and no field expires before it.
package hash

import (
	"github.com/redstart-db/redstart/internal/value"
	"github.com/redstart-db/redstart/internal/value/members"
)

// KeepTTL, as the expiresAt of Set, leaves the field's expiration time unchanged.
const KeepTTL = -1

// Of returns the view of a cell that holds a hash or nothing.
func Of(c value.Cell) members.View { return members.ViewOf(c) }

// Encoding returns the name that OBJECT ENCODING gives.
func Encoding(c value.Cell) string {
	switch {
	case c.Object() != nil || members.Run(c.Bytes()).Marked():
		return "hashtable"
	case members.Run(c.Bytes()).Layout() == members.Timed:
		return "listpackex"
	}
	return "listpack"
}

// Get returns a field. Its bytes are valid until the hash changes.
func Get(c value.Cell, field []byte) (item value.Item, found bool) {
	if t, ok := c.Object().(*members.Table); ok {
		if ref := t.Find(field).Ref; ref != 0 {
			return t.At(ref), true
		}
		return item, false
	}
	r := members.Run(c.Bytes())
	offset := r.Find(field)
	if offset != 0 {
		item, _ = r.At(offset)
	}
	return item, offset != 0
}

// Set sets a field's value and expiresAt, which is zero for none, KeepTTL, or at most
// members.MaxExpiresAt. It reports whether the field is new.
func Set(c value.Cell, field, text []byte, expiresAt int64) (added bool) {
	item := value.Item{Member: field, Value: text, ExpiresAt: expiresAt}
	t, large := c.Object().(*members.Table)
	if !large {
		r := members.Run(c.Bytes())
		offset := r.Find(field)
		if fits, needsMark := fitsRun(c, &item, offset == 0); fits {
			setInRun(c, offset, item)
			if needsMark {
				members.Run(c.Bytes()).Mark()
			}
			return offset == 0
		}
		t = convertToTable(c)
	}
	position := t.Find(field)
	if expiresAt == KeepTTL {
		item.ExpiresAt = 0
		if position.Ref != 0 {
			item.ExpiresAt = t.At(position.Ref).ExpiresAt
		}
	}
	c.Edit()
	t.Put(position, item)
	value.AdvanceSubkeyExpiry(c, expiresAt)
	return position.Ref == 0
}

// The limits of a marked run, within which a search or a move is as quick as a table.
const (
	maxMarkedFields = 32
	maxMarkedBytes  = 2048
)

// fitsRun reports whether the hash can stay a run with item, and whether the run
// must then be marked.
func fitsRun(c value.Cell, item *value.Item, isNew bool) (fits, needsMark bool) {
	config, r := c.Heap().Config, members.Run(c.Bytes())
	count, size := r.Len(), len(r)+len(item.Member)+len(item.Value)
	if isNew {
		count++
	}
	needsMark = r.Marked() || max(len(item.Member), len(item.Value)) > config.HashMaxListpackValue
	if needsMark && (count > maxMarkedFields || size > maxMarkedBytes) {
		return false, needsMark
	}
	return count <= config.HashMaxListpackEntries && members.Fits(count, size), needsMark
}

// setInRun stores item, whose field is at offset, or absent if that is zero.
func setInRun(c value.Cell, offset int, item value.Item) {
	keepTTL := item.ExpiresAt == KeepTTL
	item.ExpiresAt = max(item.ExpiresAt, 0)
	if offset == 0 {
		insertEntry(c, item, item.ExpiresAt)
		return
	}
	old, _ := members.Run(c.Bytes()).At(offset)
	if keepTTL || old.ExpiresAt == 0 && item.ExpiresAt == 0 {
		item.ExpiresAt = old.ExpiresAt
		members.Replace(c, offset, item)
	} else {
		moveEntry(c, offset, item)
	}
}

func convertToTable(c value.Cell) *members.Table {
	t := members.NewTable(c.Heap(), members.Timed)
	for item := range members.Run(c.Bytes()).All {
		t.Add(item)
	}
	c.SetObject(t)
	return t
}

// Reserve prepares a hash for count calls of Set or Load, at least one. If count exceeds the
// packed limit, it converts the hash to a table at once.
func Reserve(c value.Cell, count int) {
	if count > c.Heap().Config.HashMaxListpackEntries && c.Object() == nil {
		convertToTable(c)
	}
}

// Load is Set for the fields of a stored hash, whose order it preserves. It
// reports false, and changes nothing, if the field already exists.
func Load(c value.Cell, item value.Item) bool {
	_, found := Get(c, item.Member)
	if !found {
		LoadNew(c, item)
	}
	return !found
}

// LoadNew is Load for a field that is known to be absent.
func LoadNew(c value.Cell, item value.Item) {
	t, large := c.Object().(*members.Table)
	if !large {
		if fits, needsMark := fitsRun(c, &item, true); fits {
			insertEntry(c, item, item.ExpiresAt+1)
			if needsMark {
				members.Run(c.Bytes()).Mark()
			}
			return
		}
		t = convertToTable(c)
	}
	c.Edit()
	t.Add(item)
	value.AdvanceSubkeyExpiry(c, item.ExpiresAt)
}

// Delete removes a field, and reports whether it existed.
func Delete(c value.Cell, field []byte) bool { return members.Remove(c, field) }
