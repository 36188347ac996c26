package buffer

import (
	"bytes"
	"math/rand/v2"
	"runtime"
	"runtime/debug"
	"testing"
)

func TestGetReturnsAnEmptyBufferOfAFittingSize(t *testing.T) {
	random := rand.New(rand.NewPCG(1, 2))
	for range 2000 {
		size := random.IntN(1 << random.IntN(18))
		Put(make([]byte, size/2, size))
		n := random.IntN(1 << random.IntN(18))
		if b := Get(n); len(b) != 0 || cap(b) < n || cap(b) > 4*max(n, 1<<minSizeBits) {
			t.Fatalf("Get(%d) has length %d and capacity %d", n, len(b), cap(b))
		}
	}
}

func TestInterleavedAppendsKeepTheirBytes(t *testing.T) {
	var got, expected [3][]byte
	for i := range 900 {
		data := bytes.Repeat([]byte{byte(i)}, i)
		got[i%3], expected[i%3] = Append(got[i%3], data), append(expected[i%3], data...)
	}
	for i := range got {
		if !bytes.Equal(got[i], expected[i]) {
			t.Errorf("buffer %d differs", i)
		}
	}
}

func TestALargeBufferIsReusedUntilItIsCollected(t *testing.T) {
	const size = 17 << 20
	defer debug.SetGCPercent(debug.SetGCPercent(-1))
	first := Get(size)[:size]
	first[size-1] = 1
	if cap(first) > size+size/8 {
		t.Errorf("Get(%d) has capacity %d", size, cap(first))
	}
	Put(first)
	if small := Get(size / 3); cap(small) >= size {
		t.Error("a small request took the large buffer")
	}
	second := Get(size + 1)[:size]
	if second[size-1] != 1 || Get(size)[:size][size-1] != 0 {
		t.Error("the buffer was not reused exactly once")
	}
	Put(second)
	runtime.GC()
	if Get(size)[:size][size-1] != 0 {
		t.Error("the pool kept the buffer alive")
	}
}
