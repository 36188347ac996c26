package bitmap

import "encoding/binary"

// Operator is a way to combine bitmaps.
type Operator uint8

// The operators. Each says which bits the result has.
const (
	And   Operator = iota // those that all the sources have
	Or                    // any has
	Xor                   // an odd number have
	Diff                  // the first has, and no other
	Diff1                 // another has, but not the first
	AndOr                 // the first has, and another
	One                   // exactly one has
	Not                   // the only source lacks
)

// Combine fills result, which is as long as the longest source and overlaps none.
func Combine(op Operator, result []byte, sources [][]byte) {
	for offset := 0; offset < len(result); offset += tileSize {
		out := result[offset:min(offset+tileSize, len(result))]
		switch op {
		case Not:
			copy(out, ones)
			apply(Xor, out, tileOf(sources[0], offset))
		case Diff1:
			fold(Or, out, sources[1:], offset)
			apply(Diff, out, tileOf(sources[0], offset))
		case AndOr:
			fold(Or, out, sources[1:], offset)
			apply(And, out, tileOf(sources[0], offset))
		case One:
			combineExactlyOne(out, sources, offset)
		default:
			fold(op, out, sources, offset)
		}
	}
}

func tileOf(b []byte, offset int) []byte { return b[min(offset, len(b)):min(offset+tileSize, len(b))] }

func fold(op Operator, out []byte, sources [][]byte, offset int) {
	clear(out[copy(out, tileOf(sources[0], offset)):])
	for _, source := range sources[1:] {
		apply(op, out, tileOf(source, offset))
	}
}

func combineExactlyOne(out []byte, sources [][]byte, offset int) {
	var scratch, repeated [tileSize]byte
	clear(out)
	for _, source := range sources {
		in := tileOf(source, offset)
		both := scratch[:copy(scratch[:], in)]
		apply(And, both, out[:len(in)])
		apply(Or, repeated[:], both)
		apply(Or, out, in)
	}
	apply(Diff, out, repeated[:len(out)])
}

// apply combines in, which may be shorter, into out, by And, Or, Xor or Diff.
func apply(op Operator, out, in []byte) {
	done := applyVectors(op, out, in)
	applyWords(op, out[done:], in[done:])
	if op == And {
		clear(out[len(in):])
	}
}

func applyWords(op Operator, out, in []byte) {
	// Each operator keeps or drops the bits of both, of out alone, and of in alone.
	const all = ^uint64(0)
	keep := [...][3]uint64{And: {all, 0, 0}, Or: {all, all, all}, Xor: {0, all, all}, Diff: {0, all, 0}}[op]
	both, remaining, right := keep[0], keep[1], keep[2]
	for ; len(in) >= 8 && len(out) >= 8; out, in = out[8:], in[8:] {
		a, b := binary.LittleEndian.Uint64(out), binary.LittleEndian.Uint64(in)
		binary.LittleEndian.PutUint64(out, a&b&both|a&^b&remaining|b&^a&right)
	}
	for i, b := range in {
		a := out[i]
		out[i] = a&b&byte(both) | a&^b&byte(remaining) | b&^a&byte(right)
	}
}
