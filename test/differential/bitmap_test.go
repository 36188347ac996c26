package differential

import (
	"strconv"
	"testing"
	"time"

	"github.com/redstart-db/redstart/internal/testutil/conformance"
)

type bitmapGen struct{ *conformance.Gen }

func (g bitmapGen) offset() string {
	if g.OneIn(40) {
		return g.Pick("-1", "4294967296", "x", "", "#", "9223372036854775807")
	}
	return strconv.Itoa(g.IntN(1 << g.IntN(17)))
}

func (g bitmapGen) bound() string { return g.Integer(1 << g.IntN(15)) }

func (g bitmapGen) bounds() []any {
	return []any{g.bound(), g.bound(), g.Pick("BIT", "bit", "BYTE", "byte", "WORD"), "BIT"}[:g.IntN(4)+g.IntN(20)/19]
}

func (g bitmapGen) bitfieldOperation() any {
	kind := g.Pick("i", "u") + strconv.Itoa(1+g.IntN(64))
	if g.OneIn(60) {
		kind = g.Pick("i0", "i65", "I8", "u", "", "8")
	}
	field := []any{kind, g.offset()}
	if g.OneIn(3) {
		field[1] = "#" + strconv.Itoa(g.IntN(20))
	}
	operand := any(int64(g.Uint64()) >> g.IntN(64))
	if g.OneIn(3) {
		operand = g.Integer(3)
	}
	switch g.IntN(4) {
	case 0:
		return []any{"GET", field}
	case 1:
		return []any{"SET", field, operand}
	case 2:
		return []any{"INCRBY", field, operand}
	}
	return []any{"OVERFLOW", g.Pick("WRAP", "SAT", "sat", "FAIL")}
}

func (g bitmapGen) miscCommand() {
	switch g.IntN(12) {
	case 0:
		g.Do("DEL", g.Key())
	case 1:
		g.Do("EXPIRE", g.Key(), g.TTL(time.Second))
	case 2:
		g.Do("RPUSH", g.Key(), "element")
	case 3, 4, 5:
		g.Do("SET", g.Key(), g.PickAny(g.Value(), "\xff\xff\xff", ""))
	default:
		g.Do("OBJECT", "ENCODING", g.Key())
	}
}

func (g bitmapGen) next() {
	switch g.IntN(10) {
	case 0:
		g.Do("SETBIT", g.Key(), g.offset(), g.Pick("0", "1", "1", "1", "0", "2"))
	case 1:
		g.Do("GETBIT", g.Key(), g.offset())
	case 2:
		g.Do("BITCOUNT", g.Key(), g.bounds())
	case 3, 4:
		g.Do("BITPOS", g.Key(), g.Pick("0", "1", "0", "1", "0", "1", "2", "x"), g.bounds())
	case 5:
		g.Do("BITOP", g.Pick("AND", "OR", "XOR", "NOT", "not", "DIFF", "diff1", "ANDOR", "ONE", "NAND"),
			g.Key(), g.Repeat(1, 1+g.IntN(5), func() any { return g.Key() }))
	case 6, 7:
		g.Do(g.Pick("BITFIELD", "BITFIELD", "BITFIELD", "BITFIELD_RO"), g.Key(), g.Repeat(0, 4, g.bitfieldOperation),
			g.Maybe(30, g.PickAny("GET", "OVERFLOW", []any{"OVERFLOW", "x"}, []any{"SET", "u8", 0})))
	default:
		g.miscCommand()
	}
}

func TestBitmaps(t *testing.T) {
	conformance.Random(t, conformance.Family{Events: true, Next: func(g *conformance.Gen) { bitmapGen{g}.next() }})
}
