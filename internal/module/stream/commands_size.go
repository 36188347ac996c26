package stream

// XCLAIM and XREADGROUP can be given one ID or stream any number of times. They
// change the group as they reply, so they measure such a reply first. A request
// without repeats is bounded by the data, and is not measured.

import (
	"math"

	"github.com/redstart-db/redstart/internal/engine"
)

func idSize(id ID) int {
	var text [MaxIDLength]byte
	return engine.BulkSize(len(id.Append(text[:0])))
}

// entrySize returns about how many bytes of a reply the entry takes, and no more.
func entrySize(e Entry) int {
	size := len("*2\r\n*2\r\n") + idSize(e.ID)
	for name, value := range e.Fields {
		size += engine.BulkSize(len(name)) + engine.BulkSize(len(value))
	}
	return size
}

// entrySizeAt is entrySize for an entry that may have been deleted.
func entrySizeAt(s *Stream, id ID) int {
	if e, exists := s.Get(id); exists {
		return entrySize(e)
	}
	return MaxIDLength
}

func (o *claimOptions) checkReply(c *engine.Call, g *streamGroup, ids []ID) error {
	ascending := true
	for i := 1; i < len(ids) && ascending; i++ {
		ascending = ids[i-1].Less(ids[i])
	}
	if ascending || o.justID {
		return nil
	}
	size := 0
	for _, id := range ids {
		if _, pending := g.Pending(id); pending || o.force {
			size += entrySizeAt(g.stream.Stream, id)
		}
		if err := c.CheckReplyOf(size); err != nil {
			return err
		}
	}
	return nil
}

// streamPosition is a stream, or nil, and the ID after which XREAD reads it.
type streamPosition struct {
	stream *Stream
	after  ID
}

// measureSources yields the bytes of the entries that XREAD returns from each source.
func (o *readOptions) measureSources(sources []streamSource, yield func(int) bool) {
	positions := make([]streamPosition, len(sources))
	for i, source := range sources {
		positions[i] = streamPosition{source.stream.Stream, source.after}
	}
	engine.MeasureEach(positions, func(p streamPosition) (size int) {
		if from, ok := p.after.Next(); ok && p.stream != nil {
			remaining := o.limit
			p.stream.Ascend(from, MaxID, func(e Entry) bool {
				size, remaining = size+entrySize(e), remaining-1
				return remaining > 0 && size <= engine.MaxResult
			})
		}
		return size
	}, yield)
}

// readCounts counts how often a request reads one group: in total, for new entries, and for
// entries that were delivered before.
type readCounts struct{ all, newEntries, redeliveries int }

func (o *readOptions) checkReply(c *engine.Call, sources []streamSource) error {
	if len(sources) == 1 {
		return nil
	}
	counts := map[*Group]readCounts{}
	for i := range sources {
		source := &sources[i]
		m := counts[source.Group]
		m.all++
		if source.after == MaxID {
			m.newEntries++
		}
		if source.after != MaxID || o.claims && (o.minIdle == 0 || m.all == 1) {
			m.redeliveries++
		}
		counts[source.Group] = m
	}
	size := 0
	for i := range sources {
		if g := &sources[i].streamGroup; counts[g.Group].all > 1 {
			size += o.computeMaxReplySize(g, counts[g.Group])
			delete(counts, g.Group)
		}
		if err := c.CheckReplyOf(size); err != nil {
			return err
		}
	}
	return nil
}

// computeMaxReplySize returns the maximum bytes that the reads of a group can return.
func (o *readOptions) computeMaxReplySize(g *streamGroup, m readCounts) int {
	var total, largest, count int
	add := func(size int) { total, largest, count = total+size, max(largest, size), count+1 }
	if from, ok := g.LastID.Next(); ok && m.newEntries > 0 {
		g.stream.Ascend(from, MaxID, func(e Entry) bool {
			add(entrySize(e))
			return int64(count/m.newEntries) < o.limit
		})
	}
	newEntries, owner := total, g.Consumer(o.consumer)
	if o.claims {
		owner = nil
	}
	if m.redeliveries > 0 && (o.claims || owner != nil) {
		g.AscendPending(owner, ID{}, func(p Pending) bool {
			add(entrySizeAt(g.stream.Stream, p.ID))
			return true
		})
	}
	// Floats do not overflow.
	each := min(float64(total), float64(o.limit)*float64(largest))
	return int(min(float64(newEntries)+float64(m.redeliveries)*each, math.MaxInt/2))
}
