package stream

import (
	"encoding/binary"
	"math/bits"

	"github.com/redstart-db/redstart/internal/storage/arena"
)

// A chunk's block holds the field names of its first entry,
// and then the entries. Numbers are varints, and strings follow their lengths.
//
//	names:  size, count, name...
//	entry:  size<<2 | flags, ms - base.Ms, seq (less base.Seq if the ms are equal), body
//	body:   value...  if the entry has the chunk's names,
//	        count, (name, value)...  otherwise
//
// Bytes are only ever added at the end, so a View need not copy a block for
// that. Deleting the first entry advances start, and deleting another flags it.
// The entry at start is live. Only an empty stream can have a chunk with none.
type chunk struct {
	base, last   ID // of the first and last entries appended, even if deleted since
	ref          arena.Ref
	start, end   uint32
	capacity     uint32
	listpackSize uint32 // see listpacksize.go
	live, total  uint16
}

const (
	deletedFlag = 1 << iota
	ownNamesFlag
	flagBits = iota
)

func (c *chunk) blockRef() *arena.Ref { return &c.ref }

func (c *chunk) bytes(m *allocator) []byte { return m.heap.Arena.Bytes(c.ref, int(c.end)) }

// Entry is an entry of a stream, valid until the stream changes.
type Entry struct {
	ID    ID
	names []byte // the chunk's, or nil if the body has its own
	body  []byte
}

// Len returns the number of fields.
func (e Entry) Len() int {
	counted := e.names
	if counted == nil {
		counted = e.body
	}
	n, _ := uvarint(counted, 0)
	return int(n)
}

// Fields yields each name and value, for use with range.
func (e Entry) Fields(yield func(name, value []byte) bool) {
	values, names := e.body, &e.names
	if e.names == nil {
		names = &values
	}
	n, offset := uvarint(*names, 0)
	for *names = (*names)[offset:]; n > 0; n-- {
		if name := cutString(names); !yield(name, cutString(&values)) {
			return
		}
	}
}

func uvarint(buf []byte, offset int) (n uint64, next int) {
	for shift := 0; ; shift += 7 {
		b := buf[offset]
		offset++
		n |= uint64(b&0x7f) << (shift & 63)
		if b < 0x80 {
			return n, offset
		}
	}
}

func uvarintSize(n uint64) int { return (bits.Len64(n|1) + 6) / 7 }

func cutString(buf *[]byte) []byte {
	n, offset := uvarint(*buf, 0)
	s := (*buf)[offset:][:n:n]
	*buf = (*buf)[offset+int(n):]
	return s
}

func stringSize(s []byte) int { return uvarintSize(uint64(len(s))) + len(s) }

// stringsSize returns the size of every step'th string.
func stringsSize(strings [][]byte, step int) (size int) {
	for i := 0; i < len(strings); i += step {
		size += stringSize(strings[i])
	}
	return size
}

func appendStrings(buf []byte, strings [][]byte, step int) []byte {
	for i := 0; i < len(strings); i += step {
		buf = append(binary.AppendUvarint(buf, uint64(len(strings[i]))), strings[i]...)
	}
	return buf
}

// entryHeader is the header of an entry and its offsets.
type entryHeader struct {
	id                ID
	offset, body, end int
	flags             uint64
}

func (c *chunk) decode(data []byte, offset int, s *entryHeader) {
	s.offset = offset
	header, offset := uvarint(data, offset)
	ms, offset := uvarint(data, offset)
	seq, offset := uvarint(data, offset)
	if ms == 0 {
		seq += c.base.Seq
	}
	s.id, s.flags = ID{c.base.Ms + ms, seq}, header
	s.body, s.end = offset, offset+int(header>>flagBits)
}

// seek finds the first live entry at or after an offset that is not before id.
func (c *chunk) seek(data []byte, offset int, id ID, s *entryHeader) (found bool) {
	for ; offset < len(data); offset = s.end {
		c.decode(data, offset, s)
		if s.flags&deletedFlag == 0 && !s.id.Less(id) {
			return true
		}
	}
	return false
}

func (s *entryHeader) entry(data []byte) Entry {
	e := Entry{ID: s.id, body: data[s.body:s.end]}
	if s.flags&ownNamesFlag == 0 {
		e.names = cutString(&data)
	}
	return e
}

// ascend yields the entries from one ID to another, and reports whether the
// iteration continues in later chunks.
func (c *chunk) ascend(m *allocator, from, to ID, yield func(Entry) bool) bool {
	data := c.bytes(m)
	for s := (entryHeader{end: int(c.start)}); c.seek(data, s.end, from, &s); {
		if to.Less(s.id) || !yield(s.entry(data)) {
			return false
		}
	}
	return true
}

// descend is ascend in reverse.
func (c *chunk) descend(m *allocator, from, to ID, yield func(Entry) bool) bool {
	data, offsets := c.bytes(m), make([]uint32, 0, 128)
	s := entryHeader{end: int(c.start)}
	for c.seek(data, s.end, from, &s) && !to.Less(s.id) {
		offsets = append(offsets, uint32(s.offset))
	}
	for i := len(offsets) - 1; i >= 0; i-- {
		c.decode(data, int(offsets[i]), &s)
		if !yield(s.entry(data)) {
			return false
		}
	}
	return from.Less(c.base)
}

// newChunk returns a chunk with the names of fields. Its capacity holds one such entry, or
// expectedSize bytes if that is more.
func newChunk(m *allocator, id ID, fields [][]byte, expectedSize int) chunk {
	count := uint64(len(fields) / 2)
	size := uvarintSize(count) + stringsSize(fields, 2)
	values := stringsSize(fields[1:], 2)
	capacity := arena.CapacityFor(max(expectedSize, uvarintSize(uint64(size))+size+headerSize(values, ID{})+values))
	c := chunk{base: id, ref: m.alloc(capacity), capacity: uint32(capacity), listpackSize: measureNames(fields)}
	buf := binary.AppendUvarint(m.heap.Arena.Bytes(c.ref, capacity)[:0], uint64(size))
	c.start = uint32(len(appendStrings(binary.AppendUvarint(buf, count), fields, 2)))
	c.end = c.start
	return c
}

func headerSize(body int, delta ID) int {
	return uvarintSize(uint64(body)<<flagBits) + uvarintSize(delta.Ms) + uvarintSize(delta.Seq)
}

func (c *chunk) hasNames(m *allocator, fields [][]byte) bool {
	data := c.bytes(m)
	names := cutString(&data)
	count, offset := uvarint(names, 0)
	if int(count) != len(fields)/2 {
		return false
	}
	names = names[offset:]
	for i := 0; i < len(fields); i += 2 {
		if string(cutString(&names)) != string(fields[i]) {
			return false
		}
	}
	return true
}

func (c *chunk) append(m *allocator, id ID, fields [][]byte) {
	delta := ID{id.Ms - c.base.Ms, id.Seq}
	if delta.Ms == 0 {
		delta.Seq -= c.base.Seq
	}
	strings, step, flags, size := fields[1:], 2, 0, 0
	if !c.hasNames(m, fields) {
		strings, step, flags, size = fields, 1, ownNamesFlag, uvarintSize(uint64(len(fields)/2))
	}
	size += stringsSize(strings, step)
	if requiredSize := int(c.end) + headerSize(size, delta) + size; requiredSize > int(c.capacity) {
		c.resize(m, max(requiredSize, int(c.end+c.end/8)))
	}
	buf := m.heap.Arena.Bytes(c.ref, int(c.capacity))[:c.end]
	buf = binary.AppendUvarint(buf, uint64(size<<flagBits|flags))
	buf = binary.AppendUvarint(binary.AppendUvarint(buf, delta.Ms), delta.Seq)
	if flags != 0 {
		buf = binary.AppendUvarint(buf, uint64(len(fields)/2))
	}
	c.end = uint32(len(appendStrings(buf, strings, step)))
	c.listpackSize += c.measureEntry(id, strings, step)
	c.last = id
	c.live++
	c.total++
}

func (c *chunk) resize(m *allocator, capacity int) {
	old := c.ref
	c.ref, c.capacity = m.store(c.bytes(m), capacity), uint32(arena.CapacityFor(capacity))
	m.release(old)
}

// delete removes a live entry. The caller drops a chunk that it leaves empty.
func (c *chunk) delete(m *allocator, s entryHeader) {
	c.live--
	if s.offset != int(c.start) {
		m.makeWritable(&c.ref)
		c.bytes(m)[s.offset] |= deletedFlag
	} else if c.seek(c.bytes(m), s.end, ID{}, &s) {
		c.start = uint32(s.offset)
	}
}
