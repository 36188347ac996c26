package rdb

import "golang.org/x/sys/cpu"

const foldSize = 64

// foldFactors move the two halves of a 16-byte lane foldSize bytes ahead. Each
// exponent is one short, because a bit-reversed carry-less product gains a factor x.
var foldFactors = [2]uint64{power(8*foldSize + 63), power(8*foldSize - 1)}

// fold reduces p, a multiple of foldSize, to one block with the same checksum.
//
//go:noescape
func fold(crc uint64, p []byte, factors *[2]uint64, block *[foldSize]byte)

func checksum(crc uint64, p []byte) uint64 {
	if len(p) >= 2*foldSize && cpu.X86.HasPCLMULQDQ {
		var block [foldSize]byte
		whole := len(p) - len(p)%foldSize
		fold(crc, p[:whole], &foldFactors, &block)
		crc, p = checksumPortable(0, block[:]), p[whole:]
	}
	return checksumPortable(crc, p)
}
