package load

import (
	"bytes"
	"fmt"
	"strconv"
)

// A Counter counts the complete RESP2 values in a stream that arrives in arbitrary chunks. It
// skips bulk strings without looking at them. It also counts the replies to memcached's meta
// commands, which begin with a letter where RESP's never do.
type Counter struct {
	// Nulls is how many null values have been seen, at any depth.
	Nulls int
	// EmptyReplies is how many empty arrays, and integers below one, have been seen at any depth:
	// the replies of commands that found nothing to do.
	EmptyReplies int

	pending int    // values that the open arrays still need, summed over all depths
	skip    int    // bytes left of a bulk string and its line ending
	line    []byte // the start of a line whose end has not arrived
}

// Feed consumes the next chunk of the stream and returns how many top-level values it
// completed. An error reply, at any depth, is returned as an error.
func (c *Counter) Feed(data []byte) (int, error) {
	if len(c.line) == 0 {
		return c.scan(data)
	}
	end := bytes.IndexByte(data, '\n') + 1
	if end == 0 {
		c.line = append(c.line, data...)
		return 0, nil
	}
	first, err := c.scan(append(c.line, data[:end]...))
	if err != nil {
		return first, err
	}
	rest, err := c.scan(data[end:])
	return first + rest, err
}

// scan is Feed for data that does not start inside a line.
func (c *Counter) scan(data []byte) (values int, err error) {
	offset, pending := c.skip, c.pending
	if offset > 0 && offset <= len(data) && pending == 0 {
		values++
	}
	c.line = c.line[:0]
	for offset < len(data) {
		kind, end, n := data[offset], offset+1, 0
		for ; end < len(data) && data[end]-'0' <= 9 && n < maxLength; end++ {
			n = n*10 + int(data[end]-'0')
		}
		sized := end > offset+1 && end+1 < len(data) && data[end] == '\r' && data[end+1] == '\n'
		switch {
		case sized && kind == '$':
			offset = end + n + 4
		case sized && kind == '*':
			offset = end + 2
			pending = max(pending, 1) + n
			if n == 0 {
				c.EmptyReplies++
			}
		default:
			for end = offset; end < len(data) && data[end] != '\n'; end++ { // too short to benefit from IndexByte
			}
			if end == len(data) {
				c.line, c.skip, c.pending = append(c.line, data[offset:]...), 0, pending
				return values, nil
			}
			if kind == ':' && (data[offset+1] == '0' || data[offset+1] == '-') {
				c.EmptyReplies++
			} else if kind != '+' && kind != ':' {
				body, err := c.parseOtherLine(data[offset : end+1])
				if err != nil {
					return values, err
				}
				end += body
			}
			offset = end + 1
		}
		if pending = max(pending-1, 0); pending == 0 && offset <= len(data) {
			values++
		}
	}
	c.skip, c.pending = offset-len(data), pending
	return values, nil
}

// maxLength keeps a length from overflowing.
const maxLength = 1 << 27

// parseOtherLine parses a null, a memcached reply or an error, and returns how many more bytes belong to it.
func (c *Counter) parseOtherLine(line []byte) (body int, err error) {
	switch text := bytes.TrimSuffix(line, []byte("\r\n")); {
	case string(text) == "$-1" || string(text) == "*-1" || string(text) == "EN":
		c.Nulls++
		return 0, nil
	case string(text) == "HD" || string(text) == "MN":
		return 0, nil
	case bytes.HasPrefix(text, []byte("VA ")):
		size, err := strconv.ParseUint(string(text[3:]), 10, 27)
		return int(size) + 2, err
	case line[0] == '-':
		return 0, fmt.Errorf("error reply: %s", text[1:])
	}
	return 0, fmt.Errorf("not RESP2: %q", line)
}
