package rdb

import (
	"errors"
	"fmt"
	"io"
	"math"
	"slices"
	"strconv"
)

const windowSize = 256 << 10

// source reads the format's primitives from a window onto the input. The first error is
// sticky, and from then on every read yields zeros, so callers check only in loops and before
// they hand a result on. A slice that it returns lasts until the next read.
type source struct {
	in     io.Reader // nil if the window is all there is
	size   int64
	window []byte
	pos    int
	base   int64  // the offset of the window
	crc    uint64 // of the bytes before the window
	key    []byte // for errors
	err    error
}

// Offset returns how many bytes have been decoded.
func (s *source) Offset() int64 { return s.base + int64(s.pos) }

func (s *source) fail(cause error) {
	if s.err == nil {
		s.err = &Error{Offset: s.Offset(), Key: slices.Clone(s.key), Cause: cause}
		s.window = s.window[:s.pos]
	}
}

func (s *source) failf(format string, args ...any) { s.fail(fmt.Errorf(format, args...)) }

// fill makes n bytes available. The window grows only as bytes arrive.
func (s *source) fill(n uint64) bool {
	if s.err != nil || s.in == nil || n > uint64(s.size-s.Offset()) {
		s.fail(ErrTruncated)
		return false
	}
	s.crc = checksum(s.crc, s.window[:s.pos])
	s.base += int64(s.pos)
	s.window, s.pos = s.window[:copy(s.window, s.window[s.pos:])], 0
	for uint64(len(s.window)) < n {
		if len(s.window) == cap(s.window) {
			missing := int(min(n-uint64(len(s.window)), 3*uint64(len(s.window))))
			s.window = slices.Grow(s.window, max(missing, int(min(windowSize, s.size))))
		}
		got, err := io.ReadAtLeast(s.in, s.window[len(s.window):cap(s.window)], 1)
		s.window = s.window[:len(s.window)+got]
		if errors.Is(err, io.EOF) {
			s.fail(ErrTruncated)
			return false
		} else if err != nil {
			s.err, s.window = err, nil // Not a fault of the data, so not an Error.
			return false
		}
	}
	return true
}

func (s *source) bytes(n uint64) []byte {
	if n > uint64(len(s.window)-s.pos) && !s.fill(n) {
		return nil
	}
	start := s.pos
	s.pos += int(n)
	return s.window[start:s.pos:s.pos]
}

var zeros [16]byte

// fixed is bytes for a short field that the caller will index.
func (s *source) fixed(n uint64) []byte {
	if b := s.bytes(n); b != nil {
		return b
	}
	return zeros[:n]
}

func (s *source) byte() byte {
	if s.pos < len(s.window) {
		s.pos++
		return s.window[s.pos-1]
	}
	return s.fixed(1)[0]
}

func (s *source) millis() int64 { return int64(le.Uint64(s.fixed(8))) }

func (s *source) length() uint64 { return s.lengthFrom(s.byte()) }

func (s *source) lengthFrom(first byte) uint64 {
	switch {
	case first < len14:
		return uint64(first)
	case first < len32:
		return uint64(first-len14)<<8 | uint64(s.byte())
	case first == len32:
		return uint64(be.Uint32(s.fixed(4)))
	case first == len64:
		return be.Uint64(s.fixed(8))
	}
	s.failf("%#x does not begin a length", first)
	return 0
}

// repeatCount reads a count, and yields that many times or until an error.
func (s *source) repeatCount(yield func() bool) {
	for n := s.length(); n > 0 && s.err == nil && yield(); n-- {
	}
}

// string reads a string, using scratch if it has to be decoded.
func (s *source) string(scratch *[]byte) []byte {
	first := s.byte()
	if first < strInt8 {
		return s.bytes(s.lengthFrom(first))
	}
	return s.decode(first, scratch)
}

// readInto reads a string into *dst, where it outlasts later reads.
func (s *source) readInto(dst *[]byte) []byte {
	*dst = append((*dst)[:0], s.string(dst)...)
	return *dst
}

// clone reads a string into new memory.
func (s *source) clone() []byte {
	dst := []byte{}
	return s.readInto(&dst)
}

func (s *source) decode(first byte, scratch *[]byte) []byte {
	switch first {
	case strInt8, strInt16, strInt32:
		*scratch = strconv.AppendInt((*scratch)[:0], signed(s.fixed(1<<(first-strInt8))), 10)
	case strLZF:
		stored, size := s.length(), s.length()
		if size > math.MaxUint32 {
			s.failf("a compressed string is longer than 4 GB")
		}
		var ok bool
		*scratch, ok = decompress(*scratch, s.bytes(stored), size)
		if !ok {
			s.failf("a compressed string is malformed")
		}
	default:
		s.failf("%#x does not begin a string", first)
		return nil
	}
	return *scratch
}

// signed decodes a little-endian integer of one to eight bytes.
func signed(b []byte) int64 {
	n := int64(int8(b[len(b)-1]))
	for i := len(b) - 2; i >= 0; i-- {
		n = n<<8 | int64(b[i])
	}
	return n
}
