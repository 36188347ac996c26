package rdb

import (
	"hash/crc64"
	"sync"
)

// jones is the checksum's polynomial. As in hash/crc64 it is bit-reversed: the top
// bit of a word is the coefficient of x⁰.
const jones = 0x95ac9329ac4bc9b5

var jonesTable = sync.OnceValue(func() *crc64.Table { return crc64.MakeTable(jones) })

// checksumPortable undoes the inversions of hash/crc64, which Redis does not make.
func checksumPortable(crc uint64, p []byte) uint64 { return ^crc64.Update(^crc, jonesTable(), p) }

// multiply returns a·b modulo the polynomial.
func multiply(a, b uint64) (product uint64) {
	for ; a != 0; a <<= 1 {
		product ^= b * (a >> 63)
		b = b>>1 ^ jones*(b&1)
	}
	return product
}

// power returns xⁿ modulo the polynomial. Multiplying a checksum by it has the
// effect of n more zero bits of input.
func power(n uint64) uint64 {
	result, square := uint64(1<<63), uint64(1<<62)
	for ; n != 0; n >>= 1 {
		if n&1 != 0 {
			result = multiply(result, square)
		}
		square = multiply(square, square)
	}
	return result
}
