package resp

import (
	"bytes"
	"errors"
	"fmt"
	"io"
	"slices"
)

// maxReplyDepth bounds the nesting that Decode follows.
const maxReplyDepth = 10000

// ErrIncomplete means that the bytes end before the reply does.
var ErrIncomplete = errors.New("resp: incomplete reply")

// Value is a decoded reply.
type Value struct {
	// Kind is the reply's first byte: one of + - : $ * _ , # ( = ! % ~ >.
	Kind byte
	// Null is set for _ and for the two nulls of RESP2.
	Null bool
	// Text is the content of anything but an aggregate.
	Text []byte
	// Int is the value of an integer, or the declared length of a bulk string
	// or an aggregate.
	Int int64
	// Elems holds an aggregate's elements; a map's keys and values alternate.
	Elems []Value
}

// IsError reports whether the reply is an error.
func (v Value) IsError() bool { return v.Kind == '-' || v.Kind == '!' }

// Children returns how many replies follow v's header as its elements.
func (v Value) Children() int {
	switch {
	case v.Null:
	case v.Kind == '%':
		return 2 * int(v.Int)
	case v.Kind == '*' || v.Kind == '~' || v.Kind == '>':
		return int(v.Int)
	}
	return 0
}

// Next decodes a scalar, or only the header of an aggregate, without
// allocating. Text aliases buf.
func Next(buf []byte) (v Value, rest []byte, err error) {
	end := bytes.IndexByte(buf, '\n')
	if end < 0 {
		return v, buf, ErrIncomplete
	}
	if end < 2 || buf[end-1] != '\r' {
		return v, buf, malformed(buf[:end])
	}
	v.Kind, rest = buf[0], buf[end+1:]
	line, ok := buf[1:end-1:end-1], true
	switch v.Kind {
	case '+', '-', ',', '#', '(':
		v.Text = line
	case '_':
		v.Null = true
	case ':':
		v.Text = line
		v.Int, ok = ParseInt(line)
	case '*', '%', '~', '>', '$', '=', '!':
		v.Int, ok = ParseInt(line)
		v.Null, ok = v.Int == -1, ok && v.Int >= -1 && v.Int < 1<<61
		if ok && !v.Null && (v.Kind == '$' || v.Kind == '=' || v.Kind == '!') {
			if v.Int > int64(len(rest)-2) {
				return v, buf, ErrIncomplete
			}
			v.Text, rest = rest[:v.Int:v.Int], rest[v.Int+2:]
		}
	default:
		ok = false
	}
	if !ok {
		return v, buf, malformed(buf[:end])
	}
	return v, rest, nil
}

func malformed(line []byte) error { return fmt.Errorf("resp: malformed reply %.40q", line) }

// Decode decodes the reply at the start of buf. Its texts alias buf.
func Decode(buf []byte) (v Value, rest []byte, err error) { return decode(buf, 0) }

func decode(buf []byte, depth int) (Value, []byte, error) {
	if depth > maxReplyDepth {
		return Value{}, buf, errors.New("resp: reply is nested too deeply")
	}
	v, rest, err := Next(buf)
	for n := v.Children(); n > 0 && err == nil; n-- {
		var elem Value
		elem, rest, err = decode(rest, depth+1)
		v.Elems = append(v.Elems, elem)
	}
	return v, rest, err
}

// Reader reads replies from a stream.
type Reader struct {
	src io.Reader
	buf []byte
}

// NewReader returns a Reader of src.
func NewReader(src io.Reader) *Reader { return &Reader{src: src} }

// ReadRaw returns the bytes of the next reply, which stay valid. After an
// error from the stream, such as a timeout, it may be called again.
func (r *Reader) ReadRaw() ([]byte, error) {
	end := 0
	for missing := 1; missing > 0; {
		v, rest, err := Next(r.buf[end:])
		if errors.Is(err, ErrIncomplete) {
			err = r.fill()
		} else {
			end, missing = len(r.buf)-len(rest), missing+v.Children()-1
		}
		if err != nil {
			return nil, err
		}
	}
	raw := r.buf[:end:end]
	r.buf = r.buf[end:]
	return raw, nil
}

// Read returns the next reply, decoded.
func (r *Reader) Read() (Value, error) {
	raw, err := r.ReadRaw()
	if err != nil {
		return Value{}, err
	}
	v, _, err := Decode(raw)
	return v, err
}

// ReadLine returns the next line, without its ending.
func (r *Reader) ReadLine() (string, error) {
	for {
		if line, rest, found := bytes.Cut(r.buf, []byte("\n")); found {
			r.buf = rest
			return string(bytes.TrimRight(line, "\r")), nil
		} else if len(r.buf) > MaxLine {
			return "", malformed(r.buf)
		} else if err := r.fill(); err != nil {
			return "", err
		}
	}
}

// ReadData is an io.Reader's Read for the bytes after the last reply or line.
func (r *Reader) ReadData(p []byte) (int, error) {
	if len(r.buf) == 0 {
		return r.src.Read(p)
	}
	n := copy(p, r.buf)
	r.buf = r.buf[n:]
	return n, nil
}

func (r *Reader) fill() error {
	if len(r.buf) == cap(r.buf) {
		r.buf = slices.Grow(r.buf, max(len(r.buf), 16<<10))
	}
	n, err := io.ReadAtLeast(r.src, r.buf[len(r.buf):cap(r.buf)], 1)
	r.buf = r.buf[:len(r.buf)+n]
	return err
}
