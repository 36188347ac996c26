package probabilistic

import (
	"errors"
	"fmt"
	"math/bits"
	"slices"

	"github.com/redstart-db/redstart/internal/storage/arena"
	"github.com/redstart-db/redstart/internal/value"
	"github.com/redstart-db/redstart/internal/value/murmur"
)

// bloomFlags are the options of a filter, with the values that Redis stores.
type bloomFlags uint32

const (
	// Without flagExactSize, the bit count of a sub-filter is a power of two. Without
	// flagHash64, hashes have 32 bits. Only old versions of RedisBloom omit them.
	flagExactSize  bloomFlags = 1
	flagHash64     bloomFlags = 4
	flagNonScaling bloomFlags = 8

	defaultFlags = flagExactSize | flagHash64
	knownFlags   = defaultFlags | flagNonScaling
)

const (
	// maxFilterSize is the limit on the bytes of all the bit arrays of one filter.
	maxFilterSize = 8 << 30
	// Each sub-filter halves the error rate, which adds one hash. A float64 is zero
	// after that many halvings, so only a malformed payload exceeds these limits.
	maxSubfilterCount = 1075
	maxHashCount      = 1075

	// The sizes of a bloomFilter and a subfilter on the Go heap.
	filterStructSize    = 80
	subfilterStructSize = 64
)

var (
	errFilterTooLarge     = fmt.Errorf("the Bloom filter would exceed the size limit of %d bytes", maxFilterSize)
	errErrorRateUnderflow = errors.New("the error rate of the next sub-filter underflows to 0")
)

// bloomFilter is a scalable Bloom filter: a sequence of sub-filters, of which only
// the last takes new items. Its hashing and sizing give the same bits as Redis's.
type bloomFilter struct {
	bloomHeader
	bits pagedArray // the bit arrays of the sub-filters, concatenated
}

// subfilter is a fixed-size Bloom filter.
type subfilter struct {
	offset      int // in bloomFilter.bits, in bytes
	bitCount    uint64
	capacity    uint64
	itemCount   uint64
	errorRate   float64
	bitsPerItem float64
	hashCount   uint64
	// maskWidth, if not zero, restricts bit indexes to that many bits.
	maskWidth uint64
}

func (s *subfilter) size() int { return int(s.bitCount / 8) }

func (s *subfilter) end() int { return s.offset + s.size() }

// itemHash defines an item's bit indexes by double hashing: start + i*step.
type itemHash struct{ start, step uint64 }

// locateBit returns the index in bloomFilter.bits for hash number i of an item.
func (s *subfilter) locateBit(hash itemHash, i uint64) uint64 {
	index := hash.start + i*hash.step
	if s.maskWidth != 0 {
		return uint64(s.offset)*8 + index&(1<<s.maskWidth-1)
	}
	return uint64(s.offset)*8 + index%s.bitCount
}

// newBloomFilter returns a filter with all bits zero. It takes over header.subfilters.
func newBloomFilter(a *arena.Arena, header bloomHeader) *bloomFilter {
	f := &bloomFilter{bloomHeader: header, bits: pagedArray{arena: a}}
	a.Charge(f.structSize())
	if len(f.subfilters) > 0 {
		f.bits.grow(f.last().end())
	}
	return f
}

// appendSubfilter adds a sub-filter with all bits zero. Its offset must be f.bits.size.
func (f *bloomFilter) appendSubfilter(s subfilter) {
	f.subfilters = slices.Concat(f.subfilters, []subfilter{s}) // append would leave unaccounted capacity
	f.bits.arena.Charge(subfilterStructSize)
	f.bits.grow(s.size())
}

func (f *bloomFilter) hashItem(item []byte) itemHash {
	const seed64, seed32 = 0xc6a4a7935bd1e995, 0x9747b28c
	if f.flags&flagHash64 == 0 {
		start := murmur.Sum32(item, seed32)
		return itemHash{uint64(start), uint64(murmur.Sum32(item, start))}
	}
	start := murmur.Sum64(item, seed64)
	return itemHash{start, murmur.Sum64(item, start)}
}

// contains reports whether the item may have been inserted.
func (f *bloomFilter) contains(hash itemHash) bool {
	// The last sub-filters are the largest, and so the most likely to have it.
	for index := len(f.subfilters) - 1; index >= 0; index-- {
		s, i := &f.subfilters[index], uint64(0)
		for i < s.hashCount && f.bits.hasBit(s.locateBit(hash, i)) {
			i++
		}
		if i == s.hashCount {
			return true
		}
	}
	return false
}

// isFull reports whether insert needs another sub-filter.
func (f *bloomFilter) isFull() bool { return f.last().itemCount >= f.last().capacity }

// insert adds an item to the last sub-filter.
func (f *bloomFilter) insert(hash itemHash) {
	s := f.last()
	for i := range s.hashCount {
		f.bits.setBit(s.locateBit(hash, i))
	}
	s.itemCount++
}

// planNextSubfilter returns the sub-filter that a full filter grows by.
func (f *bloomFilter) planNextSubfilter() (subfilter, error) {
	if len(f.subfilters) >= maxSubfilterCount {
		return subfilter{}, fmt.Errorf("the Bloom filter has reached the limit of %d sub-filters", maxSubfilterCount)
	}
	overflow, capacity := bits.Mul64(f.last().capacity, uint64(f.expansion))
	if overflow != 0 {
		return subfilter{}, errFilterTooLarge
	}
	return planSubfilter(capacity, f.last().errorRate/2, f.flags, f.bits.size)
}

// findSubfilter returns the sub-filter that has the byte at offset in bits, or nil.
func (f *bloomFilter) findSubfilter(offset int64) *subfilter {
	for i := range f.subfilters {
		if s := &f.subfilters[i]; int64(s.offset) <= offset && offset < int64(s.end()) {
			return s
		}
	}
	return nil
}

// Len implements value.Object. It counts pages, to which the cost of Free is proportional.
func (f *bloomFilter) Len() int { return len(f.bits.pages) }

// Memory implements value.Object.
func (f *bloomFilter) Memory() int { return f.structSize() + arrayMemory(f.bits.size) }

func (f *bloomFilter) structSize() int {
	return filterStructSize + len(f.subfilters)*subfilterStructSize
}

// Clone implements value.Object.
func (f *bloomFilter) Clone() value.Object {
	clone, offset := newBloomFilter(f.bits.arena, f.cloneHeader()), 0
	for part := range f.bits.readRange(0, f.bits.size) {
		clone.bits.writeAt(offset, part)
		offset += len(part)
	}
	return clone
}

func (f *bloomFilter) cloneHeader() bloomHeader {
	return bloomHeader{slices.Clone(f.subfilters), f.flags, f.expansion}
}

// Free implements value.Object.
func (f *bloomFilter) Free(budget int) (done bool) {
	if !f.bits.free(budget) {
		return false
	}
	f.bits.arena.Charge(-f.structSize())
	return true
}

// Defrag implements value.Object.
func (f *bloomFilter) Defrag(cursor uint64) uint64 { return f.bits.defrag(cursor) }
