package bitmap

import (
	"math/rand/v2"
	"testing"

	"golang.org/x/sys/cpu"
)

func TestVectorCountsMatchThePortableCount(t *testing.T) {
	r := rand.New(rand.NewPCG(5, 5))
	for size := stride; size < 40*stride; size += stride {
		b := randomBitmap(r, size)
		expected := countWords(b)
		if cpu.X86.HasAVX2 && countAVX2(b) != expected || cpu.X86.HasAVX512VPOPCNTDQ && countAVX512(b) != expected || count(b) != expected {
			t.Fatalf("the counts of %d bytes differ", size)
		}
	}
}
