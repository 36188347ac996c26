package probabilistic

// In RDB files and DUMP payloads a filter is these module fields:
//
//	item count, sub-filter count, flags (from version 2), expansion (from version 4)
//
// and for each sub-filter:
//
//	capacity, error rate, hash count, bits per item, bit count, mask width, bits, item count

import (
	"cmp"
	"fmt"

	"github.com/zeebo/xxh3"

	"github.com/redstart-db/redstart/internal/storage/rdb"
	"github.com/redstart-db/redstart/internal/value"
)

const (
	bloomKind     = value.Extension
	bloomTypeName = "MBbloom--"

	minVersion       = 1
	flagsVersion     = 2
	expansionVersion = 4
	currentVersion   = 4
	// fragmentVersion marks Redstart's own encoding for slot migration; see splitBloom.
	fragmentVersion = 1023
)

var (
	bloomModuleID    = rdb.NewModuleID(bloomTypeName, currentVersion)
	fragmentModuleID = rdb.NewModuleID(bloomTypeName, fragmentVersion)
)

func newBloomType() *value.Type {
	return &value.Type{
		Kind: bloomKind, Name: bloomTypeName, RDBType: rdb.Module, ModuleID: bloomModuleID, NoCopy: true,
		Encoding: func(value.Cell) string { return "raw" }, Digest: digestBloom,
		Encode: encodeBloom, EncodeIncrementally: encodeBloomIncrementally, Decode: decodeBloom,
		Split: splitBloom, Merge: mergeBloom,
	}
}

// bloomOf returns the filter in c, or nil if c is empty or has another type.
func bloomOf(c value.Cell) *bloomFilter {
	f, _ := c.Object().(*bloomFilter)
	return f
}

// digestBloom omits bitsPerItem, whose last bit may depend on the server that computed it.
func digestBloom(c value.Cell, _ int64) uint64 {
	f := bloomOf(c)
	sum := value.MixDigest(uint64(f.flags), uint64(f.expansion))
	for _, s := range f.subfilters {
		for _, field := range [...]uint64{s.bitCount, s.capacity, s.itemCount, s.hashCount, s.maskWidth} {
			sum = value.MixDigest(sum, field)
		}
	}
	for page := range f.bits.readRange(0, f.bits.size) {
		sum = xxh3.HashSeed(page, sum)
	}
	return max(sum, 1)
}

func encodeBloom(e *value.Encoder, c value.Cell) {
	f, offset := bloomOf(c), 0
	f.encodeStart(e)
	for page := range f.bits.readRange(0, f.bits.size) {
		f.encodePage(e, offset, page)
		offset += len(page)
	}
}

func encodeBloomIncrementally(e *value.Encoder, c value.Cell, beforePart func()) func() bool {
	f, done := bloomOf(c), false
	header := f.cloneHeader()
	header.encodeStart(e)
	f.bits.startSnapshot()
	encodePage := func(offset int, page []byte) {
		beforePart()
		header.encodePage(e, offset, page)
	}
	return func() bool {
		done = done || f.bits.readSnapshotPage(encodePage)
		return done
	}
}

func (h *bloomHeader) encodeStart(e *value.Encoder) {
	e.BeginModule(bloomModuleID)
	e.ModuleUint(h.countItems())
	e.ModuleUint(uint64(len(h.subfilters)))
	e.ModuleUint(uint64(h.flags))
	e.ModuleUint(uint64(h.expansion))
}

// encodePage encodes the bits at offset, with the fields of the sub-filters that
// start or end within them.
func (h *bloomHeader) encodePage(e *value.Encoder, offset int, page []byte) {
	pageEnd := offset + len(page)
	for i := range h.subfilters {
		s := &h.subfilters[i]
		if s.end() <= offset || pageEnd <= s.offset {
			continue
		}
		part := page[max(s.offset-offset, 0) : min(s.end(), pageEnd)-offset]
		switch {
		case len(part) == s.size():
			s.encodeDimensions(e)
			e.ModuleString(part) // Only a whole string can be compressed.
		case s.offset >= offset:
			s.encodeDimensions(e)
			e.BeginModuleString(s.size())
			fallthrough
		default:
			e.Buf = append(e.Buf, part...)
		}
		if s.end() <= pageEnd {
			e.ModuleUint(s.itemCount)
		}
	}
	if pageEnd == h.last().end() {
		e.EndModule()
	}
}

func (s *subfilter) encodeDimensions(e *value.Encoder) {
	e.ModuleUint(s.capacity)
	e.ModuleDouble(s.errorRate)
	e.ModuleUint(s.hashCount)
	e.ModuleDouble(s.bitsPerItem)
	e.ModuleUint(s.bitCount)
	e.ModuleUint(s.maskWidth)
}

func decodeDimensions(r *rdb.Reader, offset int) subfilter {
	return subfilter{
		offset: offset, capacity: r.ModuleUint(), errorRate: r.ModuleDouble(), hashCount: r.ModuleUint(),
		bitsPerItem: r.ModuleDouble(), bitCount: r.ModuleUint(), maskWidth: r.ModuleUint(),
	}
}

// fragment is a part of a filter: the last sub-filter so far, and some of its bits.
type fragment struct {
	flags     bloomFlags
	expansion uint32
	subfilter subfilter
	offset    int // of data in bloomFilter.bits
	data      []byte
}

// readFragments validates a value in Redis's encoding, and passes it to visit as
// fragments of at most value.FragmentSize bytes. The last fragment of each sub-filter
// has its item count, and no data.
func readFragments(r *rdb.Reader, visit func(*fragment) error) error {
	version := r.Record().ModuleID.Version()
	if version < minVersion || version > currentVersion {
		return r.Fail(fmt.Errorf("version %d of the Bloom filter encoding is %w", version, rdb.ErrUnsupported))
	}
	itemCount, subfilterCount := r.ModuleUint(), r.ModuleUint()
	flags, expansion := uint64(0), uint64(2)
	if version >= flagsVersion {
		flags = r.ModuleUint()
	}
	if version >= expansionVersion {
		expansion = r.ModuleUint()
	}
	if err := validateOptions(flags, expansion, subfilterCount); err != nil {
		return r.Fail(err)
	}
	part := fragment{flags: bloomFlags(flags), expansion: uint32(expansion)}
	itemSum := uint64(0)
	for range subfilterCount {
		if err := readSubfilter(r, &part, visit); err != nil {
			return err
		}
		itemSum += part.subfilter.itemCount
	}
	if err := validateItemCount(itemCount, itemSum); err != nil {
		return r.Fail(err)
	}
	return r.EndModule()
}

func readSubfilter(r *rdb.Reader, part *fragment, visit func(*fragment) error) error {
	s := &part.subfilter
	*s = decodeDimensions(r, part.offset)
	if err := s.validate(); err != nil {
		return r.Fail(err)
	}
	for part.data = range r.ModuleStringParts(s.size(), value.FragmentSize) {
		if err := visit(part); err != nil {
			return err
		}
		part.offset += len(part.data)
	}
	s.itemCount, part.data = r.ModuleUint(), nil
	if err := cmp.Or(r.Err(), s.validate()); err != nil {
		return r.Fail(err)
	}
	return visit(part)
}

// applyTo adds the fragment to the filter in c, which it creates if c is empty.
func (part *fragment) applyTo(c value.Cell) {
	switch f := bloomOf(c); {
	case f == nil:
		c.SetObject(newBloomFilter(c.Heap().Arena, bloomHeader{[]subfilter{part.subfilter}, part.flags, part.expansion}))
	case part.subfilter.offset == f.bits.size:
		f.appendSubfilter(part.subfilter)
	}
	f := bloomOf(c)
	f.last().itemCount = part.subfilter.itemCount
	f.bits.writeAt(part.offset, part.data)
}

func decodeBloom(r *rdb.Reader, c *value.Detached) error {
	// A fragment reserves memory without the bytes for it, so RESTORE must not accept one.
	if r.Record().ModuleID == fragmentModuleID && !r.IsPayload() {
		return mergeBloom(r, c)
	}
	return readFragments(r, func(part *fragment) error {
		part.applyTo(c)
		return nil
	})
}

// splitBloom encodes each fragment as these fields:
//
//	flags, expansion, the sub-filter's offset, dimensions and item count, offset, data
func splitBloom(r *rdb.Reader, w value.FragmentWriter) error {
	return readFragments(r, func(part *fragment) error {
		e := w.BeginFragment()
		e.BeginModule(fragmentModuleID)
		e.ModuleUint(uint64(part.flags))
		e.ModuleUint(uint64(part.expansion))
		e.ModuleUint(uint64(part.subfilter.offset))
		part.subfilter.encodeDimensions(e)
		e.ModuleUint(part.subfilter.itemCount)
		e.ModuleUint(uint64(part.offset))
		e.ModuleString(part.data)
		e.EndModule()
		return w.EndFragment()
	})
}

func mergeBloom(r *rdb.Reader, c value.Cell) error {
	if r.Record().ModuleID != fragmentModuleID {
		return r.Fail(value.ErrDuplicateKey)
	}
	flags, expansion := r.ModuleUint(), r.ModuleUint()
	s := decodeDimensions(r, int(min(r.ModuleUint(), maxFilterSize)))
	s.itemCount = r.ModuleUint()
	part := fragment{bloomFlags(flags), uint32(expansion), s, int(min(r.ModuleUint(), maxFilterSize)), r.ModuleString()}
	if err := cmp.Or(r.Err(), validateOptions(flags, expansion, 1), s.validate(), part.validatePosition(bloomOf(c))); err != nil {
		return r.Fail(err)
	}
	c.Edit()
	part.applyTo(c)
	return r.EndModule()
}

// validatePosition checks that the fragment continues f, which is nil before the first.
func (part *fragment) validatePosition(f *bloomFilter) error {
	s := &part.subfilter
	follows := s.offset == 0
	if f != nil {
		last := f.last()
		follows = s.offset == last.end() && len(f.subfilters) < maxSubfilterCount ||
			s.offset == last.offset && s.bitCount == last.bitCount
	}
	if !follows || part.offset < s.offset || part.offset+len(part.data) > s.end() {
		return fmt.Errorf("a fragment of %d bytes at offset %d does not continue the Bloom filter", len(part.data), part.offset)
	}
	return nil
}
