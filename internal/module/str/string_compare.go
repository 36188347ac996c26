package str

import (
	"bytes"
	"encoding/binary"
	"encoding/hex"
	"slices"

	"github.com/zeebo/xxh3"

	"github.com/redstart-db/redstart/internal/engine"
	"github.com/redstart-db/redstart/internal/engine/command"
	"github.com/redstart-db/redstart/internal/module/handler"
	"github.com/redstart-db/redstart/internal/module/str/lcs"
	"github.com/redstart-db/redstart/internal/network/resp"
	"github.com/redstart-db/redstart/internal/value"
)

func addStringCompareCommands(m *engine.Module) {
	m.AddCommands("string", []engine.Command{
		{Name: "digest", Arity: 2, Flags: command.ReadFast, Keys: command.KeyRead, Run: stringDigest,
			Since: "8.4.0", Summary: "Returns a string's 64-bit XXH3 hash, in hexadecimal."},
		{Name: "delex", Arity: -2, Flags: command.WriteFast, Run: deleteIf, FindKeys: findDelexKey,
			Keys:  command.KeyAt(1, command.RW|command.Delete|command.VariableFlags),
			Since: "8.4.0", Summary: "Deletes a key if its string, or that string's digest, passes a comparison."},
		{Name: "lcs", Arity: -3, Flags: command.ReadSlow, Run: commonSubsequence,
			Keys:  command.KeyRange(1, 1, 1, command.RO|command.Access),
			Since: "7.0.0", Summary: "Returns a longest common subsequence of two strings, or its positions."},
	})
}

func digestOf(value []byte) (text [16]byte) {
	var sum [8]byte
	binary.BigEndian.PutUint64(sum[:], xxh3.Hash(value))
	hex.Encode(text[:], sum[:])
	return text
}

func stringDigest(c *engine.Call) error {
	k, err := c.ReadAs(1, value.String)
	switch {
	case err != nil:
		return err
	case k.Exists():
		digest := digestOf(k.Bytes())
		c.Reply.Bulk(digest[:])
	default:
		c.Reply.Null()
	}
	return nil
}

// compareString applies the member of optComparisons that is set in options.
func compareString(value []byte, options setOption, operand []byte) (bool, error) {
	if options&(optIfEqual|optIfNotEqual) != 0 {
		return bytes.Equal(value, operand) == (options&optIfEqual != 0), nil
	}
	digest := digestOf(value)
	if len(operand) != len(digest) {
		return false, command.Error("ERR must be exactly 16 hexadecimal characters")
	}
	return resp.Is(operand, string(digest[:])) == (options&optIfDigestEqual != 0), nil
}

func findDelexKey(args [][]byte, found []command.KeyArg) []command.KeyArg {
	flags := command.RM | command.Delete
	if len(args) > 2 && findSetOption(args[2])&optComparisons != 0 {
		flags = command.RW | command.Delete
	}
	return append(found, command.KeyArg{Index: 1, Flags: flags})
}

func deleteIf(c *engine.Call) error {
	if len(c.Args) == 2 {
		return handler.DeleteKeys(c)
	}
	if len(c.Args) != 4 {
		return c.ErrArity()
	}
	k, options := c.Read(1), findSetOption(c.Args[2])&optComparisons
	switch {
	case !k.Exists():
		c.Reply.Int(0)
		return nil
	case k.Kind() != value.String:
		return command.Error("ERR Key should be of string type if conditions are specified")
	case options == 0:
		return command.Error("ERR Invalid condition. Use IFEQ, IFNE, IFDEQ, or IFDNE")
	}
	met, err := compareString(k.Bytes(), options, c.Args[3])
	c.Reply.Flag(met && handler.DeleteKey(c, k))
	return err
}

type lcsOptions struct {
	length, indexes, matchLengths bool
	minMatchLength                int64
}

func parseLCSOptions(c *engine.Call) (o lcsOptions, err error) {
	for i := 3; i < len(c.Args) && err == nil; i++ {
		switch {
		case c.Is(i, "len"):
			o.length = true
		case c.Is(i, "idx"):
			o.indexes = true
		case c.Is(i, "withmatchlen"):
			o.matchLengths = true
		case c.Is(i, "minmatchlen") && i+1 < len(c.Args):
			i++
			o.minMatchLength, err = c.Int(i)
		default:
			err = command.ErrSyntax
		}
	}
	if err == nil && o.length && o.indexes {
		err = command.Error("ERR If you want both the length and indexes, please just use IDX.")
	}
	return o, err
}

func commonSubsequence(c *engine.Call) error {
	first, second := c.Read(1), c.Read(2)
	if !first.Expect(value.String) || !second.Expect(value.String) {
		return command.Error("ERR The specified keys must contain string values")
	}
	o, err := parseLCSOptions(c)
	if err != nil {
		return err
	}
	// Redis's limit, which is on its table of four bytes a cell, also bounds the time.
	a, b := first.Bytes(), second.Bytes()
	if int64(len(a)+1) > c.Config().ProtoMaxBulkLen/4/int64(len(b)+1) {
		return command.Error("ERR Insufficient memory, transient memory for LCS exceeds proto-max-bulk-len")
	}
	switch {
	case o.length:
		c.Reply.Int(lcs.Len(a, b))
	case o.indexes:
		o.replyMatches(c.Reply, lcs.Matches(a, b))
	default:
		var common []byte
		for _, m := range slices.Backward(lcs.Matches(a, b)) {
			common = append(common, a[m.A:m.A+m.Len]...)
		}
		c.Reply.Bulk(common)
	}
	return nil
}

func (o lcsOptions) replyMatches(w *resp.Writer, matches []lcs.Match) {
	w.Map(2)
	w.String("matches")
	mark, listed, total := w.Mark(), 0, 0
	for _, m := range matches {
		total += m.Len
		if int64(m.Len) < o.minMatchLength {
			continue
		}
		listed++
		if o.matchLengths {
			w.Array(3)
		} else {
			w.Array(2)
		}
		for _, start := range [...]int{m.A, m.B} {
			w.Array(2)
			w.Int(start)
			w.Int(start + m.Len - 1)
		}
		if o.matchLengths {
			w.Int(m.Len)
		}
	}
	w.ArrayAt(mark, listed)
	w.String("len")
	w.Int(total)
}
