package probabilistic

import (
	"bytes"
	"cmp"
	"math"
	"slices"
	"strings"
	"testing"

	"github.com/redstart-db/redstart/internal/config"
	"github.com/redstart-db/redstart/internal/storage/rdb"
	"github.com/redstart-db/redstart/internal/value"
)

func newCell(t testing.TB) *value.Detached {
	c := value.NewDetached(&value.Heap{Arena: newArena(t), Config: config.Default()})
	t.Cleanup(c.Clear)
	return c
}

func newFilledCell(t testing.TB, capacity int64, itemCount int) *value.Detached {
	c := newCell(t)
	c.SetObject(newFilledFilter(t, c.Heap().Arena, bloomOptions{errorRate: 0.001, capacity: capacity, expansion: 2}, itemCount))
	return c
}

// encodeBody returns a payload without its version and checksum.
func encodeBody(c value.Cell) []byte {
	e := value.Encoder{IsPayload: true, Compress: true}
	encodeBloom(&e, c)
	return e.Buf
}

func openBody(body []byte) (*rdb.Reader, error) {
	r, e := new(rdb.Reader), rdb.Encoder{Buf: slices.Clone(body)}
	_, err := r.Payload(e.EndPayload())
	return r, err
}

func decodeBody(t testing.TB, body []byte) (*value.Detached, error) {
	c := newCell(t)
	r, err := openBody(body)
	if err != nil {
		return c, err
	}
	return c, decodeBloom(r, c)
}

// buildBody encodes fields, which are of type int, float64 or []byte.
func buildBody(version int, fields ...any) []byte {
	e := value.Encoder{IsPayload: true}
	e.BeginModule(rdb.NewModuleID(bloomTypeName, version))
	for _, field := range fields {
		switch field := field.(type) {
		case int:
			e.ModuleUint(uint64(field))
		case float64:
			e.ModuleDouble(field)
		case []byte:
			e.ModuleString(field)
		}
	}
	e.EndModule()
	return e.Buf
}

// fragmentCollector is a value.FragmentWriter that keeps the body of each fragment.
type fragmentCollector struct {
	encoder value.Encoder
	bodies  [][]byte
}

func (c *fragmentCollector) BeginFragment() *value.Encoder {
	c.encoder = value.Encoder{IsPayload: true}
	return &c.encoder
}

func (c *fragmentCollector) EndFragment() error {
	c.bodies = append(c.bodies, c.encoder.Buf)
	return nil
}

func (*fragmentCollector) Scratch() *value.Encoder { return new(value.Encoder) }

func splitBody(t testing.TB, body []byte) [][]byte {
	var collector fragmentCollector
	r, err := openBody(body)
	if err == nil {
		err = splitBloom(r, &collector)
	}
	if err != nil {
		t.Fatal(err)
	}
	return collector.bodies
}

func mergeBody(body []byte, c value.Cell) error {
	r, err := openBody(body)
	if err != nil {
		return err
	}
	return mergeBloom(r, c)
}

// checkRoundTrips checks that a payload, and its fragments, decode to the filter in c.
func checkRoundTrips(t testing.TB, c value.Cell) {
	body, merged := encodeBody(c), newCell(t)
	decoded, err := decodeBody(t, body)
	if err != nil {
		t.Fatal(err)
	}
	for i, fragment := range splitBody(t, body) {
		if err := mergeBody(fragment, merged); err != nil || len(fragment) > value.FragmentSize+128 {
			t.Fatalf("fragment %d has %d bytes, and error %v", i, len(fragment), err)
		}
	}
	for _, copied := range []value.Cell{decoded, merged} {
		if !bytes.Equal(encodeBody(copied), body) || digestBloom(copied, 0) != digestBloom(c, 0) {
			t.Fatal("the copy differs from the original")
		}
	}
}

func TestPayloadsAndFragmentsRoundTrip(t *testing.T) {
	// The first sub-filter for 16,570 items ends with its page.
	for _, capacity := range []int64{1, 1000, 16_570, 200_000} {
		checkRoundTrips(t, newFilledCell(t, capacity, 60_000))
	}
}

func TestIncrementalEncodingIgnoresLaterWrites(t *testing.T) {
	c := newFilledCell(t, 30_000, 40_000)
	expected, e := digestBloom(c, 0), value.Encoder{IsPayload: true}
	next := encodeBloomIncrementally(&e, c, func() {})
	for step := 0; ; step++ {
		before := len(e.Buf)
		done := next()
		if added := len(e.Buf) - before; added > pageSize+128 {
			t.Errorf("step %d encoded %d bytes", step, added)
		}
		if done {
			break
		}
		if step < 2 {
			fillFilter(bloomOf(c), 60_000)
		} else {
			c.Clear()
		}
	}
	if decoded, err := decodeBody(t, e.Buf); err != nil || digestBloom(decoded, 0) != expected {
		t.Errorf("the encoding differs from the filter at its start; error %v", err)
	}
}

// Indexes in validFields.
const (
	itemCountField = iota
	subfilterCountField
	flagsField
	expansionField
	capacityField
	errorRateField
	hashCountField
	bitsPerItemField
	bitCountField
	maskWidthField
	bitsField
	subfilterItemCountField
)

var validFields = []any{0, 1, 5, 3, 10, 0.005, 8, 11.027753418256411, 128, 0, make([]byte, 16), 0}

func TestOldVersionsGetRedisDefaults(t *testing.T) {
	for version, expected := range map[int]bloomHeader{1: {nil, 0, 2}, 2: {nil, 5, 2}, 3: {nil, 5, 2}, 4: {nil, 5, 3}} {
		prefixLength := flagsField + version/2
		c, err := decodeBody(t, buildBody(version, slices.Concat(validFields[:prefixLength], validFields[capacityField:])...))
		if f := bloomOf(c); err != nil || f.flags != expected.flags || f.expansion != expected.expansion {
			t.Errorf("version %d: filter %+v, error %v", version, f, err)
		}
	}
}

func TestMalformedPayloadsAreRefused(t *testing.T) {
	expectError := func(body []byte, expected string) {
		t.Helper()
		if _, err := decodeBody(t, body); err == nil || !strings.Contains(err.Error(), expected) {
			t.Errorf("error %v, expected %q", err, expected)
		}
	}
	for _, test := range []struct {
		index    int
		field    any
		expected string
	}{
		{itemCountField, 7, "7 items, but its sub-filters have 0"},
		{subfilterCountField, 0, "0 sub-filters"},
		{subfilterCountField, 1 << 40, "1099511627776 sub-filters"},
		{subfilterCountField, 2, "expected an integer"},
		{flagsField, 2, "unknown flags 0x2"},
		{expansionField, 1 << 32, "expansion 4294967296"},
		{capacityField, 0, "capacity 0"},
		{capacityField, -1, "capacity 18446744073709551615"},
		{errorRateField, math.NaN(), "error rate NaN"},
		{errorRateField, 1, "opcode 2"},
		{hashCountField, 1 << 31, "2147483648 hashes"},
		{bitsPerItemField, 3.0, "8 hashes for 3 bits per item"},
		{bitCountField, 0, "0 bits"},
		{bitCountField, -8, "size limit"},
		{bitCountField, 8 * maxFilterSize, "16 bytes, expected 8589934592"},
		{maskWidthField, 8, "mask width 8"},
		{maskWidthField, 64, "mask width 64"},
		{bitsField, make([]byte, 17), "17 bytes, expected 16"},
		{subfilterItemCountField, -1, "18446744073709551615 items"},
	} {
		fields := slices.Clone(validFields)
		fields[test.index] = test.field
		expectError(buildBody(currentVersion, fields...), test.expected)
	}
	valid := buildBody(currentVersion, validFields...)
	for length := range len(valid) {
		expectError(valid[:length], "")
	}
	expectError(buildBody(0, validFields...), "version 0")
	expectError(splitBody(t, valid)[0], "version 1023")
}

// checkUsable checks that a decoded filter takes items and encodes. It skips large ones.
func checkUsable(t *testing.T, c value.Cell) {
	f := bloomOf(c)
	isSmall := func() bool { return f.bits.size <= 1<<20 }
	for i := 0; i < 3 && isSmall(); i++ {
		if fillFilter(f, 1) == 1 && !f.contains(f.hashItem(formatItem(0))) {
			t.Fatal("an inserted item is missing")
		}
	}
	if isSmall() {
		checkRoundTrips(t, c)
	}
}

func FuzzPayload(f *testing.F) {
	f.Add(encodeBody(newFilledCell(f, 2, 10)))
	f.Add(encodeBody(newFilledCell(f, 200, 1)))
	f.Add(buildBody(1, 0, 1, 10, 0.005, 8, 11.0, 128, 7, make([]byte, 16), 0))
	f.Fuzz(func(t *testing.T, body []byte) {
		if c, err := decodeBody(t, body); err == nil {
			checkUsable(t, c)
		}
	})
}

func FuzzHeaderChunk(f *testing.F) {
	f.Add(bloomOf(newFilledCell(f, 2, 2)).appendChunk(nil))
	f.Add(bloomOf(newFilledCell(f, 2, 10)).appendChunk(nil))
	f.Fuzz(func(t *testing.T, chunk []byte) {
		header, err := parseHeaderChunk(chunk)
		if err != nil {
			return
		}
		if encoded := header.appendChunk(nil); !bytes.Equal(encoded, chunk) {
			t.Fatalf("the header encodes as %x", encoded)
		}
		c := newCell(t)
		c.SetObject(newBloomFilter(c.Heap().Arena, header))
		checkUsable(t, c)
	})
}

func FuzzFragments(f *testing.F) {
	bodies := splitBody(f, encodeBody(newFilledCell(f, 2, 3)))
	f.Add(bodies[0], bodies[1], bodies[2])
	f.Fuzz(func(t *testing.T, first, second, third []byte) {
		c := newCell(t)
		if cmp.Or(mergeBody(first, c), mergeBody(second, c), mergeBody(third, c)) == nil {
			checkUsable(t, c)
		}
	})
}
