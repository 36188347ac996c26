package resp

import (
	"slices"
	"strconv"

	"github.com/redstart-db/redstart/internal/storage/buffer"
)

// Writer appends replies to Buf. Each method names the RESP3 type, and writes
// the form that Redis falls back to when RESP3 is false.
type Writer struct {
	Buf   []byte
	RESP3 bool
	// Shares means that the output is sent through Pieces, which allows Share.
	Shares bool
	shared *shares // nil while there are none
}

func appendHeader(buf []byte, kind byte, n int) []byte {
	switch {
	case uint(n) < 10:
		return append(buf, kind, '0'+byte(n), '\r', '\n')
	case uint(n) < 100:
		return append(buf, kind, '0'+byte(n)/10, '0'+byte(n)%10, '\r', '\n')
	}
	return append(strconv.AppendInt(append(buf, kind), int64(n), 10), '\r', '\n')
}

func appendBulk[T string | []byte](buf []byte, s T) []byte {
	const framing = 16
	if need := len(s) + framing; cap(buf)-len(buf) < need {
		buf = grow(buf, need)
	}
	return append(append(appendHeader(buf, '$', len(s)), s...), '\r', '\n')
}

// grow at least doubles buf, which keeps a long reply from being copied many times.
func grow(buf []byte, n int) []byte {
	const short = 1 << 10
	if len(buf)+n < short {
		return slices.Grow(buf, max(n, len(buf)))
	}
	return buffer.Larger(buf, n)
}

// line writes s with its line breaks blanked, so that it stays one reply.
func (w *Writer) line(kind byte, s string) {
	start := len(w.Buf)
	w.Buf = append(append(w.Buf, kind), s...)
	for i, b := range w.Buf[start:] {
		if b == '\r' || b == '\n' {
			w.Buf[start+i] = ' '
		}
	}
	w.Buf = append(w.Buf, '\r', '\n')
}

// OK writes +OK.
func (w *Writer) OK() { w.Buf = append(w.Buf, '+', 'O', 'K', '\r', '\n') }

// Status writes a simple string.
func (w *Writer) Status(s string) { w.line('+', s) }

// Error writes an error. text begins with its code, such as "ERR".
func (w *Writer) Error(text string) { w.line('-', text) }

// Int writes an integer.
func (w *Writer) Int(n int) { w.Buf = appendHeader(w.Buf, ':', n) }

// Int64 writes an integer. Redstart builds only where int has 64 bits.
func (w *Writer) Int64(n int64) { w.Int(int(n)) }

// Flag writes the integer 1 or 0.
func (w *Writer) Flag(set bool) {
	digit := byte('0')
	if set {
		digit = '1'
	}
	w.Buf = append(w.Buf, ':', digit, '\r', '\n')
}

// Bool writes a boolean.
func (w *Writer) Bool(b bool) {
	switch {
	case !w.RESP3:
		w.Flag(b)
	case b:
		w.Buf = append(w.Buf, "#t\r\n"...)
	default:
		w.Buf = append(w.Buf, "#f\r\n"...)
	}
}

// Bulk writes a bulk string.
func (w *Writer) Bulk(b []byte) { w.Buf = appendBulk(w.Buf, b) }

// String writes a bulk string.
func (w *Writer) String(s string) { w.Buf = appendBulk(w.Buf, s) }

// BulkInt writes the digits of n as a bulk string.
func (w *Writer) BulkInt(n int64) {
	var digits [20]byte
	w.Bulk(strconv.AppendInt(digits[:0], n, 10))
}

// BulkFloat writes f as a bulk string in either protocol.
func (w *Writer) BulkFloat(f float64) {
	var text [32]byte
	w.Bulk(AppendFloat(text[:0], f))
}

// Float writes a double.
func (w *Writer) Float(f float64) {
	if w.RESP3 {
		w.Buf = append(AppendFloat(append(w.Buf, ','), f), '\r', '\n')
	} else {
		w.BulkFloat(f)
	}
}

// FloatText writes a double that the caller has formatted.
func (w *Writer) FloatText(text []byte) {
	if w.RESP3 {
		w.Buf = append(append(append(w.Buf, ','), text...), '\r', '\n')
	} else {
		w.Bulk(text)
	}
}

// BigNumber writes a big number.
func (w *Writer) BigNumber(digits string) {
	if w.RESP3 {
		w.line('(', digits)
	} else {
		w.String(digits)
	}
}

// Verbatim writes text with a three-letter format, such as "txt".
func (w *Writer) Verbatim(format, text string) {
	if !w.RESP3 {
		w.String(text)
		return
	}
	w.Buf = append(appendHeader(w.Buf, '=', len(text)+4), (format + "   ")[:3]...)
	w.Buf = append(append(append(w.Buf, ':'), text...), '\r', '\n')
}

// Null writes a null, in RESP2 as a bulk string.
func (w *Writer) Null() { w.null('$') }

// NullArray writes a null, in RESP2 as an array.
func (w *Writer) NullArray() { w.null('*') }

func (w *Writer) null(kind byte) {
	if w.RESP3 {
		w.Buf = append(w.Buf, '_', '\r', '\n')
	} else {
		w.Buf = append(w.Buf, kind, '-', '1', '\r', '\n')
	}
}

// Array starts an array of n elements.
func (w *Writer) Array(n int) { w.Buf = appendHeader(w.Buf, '*', n) }

// Map starts a map of n pairs.
func (w *Writer) Map(n int) { w.aggregate('%', n, 2*n) }

// Set starts a set of n elements.
func (w *Writer) Set(n int) { w.aggregate('~', n, n) }

// Push starts an out-of-band message of n elements.
func (w *Writer) Push(n int) { w.aggregate('>', n, n) }

func (w *Writer) aggregate(kind byte, n, flat int) {
	if w.RESP3 {
		w.Buf = appendHeader(w.Buf, kind, n)
	} else {
		w.Array(flat)
	}
}

// Strings writes an array of bulk strings.
func (w *Writer) Strings(list ...string) { w.Buf = AppendCommand(w.Buf, list...) }

// Mark returns the current position, for ArrayAt, MapAt and SetAt.
func (w *Writer) Mark() int { return len(w.Buf) }

// ArrayAt makes an array of the n elements written since mark.
func (w *Writer) ArrayAt(mark, n int) {
	end := len(w.Buf)
	w.Array(n)
	w.MoveBack(end, mark)
}

// MapAt makes a map of the n pairs written since mark.
func (w *Writer) MapAt(mark, n int) {
	end := len(w.Buf)
	w.Map(n)
	w.MoveBack(end, mark)
}

// SetAt makes a set of the n elements written since mark.
func (w *Writer) SetAt(mark, n int) {
	end := len(w.Buf)
	w.Set(n)
	w.MoveBack(end, mark)
}

// MoveBack moves what was written since the mark from, which should be short,
// to the earlier mark to.
func (w *Writer) MoveBack(from, to int) {
	var small [64]byte
	moved := append(small[:0], w.Buf[from:]...)
	copy(w.Buf[to+len(moved):], w.Buf[to:from])
	copy(w.Buf[to:], moved)
}
