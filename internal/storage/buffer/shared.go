package buffer

import "sync/atomic"

// Pin keeps some bytes valid and unchanged until Unpin, which any goroutine may call once.
type Pin interface{ Unpin() }

// Segment is a part of a byte sequence. The receiver of a Segment takes over its Pin.
// Without one, Bytes is valid only during the call that receives it.
type Segment struct {
	Bytes []byte
	Pin   Pin
}

// TotalSize returns the number of bytes in segments.
func TotalSize(segments []Segment) (size int) {
	for _, s := range segments {
		size += len(s.Bytes)
	}
	return size
}

// Join returns the concatenation of segments in new memory, and releases their pins.
func Join(segments []Segment) []byte {
	joined := make([]byte, 0, TotalSize(segments))
	for _, s := range segments {
		joined = append(joined, s.Bytes...)
	}
	UnpinAll(segments)
	return joined
}

// UnpinAll releases the pins of segments.
func UnpinAll(segments []Segment) {
	for _, s := range segments {
		if s.Pin != nil {
			s.Pin.Unpin()
		}
	}
}

// Shared is a reference-counted buffer. The last Unpin returns it to the pool.
type Shared struct {
	buffer   []byte
	refCount atomic.Int32
}

// NewShared takes over b, and returns the first reference to it.
func NewShared(b []byte) *Shared {
	s := &Shared{buffer: b}
	return s.Retain()
}

// Retain adds a reference, and returns s.
func (s *Shared) Retain() *Shared {
	s.refCount.Add(1)
	return s
}

// Unpin drops a reference.
func (s *Shared) Unpin() {
	switch refCount := s.refCount.Add(-1); {
	case refCount == 0:
		Put(s.buffer)
	case refCount < 0:
		panic("buffer: Unpin was called more often than Retain")
	}
}
