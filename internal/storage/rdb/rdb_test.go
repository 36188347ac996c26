package rdb

import (
	"bytes"
	"errors"
	"fmt"
	"io"
	"math"
	"math/rand/v2"
	"os"
	"runtime"
	"strings"
	"testing"
	"testing/iotest"
)

func fixtureFile(t testing.TB, name string) []byte {
	file, err := os.ReadFile("testdata/" + name + ".rdb")
	must(t, err)
	return file
}

// checkFile compares a file with the fixtures of a version, and returns our copy.
func checkFile(t *testing.T, name string, file []byte, version int) []byte {
	t.Helper()
	got, ours, err := transcode(iotest.OneByteReader(bytes.NewReader(file)), len(file))
	must(t, err)
	expected := expectedKeys(version)
	for key := range expected {
		if got[key] != expected[key] {
			t.Errorf("%s, key %s:\n got %s\nwant %s", name, key, got[key], expected[key])
		}
	}
	if len(got) != len(expected) {
		t.Errorf("%s has %d keys, expected %d", name, len(got), len(expected))
	}
	return ours
}

func TestFilesOfRealServersAreReadAndRewrittenInTheOldestVersion(t *testing.T) {
	needs := map[int]string{9: "REDIS0011", 11: "REDIS0011", 13: "REDIS0014", 14: "REDIS0014", 80: "REDIS0012"}
	for name, version := range fixtureFiles {
		ours := checkFile(t, name, fixtureFile(t, name), version)
		checkFile(t, "our copy of "+name, ours, version)
		if string(ours[:HeaderSize]) != needs[version] {
			t.Errorf("our copy of %s is %s", name, ours[:HeaderSize])
		}
	}
}

func TestOldEncodingsAreRead(t *testing.T) {
	for body, expected := range legacyPayloads {
		if v, err := readPayload(appendFooter(body, FieldExpiryVersion)); err != nil || v.String() != expected {
			t.Errorf("got %v, %v; expected %s", v, err, expected)
		}
	}
	const noChecksum = "REDIS0002\xfe\x01\xfd\x01\x00\x00\x00\x00\x01k\x01v\xff"
	if got, _, err := transcode(strings.NewReader(noChecksum), len(noChecksum)); got["k/1"] != "string v @1000" {
		t.Errorf("got %v, %v", got, err)
	}
}

func drain(file []byte, size int64) error {
	r, err := NewReader(bytes.NewReader(file), size)
	for err == nil {
		_, err = r.Next()
	}
	return err
}

func TestEveryTruncationAndFlippedBitIsRefusedWithAnOffset(t *testing.T) {
	file := fixtureFile(t, "redis-8.8")
	for at := range file {
		var e *Error
		if err := drain(file[:at], int64(at)); !errors.As(err, &e) || !errors.Is(err, ErrTruncated) || e.Offset > int64(at) {
			t.Fatalf("truncated at %d: %v", at, err)
		}
		file[at] ^= 1 << (at % 8)
		if err := drain(file, int64(len(file))); !errors.As(err, &e) {
			t.Fatalf("flipped at %d: %v", at, err)
		}
		file[at] ^= 1 << (at % 8)
	}
}

func TestUnsupportedDataIsRejectedByName(t *testing.T) {
	for file, expected := range map[string]string{
		"REDIS0014\x1c\x02ar\x01":                                 `key "ar" at offset 13: the array type is not supported`,
		"REDIS0014\x06\x02vs\x81\xbd\xe7\x2d\xa2\xbb\x1e\xb4\x00": `key "vs" at offset 22: the module type vectorset in the format of Redis 4.0's release candidates is not supported`,
		"VALKEY080\x18\x01k":                                      `key "k" at offset 12: unknown type 24`,
		"REDIS0015\xff":                                           "format REDIS0015 is not supported",
		"REDIS0080\xff":                                           "format REDIS0080 is not supported",
		"*1\r\n$4\r\nPING\r\n":                                    "not an RDB file",
	} {
		if err := drain([]byte(file), int64(len(file))); !strings.Contains(err.Error(), expected) {
			t.Errorf("got %v, expected %s", err, expected)
		}
	}
}

func TestDeclaredLengthsReserveNoMemory(t *testing.T) {
	const huge = "\x81\x00\x00\x00\x10\x00\x00\x00\x00"
	var before, after runtime.MemStats
	runtime.ReadMemStats(&before)
	for _, body := range []string{"\x00\x01k" + huge, "\x00\x01k\xc3\x02\x80\xff\xff\xff\xff\x00a", "\x01\x01k" + huge, "\x15\x01k" + huge} {
		if err := drain([]byte("REDIS0011"+body), math.MaxInt64); !errors.As(err, new(*Error)) {
			t.Errorf("%q: %v", body, err)
		}
	}
	runtime.ReadMemStats(&after)
	if after.TotalAlloc-before.TotalAlloc > 64*windowSize { // the least declared is 4 GB
		t.Errorf("allocated %d bytes", after.TotalAlloc-before.TotalAlloc)
	}
}

func TestPayloadsAreCheckedBeforeTheyAreRead(t *testing.T) {
	damaged := appendFooter("\x00\x01a", BaseVersion)
	damaged[2] = 'b'
	for _, payload := range [][]byte{nil, damaged, appendFooter("\x00\x01a", MaxVersion+1)} {
		if _, err := readPayload(payload); !errors.Is(err, ErrPayload) {
			t.Errorf("%q: %v", payload, err)
		}
	}
}

func TestFunctionPayloadsHoldOnlyLibraries(t *testing.T) {
	expected := [][]byte{[]byte(library), bytes.Repeat([]byte("--"), 100)}
	if got, err := ReadFunctions(DumpFunctions(expected)); err != nil || fmt.Sprint(got) != fmt.Sprint(expected) {
		t.Errorf("got %q, %v", got, err)
	}
	if _, err := ReadFunctions(appendFooter("\x00\x01a", BaseVersion)); !errors.Is(err, ErrNotFunction) {
		t.Errorf("got %v", err)
	}
}

func TestChecksumsAgree(t *testing.T) {
	if got := checksum(0, []byte("123456789")); got != 0xe9c6d914c4b8d9ca {
		t.Fatalf("got %x", got)
	}
	data := make([]byte, 1000)
	_, _ = rand.NewChaCha8([32]byte{}).Read(data)
	for n := range data {
		if seed := uint64(n) * jones; checksum(seed, data[n%7:max(n, n%7)]) != checksumPortable(seed, data[n%7:max(n, n%7)]) {
			t.Fatalf("they differ at length %d", n)
		}
	}
}

func TestRandomStringsAndStreamsSurviveEncoding(t *testing.T) {
	rng := rand.New(rand.NewPCG(1, 2))
	text := func() []byte {
		b, letters := make([]byte, rng.IntN(1<<rng.IntN(20))), 1+rng.IntN(1<<rng.IntN(9))
		for i := range b {
			b[i] = byte(rng.IntN(letters))
		}
		return b
	}
	for range 50 {
		stream := value{Type: Stream}
		for range rng.IntN(8) {
			stream.state.LastID = StreamID{stream.state.LastID.Ms + 1 + rng.Uint64N(1<<rng.IntN(60)), rng.Uint64() >> rng.IntN(64)}
			stream.ids, stream.entries = append(stream.ids, stream.state.LastID), append(stream.entries, [][]byte{{byte(rng.IntN(2))}, text()})
			stream.state.Length++
			stream.state.EntriesAdded++
		}
		for _, expected := range []value{{Type: String, text: text()}, stream} {
			file := Encoder{Compress: rng.IntN(2) == 0}
			file.Key(expected.layout(), []byte("k"))
			expected.encode(&file)
			if got, _, err := transcode(bytes.NewReader(frame(&file)), math.MaxInt); err != nil || got["k"] != expected.String() {
				t.Fatalf("a value of type %d changed: %v", expected.Type, err)
			}
		}
	}
}

func manyKeys(n int) []byte {
	var e Encoder
	for i := range n {
		e.Key(StringLayout, fmt.Appendf(nil, "key:%012d", i))
		e.String(make([]byte, 32))
	}
	return frame(&e)
}

func TestReadingAllocatesNothingPerKey(t *testing.T) {
	var e Encoder
	for i := range 1000 {
		v := value{Type: Type(1 + i%5), text: []byte("v"), elements: []Element{{[]byte("a"), []byte("b"), 1, None, 0}}}
		e.Key(v.layout(), []byte("k"))
		v.encode(&e)
	}
	file := frame(&e)
	if n := testing.AllocsPerRun(5, func() { _ = drain(file, int64(len(file))) }); n > 10 {
		t.Errorf("%v allocations", n)
	}
}

func FuzzFile(f *testing.F) {
	for name := range fixtureFiles {
		f.Add(fixtureFile(f, name))
	}
	f.Fuzz(func(t *testing.T, file []byte) {
		if _, _, err := transcode(bytes.NewReader(file), len(file)); err != nil && !errors.As(err, new(*Error)) {
			t.Fatal(err)
		}
	})
}

// Whatever is read from a payload can be written, and then reads the same.
func FuzzPayload(f *testing.F) {
	for body := range legacyPayloads {
		f.Add([]byte(body))
	}
	var e Encoder
	e.BeginPayload(ModuleLayout)
	e.Len(uint64(testModuleID))
	encodeModuleFields(&e)
	f.Add(e.Buf)
	for name := range fixtureFiles {
		file := fixtureFile(f, name)
		r, err := NewReader(bytes.NewReader(file), int64(len(file)))
		for err == nil {
			_, err = r.Next()
			if r.unread {
				start := r.Offset()
				_ = r.Skip()
				f.Add(append([]byte{r.encoding}, file[start:r.Offset()]...))
			}
		}
	}
	f.Fuzz(func(t *testing.T, body []byte) {
		v, err := readPayload(appendFooter(string(body), MaxVersion))
		if err != nil {
			return
		}
		if again, err := readPayload(v.payload()); err != nil || again.String() != v.String() {
			t.Fatalf("%v became %v, %v", v, again, err)
		}
	})
}

func BenchmarkReadStrings(b *testing.B) {
	const keys = 200_000
	file := manyKeys(keys)
	b.SetBytes(int64(len(file)))
	for b.Loop() {
		if err := drain(file, int64(len(file))); !errors.Is(err, io.EOF) {
			b.Fatal(err)
		}
	}
	b.ReportMetric(float64(b.Elapsed())/float64(b.N*keys), "ns/key")
}
