package lcs

import (
	"bytes"
	"math/rand/v2"
	"testing"
)

func textbookLen(a, b []byte) int {
	row := make([]int, len(b)+1)
	for i := range a {
		next := make([]int, len(b)+1)
		for j := range b {
			next[j+1] = max(next[j], row[j+1])
			if a[i] == b[j] {
				next[j+1] = row[j] + 1
			}
		}
		row = next
	}
	return row[len(b)]
}

func TestMatchesFormALongestCommonSubsequence(t *testing.T) {
	r := rand.New(rand.NewPCG(1, 2))
	text := func() []byte {
		b, letters := make([]byte, r.IntN(200)), 1+r.IntN(6)
		for i := range b {
			b[i] = byte(r.IntN(letters))
		}
		return b
	}
	for range 500 {
		a, b := text(), text()
		total, after := 0, Match{A: len(a), B: len(b)}
		for _, m := range Matches(a, b) {
			if m.A+m.Len > after.A || m.B+m.Len > after.B || !bytes.Equal(a[m.A:][:m.Len], b[m.B:][:m.Len]) {
				t.Fatalf("%v and %v: %+v is no match before %+v", a, b, m, after)
			}
			total, after = total+m.Len, m
		}
		if expected := textbookLen(a, b); total != expected || Len(a, b) != expected {
			t.Fatalf("%v and %v: matches total %d and Len is %d, expected %d", a, b, total, Len(a, b), expected)
		}
	}
}
