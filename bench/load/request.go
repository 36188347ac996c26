// Package load sends RESP requests to a server on loopback at far less cost than the server
// spends on them: one thread, no allocation, and replies that are counted rather than decoded.
// It also holds the floor, the minimum work that any server must do to answer such a load.
//
// Everything that touches a socket needs Linux.
package load

import (
	"bytes"
	"encoding/binary"
	"fmt"
	"math/rand/v2"
	"strconv"
)

// An Index chooses the number that an argument holds in the i-th request.
type Index func(i int, rng *rand.Rand) int

// InOrder counts up from zero.
func InOrder(i int, _ *rand.Rand) int { return i }

// Uniform draws from [0, n).
func Uniform(n int) Index {
	return func(_ int, rng *rand.Rand) int { return rng.IntN(n) }
}

// Scattered visits each number of [0, n) once in every n requests, far from the one before.
func Scattered(n int) Index {
	const prime = 2654435761
	return func(i int, _ *rand.Rand) int { return int(int64(i%n) * prime % int64(n)) }
}

// Zipf draws from [0, n), number k with a probability proportional to (k+1)^-exponent.
// The exponent must be above 1.
func Zipf(n int, exponent float64) Index {
	draws := map[*rand.Rand]*rand.Zipf{}
	return func(_ int, rng *rand.Rand) int {
		if draws[rng] == nil {
			draws[rng] = rand.NewZipf(rng, exponent, 1, uint64(n-1))
		}
		return int(draws[rng].Uint64())
	}
}

// An Arg appends one argument of the i-th request to dst.
type Arg func(dst []byte, i int, rng *rand.Rand) []byte

// Name is prefix and a zero-padded number, size bytes in all.
func Name(prefix string, size int, index Index) Arg {
	return func(dst []byte, i int, rng *rand.Rand) []byte {
		return AppendPadded(append(dst, prefix...), index(i, rng), size-len(prefix))
	}
}

// AppendPadded appends the last digits of n, with zeros before them.
func AppendPadded(dst []byte, n, digits int) []byte {
	start := len(dst)
	dst = append(dst, make([]byte, digits)...)
	for at := len(dst) - 1; at >= start; at-- {
		dst[at] = '0' + byte(n%10)
		n /= 10
	}
	return dst
}

// Number is a decimal integer.
func Number(index Index) Arg {
	return func(dst []byte, i int, rng *rand.Rand) []byte {
		return strconv.AppendInt(dst, int64(index(i, rng)), 10)
	}
}

// Value is size random printable characters, so that no server gains by compressing or sharing it.
func Value(size int) Arg {
	return func(dst []byte, _ int, rng *rand.Rand) []byte {
		const sixBits, zeros = 0x3f3f3f3f3f3f3f3f, 0x3030303030303030 // for each byte: '0' and the 63 after it
		end := len(dst) + size
		for len(dst) < end {
			dst = binary.LittleEndian.AppendUint64(dst, rng.Uint64()&sixBits+zeros)
		}
		return dst[:end]
	}
}

// A Request describes a series of commands of one shape.
type Request []Arg

// Command makes a Request from strings, which never vary, and Args.
func Command(args ...any) Request {
	request := make(Request, len(args))
	for n, arg := range args {
		if text, ok := arg.(string); ok {
			request[n] = func(dst []byte, _ int, _ *rand.Rand) []byte { return append(dst, text...) }
		} else {
			request[n] = arg.(Arg)
		}
	}
	return request
}

// A Source supplies encoded requests.
type Source interface {
	// Next returns the next n requests. The bytes are valid until the following call.
	Next(n int) []byte
}

// Stream renders requests as they are needed, for series too long to hold.
// Equal seeds give equal series.
func (r Request) Stream(seed uint64) Source {
	return &stream{request: r, rng: rand.New(rand.NewPCG(seed, 0))}
}

type stream struct {
	request  Request
	rng      *rand.Rand
	next     int
	arg, out []byte
}

func (s *stream) Next(n int) []byte {
	s.out = s.out[:0]
	for range n {
		s.out = appendHeader(s.out, '*', len(s.request))
		for _, arg := range s.request {
			s.arg = arg(s.arg[:0], s.next, s.rng)
			s.out = appendBulk(s.out, s.arg)
		}
		s.next++
	}
	return s.out
}

func appendHeader(dst []byte, kind byte, n int) []byte {
	return append(strconv.AppendInt(append(dst, kind), int64(n), 10), '\r', '\n')
}

func appendBulk(dst, text []byte) []byte {
	return append(append(appendHeader(dst, '$', len(text)), text...), '\r', '\n')
}

// Rotation sends one request of each source in turn.
func Rotation(sources ...Source) Source {
	turn := -1
	return &joined{one: func(dst []byte) []byte {
		turn++
		return append(dst, sources[turn%len(sources)].Next(1)...)
	}}
}

// ForMemcached turns GET key and SET key value EX seconds into memcached's meta commands.
// No argument may hold a space or a line ending.
func ForMemcached(source Source) Source {
	return &joined{one: func(dst []byte) []byte {
		const name, key, value, seconds = 2, 4, 6, 10 // each argument follows its length
		fields := bytes.Split(source.Next(1), []byte("\r\n"))
		if string(fields[name]) == "GET" {
			return fmt.Appendf(dst, "mg %s v\r\n", fields[key])
		}
		return fmt.Appendf(dst, "ms %s %d T%s\r\n%s\r\n", fields[key], len(fields[value]), fields[seconds], fields[value])
	}}
}

// joined is a Source made of a function that appends one request.
type joined struct {
	one func(dst []byte) []byte
	out []byte
}

func (j *joined) Next(n int) []byte {
	j.out = j.out[:0]
	for range n {
		j.out = j.one(j.out)
	}
	return j.out
}

// A Recording is a pre-rendered Source, which wraps around at its end. A copy shares the bytes and
// keeps its own position.
type Recording struct {
	data    []byte
	offsets []uint32 // where each request starts, and where the last ends
	next    int
}

// maxRecordingBytes bounds a recording of large requests.
const maxRecordingBytes = 256 << 20

// Record renders count requests from source, or as many as fit in 256 MB.
func Record(source Source, count int) Recording {
	recording := Recording{offsets: make([]uint32, 1, count+1)}
	for len(recording.offsets) <= count && len(recording.data) < maxRecordingBytes {
		request := source.Next(1)
		if recording.data == nil {
			recording.data = make([]byte, 0, min(count*(len(request)+8), maxRecordingBytes+len(request)))
		}
		recording.data = append(recording.data, request...)
		recording.offsets = append(recording.offsets, uint32(len(recording.data)))
	}
	return recording
}

// Next returns the next n requests; the recording must hold at least n.
func (t *Recording) Next(n int) []byte {
	if t.next+n >= len(t.offsets) {
		t.next = 0
	}
	t.next += n
	return t.data[t.offsets[t.next-n]:t.offsets[t.next]]
}
