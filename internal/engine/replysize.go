package engine

import (
	"iter"
	"math"

	"github.com/redstart-db/redstart/internal/engine/command"
)

// MaxResult is the maximum size of a reply or a result that the data does not bound.
const MaxResult = 1 << 30

// maxReplySize is less on a small server, which a reply of MaxResult would bring down.
func (c *Call) maxReplySize() int {
	const minLimit = 128 << 20
	if limit := c.Config().MaxMemory; limit > 0 {
		return int(min(max(limit, minLimit), MaxResult))
	}
	return MaxResult
}

// CheckReplySize returns an error once the reply is over the client's hard
// output limit, or over maxReplySize. A command whose reply is not bounded by the
// data, such as SRANDMEMBER with a negative count, calls it as it goes.
func (c *Call) CheckReplySize() error { return c.CheckReplyOf(c.replySize()) }

func (c *Call) replySize() int { return c.Reply.Len() - c.replyFrom }

// CheckReplyOf is CheckReplySize for a reply that is yet to be written. A command
// that writes calls it before it changes anything.
func (c *Call) CheckReplyOf(size int) error {
	if c.Context == Replayed {
		return nil
	}
	if hard := c.Client.outputLimit().Hard; hard > 0 && int64(size) > hard {
		c.Client.closeOverOutputLimit()
		return command.ErrReplyTooBig
	}
	if size > c.maxReplySize() {
		return command.ErrReplyTooBig
	}
	return nil
}

// BulkOverhead is the minimum that a bulk string takes beyond its bytes.
const BulkOverhead = len("$0\r\n\r\n")

// CheckReplyCount refuses at once a reply of n bulk strings that CheckReplySize
// would refuse in the end, even if all were empty.
func (c *Call) CheckReplyCount(n int) error {
	return c.CheckReplyOf(min(n, math.MaxInt/BulkOverhead) * BulkOverhead)
}

// BulkSize returns the bytes of a bulk string of the given length.
func BulkSize(length int) int {
	size := length + BulkOverhead
	for ; length >= 10; length /= 10 {
		size++
	}
	return size
}

// MaxUnmeasured is how many bytes of a reply or a result a command builds before it
// measures the whole. Smaller ones skip the second pass.
const MaxUnmeasured = 4 << 20

// CheckReplyAhead is CheckReplySize for a command that can measure its reply
// without building it. The first time that the reply is large, it adds up sizes,
// which yields at most the bytes of each part of the whole reply.
func (c *Call) CheckReplyAhead(sizes iter.Seq[int]) error {
	if c.replySize() > MaxUnmeasured && c.measuredRun != c.run {
		c.measuredRun = c.run
		if err := c.CheckReplyParts(sizes); err != nil {
			return err
		}
	}
	return c.CheckReplySize()
}

// CheckReplyParts is CheckReplyOf for the sum of sizes. It stops at the limit.
func (c *Call) CheckReplyParts(sizes iter.Seq[int]) error {
	total := 0
	for size := range sizes {
		total += size
		if err := c.CheckReplyOf(total); err != nil {
			return err
		}
	}
	return nil
}

// MeasureEach yields the size of each item, and measures a repeated item only once.
func MeasureEach[T comparable](items []T, measure func(T) int, yield func(int) bool) {
	sizes := map[T]int{}
	for _, item := range items {
		size, known := sizes[item]
		if !known {
			size = measure(item)
			sizes[item] = size
		}
		if !yield(size) {
			return
		}
	}
}

// MeasureReply returns the bytes that write adds to the reply, and withdraws them.
func (c *Call) MeasureReply(write func()) int {
	mark, before := c.Reply.Mark(), c.Reply.Len()
	write()
	defer c.Reply.Truncate(mark)
	return c.Reply.Len() - before
}
