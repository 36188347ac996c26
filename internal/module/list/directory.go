package list

import "github.com/redstart-db/redstart/internal/storage/arena"

// chunkStructSize is the size of a chunk in a directory.
const chunkStructSize = 48

// directory is a double-ended queue of chunks. It is on the Go heap, holds no pointers, and is
// charged to the arena.
type directory struct {
	arena  *arena.Arena
	chunks []chunk // store[head:][:len(chunks)]
	store  []chunk
	head   int
}

// insertChunks inserts n undefined chunks at i, by moving the shorter side, and returns them.
func (d *directory) insertChunks(i, n int) []chunk {
	count := len(d.chunks)
	left := i < count-i
	if left && d.head < n || !left && d.head+count+n > len(d.store) {
		d.center(n)
	}
	old := d.chunks
	if left {
		d.head -= n
	}
	d.chunks = d.store[d.head:][:count+n]
	if left {
		copy(d.chunks, old[:i])
	} else {
		copy(d.chunks[i+n:], old[i:])
	}
	return d.chunks[i : i+n]
}

// removeChunks removes the chunks from lo to hi, by moving the shorter side.
func (d *directory) removeChunks(lo, hi int) {
	count := len(d.chunks) - (hi - lo)
	if lo < count-lo {
		copy(d.chunks[hi-lo:], d.chunks[:lo])
		d.head += hi - lo
	} else {
		copy(d.chunks[lo:], d.chunks[hi:])
	}
	d.chunks = d.store[d.head:][:count]
	if len(d.store) > 8*(count+1) {
		d.center(1)
	}
}

// center leaves space for at least n chunks at each end. A FIFO queue advances through store
// and is moved back within it, so it allocates nothing.
func (d *directory) center(n int) {
	count := len(d.chunks)
	if requiredLength := count + 2*max(n, count/4); len(d.store) < requiredLength || len(d.store) > 4*requiredLength {
		d.arena.Charge(-len(d.store) * chunkStructSize)
		d.store = make([]chunk, count+2*max(n, count/2))
		d.arena.Charge(len(d.store) * chunkStructSize)
	}
	d.head = (len(d.store) - count) / 2
	copy(d.store[d.head:], d.chunks)
	d.chunks = d.store[d.head:][:count]
}
