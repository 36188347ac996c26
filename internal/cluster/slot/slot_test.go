package slot

import (
	"encoding/json"
	"math/rand/v2"
	"testing"
)

func TestSlotsAreThoseOfRedis(t *testing.T) {
	for name, expected := range map[string]int{
		"": 0, "123456789": 0x31c3, "foo": 12182, "bar": 5061, "{foo}x": 12182, "x{bar}{foo}": 5061, "foo{}{bar}": 8363, "foo{{bar}}": 4015,
	} {
		if got := Of([]byte(name)); got != expected {
			t.Errorf("Of(%q) = %d, expected %d", name, got, expected)
		}
	}
}

func TestChecksumEqualsItsDefinitionAtEveryLength(t *testing.T) {
	random := rand.New(rand.NewPCG(1, 2))
	var data []byte
	var expected uint16
	for range 100 {
		data = append(data, byte(random.Uint32()))
		expected ^= uint16(data[len(data)-1]) << 8
		for range 8 {
			expected = expected<<1 ^ expected>>15*0x1021
		}
		if got := crc16(data); got != expected {
			t.Fatalf("crc16(%x) = %x, expected %x", data, got, expected)
		}
	}
}

func TestOnlyALiteralTagConfinesAPattern(t *testing.T) {
	for pattern, expected := range map[string]bool{
		"foo": true, "{foo}*": true, "a{foo}[bc]?": true,
		"*{foo}": false, "{fo?}": false, "{}{foo}*": false, `\{foo}*`: false, "{foo*": false, "}foo*": false,
	} {
		if n, ok := OfPattern([]byte(pattern)); ok != expected || ok && n != Of([]byte("foo")) {
			t.Errorf("OfPattern(%q) = %d, %v", pattern, n, ok)
		}
	}
}

func TestSetsCombine(t *testing.T) {
	a, b := Span(0, 99), Span(64, 200)
	b.Remove(199)
	for expected, got := range map[string]Set{
		"0-198,200": a.Union(b), "0-63": a.Minus(b), "64-99": a.Intersect(b), "": a.Minus(a), "0-16383": Every(),
	} {
		var back Set
		text, _ := json.Marshal(got)
		if err := json.Unmarshal(text, &back); err != nil || back != got || got.String() != expected || got.Empty() != (got.Len() == 0) {
			t.Errorf("got %s, read back as %s (%v), expected %s", got, back, err, expected)
		}
	}
}

func TestBadSetsAreRefused(t *testing.T) {
	for _, text := range []string{"16384", "-1", "5-4", "1,", "1-2-3", "a", "1-5,5", " 1"} {
		if s, err := Parse(text); err == nil {
			t.Errorf("Parse(%q) = %s", text, s)
		}
	}
}

func FuzzParse(f *testing.F) {
	f.Add("0-99,200")
	f.Fuzz(func(t *testing.T, text string) {
		if s, err := Parse(text); err == nil {
			if back, err := Parse(s.String()); err != nil || back != s {
				t.Errorf("%q reads as %s, and then as %s (%v)", text, s, back, err)
			}
		}
	})
}
