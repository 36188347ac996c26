package table

import (
	"encoding/binary"

	"github.com/redstart-db/redstart/internal/storage/arena"
)

// A length is one byte, or longLength and four more.
const longLength = 255

// LengthSize returns how many bytes PutLength takes for n.
func LengthSize(n int) int {
	if n < longLength {
		return 1
	}
	return 5
}

// PutLength writes n, which is below 2^32, and returns the rest of buf.
func PutLength(buf []byte, n int) []byte {
	if n < longLength {
		buf[0] = byte(n)
		return buf[1:]
	}
	buf[0] = longLength
	binary.LittleEndian.PutUint32(buf[1:], uint32(n))
	return buf[5:]
}

// Field returns the bytes that follow the length at offset in a block.
func Field(a *arena.Arena, ref arena.Ref, offset int) []byte {
	n := int(a.At(ref, offset, 1)[0])
	if n == longLength {
		offset += 4
		n = int(binary.LittleEndian.Uint32(a.At(ref, offset-3, 4)))
	}
	return a.At(ref, offset+1, n)
}

// KeySize returns the offset of what follows key in its record.
func KeySize(key []byte) int { return LengthSize(len(key)) + len(key) }

// Key returns a record's key.
func Key(a *arena.Arena, ref arena.Ref) []byte { return Field(a, ref, 0) }

// KeyIfRecord returns the key of a block that is a record. For any other block
// it returns some of its bytes.
func KeyIfRecord(a *arena.Arena, ref arena.Ref) []byte {
	block := a.Bytes(ref, a.Cap(ref))
	n := int(block[0])
	if n == longLength {
		n = max(int(binary.LittleEndian.Uint32(block[1:])), longLength)
	}
	if LengthSize(n)+n > len(block) {
		return nil
	}
	return block[LengthSize(n):][:n]
}

func (t *Table) hasKey(ref arena.Ref, key []byte) bool {
	if len(key) >= longLength {
		return string(Key(t.arena, ref)) == string(key)
	}
	return int(*arena.View[uint8](t.arena, ref)) == len(key) && string(t.arena.At(ref, 1, len(key))) == string(key)
}

// NewRecord allocates a record, and returns the n bytes that follow its key.
func NewRecord(a *arena.Arena, key []byte, n int) (arena.Ref, []byte) {
	size := KeySize(key) + n
	ref := a.Alloc(size)
	rest := PutLength(a.Bytes(ref, size), len(key))
	return ref, rest[copy(rest, key):]
}
