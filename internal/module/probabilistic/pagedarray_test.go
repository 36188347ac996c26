package probabilistic

import (
	"bytes"
	"math/rand/v2"
	"slices"
	"testing"

	"github.com/redstart-db/redstart/internal/storage/arena"
)

// newArena returns an arena that must be empty again when the test ends.
func newArena(t testing.TB) *arena.Arena {
	a := arena.New()
	t.Cleanup(func() {
		if a.Used() != 0 || a.Retained() != 0 {
			t.Errorf("%d bytes are still used, and %d retained", a.Used(), a.Retained())
		}
		a.Close()
	})
	return a
}

func TestSnapshotIsUnaffectedByWritesGrowthAndFreeing(t *testing.T) {
	for seed := range uint64(40) {
		random, array := rand.New(rand.NewPCG(seed, 0)), pagedArray{arena: newArena(t)}
		var model, captured []byte
		mutate := func() {
			switch choice := random.IntN(8); {
			case choice == 0 || len(model) == 0:
				added := 1 + random.IntN(3*pageSize)>>random.IntN(12)
				array.grow(added)
				model = append(model, make([]byte, added)...)
			case choice == 1:
				offset := random.IntN(len(model))
				data := bytes.Repeat([]byte{byte(random.IntN(3))}, random.IntN(len(model)-offset+1))
				array.writeAt(offset, data)
				copy(model[offset:], data)
			case choice == 2:
				array.defrag(uint64(random.IntN(len(array.pages))))
			default:
				bit := random.Uint64N(8 * uint64(len(model)))
				if expected := model[bit/8]&(1<<(bit%8)) != 0; array.hasBit(bit) != expected {
					t.Fatalf("seed %d: hasBit(%d) is not %v", seed, bit, expected)
				}
				array.setBit(bit)
				model[bit/8] |= 1 << (bit % 8)
			}
		}
		for range 60 {
			mutate()
		}
		expected := slices.Clone(model)
		array.startSnapshot()
		readPage := func() bool {
			return array.snapshot == nil || array.readSnapshotPage(func(_ int, page []byte) { captured = append(captured, page...) })
		}
		for range 40 {
			mutate()
			if random.IntN(16) == 0 {
				readPage()
			}
		}
		start := random.IntN(len(model))
		if !bytes.Equal(slices.Concat(slices.Collect(array.readRange(start, len(model)))...), model[start:]) {
			t.Errorf("seed %d: the array differs from the model after offset %d", seed, start)
		}
		if used := array.arena.Used(); used != arrayMemory(len(model)) {
			t.Errorf("seed %d: %d bytes are used, expected %d", seed, used, arrayMemory(len(model)))
		}
		for !array.free(3) {
			readPage()
		}
		for !readPage() {
		}
		if !bytes.Equal(captured, expected) {
			t.Errorf("seed %d: the snapshot differs from the array at its start", seed)
		}
	}
}

func TestSettingBitsDuringASnapshotCopiesAPageOnlyWhenItsUndoLogIsFull(t *testing.T) {
	const pageCount, initialByte = 4, 0b10
	array, expected := pagedArray{arena: newArena(t)}, bytes.Repeat([]byte{initialByte}, pageCount*pageSize)
	array.grow(len(expected))
	array.writeAt(0, expected)
	array.startSnapshot()
	for page := range uint64(pageCount) {
		for offset := range uint64(maxLoggedBits) {
			array.setBit(8 * (page*pageSize + offset))
			array.setBit(8*(page*pageSize+offset) + 1) // already set
		}
	}
	if retained := array.arena.Retained(); retained != 0 {
		t.Errorf("%d bytes are retained, expected 0", retained)
	}
	array.setBit(2)
	if retained := array.arena.Retained(); retained != pageSize || !array.hasBit(0) || !array.hasBit(2) {
		t.Errorf("%d bytes are retained, expected one page, whose copy has bits 0 and 2", retained)
	}
	var captured []byte
	for !array.readSnapshotPage(func(_ int, page []byte) { captured = append(captured, page...) }) {
	}
	if !bytes.Equal(captured, expected) {
		t.Error("the snapshot differs from the array at its start")
	}
	array.free(pageCount)
}

func TestOnlyNonzeroWritesAllocatePages(t *testing.T) {
	const pageCount, budget = 1000, 100
	array := pagedArray{arena: newArena(t)}
	array.grow(pageCount * pageSize)
	array.writeAt(5, make([]byte, 10*pageSize))
	array.setBit(8 * pageSize * 500)
	if allocated := slices.DeleteFunc(slices.Clone(array.pages), func(ref arena.Ref) bool { return ref == 0 }); len(allocated) != 1 {
		t.Errorf("%d pages are allocated, expected 1", len(allocated))
	}
	stepCount := 1
	for ; !array.free(budget); stepCount++ {
	}
	if stepCount != pageCount/budget {
		t.Errorf("freeing took %d steps, expected %d", stepCount, pageCount/budget)
	}
}
