package hash

import (
	"math"

	"github.com/redstart-db/redstart/internal/engine"
	"github.com/redstart-db/redstart/internal/engine/command"
	"github.com/redstart-db/redstart/internal/keyspace"
	"github.com/redstart-db/redstart/internal/module/handler"
	"github.com/redstart-db/redstart/internal/network/resp"
	"github.com/redstart-db/redstart/internal/value"
)

// This file reads the arguments of the hash commands that take FIELDS. Redis has
// three parsers for them, each with errors of its own.

// maxFieldExpiresAt is the latest time that Redis accepts, in the year 4199.
const maxFieldExpiresAt = 1<<46 - 1

const (
	errFieldsTwice command.Error = "ERR FIELDS keyword specified multiple times"
	errNoFields    command.Error = "ERR missing FIELDS argument"
)

// parseExpiresAt returns the expiration time in argument i, which is never zero.
func (t timeFormat) parseExpiresAt(c *engine.Call, i int) (int64, error) {
	n, err := c.Int(i)
	if err != nil {
		return 0, err
	}
	if n < 0 {
		return 0, command.Error("ERR invalid expire time, must be >= 0")
	}
	expiresAt, err := handler.TimeSpec(t).ToUnixMilli(c, n)
	if err != nil || expiresAt > maxFieldExpiresAt {
		return 0, handler.ErrExpireTime(c)
	}
	return max(expiresAt, 1), nil
}

// openFields opens the hash of a command whose only other arguments are FIELDS,
// a count and the fields.
func openFields(c *engine.Call, use engine.Use) (*keyspace.Key, [][]byte, error) {
	k := c.Key(1, use)
	if !k.Expect(value.Hash) {
		return nil, nil, command.ErrWrongType
	}
	if !c.Is(2, "fields") {
		return nil, nil, command.Error("ERR Mandatory argument FIELDS is missing or not at the right position")
	}
	n, err := c.IntIn(3, 1, math.MaxInt64, "ERR Number of fields must be a positive integer")
	if err == nil && int(n) != len(c.Args)-4 {
		err = command.Error("ERR The `numfields` parameter must match the number of arguments")
	}
	return k, c.Args[4:], err
}

// parseFieldList returns the arguments after FIELDS at index i, of which each field has width.
func parseFieldList(c *engine.Call, i, width int, badCount command.Error) ([][]byte, error) {
	n, err := c.IntIn(i+1, 1, math.MaxInt32, badCount)
	if err != nil {
		return nil, err
	}
	if rest := c.Args[i+2:]; int(n)*width <= len(rest) {
		return rest[:int(n)*width], nil
	}
	return nil, command.Error("ERR wrong number of arguments")
}

// writeFieldList is the inverse of parseFieldList.
func writeFieldList(w *resp.Writer, args [][]byte, width int) {
	w.String("FIELDS")
	w.BulkInt(int64(len(args) / width))
	for _, arg := range args {
		w.Bulk(arg)
	}
}

func errUnknownArgument(arg []byte) error { return command.Errorf("ERR unknown argument: %s", arg) }

func parseHexpire(c *engine.Call) (fields [][]byte, conditions handler.ExpireConditions, err error) {
	for i := 3; i < len(c.Args); i++ {
		switch {
		case c.Is(i, "fields"):
			if fields != nil {
				return nil, conditions, errFieldsTwice
			}
			if i+2 >= len(c.Args) {
				return nil, conditions, command.Error("ERR FIELDS requires at least numfields and one field argument")
			}
			if fields, err = parseFieldList(c, i, 1, "ERR Parameter `numFields` should be greater than 0"); err != nil {
				return nil, conditions, err
			}
			i += 1 + len(fields)
		case conditions.ParseOption(c, i):
		default:
			return nil, conditions, errUnknownArgument(c.Args[i])
		}
	}
	if fields == nil {
		return nil, conditions, errNoFields
	}
	if (conditions.NX || conditions.XX) && (conditions.GT || conditions.LT) || conditions.NX && conditions.XX || conditions.GT && conditions.LT {
		return nil, conditions, command.Error("ERR Multiple condition flags specified")
	}
	return fields, conditions, nil
}

// fieldOptions are the arguments of HGETEX and HSETEX.
type fieldOptions struct {
	args             [][]byte // fields, or for HSETEX pairs of field and value
	expiresAt        int64
	keepTTL, persist bool
	conditional      bool
	mustExist        bool
}

func parseFieldOptions(c *engine.Call, isHsetex bool) (o fieldOptions, err error) {
	for i := 2; i < len(c.Args) && err == nil; i++ {
		switch {
		case c.Is(i, "fields"):
			err = o.parseFields(c, i, isHsetex)
			i += 1 + len(o.args)
		case isHsetex && (c.Is(i, "fnx") || c.Is(i, "fxx")):
			if o.conditional {
				err = command.Error("ERR Only one of FXX or FNX arguments can be specified")
			}
			o.conditional, o.mustExist = true, c.Is(i, "fxx")
		default:
			err = o.parseExpiry(c, i, isHsetex)
			if o.expiresAt != 0 {
				i++
			}
		}
	}
	if err == nil && o.args == nil {
		err = errNoFields
	}
	return o, err
}

func (o *fieldOptions) parseFields(c *engine.Call, i int, isHsetex bool) (err error) {
	width := 1
	if isHsetex {
		width = 2
	}
	switch {
	case o.args != nil:
		return errFieldsTwice
	case i+1 == len(c.Args):
		return c.ErrArity()
	}
	o.args, err = parseFieldList(c, i, width, "ERR invalid number of fields")
	return err
}

func (o *fieldOptions) parseExpiry(c *engine.Call, i int, isHsetex bool) (err error) {
	unit := timeFormat{Seconds: c.Is(i, "ex") || c.Is(i, "exat"), Relative: c.Is(i, "ex") || c.Is(i, "px")}
	timed := unit.Seconds || unit.Relative || c.Is(i, "pxat")
	if !timed && (isHsetex && !c.Is(i, "keepttl") || !isHsetex && !c.Is(i, "persist")) {
		return errUnknownArgument(c.Args[i])
	}
	switch repeated := o.expiresAt != 0 || o.keepTTL || o.persist; {
	case repeated && isHsetex:
		return command.Error("ERR Only one of EX, PX, EXAT, PXAT or KEEPTTL arguments can be specified")
	case repeated:
		return command.Error("ERR Only one of EX, PX, EXAT, PXAT or PERSIST arguments can be specified")
	case !timed:
		o.keepTTL, o.persist = isHsetex, !isHsetex
	case i+1 == len(c.Args):
		return command.Error("ERR missing expire time")
	default:
		o.expiresAt, err = unit.parseExpiresAt(c, i+1)
	}
	return err
}
