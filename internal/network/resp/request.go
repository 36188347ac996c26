// Package resp reads and writes the Redis protocol, versions 2 and 3, and converts numbers to and from
// text exactly as Redis does. It does no I/O, apart from Reader and CommandReader, and knows no commands.
package resp

import (
	"bytes"
	"math"
)

// MaxLine bounds an inline request, and a length line that has not ended.
const MaxLine = 64 << 10

// Limits on a client that has yet to authenticate.
const (
	unauthenticatedMaxArgs = 10
	unauthenticatedMaxBulk = 16 << 10
)

// ProtocolError is a malformed request. The stream cannot be read past it.
type ProtocolError string

func (e ProtocolError) Error() string { return "ERR Protocol error: " + string(e) }

// Parser splits a byte stream into requests. It keeps no bytes and reserves no
// memory for a declared length; it only remembers how far it has checked an
// unfinished request, so that one arriving in pieces costs linear time.
type Parser struct {
	// MaxBulk is the longest argument accepted.
	MaxBulk int64
	// Unauthenticated applies the tight limits for unauthenticated clients.
	Unauthenticated bool

	checked     int // bytes of the incomplete request known to be whole arguments
	missing     int // its arguments still to come
	argumentEnd int // where the first of those ends, or zero if its length has not arrived
}

// Parse reads the request at the start of buf, appends its arguments to args
// and returns its length. A length of zero means that the request is not
// complete: call again with the same bytes and more. A request may have no
// arguments. Arguments alias buf, except those of an inline request.
func (p *Parser) Parse(buf []byte, args [][]byte) ([][]byte, int, error) {
	if len(buf) == 0 {
		return args, 0, nil
	}
	if buf[0] != '*' {
		return parseInline(buf, args)
	}
	if p.missing > 0 {
		if err := p.resume(buf); err != nil || p.missing > 0 {
			return args, 0, err
		}
	}
	var count, pos int
	if len(buf) >= 4 && buf[1]-'1' < 9 && buf[2] == '\r' {
		count, pos = int(buf[1]-'0'), 4
	} else {
		var err error
		count, pos, err = p.argCount(buf)
		if pos == 0 {
			return args, 0, err
		}
	}
	before := len(args)
	for ; count > 0; count-- {
		start, end := shortBulk(buf, pos)
		if end == 0 || end+2 > len(buf) {
			var err error
			start, end, err = p.bulk(buf, pos)
			if end == 0 {
				p.checked, p.missing = pos, count
				return args[:before], 0, err
			}
		}
		args = append(args, buf[start:end:end])
		pos = end + 2
	}
	return args, pos, nil
}

// Reach returns the known length of the incomplete request, and that of the argument that is arriving;
// or zeros.
func (p *Parser) Reach() (request, argument int) {
	if p.missing == 0 || p.argumentEnd == 0 {
		return 0, 0
	}
	return p.argumentEnd, p.argumentEnd - p.checked
}

// Reset forgets the unfinished request, so that Parse may start elsewhere.
func (p *Parser) Reset() { p.missing = 0 }

func (p *Parser) resume(buf []byte) error {
	for ; p.missing > 0; p.missing-- {
		_, end, err := p.bulk(buf, p.checked)
		if end == 0 {
			return err
		}
		p.checked = end + 2
	}
	return nil
}

// shortBulk locates an argument whose length has one or two digits, which no
// limit forbids. It returns zeros for anything else.
func shortBulk(buf []byte, pos int) (start, end int) {
	if pos+4 <= len(buf) {
		h := (*[4]byte)(buf[pos:])
		if tens := h[1] - '1'; h[0] == '$' && tens < 9 {
			if h[2] == '\r' {
				return pos + 4, pos + 5 + int(tens)
			}
			if ones := h[2] - '0'; ones < 10 && h[3] == '\r' {
				return pos + 5, pos + 15 + int(tens)*10 + int(ones)
			}
		}
	}
	return 0, 0
}

func (p *Parser) argCount(buf []byte) (count, next int, err error) {
	line, next, err := lengthLine(buf, 0, "too big mbulk count string")
	if next == 0 {
		return 0, 0, err
	}
	n, ok := ParseInt(line[1:])
	switch {
	case !ok || n > math.MaxInt32:
		return 0, 0, ProtocolError("invalid multibulk length")
	case p.Unauthenticated && n > unauthenticatedMaxArgs:
		return 0, 0, ProtocolError("unauthenticated multibulk length")
	}
	return int(n), next, nil
}

// bulk locates the argument at pos. end is zero if it is incomplete or bad.
func (p *Parser) bulk(buf []byte, pos int) (start, end int, err error) {
	line, start, err := lengthLine(buf, pos, "too big bulk count string")
	if start == 0 {
		p.argumentEnd = 0
		return 0, 0, err
	}
	if buf[pos] != '$' {
		return 0, 0, ProtocolError("expected '$', got '" + string(buf[pos:pos+1]) + "'")
	}
	n, ok := ParseInt(line[1:])
	switch {
	case !ok || n < 0 || n > p.MaxBulk:
		return 0, 0, ProtocolError("invalid bulk length")
	case p.Unauthenticated && n > unauthenticatedMaxBulk:
		return 0, 0, ProtocolError("unauthenticated bulk length")
	case n > int64(len(buf)-start-2):
		p.argumentEnd = start + int(min(n, math.MaxInt/2)) + 2
		return 0, 0, nil
	}
	return start, start + int(n), nil
}

// lengthLine returns the line at pos and the position after it, or zero if it
// has not ended. Like Redis, it does not look at the byte after the CR.
func lengthLine(buf []byte, pos int, tooBig ProtocolError) ([]byte, int, error) {
	i := bytes.IndexByte(buf[pos:], '\r')
	if i < 0 && len(buf)-pos > MaxLine {
		return nil, 0, tooBig
	}
	if i < 0 || pos+i+2 > len(buf) {
		return nil, 0, nil
	}
	return buf[pos : pos+i], pos + i + 2, nil
}

func parseInline(buf []byte, args [][]byte) ([][]byte, int, error) {
	end := bytes.IndexByte(buf, '\n')
	// To Redis a line with a NUL in it never ends.
	if end < 0 || bytes.IndexByte(buf[:end], 0) >= 0 {
		if len(buf) > MaxLine {
			return args, 0, ProtocolError("too big inline request")
		}
		return args, 0, nil
	}
	words, ok := SplitArgs(bytes.TrimSuffix(buf[:end], []byte("\r")))
	if !ok {
		return args, 0, ProtocolError("unbalanced quotes in request")
	}
	return append(args, words...), end + 1, nil
}

// AppendCommand appends the request made of args.
func AppendCommand[T string | []byte](buf []byte, args ...T) []byte {
	buf = appendHeader(buf, '*', len(args))
	for _, arg := range args {
		buf = appendBulk(buf, arg)
	}
	return buf
}
