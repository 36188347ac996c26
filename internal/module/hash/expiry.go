package hash

import (
	"github.com/redstart-db/redstart/internal/storage/arena"
	"github.com/redstart-db/redstart/internal/storage/table"
	"github.com/redstart-db/redstart/internal/value"
	"github.com/redstart-db/redstart/internal/value/members"
)

// SetExpiresAt changes the expiration time of an existing field. Zero removes it.
func SetExpiresAt(c value.Cell, field []byte, expiresAt int64) {
	if t, ok := c.Object().(*members.Table); ok {
		position := t.Find(field)
		item := t.At(position.Ref)
		item.ExpiresAt = expiresAt
		c.Edit()
		t.Put(position, item)
		value.AdvanceSubkeyExpiry(c, expiresAt)
		return
	}
	r := members.Run(c.Bytes())
	offset := r.Find(field)
	old, _ := r.At(offset)
	var scratch [64]byte
	moveEntry(c, offset, value.Item{Member: field, Value: append(scratch[:0], old.Value...), ExpiresAt: expiresAt})
}

// moveEntry replaces the entry at offset with item, whose expiration time differs.
func moveEntry(c value.Cell, offset int, item value.Item) {
	if r := members.Run(c.Bytes()); r.Len() > 1 {
		members.Delete(c, offset, r.Next(offset), 1)
		insertEntry(c, item, item.ExpiresAt)
		return
	}
	// Deleting the only field would delete the key, and the key's own expiration time.
	convertToTimed(c)
	members.Replace(c, members.First, item)
	value.AdvanceSubkeyExpiry(c, item.ExpiresAt)
}

// insertEntry adds item to a run: at the end if it has no TTL, and otherwise after the fields
// that expire earlier than before.
func insertEntry(c value.Cell, item value.Item, before int64) {
	if item.ExpiresAt == 0 {
		r, layout := members.Run(c.Bytes()), members.Valued
		if len(r) > 0 {
			layout = r.Layout()
		}
		members.Insert(c, layout, r.End(), item)
		return
	}
	convertToTimed(c)
	r, offset := members.Run(c.Bytes()), members.First
	for offset < len(r) {
		other, next := r.At(offset)
		if other.ExpiresAt == 0 || other.ExpiresAt >= before {
			break
		}
		offset = next
	}
	members.Insert(c, members.Timed, offset, item)
	value.AdvanceSubkeyExpiry(c, item.ExpiresAt)
}

// convertToTimed converts a run to the layout that stores expiration times.
func convertToTimed(c value.Cell) {
	r := members.Run(c.Bytes())
	if len(r) == 0 || r.Layout() == members.Timed {
		return
	}
	timed := make(members.Run, 0, len(r)+r.Len())
	for item := range r.All {
		timed = timed.Append(members.Timed, item)
	}
	if r.Marked() {
		timed.Mark()
	}
	members.Store(c, timed)
}

// DeleteExpired deletes up to a few hundred fields that expire before now, and passes each to visit
// first. It returns the next sub-key expiration time: zero for none, or a time before now if expired
// fields remain. The caller sets that time, because a call that deletes nothing must change nothing.
func DeleteExpired(c value.Cell, now int64, visit func(field []byte)) (nextExpiry int64) {
	if t, ok := c.Object().(*members.Table); ok {
		return deleteExpiredFromTable(c, t, now, visit)
	}
	r := members.Run(c.Bytes())
	end, count := members.First, 0
	for end < len(r) {
		item, next := r.At(end)
		if !value.IsExpired(item.ExpiresAt, now) {
			nextExpiry = item.ExpiresAt
			break
		}
		visit(item.Member)
		end, count = next, count+1
	}
	if count > 0 {
		members.Delete(c, members.First, end, count)
	}
	return nextExpiry
}

func deleteExpiredFromTable(c value.Cell, t *members.Table, now int64, visit func(field []byte)) (nextExpiry int64) {
	hasExpired, _ := t.Index().Sweep(now, make([]arena.Ref, 0, 32))
	emptied := len(hasExpired) == t.Len()
	for _, ref := range hasExpired {
		field := t.At(ref).Member
		visit(field)
		t.DeleteFrom(c, t.Find(field))
	}
	if emptied || t.Index().NextExpiration() == table.Never {
		return 0
	}
	return t.Index().NextExpiration()
}
