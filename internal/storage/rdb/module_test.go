package rdb

import (
	"bytes"
	"errors"
	"fmt"
	"io"
	"math"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"
)

var testModuleID = NewModuleID("test-type", 3)

func encodeModuleFields(e *Encoder) {
	e.ModuleUint(math.MaxUint64)
	e.ModuleFloat(1.5)
	e.ModuleDouble(-0.25)
	e.ModuleString(bytes.Repeat([]byte("a"), 100))
	e.BeginModuleString(2)
	e.Buf = append(e.Buf, "bc"...)
	e.EndModule()
}

func checkModuleFields(t *testing.T, r *Reader) {
	t.Helper()
	got := fmt.Sprintf("%d %v %v %s %s", r.ModuleUint(), r.ModuleFloat(), r.ModuleDouble(), string(r.ModuleString()), r.ModuleString())
	must(t, r.EndModule())
	if expected := "18446744073709551615 1.5 -0.25 " + strings.Repeat("a", 100) + " bc"; got != expected || r.Record().ModuleID != testModuleID {
		t.Errorf("got %s of type %s, expected %s", got, r.Record().ModuleID.Name(), expected)
	}
}

func TestModuleIDEqualsThatOfRedis(t *testing.T) {
	if id := NewModuleID("vectorset", 0); id != 0xbde72da2bb1eb400 || id.Name() != "vectorset" || testModuleID.Version() != 3 {
		t.Errorf("got %#x, named %s", id, id.Name())
	}
	if NewModuleID("short", 0)|NewModuleID("bad char.", 0)|NewModuleID("vectorset", 1024)|NewModuleID("vectorset", -1) != 0 {
		t.Error("an invalid name or version has an ID")
	}
}

func TestModuleValuesAreReadSkippedAndDumped(t *testing.T) {
	e := Encoder{Compress: true}
	e.BeginModuleData(testModuleID)
	encodeModuleFields(&e)
	for _, key := range []string{"skipped", "dumped", "copied"} {
		e.Key(ModuleLayout, []byte(key))
		e.Len(uint64(testModuleID))
		encodeModuleFields(&e)
	}
	file := frame(&e)
	d, err := NewDumper(bytes.NewReader(file), int64(len(file)))
	must(t, err)
	expectRecord := func(kind Kind, key string) {
		t.Helper()
		if rec, err := d.Next(); err != nil || rec.Kind != kind || string(rec.Key) != key {
			t.Fatalf("got %+v, %v; expected key %q", rec, err, key)
		}
	}
	checkPayload := func(payload []byte) {
		t.Helper()
		var r Reader
		_, err := r.Payload(payload)
		must(t, err)
		checkModuleFields(t, &r)
	}
	expectRecord(ModuleData, "")
	checkModuleFields(t, d.Reader)
	expectRecord(Key, "skipped")
	expectRecord(Key, "dumped")
	payload, err := d.Dump()
	must(t, err)
	checkPayload(payload)
	expectRecord(Key, "copied")
	e.BeginPayload(ModuleLayout)
	e.Len(uint64(testModuleID))
	must(t, d.CopyModuleValue(&e))
	checkPayload(e.EndPayload())
	if _, err := d.Next(); !errors.Is(err, io.EOF) {
		t.Errorf("got %v at the end", err)
	}
}

func TestModuleFieldOfAnotherTypeIsAnError(t *testing.T) {
	var e Encoder
	e.BeginPayload(ModuleLayout)
	e.Len(uint64(testModuleID))
	encodeModuleFields(&e)
	payload := e.EndPayload()
	for _, read := range []func(*Reader){
		func(r *Reader) { r.ModuleDouble() },
		func(r *Reader) { r.ModuleString() },
		func(r *Reader) { _, _ = r.ModuleUint(), r.ModuleUint() },
		func(r *Reader) { r.ModuleUint() }, // Fields remain.
	} {
		var r Reader
		_, err := r.Payload(payload)
		must(t, err)
		read(&r)
		if err := r.EndModule(); err == nil || !strings.Contains(err.Error(), "module type test-type has opcode") {
			t.Errorf("got %v", err)
		}
	}
}

// readStringParts reads a module value that is one string field, whose encoding is field.
func readStringParts(t *testing.T, field []byte, length, partSize int, visit func([]byte)) error {
	var e Encoder
	e.Key(ModuleLayout, []byte("k"))
	e.Len(uint64(testModuleID))
	e.Buf = append(e.Buf, field...)
	e.EndModule()
	file := frame(&e)
	r, err := NewReader(bytes.NewReader(file), int64(len(file)))
	must(t, err)
	_, err = r.Next()
	must(t, err)
	for part := range r.ModuleStringParts(length, partSize) {
		visit(part)
	}
	return r.EndModule()
}

func encodeCompressedField(compressed []byte, length int) []byte {
	e := Encoder{Buf: []byte{moduleString, strLZF}}
	e.lens(uint64(len(compressed)), uint64(length))
	return append(e.Buf, compressed...)
}

func TestCompressedStringReadInPartsEqualsTheWhole(t *testing.T) {
	random := rand.New(rand.NewPCG(1, 1))
	for round := range 200 {
		text := make([]byte, 1+random.IntN(1<<20)>>random.IntN(16))
		for range len(text) >> random.IntN(8) {
			text[random.IntN(len(text))] = byte(random.Uint32())
		}
		compressed, partSize := new(compressor).compress(nil, text), 1+random.IntN(1<<16)>>random.IntN(12)
		switch round % 4 {
		case 1:
			compressed[random.IntN(len(compressed))] = byte(random.Uint32())
		case 2:
			compressed = append(compressed, 0, 0)[:len(compressed)-2+random.IntN(5)]
		}
		expected, isValid := decompress(nil, compressed, uint64(len(text)))
		var joined []byte
		err := readStringParts(t, encodeCompressedField(compressed, len(text)), len(text), partSize,
			func(part []byte) { joined = append(joined, part...) })
		if (err == nil) != isValid || isValid && !bytes.Equal(joined, expected) {
			t.Fatalf("round %d: got %d bytes and error %v, expected %d bytes and validity %v", round, len(joined), err, len(text), isValid)
		}
	}
}

func TestIntegerStringIsReadInParts(t *testing.T) {
	var parts []string
	must(t, readStringParts(t, []byte{moduleString, strInt8, 123}, 3, 2, func(part []byte) { parts = append(parts, string(part)) }))
	if !slices.Equal(parts, []string{"12", "3"}) {
		t.Errorf("got the parts %q of 123", parts)
	}
}

func TestCompressedStringIsNotBufferedWhole(t *testing.T) {
	const length, partSize = 4 << 20, 16 << 10
	field := encodeCompressedField(new(compressor).compress(nil, make([]byte, length)), length)
	must(t, readStringParts(t, field, length, partSize, func(part []byte) {
		if cap(part) > 4*partSize {
			t.Fatalf("a part of %d bytes is in a buffer of at least %d", len(part), cap(part))
		}
	}))
}
