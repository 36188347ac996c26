package probabilistic

import (
	"encoding/binary"
	"errors"
	"fmt"
	"math"
)

// bloomHeader is all of a filter except its bits.
type bloomHeader struct {
	subfilters []subfilter
	flags      bloomFlags
	expansion  uint32 // the ratio between the capacities of consecutive sub-filters
}

// The first chunk of BF.SCANDUMP is a bloomHeader, as packed little-endian fields:
//
//	uint64 item count, uint32 sub-filter count, uint32 flags, uint32 expansion
//
// and for each sub-filter:
//
//	uint64 size in bytes, uint64 bit count, uint64 item count, float64 error rate,
//	float64 bits per item, uint32 hash count, uint64 capacity, uint8 mask width
const (
	chunkHeaderSize    = 20
	chunkSubfilterSize = 53
)

var le = binary.LittleEndian

var errNotHeader = errors.New("the chunk does not have the length of a header")

func (h *bloomHeader) appendChunk(chunk []byte) []byte {
	chunk = le.AppendUint64(chunk, h.countItems())
	chunk = le.AppendUint32(chunk, uint32(len(h.subfilters)))
	chunk = le.AppendUint32(chunk, uint32(h.flags))
	chunk = le.AppendUint32(chunk, h.expansion)
	for _, s := range h.subfilters {
		chunk = le.AppendUint64(chunk, uint64(s.size()))
		chunk = le.AppendUint64(chunk, s.bitCount)
		chunk = le.AppendUint64(chunk, s.itemCount)
		chunk = le.AppendUint64(chunk, math.Float64bits(s.errorRate))
		chunk = le.AppendUint64(chunk, math.Float64bits(s.bitsPerItem))
		chunk = le.AppendUint32(chunk, uint32(s.hashCount))
		chunk = append(le.AppendUint64(chunk, s.capacity), byte(s.maskWidth))
	}
	return chunk
}

// parseHeaderChunk validates and decodes what appendChunk wrote.
func parseHeaderChunk(chunk []byte) (h bloomHeader, err error) {
	if len(chunk) < chunkHeaderSize || len(chunk) != chunkHeaderSize+int(le.Uint32(chunk[8:]))*chunkSubfilterSize {
		return h, errNotHeader
	}
	h.flags, h.expansion = bloomFlags(le.Uint32(chunk[12:])), le.Uint32(chunk[16:])
	if err := validateOptions(uint64(h.flags), uint64(h.expansion), uint64(le.Uint32(chunk[8:]))); err != nil {
		return h, err
	}
	offset := 0
	for b := chunk[chunkHeaderSize:]; len(b) > 0; b = b[chunkSubfilterSize:] {
		s := subfilter{
			offset: offset, bitCount: le.Uint64(b[8:]), itemCount: le.Uint64(b[16:]),
			errorRate: math.Float64frombits(le.Uint64(b[24:])), bitsPerItem: math.Float64frombits(le.Uint64(b[32:])),
			hashCount: uint64(le.Uint32(b[40:])), capacity: le.Uint64(b[44:]), maskWidth: uint64(b[52]),
		}
		if size := le.Uint64(b); size != uint64(s.size()) {
			return h, fmt.Errorf("a sub-filter has %d bits in %d bytes", s.bitCount, size)
		}
		if err := s.validate(); err != nil {
			return h, err
		}
		h.subfilters, offset = append(h.subfilters, s), s.end()
	}
	return h, validateItemCount(le.Uint64(chunk), h.countItems())
}

func (h *bloomHeader) last() *subfilter { return &h.subfilters[len(h.subfilters)-1] }

func (h *bloomHeader) isScaling() bool { return h.flags&flagNonScaling == 0 && h.expansion != 0 }

func (h *bloomHeader) countItems() (itemCount uint64) {
	for i := range h.subfilters {
		itemCount += h.subfilters[i].itemCount
	}
	return itemCount
}

func (h *bloomHeader) sumCapacities() (capacity uint64) {
	for i := range h.subfilters {
		capacity += h.subfilters[i].capacity
	}
	return capacity
}

func validateItemCount(itemCount, subfilterSum uint64) error {
	if subfilterSum != itemCount {
		return fmt.Errorf("the Bloom filter has %d items, but its sub-filters have %d", itemCount, subfilterSum)
	}
	return nil
}

func validateOptions(flags, expansion, subfilterCount uint64) error {
	switch {
	case flags&^uint64(knownFlags) != 0:
		return fmt.Errorf("the Bloom filter has unknown flags %#x", flags)
	case expansion > math.MaxUint32:
		return fmt.Errorf("the Bloom filter's expansion %d does not fit in 32 bits", expansion)
	case subfilterCount == 0 || subfilterCount > maxSubfilterCount:
		return fmt.Errorf("the Bloom filter has %d sub-filters, expected 1 to %d", subfilterCount, maxSubfilterCount)
	}
	return nil
}

// validate checks a decoded sub-filter, whose offset is set.
func (s *subfilter) validate() error {
	const maxItemCount = 1 << 48 // keeps the sum over all sub-filters within an int64
	switch {
	case s.bitCount == 0 || s.bitCount%8 != 0:
		return fmt.Errorf("a sub-filter has %d bits, expected a positive multiple of 8", s.bitCount)
	case s.end() > maxFilterSize:
		return errFilterTooLarge
	case s.maskWidth >= 64 || 1<<s.maskWidth > s.bitCount:
		return fmt.Errorf("a sub-filter of %d bits has mask width %d", s.bitCount, s.maskWidth)
	case !(0 < s.errorRate && s.errorRate < 1):
		return fmt.Errorf("a sub-filter has error rate %g, expected between 0 and 1", s.errorRate)
	case s.hashCount == 0 || s.hashCount > maxHashCount || float64(s.hashCount) != computeHashCount(s.bitsPerItem):
		return fmt.Errorf("a sub-filter has %d hashes for %g bits per item", s.hashCount, s.bitsPerItem)
	case s.capacity == 0 || s.capacity > maxItemCount || s.itemCount > maxItemCount:
		return fmt.Errorf("a sub-filter has %d items and capacity %d", s.itemCount, s.capacity)
	}
	return nil
}
