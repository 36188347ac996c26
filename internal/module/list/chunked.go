package list

// Invariants of the chunked encoding, between calls:
//
//   - No chunk is empty, and only one that holds a single element is longer than
//     maxChunkSize.
//   - Each chunk's first is that of the one before it plus that one's count.
//     Positions have no fixed origin, so a change at an end touches one chunk.
//   - Bytes are written only after makeWritable, and blocks freed only by release, because
//     a capture may still be reading them.

import (
	"sort"

	"github.com/redstart-db/redstart/internal/storage/arena"
)

const (
	minChunkSize = 512
	maxChunkSize = 8 << 10
	// maxSyncFreeChunks is the maximum number of chunks that a trim frees synchronously.
	maxSyncFreeChunks = 256
)

// chunk is a run at offsets start to end of a block.
type chunk struct {
	ref          arena.Ref
	start, end   int
	capacity     int
	first        int // the position of its first element
	count        int32
	captureIndex int32 // see capture
}

func (c *chunk) size() int { return c.end - c.start }

// chunked is a large list.
type chunked struct {
	directory
	count         int
	size          int // of all the runs
	totalCapacity int // the capacity of all the chunks
	capture       *capture
}

func (l *chunked) run(c *chunk) run { return l.arena.At(c.ref, c.start, c.size()) }

func (l *chunked) edge(end End) *chunk { return &l.chunks[(len(l.chunks)-1)*int(end)] }

// find returns the index of the chunk that holds a list index, and the index within it.
func (l *chunked) find(index int) (i, innerIndex int) {
	position := l.chunks[0].first + index
	i = sort.Search(len(l.chunks), func(i int) bool { return l.chunks[i].first > position }) - 1
	return i, position - l.chunks[i].first
}

// alloc returns an empty chunk.
func (l *chunked) alloc(size int) chunk {
	c := chunk{ref: l.arena.Alloc(size), capacity: arena.CapacityFor(size)}
	l.totalCapacity += c.capacity
	return c
}

// extend appends n elements to a chunk that has capacity for them.
func (l *chunked) extend(c *chunk, r run, n int) {
	c.end += copy(l.arena.At(c.ref, c.end, len(r)), r)
	c.count += int32(n)
}

// move puts a chunk's run at an offset in a new block of at least the given size.
func (l *chunked) move(c *chunk, offset, size int) {
	moved := l.alloc(size)
	moved.first, moved.start, moved.end = c.first, offset, offset
	l.extend(&moved, l.run(c), int(c.count))
	l.release(c)
	*c = moved
}

// shrink reallocates a chunk that is less than three quarters full.
func (l *chunked) shrink(c *chunk) {
	if c.size() < c.capacity-c.capacity/4 {
		l.move(c, 0, c.size())
	}
}

func (l *chunked) walk(from End, skip int, yield func(Element) bool) {
	if from == Left {
		i, innerIndex := l.find(skip)
		r := l.run(&l.chunks[i])
		for r = r[r.seek(innerIndex, int(l.chunks[i].count)):]; r.walk(Left, yield) && i+1 < len(l.chunks); i++ {
			r = l.run(&l.chunks[i+1])
		}
		return
	}
	i, innerIndex := l.find(l.count - 1 - skip)
	r := l.run(&l.chunks[i])
	for r = r[:r.seek(innerIndex+1, int(l.chunks[i].count))]; r.walk(Right, yield) && i > 0; i-- {
		r = l.run(&l.chunks[i-1])
	}
}

func (l *chunked) push(end End, p *encodedText) {
	if len(l.chunks) == 0 || !l.edge(end).hasSpace(end, p.size) {
		l.addEdge(end, p.size)
	}
	c := l.edge(end)
	l.makeWritable(c)
	offset := c.end
	if end == Left {
		c.first--
		c.start -= p.size
		offset = c.start
	} else {
		c.end += p.size
	}
	p.put(l.arena.At(c.ref, offset, p.size))
	c.count++
	l.count++
	l.size += p.size
}

// hasSpace reports whether an element of the given size fits at one end.
func (c *chunk) hasSpace(end End, size int) bool {
	freeSpace := c.start
	if end == Right {
		freeSpace = c.capacity - c.end
	}
	return size <= freeSpace && c.size()+size <= maxChunkSize
}

// addEdge adds an empty chunk with capacity for a whole number of elements of size bytes. The
// capacity grows with the list, so the unused fraction stays small.
func (l *chunked) addEdge(end End, size int) {
	target := min(max(l.size/8, minChunkSize), maxChunkSize)
	c := l.alloc(max(target-target%size, size))
	if end == Left {
		c.start, c.end = c.capacity, c.capacity
	}
	if len(l.chunks) > 0 {
		old := l.edge(end)
		c.first = old.first + int(old.count)*int(end)
		l.shrink(old)
	}
	l.insertChunks(len(l.chunks)*int(end), 1)
	*l.edge(end) = c
}

// drop removes n elements, which are not all, from one end. It returns the list
// that holds the rest. If that is another, l is left with chunks to be freed.
func (l *chunked) drop(end End, n int) *chunked {
	if n >= int(l.edge(end).count) {
		before := l.count
		l = l.dropChunks(end, n)
		n -= before - l.count
	}
	c := l.edge(end)
	r, count := l.run(c), int(c.count)
	if end == Left {
		c.first += n
		c.start += r.seek(n, count)
	} else {
		c.end = c.start + r.seek(count-n, count)
	}
	c.count -= int32(n)
	l.count -= n
	l.size -= len(r) - c.size()
	return l
}

// dropChunks is drop for the chunks that are removed entirely.
func (l *chunked) dropChunks(end End, n int) *chunked {
	lo, hi := 0, len(l.chunks)
	if end == Left {
		hi, _ = l.find(n)
	} else {
		lo, _ = l.find(l.count - n - 1)
		lo++
	}
	dropped, rest := l.chunks[lo:hi], l
	if len(dropped) > maxSyncFreeChunks {
		rest = l.detach()
		copy(l.insertChunks(0, len(dropped)), dropped)
	}
	for i := range dropped {
		c := &dropped[i]
		rest.count -= int(c.count)
		rest.size -= c.size()
		if rest == l {
			l.release(c)
			continue
		}
		rest.totalCapacity -= c.capacity
		l.totalCapacity += c.capacity
		l.count += int(c.count)
	}
	rest.removeChunks(lo, hi)
	return rest
}
