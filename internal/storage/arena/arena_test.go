package arena

import (
	"bytes"
	"math/rand/v2"
	"runtime"
	"testing"
)

type block struct {
	ref  Ref
	size int
	fill byte
}

func (b block) check(t *testing.T, a *Arena) {
	t.Helper()
	if n := bytes.Count(a.Bytes(b.ref, b.size), []byte{b.fill}); n != b.size {
		t.Fatalf("%d of the %d bytes at %#x changed", b.size-n, b.size, b.ref)
	}
}

func allocFilled(a *Arena, size int, fill byte) block {
	ref := a.Alloc(size)
	copy(a.Bytes(ref, size), bytes.Repeat([]byte{fill}, size))
	return block{ref, size, fill}
}

func TestSizeClassesAreDenseAndTight(t *testing.T) {
	lastIndex, lastSize := 0, minBlock
	for n := range maxSlabbed + 1 {
		index, size := classOf(n)
		if size < n || size > max(minBlock, n+1+n/8) || (size != lastSize) != (index == lastIndex+1) {
			t.Fatalf("%d bytes get class %d of %d, after class %d of %d", n, index, size, lastIndex, lastSize)
		}
		lastIndex, lastSize = index, size
	}
	if lastIndex != classCount-1 {
		t.Fatalf("the last class is %d of %d", lastIndex, classCount)
	}
}

func TestBlocksKeepTheirBytesAndAreAllCounted(t *testing.T) {
	random := rand.New(rand.NewPCG(1, 1))
	a := New()
	defer a.Close()
	live := []block{allocFilled(a, chunkSize+1, 1)}
	used := CapacityFor(chunkSize + 1)
	for step := range 40000 {
		i := random.IntN(len(live))
		switch op := random.IntN(100); {
		case op < 50 || len(live) == 1:
			size := random.IntN(1 << random.IntN(12))
			if step%100 == 0 {
				size = random.IntN(1 << 20)
			}
			live = append(live, allocFilled(a, size, byte(step)))
			used += CapacityFor(size)
		case op < 90:
			live[i].check(t, a)
			a.Free(live[i].ref)
			used -= CapacityFor(live[i].size)
			live[i], live = live[len(live)-1], live[:len(live)-1]
		case op < 99:
			live[i].ref = a.Move(live[i].ref)
		default:
			a.Trim(0)
		}
		if a.Used() != used || a.Held() < used {
			t.Fatalf("step %d: used %d and held %d, expected %d used", step, a.Used(), a.Held(), used)
		}
	}
	for _, b := range live {
		b.check(t, a)
		if a.Cap(b.ref) != CapacityFor(b.size) {
			t.Fatalf("a block of %d has capacity %d", b.size, a.Cap(b.ref))
		}
		a.Free(b.ref)
	}
	for a.Trim(0) {
	}
	if a.Resident() != 0 {
		t.Fatalf("%d bytes are resident in an empty arena", a.Resident())
	}
}

func TestMovingEveryBlockUndoesFragmentation(t *testing.T) {
	random := rand.New(rand.NewPCG(2, 2))
	a := New()
	defer a.Close()
	live := make([]block, 200000)
	for i := range live {
		live[i] = allocFilled(a, 100, byte(i))
	}
	random.Shuffle(len(live), func(i, j int) { live[i], live[j] = live[j], live[i] })
	for _, b := range live[50000:] {
		a.Free(b.ref)
	}
	for _, b := range live[:50000] {
		b.ref = a.Move(b.ref)
		b.check(t, a)
	}
	if a.Held() > a.Used()*5/4 {
		t.Fatalf("%d bytes are held for %d used", a.Held(), a.Used())
	}
}

func TestOnlyAMappingOfItsOwnGrows(t *testing.T) {
	a := New()
	defer a.Close()
	for _, size := range []int{100, 2 * maxSlabbed, chunkSize / 2} {
		b := allocFilled(a, size, 7)
		grown := a.Grow(b.ref, 3*size)
		if expected := size == chunkSize/2 && (checking || runtime.GOOS == "linux"); grown != expected {
			t.Fatalf("a block of %d bytes grew: %v", size, grown)
		}
		if grown {
			a.Bytes(b.ref, 3*size)[3*size-1] = 1
		}
		b.check(t, a)
		if a.Used() != a.Cap(b.ref) {
			t.Fatalf("%d bytes are used by a block of %d", a.Used(), a.Cap(b.ref))
		}
		a.Free(b.ref)
	}
	for a.Trim(0) {
	}
	if a.Resident() != 0 {
		t.Fatalf("%d bytes stay resident", a.Resident())
	}
}
