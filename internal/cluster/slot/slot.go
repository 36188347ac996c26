// Package slot divides keys among the hash slots of Redis Cluster, and holds sets
// of slots. Clients compute the same function, so it can never change.
package slot

import "bytes"

// Count is the number of slots, which are numbered from zero.
const (
	Count = 1 << Bits
	Bits  = 14
)

// Of returns the slot of a key or a shard channel. If the name has a hash tag,
// which is at least one byte between its first { and the next }, only that counts.
func Of(name []byte) int {
	if open := bytes.IndexByte(name, '{'); open >= 0 {
		if n := bytes.IndexByte(name[open+1:], '}'); n > 0 {
			name = name[open+1:][:n]
		}
	}
	return int(crc16(name) % Count)
}

// OfPattern returns the slot of every name that a glob pattern matches, and false
// if they may differ.
func OfPattern(pattern []byte) (int, bool) {
	special := bytes.IndexAny(pattern, `*?[\`)
	if special < 0 {
		return Of(pattern), true
	}
	_, rest, _ := bytes.Cut(pattern[:special], []byte("{"))
	return Of(pattern[:special]), bytes.IndexByte(rest, '}') > 0
}

// remainders[n][b] is the checksum of byte b followed by n zeros.
var remainders = func() (t [8][256]uint16) {
	const polynomial = 0x1021
	for b := range 256 {
		crc := uint16(b) << 8
		for n := range t {
			for range 8 {
				crc = crc<<1 ^ crc>>15*polynomial
			}
			t[n][b] = crc
		}
	}
	return t
}()

// crc16 is CRC-16/XMODEM. The lookups for several bytes do not wait for each other.
func crc16(p []byte) (crc uint16) {
	t := &remainders
	for ; len(p) >= 8; p = p[8:] {
		crc = t[5][p[2]] ^ t[4][p[3]] ^ t[3][p[4]] ^ t[2][p[5]] ^ t[1][p[6]] ^ t[0][p[7]] ^
			t[7][p[0]^byte(crc>>8)] ^ t[6][p[1]^byte(crc)]
	}
	if len(p) >= 4 {
		crc, p = t[1][p[2]]^t[0][p[3]]^t[3][p[0]^byte(crc>>8)]^t[2][p[1]^byte(crc)], p[4:]
	}
	for _, b := range p {
		crc = crc<<8 ^ t[0][b^byte(crc>>8)]
	}
	return crc
}
