// Package bitmap treats strings as arrays of bits. Bit zero is the most
// significant bit of the first byte, and a string reads as zeros past its end.
package bitmap

import (
	"bytes"
	"encoding/binary"
	"math/bits"
)

// tileSize is how many bytes are processed at a time, so that they stay in the L1 cache.
const tileSize = 4 << 10

// Neither of these is ever written to.
var (
	zeros = make([]byte, tileSize)
	ones  = bytes.Repeat([]byte{0xff}, tileSize)
)

// Get returns the bit at an offset.
func Get(b []byte, offset int64) bool {
	return offset/8 < int64(len(b)) && b[offset/8]&(0x80>>(offset&7)) != 0
}

// Flip inverts the bit at an offset within b.
func Flip(b []byte, offset int64) { b[offset/8] ^= 0x80 >> (offset & 7) }

// sliceBitRange returns the bytes that hold the bits in [from, to), and masks of the
// other bits in the first and the last of them.
func sliceBitRange(b []byte, from, to int64) (isInRange []byte, before, after byte) {
	return b[from/8 : (to+7)/8], ^(0xff >> (from & 7)), 1<<(-to&7) - 1
}

// Count returns how many bits are set in [from, to), which is within b.
func Count(b []byte, from, to int64) int {
	if from >= to {
		return 0
	}
	b, before, after := sliceBitRange(b, from, to)
	return count(b) - bits.OnesCount8(b[0]&before) - bits.OnesCount8(b[len(b)-1]&after)
}

func countWords(b []byte) (n int) {
	for ; len(b) >= 8; b = b[8:] {
		n += bits.OnesCount64(binary.LittleEndian.Uint64(b))
	}
	for _, x := range b {
		n += bits.OnesCount8(x)
	}
	return n
}

// Find returns the offset of the first bit with the given value in [from, to), which
// is within b, or -1.
func Find(b []byte, set bool, from, to int64) int64 {
	if from >= to {
		return -1
	}
	blank := ones
	if set {
		blank = zeros
	}
	b, before, _ := sliceBitRange(b, from, to)
	i, matchingBits := 0, (b[0]^blank[0])&^before
	if matchingBits == 0 {
		if i = 1 + countBlankBytes(b[1:], blank); i == len(b) {
			return -1
		}
		matchingBits = b[i] ^ blank[0]
	}
	if offset := from&^7 + int64(8*i+bits.LeadingZeros8(matchingBits)); offset < to {
		return offset
	}
	return -1
}

// countBlankBytes returns how many bytes at the start of b equal the bytes of blank.
func countBlankBytes(b, blank []byte) (i int) {
	for _, step := range [...]int{tileSize, 256, 16, 1} {
		for len(b)-i >= step && bytes.Equal(b[i:i+step], blank[:step]) {
			i += step
		}
	}
	return i
}
