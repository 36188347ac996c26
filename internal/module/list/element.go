package list

import (
	"bytes"
	"encoding/binary"
	"math"
	"math/bits"
	"strconv"

	"github.com/redstart-db/redstart/internal/network/resp"
)

// Element is an element as it is stored, valid until the list changes. It starts
// and ends with the same tag, so a run of them can be walked from either end:
//
//	0 to 239     tag, that many bytes, tag
//	240 to 247   tag, an integer in 1 to 8 bytes, tag
//	248          tag, 2-byte length, bytes, 2-byte length, tag
//	249          the same with 8-byte lengths
//
// A text has only one encoding, so equal texts are equal Elements.
type Element []byte

const (
	tagInteger = 240
	tagMedium  = 248
	tagLong    = 249

	mediumHeaderSize = 1 + 2
	longHeaderSize   = 1 + 8
)

// Digits is a buffer for the text of an element that is stored as an integer.
type Digits [20]byte

// Text returns the element's text, which aliases the list or d.
func (e Element) Text(d *Digits) []byte {
	if e[0] < tagInteger {
		return e[1 : len(e)-1]
	}
	return e.decode(d)
}

func (e Element) decode(d *Digits) []byte {
	switch e[0] {
	case tagMedium:
		return e[mediumHeaderSize : len(e)-mediumHeaderSize]
	case tagLong:
		return e[longHeaderSize : len(e)-longHeaderSize]
	}
	n := int64(int8(e[1]))
	for _, b := range e[2 : len(e)-1] {
		n = n<<8 | int64(b)
	}
	return strconv.AppendInt(d[:0], n, 10)
}

// encodedText is a text whose tag and size are known, so that space can be allocated for it.
type encodedText struct {
	text   []byte
	number int64
	size   int
	tag    byte
}

func (p *encodedText) set(text []byte) {
	p.text = text
	switch {
	case len(text) > math.MaxUint16:
		p.tag, p.size = tagLong, len(text)+2*longHeaderSize
		return
	case len(text) >= tagInteger:
		p.tag, p.size = tagMedium, len(text)+2*mediumHeaderSize
		return
	case len(text) > 1 && len(text) <= len(Digits{}) && text[0] <= '9':
		if n, ok := resp.ParseInt(text); ok {
			width := bits.Len64(uint64(n^n>>63))/8 + 1
			p.number, p.tag, p.size = n, byte(tagInteger+width-1), width+2
			return
		}
	}
	p.tag, p.size = byte(len(text)), len(text)+2
}

// put writes the element at the start of b.
func (p *encodedText) put(b []byte) {
	last := p.size - 1
	b[0], b[last] = p.tag, p.tag
	switch {
	case p.tag < tagInteger:
		copy(b[1:], p.text)
	case p.tag == tagMedium:
		binary.LittleEndian.PutUint16(b[1:], uint16(len(p.text)))
		binary.LittleEndian.PutUint16(b[last-2:], uint16(len(p.text)))
		copy(b[mediumHeaderSize:], p.text)
	case p.tag == tagLong:
		binary.LittleEndian.PutUint64(b[1:], uint64(len(p.text)))
		binary.LittleEndian.PutUint64(b[last-8:], uint64(len(p.text)))
		copy(b[longHeaderSize:], p.text)
	default:
		for i, n := last-1, p.number; i > 0; i, n = i-1, n>>8 {
			b[i] = byte(n)
		}
	}
}

// AppendElement appends the encoding of a text, to search for.
func AppendElement(to, text []byte) Element {
	var p encodedText
	p.set(text)
	to = append(to, make([]byte, p.size)...)
	p.put(to[len(to)-p.size:])
	return to
}

// A run is a contiguous sequence of elements.
type run []byte

// nextOffset returns the offset that follows the element that starts at i.
func (r run) nextOffset(i int) int {
	if tag := r[i]; tag < tagInteger {
		return i + int(tag) + 2
	}
	return i + r.sizeAt(i, i+1, i+1)
}

// previousOffset returns the offset of the element that ends at i.
func (r run) previousOffset(i int) int {
	if tag := r[i-1]; tag < tagInteger {
		return i - int(tag) - 2
	}
	return i - r.sizeAt(i-1, i-mediumHeaderSize, i-longHeaderSize)
}

// sizeAt returns the size of an element that is not a short text, given where its
// tag is and where each kind of length would be.
func (r run) sizeAt(tag, medium, long int) int {
	switch r[tag] {
	case tagMedium:
		return int(binary.LittleEndian.Uint16(r[medium:])) + 2*mediumHeaderSize
	case tagLong:
		return int(binary.LittleEndian.Uint64(r[long:])) + 2*longHeaderSize
	}
	return int(r[tag]) - tagInteger + 3
}

// seek returns the offset of element n of count, which may be the end.
func (r run) seek(n, count int) (i int) {
	if n <= count/2 {
		for range n {
			i = r.nextOffset(i)
		}
		return i
	}
	i = len(r)
	for range count - n {
		i = r.previousOffset(i)
	}
	return i
}

// edge returns the element at one end.
func (r run) edge(end End) Element {
	if end == Left {
		return Element(r[:r.nextOffset(0)])
	}
	return Element(r[r.previousOffset(len(r)):])
}

// walk yields the elements from one end, and reports whether it reached the other.
func (r run) walk(from End, yield func(Element) bool) bool {
	var next int
	for i := 0; from == Left && i < len(r); i = next {
		if next = r.nextOffset(i); !yield(Element(r[i:next])) {
			return false
		}
	}
	for i := len(r); from == Right && i > 0; i = next {
		if next = r.previousOffset(i); !yield(Element(r[next:i])) {
			return false
		}
	}
	return true
}

// findMatches finds up to limit elements that equal e, from one end, and returns their
// number and the smallest range of bytes that holds them.
func (r run) findMatches(e Element, from End, limit int) (n, lo, hi int) {
	scannedSize := 0
	r.walk(from, func(other Element) bool {
		scannedSize += len(other)
		if bytes.Equal(other, e) {
			n++
			if n == 1 {
				lo = scannedSize - len(e)
			}
			hi = scannedSize
		}
		return n < limit
	})
	if from == Right {
		return n, len(r) - hi, len(r) - lo
	}
	return n, lo, hi
}

// compact moves the elements that differ from e to the front, and returns their size.
func (r run) compact(e Element) (size int) {
	r.walk(Left, func(other Element) bool {
		if !bytes.Equal(other, e) {
			size += copy(r[size:], other)
		}
		return true
	})
	return size
}
