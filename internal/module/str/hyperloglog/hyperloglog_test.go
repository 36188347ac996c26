package hyperloglog

import (
	"bytes"
	"math"
	"math/rand/v2"
	"strconv"
	"testing"

	"github.com/redstart-db/redstart/internal/value"
)

func cellOf(b string) *value.Detached {
	c := value.NewDetached(nil)
	copy(c.Splice(0, 0, len(b)), b)
	return c
}

func add(t testing.TB, c value.Cell, from, to, maxSparse int) {
	for i := from; i < to; i++ {
		if _, err := Add(c, [][]byte{strconv.AppendInt(nil, int64(i), 10)}, maxSparse); err != nil {
			t.Fatal(err)
		}
	}
}

func unionOf(t *testing.T, cells ...value.Cell) *Union {
	t.Helper()
	u := new(Union)
	for _, c := range cells {
		if err := u.Add(c.Bytes()); err != nil {
			t.Fatal(err)
		}
	}
	return u
}

func TestEstimatesAreWithinThreeStandardErrors(t *testing.T) {
	c, added := cellOf(empty), 0
	for n := 1; n <= 1_000_000; n *= 10 {
		add(t, c, added, n, 3000)
		added = n
		got, err := Count(c)
		if err != nil || math.Abs(float64(got)/float64(n)-1) > 3*0.0081 {
			t.Errorf("%d elements: %d, %v", n, got, err)
		}
		if again, _ := Count(c); again != got || c.Bytes()[headerSize-1]&staleBit != 0 {
			t.Errorf("%d elements: the estimate was not kept", n)
		}
	}
}

func TestBothEncodingsMatchAnArrayModel(t *testing.T) {
	r := rand.New(rand.NewPCG(1, 1))
	for _, maxSparse := range []int{0, 100, 3000, math.MaxInt} {
		c, model := cellOf(empty), [registers]byte{}
		for step := range 30000 {
			index, rank := r.IntN(registers), byte(1+r.IntN(3))
			if step > 29900 {
				rank = byte(1 + r.IntN(rankBits+1))
			}
			raised, err := raise(c, &cursor{offset: headerSize}, index, rank, maxSparse)
			if err != nil || raised != (rank > model[index]) {
				t.Fatalf("raising register %d from %d to %d: %v, %v", index, model[index], rank, raised, err)
			}
			model[index] = max(model[index], rank)
			if step%997 != 0 && step != 29999 {
				continue
			}
			u := unionOf(t, c)
			for i, expected := range model {
				if u.rank(i) != expected {
					t.Fatalf("register %d is %d, expected %d", i, u.rank(i), expected)
				}
			}
		}
	}
}

func TestAUnionIsTheSketchOfAllTheElements(t *testing.T) {
	for _, sizes := range [][2]int{{0, 0}, {10, 300}, {1000, 1200}, {50, 9000}, {9000, 50}, {9000, 20000}} {
		a, b, both := cellOf(empty), cellOf(empty), cellOf(empty)
		add(t, a, 0, sizes[0], 3000)
		add(t, b, sizes[0], sizes[0]+sizes[1], 3000)
		add(t, both, 0, sizes[0]+sizes[1], 3000)
		if err := unionOf(t, a, b).Store(a, 3000); err != nil || *unionOf(t, a) != *unionOf(t, both) {
			t.Errorf("%v: the union differs: %v", sizes, err)
		}
	}
}

func TestVectorAndPortableUnionsMatch(t *testing.T) {
	random := rand.NewChaCha8([32]byte{})
	var fast, portable Union
	for range 4 {
		var packed [denseSize]byte
		_, _ = random.Read(packed[:])
		raiseAll(&fast.words, &packed)
		raiseAllPortable(&portable.words, &packed)
		if fast != portable {
			t.Fatal("the unions differ")
		}
		if countRanks(&fast.words) != countRanksPortable(&fast.words) {
			t.Fatal("the histograms differ")
		}
		again := packed
		packAll(&packed, &fast.words)
		packAllPortable(&again, &fast.words)
		if packed != again {
			t.Fatal("the packed sketches differ")
		}
	}
}

func FuzzAnyStringIsUsedOrRefusedUnchanged(f *testing.F) {
	for _, runs := range []string{"", "\x7f\xff", "\x7f", "\x7f\xfe", "\x7f\xff\x00", "\x00", "\x7f\xfc\x82", "\x7f\xfe\x83", "\x7f\xff\x7f\xff"} {
		f.Add(runs, []byte("a"), uint16(3000))
		f.Add(runs, []byte("a b c"), uint16(0))
	}
	f.Fuzz(func(t *testing.T, runs string, words []byte, maxSparse uint16) {
		sketch := empty[:headerSize] + runs
		isWellFormed := wellFormed([]byte(sketch))
		if _, err := Count(cellOf(sketch)); (err == nil) != isWellFormed {
			t.Fatalf("well formed is %v, but counting gives %v", isWellFormed, err)
		}
		c := cellOf(sketch)
		_, err := Add(c, bytes.Fields(words), int(maxSparse))
		if err != nil && (isWellFormed || string(c.Bytes()) != sketch) {
			t.Fatalf("%v, leaving %q", err, c.Bytes())
		}
		if isWellFormed && new(Union).Add(c.Bytes()) != nil {
			t.Fatalf("adding damaged the sketch: %q", c.Bytes())
		}
	})
}
