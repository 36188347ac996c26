package rdb

import (
	"math/bits"
	"slices"
)

// LZF is a series of items. A control byte below 32 is followed by that many
// literal bytes, plus one. In any other the top three bits are a length less two,
// which the next byte adds to if they are all set, and the low five bits and one
// more byte are a distance less one.
const (
	lzfMaxLiteral  = 32
	lzfMinMatch    = 3
	lzfMaxMatch    = 7 + 255 + 2
	lzfMaxDistance = 1 << 13
	lzfHashBits    = 12
	// With lzfHeadroom bytes of capacity, a short item is copied as a whole block, with no call.
	lzfHeadroom = lzfMaxMatch + lzfMaxLiteral
)

// decompress returns the size bytes that src stands for, in dst's space if it has
// enough. It grows dst only as output appears, since size is untrusted.
func decompress(dst, src []byte, size uint64) ([]byte, bool) {
	dst = slices.Grow(dst[:0], int(min(size, 8*uint64(len(src))))+lzfHeadroom)
	dst, src, ok := appendDecompressed(dst, src, size)
	return dst, ok && len(src) == 0 && uint64(len(dst)) == size
}

// appendDecompressed appends the items of src until dst has size bytes or more, and returns
// the rest of src. dst must end with the last lzfMaxDistance bytes of earlier output.
func appendDecompressed(dst, src []byte, size uint64) (output, rest []byte, ok bool) {
	const block = lzfMaxLiteral
	for len(src) > 1 && uint64(len(dst)) < size {
		if cap(dst)-len(dst) < lzfHeadroom {
			dst = slices.Grow(dst, int(min(size-uint64(len(dst)), 3*uint64(len(dst))))+lzfHeadroom)
		}
		control, at, whole := int(src[0]), len(dst), dst[:cap(dst)]
		if control < lzfMaxLiteral {
			switch {
			case len(src) > block:
				*(*[block]byte)(whole[at:]) = [block]byte(src[1:])
			case control+2 > len(src):
				return dst, src, false
			default:
				copy(whole[at:], src[1:control+2])
			}
			dst, src = whole[:at+control+1], src[control+2:]
			continue
		}
		length := control>>5 + 2
		if control>>5 == 7 && len(src) > 2 {
			length, src = length+int(src[1]), src[1:]
		} else if control>>5 == 7 {
			return dst, src, false
		}
		from := at - (control&31<<8 | int(src[1])) - 1
		src, dst = src[2:], whole[:at+length]
		if from < 0 {
			return dst, src, false
		}
		if length <= min(16, at-from) {
			*(*[16]byte)(whole[at:]) = [16]byte(whole[from:])
			continue
		}
		for at < len(dst) { // A match may overlap its own output.
			at += copy(dst[at:], dst[from:at])
		}
	}
	return dst, src, true
}

// lzfStream decompresses a string of source in parts.
type lzfStream struct {
	source                *source
	inputLeft, outputLeft uint64
	output                []byte
	offset                int // in output, of the first byte that read has not returned
}

// read returns the next n bytes, which are valid until the next call, or fails the source.
func (z *lzfStream) read(n uint64) []byte {
	if discarded := z.offset - lzfMaxDistance; discarded > 0 {
		z.output, z.offset = slices.Delete(z.output, 0, discarded), lzfMaxDistance
	}
	// An item has at most two bytes per byte of output, and the last may extend past n.
	input, end := z.source.bytes(min(z.inputLeft, 2*n+lzfMaxLiteral)), z.offset+int(n)
	output, rest, ok := appendDecompressed(z.output, input, uint64(end))
	z.source.pos -= len(rest)
	z.inputLeft -= uint64(len(input) - len(rest))
	z.outputLeft -= n
	if !ok || len(output) < end || z.outputLeft == 0 && (z.inputLeft > 0 || len(output) > end) {
		z.source.failf("a compressed string is malformed")
		return nil
	}
	z.output, z.offset = output, end
	return output[end-int(n) : end]
}

// compressor remembers where each hash of three bytes was last seen. It is never
// cleared: a stale position is checked like any other.
type compressor [1 << lzfHashBits]uint32

// compress appends the compressed form of src to dst. It strides faster the longer
// it finds nothing, so that random bytes cost little.
func (c *compressor) compress(dst, src []byte) []byte {
	literals := 0
	for at := 0; at+4 <= len(src); {
		next := le.Uint32(src[at:]) << 8
		slot := &c[next*2654435761>>(32-lzfHashBits)]
		distance := int(uint32(at) - *slot)
		*slot = uint32(at)
		if distance == 0 || distance > min(at, lzfMaxDistance) || le.Uint32(src[at-distance:])<<8 != next {
			at += 1 + (at-literals)>>5
			continue
		}
		length, maxLength := lzfMinMatch, min(lzfMaxMatch, len(src)-at)
		for ; length+8 <= maxLength; length += 8 {
			if difference := le.Uint64(src[at+length:]) ^ le.Uint64(src[at+length-distance:]); difference != 0 {
				length += bits.TrailingZeros64(difference) / 8
				break
			}
		}
		for length < maxLength && src[at+length] == src[at+length-distance] {
			length++
		}
		dst = appendLiterals(dst, src[literals:at])
		if high := byte((distance - 1) >> 8); length-2 < 7 {
			dst = append(dst, byte(length-2)<<5|high, byte(distance-1))
		} else {
			dst = append(dst, 7<<5|high, byte(length-2-7), byte(distance-1))
		}
		at += length
		literals = at
	}
	return appendLiterals(dst, src[literals:])
}

func appendLiterals(dst, literals []byte) []byte {
	for run := range slices.Chunk(literals, lzfMaxLiteral) {
		dst = append(append(dst, byte(len(run)-1)), run...)
	}
	return dst
}
