package rdb

import "math"

// Layout is the way in which an Encoder stores a value.
type Layout byte

// The layouts, each with the calls that follow its key.
const (
	StringLayout         Layout = encString     // String
	ListLayout           Layout = encList       // Len, then a String for each item
	SetLayout            Layout = encSet        // Len, then a String for each member
	SortedSetLayout      Layout = encZSet       // Len, then String and Score for each member
	HashLayout           Layout = encHash       // Len, then two Strings for each field
	ExpiringHashLayout   Layout = encHashExpiry // Len, then FieldExpiry and two Strings for each field
	StreamLayout         Layout = encStream3    // see streamencoder.go
	ExtendedStreamLayout Layout = encStream5    // with released entries and idempotent producers
	ModuleLayout         Layout = encModule     // see module.go
)

// minCompressed is the length from which compressing a string is worth its time.
const minCompressed = 64

// Encoder appends pieces of the format to Buf. The pieces do not depend on one
// another, so those of one value may be encoded apart and joined later. The zero
// value is ready for use.
type Encoder struct {
	Buf []byte
	// Compress makes String store long strings in LZF where that is shorter.
	Compress bool
	// SavedBytes is the total by which compression has shortened strings.
	SavedBytes int

	version        int
	compressor     *compressor
	compressorUsed bool // the compressor has been used
	compressed     []byte
}

// Version returns the oldest version that can hold all that has been encoded.
func (e *Encoder) Version() int { return max(e.version, BaseVersion) }

// Len appends a count.
func (e *Encoder) Len(n uint64) {
	switch {
	case n < 1<<6:
		e.Buf = append(e.Buf, byte(n))
	case n < 1<<14:
		e.Buf = append(e.Buf, len14|byte(n>>8), byte(n))
	case n <= math.MaxUint32:
		e.Buf = be.AppendUint32(append(e.Buf, len32), uint32(n))
	default:
		e.Buf = be.AppendUint64(append(e.Buf, len64), n)
	}
}

func (e *Encoder) lens(ns ...uint64) {
	for _, n := range ns {
		e.Len(n)
	}
}

func (e *Encoder) millis(t int64) { e.Buf = le.AppendUint64(e.Buf, uint64(t)) }

// String appends a string.
func (e *Encoder) String(s []byte) {
	if e.Compress && len(s) >= minCompressed && e.compress(s) {
		return
	}
	e.Len(uint64(len(s)))
	e.Buf = append(e.Buf, s...)
}

func (e *Encoder) compress(s []byte) bool {
	if e.compressor == nil {
		e.compressor = new(compressor)
	}
	if len(s) > largeString {
		// A sample avoids compressing all of an incompressible string, and capacity for the worst case
		// avoids growing the output many times.
		if !e.tryCompress(s[len(s)/2:][:sampleSize]) {
			return false
		}
		defer func() { e.compressed = nil }()
		e.compressed = make([]byte, 0, len(s)+len(s)/lzfMaxLiteral+1)
	}
	if !e.tryCompress(s) {
		return false
	}
	e.Buf = append(e.Buf, strLZF)
	e.lens(uint64(len(e.compressed)), uint64(len(s)))
	e.Buf = append(e.Buf, e.compressed...)
	e.SavedBytes += len(s) - len(e.compressed)
	return true
}

const largeString, sampleSize = 1 << 20, 64 << 10

// tryCompress compresses s, and reports whether that was worth it.
func (e *Encoder) tryCompress(s []byte) bool {
	e.compressed, e.compressorUsed = e.compressor.compress(e.compressed[:0], s), true
	return len(e.compressed) <= len(s)-len(s)/8
}

// Score appends the score of a sorted set's member.
func (e *Encoder) Score(score float64) { e.Buf = le.AppendUint64(e.Buf, math.Float64bits(score)) }

// FieldExpiry appends the expiration time of a hash field: positive, or None.
func (e *Encoder) FieldExpiry(at int64) { e.Len(uint64(min(max(at, 0), maxFieldExpiry))) }

// Aux appends a metadata field.
func (e *Encoder) Aux(name, value string) {
	e.Buf = append(e.Buf, opAux)
	e.String([]byte(name))
	e.String([]byte(value))
}

// Function appends the code of a library.
func (e *Encoder) Function(code []byte) {
	e.Buf = append(e.Buf, opFunction)
	e.String(code)
}

// Select puts the keys that follow in a database. A file may return to one.
func (e *Encoder) Select(db int) {
	e.Buf = append(e.Buf, opSelect)
	e.Len(uint64(db))
}

// Size announces how many keys the selected database has, and how many of them expire.
func (e *Encoder) Size(keys, expiring int) {
	e.Buf = append(e.Buf, opResize)
	e.lens(uint64(keys), uint64(expiring))
}

// ExpireAt gives the next key an expiration time in Unix milliseconds.
func (e *Encoder) ExpireAt(at int64) {
	e.Buf = append(e.Buf, opExpireMillis)
	e.millis(at)
}

// Idle records how many seconds ago the next key was used.
func (e *Encoder) Idle(seconds int64) {
	e.Buf = append(e.Buf, opIdle)
	e.Len(uint64(seconds))
}

// Freq records the next key's use counter.
func (e *Encoder) Freq(counter byte) { e.Buf = append(e.Buf, opFreq, counter) }

// Key begins a key of a file. Its value follows.
func (e *Encoder) Key(layout Layout, key []byte) {
	e.Buf = append(e.Buf, byte(layout))
	e.String(key)
	e.beginValue(layout)
}

// BeginPayload empties the encoder and begins a DUMP payload. The value follows,
// and then EndPayload.
func (e *Encoder) BeginPayload(layout Layout) {
	e.Buf, e.version = append(e.Buf[:0], byte(layout)), 0
	if e.compressorUsed { // One value always gives one payload.
		*e.compressor, e.compressorUsed = compressor{}, false
	}
	e.beginValue(layout)
}

func (e *Encoder) beginValue(layout Layout) {
	switch layout {
	case ExpiringHashLayout:
		// Expiration times count from a base that is no later than any. With a base of 1
		// they are stored as they are, and no pass is needed to find the earliest.
		e.millis(1)
		e.version = max(e.version, FieldExpiryVersion)
	case ExtendedStreamLayout:
		e.version = MaxVersion
	}
}

// EndPayload appends the version and checksum, and returns Buf.
func (e *Encoder) EndPayload() []byte {
	e.Buf = le.AppendUint16(e.Buf, uint16(e.Version()))
	e.Buf = le.AppendUint64(e.Buf, checksum(0, e.Buf))
	return e.Buf
}

// DumpFunctions returns the reply to FUNCTION DUMP for the libraries with this code.
func DumpFunctions(libraries [][]byte) []byte {
	e := Encoder{Compress: true}
	for _, code := range libraries {
		e.Function(code)
	}
	return e.EndPayload()
}
