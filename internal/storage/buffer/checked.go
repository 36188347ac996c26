//go:build race || arenacheck

package buffer

import (
	"bytes"
	"crypto/rand"
	"hash/crc32"
	"sync/atomic"
)

const (
	poisonByte = 0xDB
	// maxPoisonedBytes bounds the cost of the checks on one pooled buffer.
	maxPoisonedBytes = 16 << 10
)

// pooledMark begins each buffer that is in the pool.
var pooledMark = []byte(rand.Text())

// Poison overwrites bytes that nobody may read any longer.
func Poison(b []byte) {
	for filled := copy(b, []byte{poisonByte}); filled < len(b); {
		filled += copy(b[filled:], b[:filled])
	}
}

func checkPut(b []byte) {
	b = b[:min(cap(b), maxPoisonedBytes)]
	if bytes.HasPrefix(b, pooledMark) {
		panic("buffer: a buffer was put in the pool twice")
	}
	Poison(b[copy(b, pooledMark):])
}

func checkGet(b []byte) {
	b = b[:min(cap(b), maxPoisonedBytes)]
	if rest, ok := bytes.CutPrefix(b, pooledMark); !ok || bytes.Count(rest, []byte{poisonByte}) != len(rest) {
		panic("buffer: a buffer was written while it was in the pool")
	}
	Poison(b[:len(pooledMark)])
}

type checkedPin struct {
	pin        Pin
	bytes      []byte
	checksum   uint32
	isReleased atomic.Bool
}

// CheckPin returns a Pin that panics if it is released twice, or if b has changed by then.
func CheckPin(pin Pin, b []byte) Pin {
	if pin == nil {
		return nil
	}
	return &checkedPin{pin: pin, bytes: b, checksum: crc32.ChecksumIEEE(b)}
}

func (p *checkedPin) Unpin() {
	if p.isReleased.Swap(true) {
		panic("buffer: a pin was released twice")
	}
	if crc32.ChecksumIEEE(p.bytes) != p.checksum {
		panic("buffer: pinned bytes were written")
	}
	p.pin.Unpin()
}
