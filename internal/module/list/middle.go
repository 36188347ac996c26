package list

import "github.com/redstart-db/redstart/internal/value"

// maxMergedChunkSize is the maximum size of a merged chunk. It is below maxChunkSize, so that a
// merge is not soon undone by a split.
const maxMergedChunkSize = maxChunkSize * 3 / 4

// replace inserts p at index, after removing remove elements there: 0 or 1.
func (l *chunked) replace(index, remove int, p *encodedText) {
	i, innerIndex := l.find(index)
	c := &l.chunks[i]
	r := l.run(c)
	offset := r.seek(innerIndex, int(c.count))
	old := (r.nextOffset(offset) - offset) * remove
	size := len(r) - old + p.size
	l.count += 1 - remove
	l.size += p.size - old
	if size > maxChunkSize {
		l.split(i, innerIndex, remove, p)
		return
	}
	if c.start+size > c.capacity {
		l.move(c, 0, size)
	}
	p.put(l.splice(c, offset, old, p.size))
	c.count += int32(1 - remove)
	if remove == 0 || p.size < old {
		l.rebalance(i, i+1, 1-remove)
	}
}

// splice replaces bytes of a chunk that has enough capacity, and returns its run from offset on.
func (l *chunked) splice(c *chunk, offset, remove, insert int) run {
	l.makeWritable(c)
	tail := l.run(c)[offset+remove:]
	c.end += insert - remove
	r := l.run(c)[offset:]
	copy(r[insert:], tail)
	return r
}

// split is replace where chunk i would grow too long: p gets a chunk of its own.
func (l *chunked) split(i, innerIndex, remove int, p *encodedText) {
	left := l.chunks[i]
	r, count := l.run(&left), int(left.count)
	offset := r.seek(innerIndex, count)
	tail := r[offset+(r.nextOffset(offset)-offset)*remove:]

	middle, right := l.alloc(p.size), l.alloc(len(tail))
	middle.end, middle.count = p.size, 1
	p.put(l.run(&middle))
	l.extend(&right, tail, count-innerIndex-remove)
	left.end, left.count = left.start+offset, int32(innerIndex)

	l.insertChunks(i, 2)
	l.chunks[i], l.chunks[i+1], l.chunks[i+2] = left, middle, right
	l.rebalance(i, i+3, 1-remove)
}

// remove is Remove. It may leave the list empty.
func (l *chunked) remove(cell value.Cell, e Element, from End, limit int) (removed int) {
	lo, hi := len(l.chunks), 0
	for step := 0; step < len(l.chunks) && removed < limit; step++ {
		i := step
		if from == Right {
			i = len(l.chunks) - 1 - step
		}
		c := &l.chunks[i]
		n, start, end := l.run(c).findMatches(e, from, limit-removed)
		if n == 0 {
			continue
		}
		cell.Edit()
		l.makeWritable(c)
		l.splice(c, start+l.run(c)[start:end].compact(e), n*len(e), 0)
		c.count -= int32(n)
		l.count -= n
		l.size -= n * len(e)
		removed += n
		lo, hi = min(lo, i), max(hi, i+1)
	}
	if removed > 0 {
		l.rebalance(lo, hi, -removed)
	}
	return removed
}

// rebalance restores the invariants after the chunks from lo to hi have gained delta
// elements, and merges those that are small. Chunk lo still has its old position.
func (l *chunked) rebalance(lo, hi, delta int) {
	lo, hi = max(lo-1, 0), min(hi+1, len(l.chunks))
	position, kept := l.chunks[lo].first, lo
	for _, c := range l.chunks[lo:hi] {
		c.first = position
		position += int(c.count)
		switch {
		case c.count == 0:
			l.release(&c)
		case kept > lo && l.chunks[kept-1].size()+c.size() <= maxMergedChunkSize:
			l.merge(&l.chunks[kept-1], &c)
		default:
			l.chunks[kept] = c
			kept++
		}
	}
	l.removeChunks(kept, hi)
	for i := lo; i < kept; i++ {
		// The chunks at the ends keep their spare capacity for pushes.
		if c := &l.chunks[i]; 0 < i && i < len(l.chunks)-1 || c.capacity > maxChunkSize {
			l.shrink(c)
		}
	}
	// Positions are relative, so adjusting the shorter side is enough.
	side := l.chunks[kept:]
	if kept < len(side) {
		side, delta = l.chunks[:kept], -delta
	}
	for i := 0; delta != 0 && i < len(side); i++ {
		side[i].first += delta
	}
}

func (l *chunked) merge(into, c *chunk) {
	if into.end+c.size() > into.capacity {
		l.move(into, 0, into.size()+c.size())
	}
	l.makeWritable(into)
	l.extend(into, l.run(c), int(c.count))
	l.release(c)
}
