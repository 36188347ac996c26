package str

import (
	"bytes"
	"slices"
	"strings"

	"github.com/redstart-db/redstart/internal/config"
	"github.com/redstart-db/redstart/internal/engine"
	"github.com/redstart-db/redstart/internal/engine/command"
	"github.com/redstart-db/redstart/internal/keyspace"
	"github.com/redstart-db/redstart/internal/module/handler"
	"github.com/redstart-db/redstart/internal/module/str/bitmap"
	"github.com/redstart-db/redstart/internal/network/resp"
	"github.com/redstart-db/redstart/internal/value"
)

func addBitmapCommands(m *engine.Module) {
	m.AddCommands("bitmap", []engine.Command{
		{Name: "getbit", Arity: 3, Flags: command.ReadFast, Keys: command.KeyRead, Run: getBit,
			Since: "2.2.0", Summary: "Returns one bit of a string."},
		{Name: "setbit", Arity: 4, Flags: command.GrowSlow | command.Brief, Keys: command.KeyChanged, Run: setBit,
			Since: "2.2.0", Summary: "Sets or clears one bit of a string, and returns what it was."},
		{Name: "bitcount", Arity: -2, Flags: command.ReadSlow, Keys: command.KeyRead, Run: countBits,
			Since: "2.6.0", Summary: "Returns how many bits are set in a string, or in part of it."},
		{Name: "bitpos", Arity: -3, Flags: command.ReadSlow, Keys: command.KeyRead, Run: findBit,
			Since: "2.8.7", Summary: "Returns the offset of the first set or clear bit."},
		{Name: "bitop", Arity: -4, Flags: command.GrowSlow, Run: combineBitmaps,
			Keys:  slices.Concat(command.KeyAt(2, command.OW|command.Update), command.KeyRange(3, -1, 1, command.RO|command.Access)),
			Since: "2.6.0", Summary: "Combines strings bit by bit, and stores the result."},
	})
}

const errBitOffset command.Error = "ERR bit offset is not an integer or out of range"

// parseBitOffset reads an offset in multiples of unit bits.
func parseBitOffset(c *engine.Call, text []byte, unit int64) (int64, error) {
	n, ok := resp.ParseInt(text)
	if !ok || n < 0 || n > 8*keyspace.MaxValueSize || checkStringSize(c, n*unit/8+1) != nil {
		return 0, errBitOffset
	}
	return n * unit, nil
}

func getBit(c *engine.Call) error {
	offset, err := parseBitOffset(c, c.Args[2], 1)
	if err != nil {
		return err
	}
	k, err := c.ReadAs(1, value.String)
	if err != nil {
		return err
	}
	c.Reply.Flag(bitmap.Get(k.Bytes(), offset))
	return nil
}

func setBit(c *engine.Call) error {
	offset, err := parseBitOffset(c, c.Args[2], 1)
	if err != nil {
		return err
	}
	bit, err := c.IntIn(3, 0, 1, "ERR bit is not an integer or out of range")
	if err != nil {
		return err
	}
	k, err := c.WriteAs(1, value.String)
	if err != nil {
		return err
	}
	size, old := int(offset/8)+1, bitmap.Get(k.Bytes(), offset)
	if flip := old != (bit == 1); flip || size > len(k.Bytes()) {
		b := growString(k, size)
		if flip {
			bitmap.Flip(b, offset)
		}
		c.Notify(k, config.EventString, "setbit")
	}
	k.MarkRaw(true)
	c.Reply.Flag(old)
	return nil
}

// bitRange is inclusive offsets in multiples of unit bits, from the end if negative.
type bitRange struct{ start, end, unit int64 }

// parseBitRange reads [start [end [BYTE|BIT]]] from argument i on.
func parseBitRange(c *engine.Call, i int, unitFirst bool) (r bitRange, err error) {
	r = bitRange{end: -1, unit: 8}
	given := len(c.Args) - i
	if given > 3 {
		return r, command.ErrSyntax
	}
	if given > 0 {
		if r.start, err = c.Int(i); err != nil {
			return r, err
		}
	}
	if given > 1 {
		r.end, err = c.Int(i + 1)
	}
	switch {
	case given < 3 || c.Is(i+2, "byte"):
	case c.Is(i+2, "bit"):
		r.unit = 1
	case unitFirst || err == nil:
		err = command.ErrSyntax
	}
	return r, err
}

// toBitBounds returns the range as bounds in bits.
func (r bitRange) toBitBounds(b []byte) (from, to int64) {
	from, to = byteRange(r.start, r.end, 8*int64(len(b))/r.unit)
	return from * r.unit, to * r.unit
}

func countBits(c *engine.Call) error {
	if len(c.Args) == 3 {
		return command.ErrSyntax
	}
	r, err := parseBitRange(c, 2, false)
	if err != nil {
		return err
	}
	k, err := c.ReadAs(1, value.String)
	if err != nil {
		return err
	}
	from, to := r.toBitBounds(k.Bytes())
	c.Reply.Int(bitmap.Count(k.Bytes(), from, to))
	return nil
}

func findBit(c *engine.Call) error {
	bit, err := c.Int(2)
	if err != nil {
		return err
	}
	if bit != 0 && bit != 1 {
		return command.Error("ERR The bit argument must be 1 or 0.")
	}
	r, err := parseBitRange(c, 3, true)
	if err != nil {
		return err
	}
	k, err := c.ReadAs(1, value.String)
	if err != nil {
		return err
	}
	b := k.Bytes()
	// Unlike in BITCOUNT, a start before the string is its beginning whatever the end.
	if r.start <= -8*int64(len(b))/r.unit {
		r.start = 0
	}
	from, to := r.toBitBounds(b)
	offset := bitmap.Find(b, bit == 1, from, to)
	if isUnbounded := len(c.Args) < 5 && from < to; bit == 0 && offset < 0 && (isUnbounded || !k.Exists()) {
		offset = to // the first of the zeros that follow the string
	}
	c.Reply.Int64(offset)
	return nil
}

var bitOperators = [...]string{
	bitmap.And: "and", bitmap.Or: "or", bitmap.Xor: "xor", bitmap.Not: "not",
	bitmap.Diff: "diff", bitmap.Diff1: "diff1", bitmap.AndOr: "andor", bitmap.One: "one",
}

func parseBitOperator(c *engine.Call) (bitmap.Operator, error) {
	i := slices.IndexFunc(bitOperators[:], func(name string) bool { return c.Is(1, name) })
	op, single := bitmap.Operator(i), len(c.Args) == 4
	switch {
	case i < 0:
		return 0, command.ErrSyntax
	case op == bitmap.Not && !single:
		return 0, command.Error("ERR BITOP NOT must be called with a single source key.")
	case single && (op == bitmap.Diff || op == bitmap.Diff1 || op == bitmap.AndOr):
		return 0, command.Errorf("ERR BITOP %s must be called with at least two source keys.", strings.ToUpper(bitOperators[i]))
	}
	return op, nil
}

func combineBitmaps(c *engine.Call) error {
	op, err := parseBitOperator(c)
	if err == nil {
		err = handler.CheckRepeatedKeys(c, 3, len(c.Args))
	}
	if err != nil {
		return err
	}
	sources, size, overlaps := make([][]byte, 0, 16), 0, false
	for i := 3; i < len(c.Args); i++ {
		k, err := c.ReadAs(i, value.String)
		if err != nil {
			return err
		}
		sources, size = append(sources, k.Bytes()), max(size, len(k.Bytes()))
		overlaps = overlaps || bytes.Equal(k.Name, c.Args[2])
		c.Release(k)
	}
	c.Reply.Int(size)
	target := c.Write(2)
	switch {
	case size == 0:
		handler.DeleteKey(c, target)
		return nil
	case overlaps:
		a := c.Heap().Arena
		scratch := a.Alloc(size)
		bitmap.Combine(op, a.Bytes(scratch, size), sources)
		target.SetString(a.Bytes(scratch, size), 0)
		a.Free(scratch)
	default:
		bitmap.Combine(op, target.Reset(value.String, size, 0), sources)
	}
	target.MarkRaw(true)
	c.Notify(target, config.EventString, "set")
	return nil
}
