package handler

import (
	"bytes"
	"math"
	"strconv"

	"github.com/redstart-db/redstart/internal/engine"
	"github.com/redstart-db/redstart/internal/engine/command"
	"github.com/redstart-db/redstart/internal/glob"
	"github.com/redstart-db/redstart/internal/value"
)

// ParseCursor parses argument i, which as in C may have leading spaces and a sign.
func ParseCursor(c *engine.Call, i int) (uint64, error) {
	text := bytes.TrimLeft(c.Args[i], " \t\n\v\f\r")
	negative := bytes.HasPrefix(text, []byte("-"))
	if negative || bytes.HasPrefix(text, []byte("+")) {
		text = text[1:]
	}
	cursor, err := strconv.ParseUint(string(text), 10, 64)
	if err != nil || negative && cursor != 0 {
		return 0, command.Error("ERR invalid cursor")
	}
	return cursor, nil
}

// ScanOptions are those of SCAN, HSCAN, SSCAN and ZSCAN.
type ScanOptions struct {
	Count    int
	noValues bool

	Pattern, TypeName   []byte
	HasPattern, HasType bool
}

// ParseScanOptions parses the arguments from the given one on, for a scan of a
// value of the given kind, or with value.None of the database.
func ParseScanOptions(c *engine.Call, from int, kind value.Kind) (ScanOptions, error) {
	o := ScanOptions{Count: 10}
	for i := from; i < len(c.Args); i++ {
		switch hasValue := i+1 < len(c.Args); {
		case c.Is(i, "count") && hasValue:
			i++
			n, err := c.Int(i)
			if err != nil {
				return o, err
			}
			if n < 1 {
				return o, command.ErrSyntax
			}
			o.Count = int(min(n, math.MaxInt32))
		case c.Is(i, "match") && hasValue:
			i++
			o.SetPattern(c.Args[i])
		case c.Is(i, "type") && hasValue && kind == value.None:
			i++
			o.TypeName, o.HasType = c.Args[i], true
		case c.Is(i, "novalues"):
			o.noValues = true
			if kind != value.Hash {
				return o, command.Error("ERR NOVALUES option can only be used in HSCAN")
			}
		default:
			return o, command.ErrSyntax
		}
	}
	return o, nil
}

// SetPattern sets the pattern.
func (o *ScanOptions) SetPattern(pattern []byte) {
	o.Pattern, o.HasPattern = pattern, !glob.All(pattern)
}

// Matches reports whether name matches the pattern, if there is one.
func (o *ScanOptions) Matches(name []byte) bool { return !o.HasPattern || glob.Match(o.Pattern, name) }

// ReplyScan turns the n elements written since mark into a scan reply with cursor next.
func ReplyScan(c *engine.Call, mark, n int, next uint64) {
	end := c.Reply.Mark()
	c.Reply.Array(2)
	c.Reply.Bulk(strconv.AppendUint(make([]byte, 0, 20), next, 10))
	c.Reply.Array(n)
	c.Reply.MoveBack(end, mark)
}
