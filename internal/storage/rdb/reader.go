package rdb

import (
	"bytes"
	"errors"
	"io"
	"math"
	"strconv"
)

// Kind says what a Record is.
type Kind byte

// The kinds of record.
const (
	// Key is a key. A string's value is in Value. Elements, Stream or the Module
	// methods read any other.
	Key Kind = iota
	// Aux is a metadata field, named Key, with a Value.
	Aux
	// Function is the code of a library, in Value.
	Function
	// Size announces that database DB holds about Len keys. It is untrusted.
	Size
	// ModuleData is state that a module keeps outside any key. The Module methods read it.
	ModuleData
)

// None is the value of ExpireAt, Idle or Freq where the input gives none.
const None = -1

// Record is one item of a file. The Reader reuses it, and its slices.
type Record struct {
	Kind       Kind
	Type       Type
	ModuleID   ModuleID // of ModuleData, or of a key whose Type is Module
	DB         int
	Key, Value []byte
	Len        uint64
	ExpireAt   int64 // Unix milliseconds
	Idle       int64 // seconds since the last use
	Freq       int   // the logarithmic use counter, 0 to 255
}

// Reader decodes a file or a payload in one pass. The checksum of a file comes
// last, so what has been read is to be trusted only once Next returns io.EOF.
type Reader struct {
	// OnAux, if not nil, is shown each auxiliary field as it is read.
	OnAux func(name, value string)

	source
	version  int
	valkey   bool
	record   Record
	encoding byte
	unread   bool // the current key's collection has not been read

	keyBuf, memberBuf, valueBuf, packBuf []byte
	element                              Element
	node                                 nodeReader
}

// HasMagic reports whether a file that begins with these bytes is an RDB file.
func HasMagic(start []byte) bool {
	return bytes.HasPrefix(start, []byte("REDIS")) || bytes.HasPrefix(start, []byte("VALKEY"))
}

// NewReader reads the header of a file that has at most size bytes. It may read
// ahead of the file's end; Offset tells where that was.
func NewReader(in io.Reader, size int64) (*Reader, error) {
	r := &Reader{source: source{in: in, size: size}}
	header := r.fixed(HeaderSize)
	version, err := strconv.ParseUint(string(bytes.TrimPrefix(bytes.TrimPrefix(header, []byte("REDIS")), []byte("VALKEY"))), 10, 16)
	switch {
	case !HasMagic(header) || err != nil:
		r.failf("this is not an RDB file")
	case version == 0 || !r.setVersion(int(version)) || r.valkey != (header[0] == 'V'):
		r.failf("format %s is %w, which reads up to REDIS%04d and VALKEY%03d", header, ErrUnsupported, MaxVersion, valkeyVersion)
	}
	return r, r.err
}

// VerifyChecksum checks a file of the given size against the checksum at its end,
// without decoding it.
func VerifyChecksum(in io.Reader, size int64) error {
	r := &Reader{source: source{in: in, size: size}, version: checksumVersion}
	for remaining := size - 8; remaining > 0 && r.err == nil; remaining -= windowSize {
		r.bytes(uint64(min(remaining, windowSize)))
	}
	r.end()
	if errors.Is(r.err, io.EOF) {
		return nil
	}
	return r.err
}

func (r *Reader) setVersion(version int) bool {
	r.version, r.valkey = version, version == valkeyVersion
	return r.valkey || version <= MaxVersion
}

// Version returns the version of the format that the input declares.
func (r *Reader) Version() int { return r.version }

// Record returns the current record.
func (r *Reader) Record() *Record { return &r.record }

// Err returns the error that has stopped the reader, or nil.
func (r *Reader) Err() error { return r.err }

// Fail stops the reader for a fault that its caller has found in the data, and
// returns the error with its offset and key.
func (r *Reader) Fail(cause error) error {
	r.fail(cause)
	return r.err
}

// Next returns the next record, or io.EOF at the end of an intact file. It checks
// and skips a collection that was left unread.
func (r *Reader) Next() (*Record, error) {
	if r.unread {
		_ = r.Skip() // Errors are sticky.
	}
	rec := &r.record
	rec.ExpireAt, rec.Idle, rec.Freq, r.key = None, None, None, nil
	for r.err == nil {
		op := r.byte()
		if op < opKeyMeta {
			rec.Key = r.readInto(&r.keyBuf)
			r.key = rec.Key
			r.beginValue(op)
		} else if !r.opcode(op) {
			continue
		}
		if r.err == nil {
			return rec, nil
		}
	}
	return nil, r.err
}

// opcode reads an item that is not a key, and reports whether it is a record.
func (r *Reader) opcode(op byte) bool {
	rec := &r.record
	switch op {
	case opExpireMillis:
		rec.ExpireAt = max(0, r.millis())
	case opExpireSeconds:
		rec.ExpireAt = max(0, 1000*signed(r.fixed(4)))
	case opIdle:
		rec.Idle = int64(min(r.length(), math.MaxInt32))
	case opFreq:
		rec.Freq = int(r.byte())
	case opSelect:
		rec.DB = int(min(r.length(), math.MaxInt32))
	case opResize:
		rec.Kind, rec.Len, _ = Size, r.length(), r.length()
		return true
	case opAux:
		rec.Kind, rec.Key, rec.Value = Aux, r.readInto(&r.keyBuf), r.string(&r.valueBuf)
		if r.OnAux != nil {
			r.OnAux(string(rec.Key), string(rec.Value))
		}
		return true
	case opFunction:
		rec.Kind, rec.Value = Function, r.string(&r.valueBuf)
		return true
	case opModuleAux:
		rec.Kind, rec.Type, rec.ModuleID, r.unread = ModuleData, Module, ModuleID(r.length()), true
		return true
	case opSlotInfo:
		_, _, _ = r.length(), r.length(), r.length()
	case opKeyMeta:
		r.rejectKeyMeta()
	case opFunctionEarly:
		r.failf("functions saved by a release candidate of Redis 7.0 are %w", ErrUnsupported)
	case opEOF:
		r.end()
	}
	return false
}

func (r *Reader) rejectKeyMeta() {
	if r.valkey {
		r.failf("a file saved during a slot import is %w: save again once the import has ended", ErrUnsupported)
	} else {
		r.failf("metadata that a module attached to a key is %w", ErrUnsupported)
	}
}

func (r *Reader) end() {
	if r.version >= checksumVersion {
		expected := checksum(r.crc, r.window[:r.pos])
		// Zero stands for "not computed", under Redis's rdbchecksum no.
		if got := le.Uint64(r.fixed(8)); got != expected && got != 0 {
			r.fail(ErrChecksum)
		}
	}
	if r.err == nil {
		r.err = io.EOF
	}
}

func (r *Reader) beginValue(encoding byte) {
	rec := &r.record
	rec.Kind, rec.Type, rec.Value, r.encoding = Key, typeOf[encoding], nil, encoding
	switch {
	case encoding == encString:
		rec.Value = r.string(&r.valueBuf)
	case encoding == encModule:
		rec.ModuleID, r.unread = ModuleID(r.length()), true
	case encoding == encModuleOld:
		r.failf("the module type %s in the format of Redis 4.0's release candidates is %w", ModuleID(r.length()).Name(), ErrUnsupported)
	case rec.Type != 0 && (!r.valkey || encoding <= encHashExpiryEarly):
		r.unread = true
	case encoding == encArray && !r.valkey:
		r.failf("the array type is %w", ErrUnsupported)
	default:
		r.failf("unknown type %d", encoding)
	}
}

// Skip checks and passes over the current key's collection, if it is unread.
func (r *Reader) Skip() (err error) {
	switch {
	case !r.unread:
	case r.record.Type == Module:
		err = r.CopyModuleValue(nil)
	case r.record.Type == Stream:
		_, err = r.Stream(func(StreamID, [][]byte) error { return nil })
	default:
		err = r.Elements(func(*Element) error { return nil })
	}
	return err
}

// Errors of payloads.
var (
	// ErrPayload reports a payload with a wrong checksum or a version that is too new.
	ErrPayload = errors.New("payload version or checksum are wrong")
	// ErrNotFunction reports a payload that holds something other than libraries.
	ErrNotFunction = errors.New("given type is not a function")
)

const footerSize = 2 + 8

func (r *Reader) resetPayload(payload []byte) error {
	body := len(payload) - footerSize
	if body < 0 || !r.setVersion(int(le.Uint16(payload[body:]))) ||
		le.Uint64(payload[body+2:]) != checksum(0, payload[:body+2]) {
		return ErrPayload
	}
	r.source, r.unread = source{window: payload[:body]}, false
	r.record = Record{ExpireAt: None, Idle: None, Freq: None}
	return nil
}

// Payload points the reader, which may be a zero value, at what DUMP returned.
// The record has no key; its value is read like one from a file.
func (r *Reader) Payload(payload []byte) (*Record, error) {
	if err := r.resetPayload(payload); err != nil {
		return nil, err
	}
	r.beginValue(r.byte())
	return &r.record, r.err
}

// IsPayload reports whether the input is a DUMP payload rather than a file.
func (r *Reader) IsPayload() bool { return r.in == nil }

// ReleaseInput drops its references to the payload, and keeps the reader's own buffers for the
// next.
func (r *Reader) ReleaseInput() { r.source, r.record, r.element = source{}, Record{}, Element{} }

// BufferSize returns the size of those buffers.
func (r *Reader) BufferSize() int { return cap(r.memberBuf) + cap(r.valueBuf) + cap(r.packBuf) }

// ReadFunctions returns the code of each library in what FUNCTION DUMP returned.
func ReadFunctions(payload []byte) ([][]byte, error) {
	var r Reader
	if err := r.resetPayload(payload); err != nil {
		return nil, err
	}
	var libraries [][]byte
	for r.pos < len(r.window) {
		switch op := r.byte(); op {
		case opFunction:
			libraries = append(libraries, r.clone())
		case opFunctionEarly:
			r.opcode(op)
		default:
			return nil, ErrNotFunction
		}
	}
	return libraries, r.err
}
