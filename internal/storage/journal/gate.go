package journal

import "slices"

// Gate holds back the bytes of an output stream, in order, until the entries that they
// depend on are released. It is not safe for concurrent use.
type Gate struct {
	// Open is the offset before which bytes may be sent.
	Open  int
	holds []Hold
}

// Hold is the bytes before an offset that wait for one entry.
type Hold struct {
	end       int
	log       Releaser
	index     uint64
	isAwaited bool
}

// Notify has w woken when the hold ends. It may do so at once. The zero Hold does nothing.
func (h Hold) Notify(w Waker) {
	if h.log != nil {
		h.log.Notify(h.index, w)
	}
}

// Add extends the stream to end, with bytes that depend on an entry of log, or on
// nothing if log is nil.
func (g *Gate) Add(end int, log Releaser, index uint64) {
	switch last := len(g.holds) - 1; {
	case log != nil && (last < 0 || index > g.holds[last].index || log != g.holds[last].log):
		g.holds = append(g.holds, Hold{end: end, log: log, index: index})
	case last >= 0:
		g.holds[last].end = end
	default:
		g.Open = end
	}
}

// IsHolding reports whether any bytes are held.
func (g *Gate) IsHolding() bool { return len(g.holds) > 0 }

// Advance moves Open past the entries that are released. It returns the hold that stops
// it, only once, and the caller must Notify that. failed means that its log has failed,
// so the hold never ends.
func (g *Gate) Advance() (next Hold, failed bool) {
	count := 0
	for ; count < len(g.holds); count++ {
		h := &g.holds[count]
		err := h.log.Err() // Read first: a journal releases everything before it closes.
		if h.log.Released() < h.index {
			if failed = err != nil; !failed && !h.isAwaited {
				next, h.isAwaited = *h, true
			}
			break
		}
		g.Open = h.end
	}
	g.holds = slices.Delete(g.holds, 0, count)
	return next, failed
}

// Discard lowers every offset by n, when that many sent bytes are removed from the stream.
func (g *Gate) Discard(n int) {
	g.Open -= n
	for i := range g.holds {
		g.holds[i].end -= n
	}
}

// Reset empties the stream.
func (g *Gate) Reset() { g.Open, g.holds = 0, g.holds[:0] }
