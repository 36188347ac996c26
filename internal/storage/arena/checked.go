//go:build race || arenacheck

package arena

import (
	"bytes"
	"fmt"
)

const (
	checking  = true
	chunkBits = 23
	poison    = 0xDB
)

// checkedBlocks records, for each block of a slab that was ever handed out,
// whether it is live.
type checkedBlocks []bool

func (s *span) indexOf(ref Ref) int {
	if s.size == 0 || int(ref-s.start)%s.size != 0 {
		panic(fmt.Sprintf("arena: %#x is not a block", ref))
	}
	return int(ref-s.start) / s.size
}

func (a *Arena) checkAlloc(s *span, ref Ref) {
	i := s.indexOf(ref)
	if i == len(s.inUse) {
		s.inUse = append(s.inUse, true)
		fill(a.Bytes(ref, s.size))
		return
	}
	s.inUse[i] = true
	if body := a.Bytes(ref, s.size)[minBlock:]; bytes.Count(body, []byte{poison}) != len(body) {
		panic(fmt.Sprintf("arena: block %#x was written after it was freed", ref))
	}
}

func (a *Arena) checkFree(s *span, ref Ref) {
	fill(a.Bytes(ref, s.size))
	if s.size <= maxSlabbed {
		s.inUse[s.indexOf(ref)] = false
	}
}

func (a *Arena) checkAccess(ref Ref, offset, n int) {
	s := a.spanOf(ref)
	if i := s.indexOf(ref); s.size <= maxSlabbed && (i >= len(s.inUse) || !s.inUse[i]) {
		panic(fmt.Sprintf("arena: block %#x is not live", ref))
	}
	if offset < 0 || offset+n > s.size {
		panic(fmt.Sprintf("arena: bytes %d to %d of a block of %d", offset, offset+n, s.size))
	}
}

func fill(block []byte) {
	block[0] = poison
	for done := 1; done < len(block); done *= 2 {
		copy(block[done:], block[:done])
	}
}

// The spare byte keeps a pointer to the end of the last block in the object.
func mapMemory(size int) ([]byte, error) { return make([]byte, size, size+1), nil }
func unmapMemory([]byte)                 {}
func releaseMemory(memory []byte)        { fill(memory) }
func preferHugePages([]byte, bool)       {}

// growMemory always moves, so that a slice kept across Grow reads poison.
func growMemory(memory []byte, size int) ([]byte, bool) {
	grown, _ := mapMemory(size)
	copy(grown, memory)
	fill(memory)
	return grown, true
}
