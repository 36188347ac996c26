// Package murmur implements Austin Appleby's public-domain MurmurHash2. Redis's
// HyperLogLog and Bloom filter formats depend on its exact results.
package murmur

import "encoding/binary"

// Sum64 returns the MurmurHash64A of data.
func Sum64(data []byte, seed uint64) uint64 {
	const m, r = 0xc6a4a7935bd1e995, 47
	h := seed ^ uint64(len(data))*m
	for ; len(data) >= 8; data = data[8:] {
		k := binary.LittleEndian.Uint64(data) * m
		h = (h ^ (k^k>>r)*m) * m
	}
	if len(data) > 0 {
		h = (h ^ loadTail(data)) * m
	}
	h = (h ^ h>>r) * m
	return h ^ h>>r
}

// Sum32 returns the 32-bit MurmurHash2 of data.
func Sum32(data []byte, seed uint32) uint32 {
	const m, r = 0x5bd1e995, 24
	h := seed ^ uint32(len(data))
	for ; len(data) >= 4; data = data[4:] {
		k := binary.LittleEndian.Uint32(data) * m
		h = h*m ^ (k^k>>r)*m
	}
	if len(data) > 0 {
		h = (h ^ uint32(loadTail(data))) * m
	}
	h = (h ^ h>>13) * m
	return h ^ h>>15
}

// loadTail returns up to 8 bytes as a little-endian integer.
func loadTail(data []byte) (word uint64) {
	for i, b := range data {
		word |= uint64(b) << (8 * i)
	}
	return word
}
