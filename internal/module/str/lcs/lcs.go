// Package lcs finds a longest common subsequence of two strings, and of the
// many that may exist, the one that Redis's LCS reports.
//
// In the textbook table of lengths, each cell equals its left neighbour or is
// one more. So a row is kept as one bit per cell, clear where the length steps
// up, and an addition computes 64 cells of the next row at once.
package lcs

import (
	"math/bits"
	"slices"
)

// A Match is a part of the subsequence that is contiguous in both strings.
type Match struct {
	A, B int // where it starts in each
	Len  int
}

// Len returns the subsequence's length.
func Len(a, b []byte) int {
	length := 0
	for _, word := range computeRows(a, b, func([]uint64) {}) {
		length += bits.OnesCount64(^word)
	}
	return length
}

// Matches returns the subsequence's matches, the last one first. It takes
// len(a) × len(b) bits of memory.
func Matches(a, b []byte) []Match {
	width := countWords(b)
	table := make([]uint64, 0, len(a)*width)
	computeRows(a, b, func(row []uint64) { table = append(table, row...) })

	var matches []Match
	for i, j := len(a)-1, len(b)-1; i >= 0 && j >= 0; {
		switch {
		case a[i] == b[j]:
			end := i
			for i >= 0 && j >= 0 && a[i] == b[j] {
				i, j = i-1, j-1
			}
			matches = append(matches, Match{A: i + 1, B: j + 1, Len: end - i})
		case table[i*width+j/64]>>(j%64)&1 == 0: // dropping b[j] would shorten it
			i--
		default:
			j--
		}
	}
	return matches
}

func countWords(b []byte) int { return (len(b) + 63) / 64 }

// computeRows passes the row for each byte of a to visit, and returns the last.
func computeRows(a, b []byte, visit func(row []uint64)) []uint64 {
	// matchMasks holds a row for each distinct byte of a, after one for all other bytes.
	// It marks where b has that byte.
	var rowOf [256]uint16
	width, rows := countWords(b), uint16(1)
	for _, c := range a {
		if rowOf[c] == 0 {
			rowOf[c] = rows
			rows++
		}
	}
	matchMasks := append(make([]uint64, 0, 64), make([]uint64, int(rows)*width)...)
	for j, c := range b {
		matchMasks[int(rowOf[c])*width+j/64] |= 1 << (j % 64)
	}
	row := slices.Repeat([]uint64{1<<64 - 1}, countWords(b))
	for _, c := range a {
		var sum, carry uint64
		for w, match := range matchMasks[int(rowOf[c])*width:][:width] {
			sum, carry = bits.Add64(row[w], row[w]&match, carry)
			row[w] = sum | row[w]&^match
		}
		visit(row)
	}
	return row
}
