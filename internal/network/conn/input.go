package conn

import "github.com/redstart-db/redstart/internal/storage/buffer"

// Input that cannot run at once is kept in a per-connection buffer. That is never much larger than what
// the client has recently sent, whatever length a request declares. Its bytes are never moved or
// overwritten, so they can be pinned.

const (
	// For a longArgument the buffer grows at once to the connection's size estimate. A hugeArgument is
	// read up to its end and little further, so that no part of the next request has to be moved.
	longArgument = 16 << 10
	hugeArgument = 128 << 10
	overshoot    = 512

	minRead = 16 << 10
	maxRead = 256 << 10

	maxSizeEstimate = 64 << 20
)

// sizeEstimate is a decaying maximum of a connection's buffer use. Starting at that size avoids regrowth.
type sizeEstimate int32

func (h *sizeEstimate) record(size int) { *h = max(sizeEstimate(min(size, maxSizeEstimate)), *h-*h/4) }

func (h *sizeEstimate) expected() int { return int(*h) }

// ReadBuffer returns the space after an incomplete request, so that reading avoids a copy, or else nil.
// Call Filled afterwards.
func (c *Conn) ReadBuffer() []byte {
	if c.in == nil {
		return nil
	}
	// Enough for its usual request, which is then run before other reads displace it.
	size := max(maxRead, min(c.inSize.expected()-minRead-(len(c.in)-c.head), 4*maxRead))
	if missing := c.MissingBytes(); missing > 0 {
		size = missing + overshoot
	}
	c.reserve(min(size, minRead))
	return c.in[len(c.in):min(cap(c.in), len(c.in)+size)]
}

// MissingBytes returns how many more bytes a huge argument needs, or zero if none is arriving.
func (c *Conn) MissingBytes() int {
	if reach, argument := c.parser.Reach(); argument >= hugeArgument {
		return max(c.head+reach-len(c.in), 0)
	}
	return 0
}

// Filled records that n bytes were read into ReadBuffer.
func (c *Conn) Filled(n int) {
	c.in = c.in[:len(c.in)+n]
	c.newBytes += n
}

// reserve makes room for n more bytes of input.
func (c *Conn) reserve(n int) {
	if cap(c.in)-len(c.in) >= n {
		return
	}
	kept := c.in[c.head:]
	size := len(kept) + max(n, len(kept))
	if reach, argument := c.parser.Reach(); argument >= longArgument {
		step := buffer.NextCapacity(len(kept)+n, reach+minRead)
		size = max(size, step, c.inSize.expected(), min(4*c.inSize.expected(), maxRead))
	}
	old := c.in
	c.in, c.head = append(buffer.Get(size), kept...), 0
	c.releaseInput(old)
}

// Pin implements engine.Pinner. Only the pinned bytes count against limits, so they must be at least a
// quarter of the buffer.
func (c *Conn) Pin(n int) *buffer.Shared {
	if c.in == nil || n < hugeArgument || n < cap(c.in)/4 {
		return nil
	}
	if c.pinnedInput == nil {
		c.pinnedInput = buffer.NewShared(c.in)
	}
	return c.pinnedInput.Retain()
}

// releaseInput releases a former input buffer.
func (c *Conn) releaseInput(old []byte) {
	if c.pinnedInput == nil {
		buffer.Put(old)
		return
	}
	c.pinnedInput.Unpin()
	c.pinnedInput = nil
}

func (c *Conn) appendInput(data []byte) {
	if len(data) > 0 {
		c.reserve(len(data))
		c.in = append(c.in, data...)
	}
}

// keepRest buffers what is left of a turn's input after ran bytes have run.
func (c *Conn) keepRest(input []byte, ran int) {
	rest := input[ran:]
	if ran >= longArgument {
		c.inSize.record(ran + minRead)
	}
	switch {
	case c.in == nil:
		c.appendInput(rest)
	case ran == 0:
	case len(rest) > ran:
		c.head += ran
	default:
		// The next connection to read gets this buffer while it is in the cache.
		old := c.in
		c.in, c.head = nil, 0
		if len(rest) > 0 {
			c.in = append(buffer.Get(len(rest)), rest...)
		}
		c.releaseInput(old)
	}
}
