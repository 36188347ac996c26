package str

import (
	"bytes"

	"github.com/redstart-db/redstart/internal/config"
	"github.com/redstart-db/redstart/internal/engine"
	"github.com/redstart-db/redstart/internal/engine/command"
	"github.com/redstart-db/redstart/internal/keyspace"
	"github.com/redstart-db/redstart/internal/module/str/bitmap"
	"github.com/redstart-db/redstart/internal/network/resp"
	"github.com/redstart-db/redstart/internal/value"
)

func addBitmapFieldCommands(m *engine.Module) {
	m.AddCommands("bitmap", []engine.Command{
		{Name: "bitfield", Arity: -2, Flags: command.GrowSlow | command.Brief, Run: bitfield,
			Keys: command.KeyAt(1, command.RW|command.Access|command.Update|command.VariableFlags), FindKeys: bitfieldKey,
			Since: "3.2.0", Summary: "Reads, sets and increments integers of any width within a string."},
		{Name: "bitfield_ro", Arity: -2, Flags: command.ReadFast, Keys: command.KeyRead, Run: bitfield,
			Since: "6.0.0", Summary: "Reads integers of any width within a string."},
	})
}

// bitfieldKey requires only read permission if no step writes.
func bitfieldKey(args [][]byte, found []command.KeyArg) []command.KeyArg {
	for rest := args[2:]; len(rest) > 0; {
		switch {
		case len(rest) >= 3 && resp.Is(rest[0], "get"):
			rest = rest[3:]
		case len(rest) >= 2 && resp.Is(rest[0], "overflow"):
			rest = rest[2:]
		default:
			return append(found, command.KeyArg{Index: 1, Flags: command.RW | command.Access | command.Update})
		}
	}
	return append(found, command.KeyArg{Index: 1, Flags: command.RO | command.Access})
}

// bitfieldStep is a GET, a SET or an INCRBY.
type bitfieldStep struct {
	field        bitmap.Field
	operand      int64
	rule         bitmap.Overflow
	writes, adds bool
}

func parseBitField(c *engine.Call, i int) (f bitmap.Field, err error) {
	kind := c.Args[i]
	var maxWidth int64
	if bytes.HasPrefix(kind, []byte("i")) {
		f.Signed, maxWidth = true, 64
	} else if bytes.HasPrefix(kind, []byte("u")) {
		maxWidth = 63
	}
	width, ok := resp.ParseInt(kind[min(1, len(kind)):])
	if !ok || width < 1 || width > maxWidth {
		return f, command.Error("ERR Invalid bitfield type. Use something like i16 u8. Note that u64 is not supported but i64 is.")
	}
	f.Width = uint8(width)
	offset, scaled := bytes.CutPrefix(c.Args[i+1], []byte("#"))
	if !scaled {
		width = 1
	}
	f.Offset, err = parseBitOffset(c, offset, width)
	if f.End() > keyspace.MaxValueSize {
		err = errBitOffset
	}
	return f, err
}

func parseOverflow(c *engine.Call, i int) (bitmap.Overflow, error) {
	for rule, word := range [...]string{bitmap.Wrap: "wrap", bitmap.Saturate: "sat", bitmap.Fail: "fail"} {
		if c.Is(i, word) {
			return bitmap.Overflow(rule), nil
		}
	}
	return 0, command.Error("ERR Invalid OVERFLOW type specified")
}

// parseBitfieldSteps appends the steps, and returns how many bytes their writes need.
func parseBitfieldSteps(c *engine.Call, steps []bitfieldStep) (_ []bitfieldStep, size int, err error) {
	rule := bitmap.Wrap
	for i := 2; i < len(c.Args) && err == nil; {
		s := bitfieldStep{rule: rule, adds: c.Is(i, "incrby")}
		switch remaining := len(c.Args) - i; {
		case remaining >= 2 && c.Is(i, "overflow"):
			rule, err = parseOverflow(c, i+1)
			i += 2
		case remaining >= 3 && c.Is(i, "get"):
			s.field, err = parseBitField(c, i+1)
			steps, i = append(steps, s), i+3
		case remaining >= 4 && (s.adds || c.Is(i, "set")):
			if s.field, err = parseBitField(c, i+1); err == nil {
				s.operand, err = c.Int(i + 3)
			}
			s.writes, size = true, max(size, int(s.field.End()))
			steps, i = append(steps, s), i+4
		default:
			err = command.ErrSyntax
		}
	}
	return steps, size, err
}

func bitfield(c *engine.Call) error {
	steps, size, err := parseBitfieldSteps(c, make([]bitfieldStep, 0, 8))
	use := engine.Reading
	switch {
	case err != nil:
		return err
	case size > 0 && c.Command.Flags&command.ReadOnly != 0:
		return command.Error("ERR BITFIELD_RO only supports the GET subcommand")
	case size > 0:
		use = engine.Writing
	}
	k := c.Key(1, use)
	if !k.Expect(value.String) {
		return command.ErrWrongType
	}
	grown, changed := size > len(k.Bytes()), false
	if grown {
		growString(k, size)
	} else if size > 0 {
		k.MarkRaw(true)
	}
	c.Reply.Array(len(steps))
	for _, s := range steps {
		old := s.field.Get(k.Bytes())
		value, result, ok := s.evaluate(old)
		if !ok {
			c.Reply.Null()
			continue
		}
		c.Reply.Int64(result)
		if s.writes && (grown || value != old) {
			k.Edit()
			s.field.Put(k.Bytes(), value)
			changed = true
		}
	}
	if changed {
		c.Notify(k, config.EventString, "setbit")
	}
	return nil
}

// evaluate returns the field's next value and the step's reply, or false if it fails.
func (s *bitfieldStep) evaluate(old int64) (value, result int64, ok bool) {
	switch {
	case s.adds:
		value, ok = s.field.Add(old, s.operand, s.rule)
		return value, value, ok
	case s.writes:
		value, ok = s.field.Fit(s.operand, s.rule)
		return value, old, ok
	}
	return old, old, true
}
