package rdb

import (
	"math"
	"math/bits"
	"strconv"
)

// packing is a format that holds many items in one string.
type packing byte

const (
	listpack packing = iota
	ziplist
	intset
	zipmap
)

var packingNames = [...]string{listpack: "listpack", ziplist: "ziplist", intset: "integer set", zipmap: "zipmap"}

const (
	packEnd            = 0xff
	listpackHeaderSize = 6
	ziplistHeaderSize  = 10
	intsetHeaderSize   = 8
	unknownCount       = math.MaxUint16
)

// item is a string or, with nil bytes, an integer that stands for its decimal form.
// At four words it stays in registers.
type item struct {
	bytes []byte
	n     int64
}

func intItem(n int64) item { return item{n: n} }

func (it item) isInt() bool { return it.bytes == nil }

func (it item) text(scratch *[]byte) []byte {
	if !it.isInt() {
		return it.bytes
	}
	*scratch = strconv.AppendInt((*scratch)[:0], it.n, 10)
	return *scratch
}

func (it item) score() float64 {
	if it.isInt() {
		return float64(it.n)
	}
	return parseScore(it.bytes)
}

// pack walks the items of a packed string. Once bad is set it yields zeros.
type pack struct {
	format        packing
	rest          []byte // without the end mark
	declaredCount int    // the count in the header, or -1
	readCount     int
	width         uint64 // of an integer set's items
	malformed     bool
}

func openPack(format packing, b []byte) pack {
	p := pack{format: format, declaredCount: -1}
	ended := len(b) > 0 && b[len(b)-1] == packEnd
	header := listpackHeaderSize
	switch format {
	case intset:
		if len(b) >= intsetHeaderSize {
			p.width, p.declaredCount, p.rest = uint64(le.Uint32(b)), int(le.Uint32(b[4:])), b[intsetHeaderSize:]
		}
		p.malformed = p.width != 2 && p.width != 4 && p.width != 8
	case zipmap:
		p.malformed = len(b) < 2 || !ended
		if !p.malformed {
			p.rest = b[1 : len(b)-1]
		}
	case ziplist:
		header = ziplistHeaderSize
		fallthrough
	case listpack:
		p.malformed = len(b) <= header || !ended || uint64(le.Uint32(b)) != uint64(len(b))
		if p.malformed {
			break
		}
		p.rest = b[header : len(b)-1]
		if count := le.Uint16(b[header-2:]); count != unknownCount {
			p.declaredCount = int(count)
		}
	}
	return p
}

func (p *pack) more() bool { return len(p.rest) > 0 && !p.malformed }

func (p *pack) complete() bool {
	return !p.malformed && len(p.rest) == 0 && (p.declaredCount < 0 || p.declaredCount == p.readCount)
}

func (p *pack) take(n uint64) []byte {
	if p.malformed || n > uint64(len(p.rest)) {
		p.malformed = true
		return zeros[:min(n, uint64(len(zeros)))]
	}
	b := p.rest[:n:n]
	p.rest = p.rest[n:]
	return b
}

func (p *pack) byte() uint64 { return uint64(p.take(1)[0]) }

func (p *pack) next() item {
	p.readCount++
	switch p.format {
	case listpack:
		if r := p.rest; len(r) >= 2 && r[0] < 0x80 && !p.malformed { // most of a stream
			p.rest = r[2:]
			return intItem(int64(r[0]))
		}
		before := len(p.rest)
		it := p.listpackItem()
		size := before - len(p.rest)
		if size > 127 && p.more() && p.rest[0] == 0 {
			p.take(1) // Older servers put a zero before a trailer that is all ones.
		}
		p.take(uint64(backlenSize(size)))
		return it
	case ziplist:
		return p.ziplistItem()
	case intset:
		return intItem(signed(p.take(p.width)))
	default:
		return p.zipmapItem()
	}
}

// integer reads an item that must be an integer.
func (p *pack) integer() int64 {
	it := p.next()
	if !it.isInt() {
		var err error
		it.n, err = strconv.ParseInt(string(it.bytes), 10, 64)
		p.malformed = p.malformed || err != nil
	}
	return it.n
}

// listpackIntWidths are the sizes of the integers tagged 0xf1 to 0xf4.
var listpackIntWidths = [...]uint64{2, 3, 4, 8}

func (p *pack) listpackItem() item {
	switch tag := p.byte(); {
	case tag < 0x80:
		return intItem(int64(tag))
	case tag < 0xc0:
		return item{bytes: p.take(tag & 0x3f)}
	case tag < 0xe0:
		return intItem(int64(tag<<8|p.byte()) << 51 >> 51)
	case tag < 0xf0:
		return item{bytes: p.take(tag&0x0f<<8 | p.byte())}
	case tag == 0xf0:
		return item{bytes: p.take(uint64(le.Uint32(p.take(4))))}
	case tag <= 0xf4:
		return intItem(signed(p.take(listpackIntWidths[tag-0xf1])))
	}
	p.malformed = true
	return item{}
}

// backlenSize returns the size of the trailer that repeats a listpack item's size,
// seven bits to a byte.
func backlenSize(size int) int { return (bits.Len(uint(size)) + 6) / 7 }

func (p *pack) ziplistItem() item {
	if p.byte() == 0xfe { // the size of the previous item, in its long form
		p.take(4)
	}
	switch tag := p.byte(); {
	case tag < 0x40:
		return item{bytes: p.take(tag)}
	case tag < 0x80:
		return item{bytes: p.take(tag&0x3f<<8 | p.byte())}
	case tag < 0xc0:
		return item{bytes: p.take(uint64(be.Uint32(p.take(4))))}
	case tag == 0xc0, tag == 0xd0, tag == 0xe0:
		return intItem(signed(p.take(2 << (tag >> 4 & 3))))
	case tag == 0xf0:
		return intItem(signed(p.take(3)))
	case tag == 0xfe:
		return intItem(signed(p.take(1)))
	case tag > 0xf0 && tag < 0xfe:
		return intItem(int64(tag - 0xf1))
	}
	p.malformed = true
	return item{}
}

func (p *pack) zipmapItem() item {
	size := p.byte()
	if size == 0xfe {
		size = uint64(le.Uint32(p.take(4)))
	}
	var padding uint64
	if isValue := p.readCount%2 == 0; isValue {
		padding = p.byte()
	}
	it := item{bytes: p.take(size)}
	p.take(padding)
	return it
}

// listpackBuilder appends items to the body of a listpack.
type listpackBuilder struct {
	body  []byte
	count int
}

func (l *listpackBuilder) reset() { l.body, l.count = l.body[:0], 0 }

func (l *listpackBuilder) integer(n int64) {
	start := len(l.body)
	switch {
	case n >= 0 && n < 1<<7:
		l.body = append(l.body, byte(n))
	case n >= -1<<12 && n < 1<<12:
		l.body = append(l.body, 0xc0|byte(n>>8)&0x1f, byte(n))
	default:
		tag := 0
		for shift := 64 - 8*listpackIntWidths[0]; n<<shift>>shift != n; shift = 64 - 8*listpackIntWidths[tag] {
			tag++
		}
		l.body = le.AppendUint64(append(l.body, 0xf1+byte(tag)), uint64(n))[:start+1+int(listpackIntWidths[tag])]
	}
	l.endItem(start)
}

func (l *listpackBuilder) string(s []byte) {
	start := len(l.body)
	switch n := len(s); {
	case n < 1<<6:
		l.body = append(l.body, 0x80|byte(n))
	case n < 1<<12:
		l.body = append(l.body, 0xe0|byte(n>>8), byte(n))
	default:
		l.body = le.AppendUint32(append(l.body, 0xf0), uint32(n))
	}
	l.body = append(l.body, s...)
	l.endItem(start)
}

func (l *listpackBuilder) endItem(start int) {
	size := len(l.body) - start
	shift := 7 * (backlenSize(size) - 1)
	l.body = append(l.body, byte(size>>shift))
	for shift -= 7; shift >= 0; shift -= 7 {
		l.body = append(l.body, byte(size>>shift)|0x80)
	}
	l.count++
}
