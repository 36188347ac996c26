package set

import (
	"strconv"

	"github.com/redstart-db/redstart/internal/network/resp"
	"github.com/redstart-db/redstart/internal/value"
	"github.com/redstart-db/redstart/internal/value/members"
)

// Reserve prepares a set for count calls of Add, starting with first, which is not a member.
// If count exceeds the packed limit, it converts the set to a table at once.
func Reserve(c value.Cell, count int, first []byte) {
	if c.Object() != nil {
		return
	}
	config, packed := c.Heap().Config, c.Bytes()
	limit := config.SetMaxListpackEntries
	if members.IsInts(packed) {
		limit = config.SetMaxIntsetEntries
	} else if _, isInt := resp.ParseInt(first); isInt && len(packed) == 0 {
		limit = max(limit, config.SetMaxIntsetEntries)
	}
	if count > limit {
		c.SetObject(copyToTable(c))
	}
}

// Pop removes a member of a set that is not empty, each with the same
// probability, and appends it to buf.
func Pop(c value.Cell, buf []byte) []byte {
	v := Of(c)
	if t := v.Table; t != nil {
		member := t.At(t.Random()).Member
		buf = append(buf, member...)
		t.DeleteFrom(c, t.Find(member))
		return buf
	}
	index := v.Random.IntN(v.Len())
	if members.IsInts(v.Run) {
		buf = strconv.AppendInt(buf, members.Ints(v.Run).At(index), 10)
		members.DeleteInt(c, index)
		return buf
	}
	offset := v.Run.Nth(index)
	item, next := v.Run.At(offset)
	buf = append(buf, item.Member...)
	members.Delete(c, offset, next, 1)
	return buf
}
