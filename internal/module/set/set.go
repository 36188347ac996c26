// Package set is Redis's set. A small set of integers is a sorted array, another
// small set is a packed run in order of insertion, and a large one is a hash
// table. A set changes encoding at Redis's thresholds, and never back.
package set

import (
	"math"

	"github.com/redstart-db/redstart/internal/network/resp"
	"github.com/redstart-db/redstart/internal/value"
	"github.com/redstart-db/redstart/internal/value/members"
)

// Of returns the view of a cell that holds a set or nothing.
func Of(c value.Cell) members.View { return members.ViewOf(c) }

// Encoding returns the name that OBJECT ENCODING gives.
func Encoding(c value.Cell) string {
	switch {
	case c.Object() != nil:
		return "hashtable"
	case members.IsInts(c.Bytes()):
		return "intset"
	}
	return "listpack"
}

// Has reports whether member is in the set that c holds.
func Has(c value.Cell, member []byte) bool {
	if t, ok := c.Object().(*members.Table); ok {
		return t.Find(member).Ref != 0
	}
	return Of(c).Has(member)
}

// Add adds a member to the set, and reports whether it is new.
func Add(c value.Cell, member []byte) bool {
	if t, ok := c.Object().(*members.Table); ok {
		position := t.Find(member)
		if position.Ref == 0 {
			c.Edit()
			t.Put(position, value.Item{Member: member})
		}
		return position.Ref == 0
	}
	packed := c.Bytes()
	if len(packed) > 0 && !members.IsInts(packed) {
		return addToRun(c, member)
	}
	n, isInt := resp.ParseInt(member)
	limit := min(c.Heap().Config.SetMaxIntsetEntries, math.MaxUint16)
	switch {
	case len(packed) == 0 && isInt && limit > 0:
		members.StartInts(c, n)
		return true
	case len(packed) == 0:
		return addToRun(c, member)
	case isInt:
		index, found := members.Ints(packed).Search(n)
		if found {
			return false
		}
		if members.Ints(packed).Len() < limit {
			members.InsertInt(c, index, n)
			return true
		}
	case fitsRun(c, members.Ints(packed).Len()+1, max(members.Ints(packed).MaxMemberLen(), len(member))):
		members.Store(c, members.Ints(packed).Run())
		return addToRun(c, member)
	}
	convertAndAdd(c, member)
	return true
}

func fitsRun(c value.Cell, count, maxLength int) bool {
	config := c.Heap().Config
	return count <= config.SetMaxListpackEntries && maxLength <= config.SetMaxListpackValue &&
		members.Fits(count, len(c.Bytes())+maxLength)
}

func addToRun(c value.Cell, member []byte) bool {
	isNew := members.Run(c.Bytes()).Find(member) == 0
	if isNew {
		appendToRun(c, member)
	}
	return isNew
}

func appendToRun(c value.Cell, member []byte) {
	if r := members.Run(c.Bytes()); fitsRun(c, r.Len()+1, len(member)) {
		members.Insert(c, members.Bare, r.End(), value.Item{Member: member})
	} else {
		convertAndAdd(c, member)
	}
}

// AddNew is Add for a member that is known to be absent.
func AddNew(c value.Cell, member []byte) {
	if packed := c.Bytes(); len(packed) > 0 && !members.IsInts(packed) {
		appendToRun(c, member)
	} else {
		Add(c, member)
	}
}

// convertAndAdd converts a packed set to a table, and adds a new member.
func convertAndAdd(c value.Cell, member []byte) {
	t := copyToTable(c)
	t.Add(value.Item{Member: member})
	c.SetObject(t)
}

func copyToTable(c value.Cell) *members.Table {
	t := members.NewTable(c.Heap(), members.Bare)
	for item := range Of(c).All {
		t.Add(item)
	}
	return t
}

// Remove removes a member from the set, and reports whether it existed.
func Remove(c value.Cell, member []byte) bool {
	packed := c.Bytes()
	if !members.IsInts(packed) {
		return members.Remove(c, member)
	}
	n, isInt := resp.ParseInt(member)
	index, found := members.Ints(packed).Search(n)
	if isInt && found {
		members.DeleteInt(c, index)
	}
	return isInt && found
}
