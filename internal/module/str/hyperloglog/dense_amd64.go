package hyperloglog

import "golang.org/x/sys/cpu"

//go:noescape
func raiseAllAVX2(words *[registers / 8]uint64, packed *[denseSize]byte)

func raiseAll(words *[registers / 8]uint64, packed *[denseSize]byte) {
	if cpu.X86.HasAVX2 {
		raiseAllAVX2(words, packed)
	} else {
		raiseAllPortable(words, packed)
	}
}

//go:noescape
func packAllAVX2(packed *[denseSize]byte, words *[registers / 8]uint64)

func packAll(packed *[denseSize]byte, words *[registers / 8]uint64) {
	if cpu.X86.HasAVX2 {
		packAllAVX2(packed, words)
	} else {
		packAllPortable(packed, words)
	}
}

// pieceSize is the most registers that a vector's byte counters can count.
const pieceSize = 128 * 32

// countSixAVX2 counts a piece's registers of six ranks from first on. Each count
// comes in four parts.
//
//go:noescape
func countSixAVX2(piece *[pieceSize / 8]uint64, first int, counts *[6][4]uint64)

func countRanks(words *[registers / 8]uint64) (h histogram) {
	if !cpu.X86.HasAVX2 {
		return countRanksPortable(words)
	}
	var counts [6][4]uint64
	for rest := words[:]; len(rest) > 0; rest = rest[pieceSize/8:] {
		piece := (*[pieceSize / 8]uint64)(rest)
		// High ranks are exponentially rare, so a few passes find them all.
		for first, remaining := 0, pieceSize; remaining > 0; first += len(counts) {
			countSixAVX2(piece, first, &counts)
			for i, parts := range counts[:min(len(counts), len(h)-first)] {
				n := int(parts[0] + parts[1] + parts[2] + parts[3])
				h[first+i], remaining = h[first+i]+n, remaining-n
			}
		}
	}
	return h
}
