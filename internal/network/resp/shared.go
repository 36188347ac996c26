package resp

import (
	"slices"
	"sync"

	"github.com/redstart-db/redstart/internal/storage/buffer"
)

// A Writer that Shares may reference a long string instead of copying it. Its output is then Buf with such
// strings spliced in. Marks and offsets count only the bytes of Buf. A shared string's header and CRLF are
// in Buf, so no mark is ever at its offset.

type share struct {
	at    int // it comes before this byte of Buf
	bytes []byte
	pin   buffer.Pin // nil if the string never changes
}

type shares struct {
	list  []share
	first int // those before it have been sent
	bytes int
}

var sharesPool = sync.Pool{New: func() any { return new(shares) }}

// Share writes a bulk string without copying it. The Writer must be one that Shares.
func (w *Writer) Share(b []byte, pin buffer.Pin) {
	w.Buf = append(appendHeader(w.Buf, '$', len(b)), '\r', '\n')
	w.add(share{len(w.Buf) - len("\r\n"), b, buffer.CheckPin(pin, b)})
}

func (w *Writer) add(s share) {
	if w.shared == nil {
		w.shared = sharesPool.Get().(*shares)
	}
	w.shared.list = append(w.shared.list, s)
	w.shared.bytes += len(s.bytes)
}

func (w *Writer) shares() []share {
	if w.shared == nil {
		return nil
	}
	return w.shared.list[w.shared.first:]
}

// release unpins a share, which the caller has removed from the list.
func (w *Writer) release(s *share) {
	w.shared.bytes -= len(s.bytes)
	if s.pin != nil {
		s.pin.Unpin()
	}
	*s = (share{})
	if len(w.shares()) == 0 {
		w.dropShares()
	}
}

func (w *Writer) dropShares() {
	clear(w.shares())
	*w.shared = shares{list: w.shared.list[:0]}
	sharesPool.Put(w.shared)
	w.shared = nil
}

// Len returns the length of Buf and of the shared bytes that have not been sent.
func (w *Writer) Len() int {
	if w.shared == nil {
		return len(w.Buf)
	}
	return len(w.Buf) + w.shared.bytes
}

// Weight is Len with a shared byte counted as a fraction, since it costs no time to
// write and no buffer.
func (w *Writer) Weight() int {
	const fraction = 16
	return len(w.Buf) + (w.Len()-len(w.Buf))/fraction
}

// Truncate withdraws what was written since mark.
func (w *Writer) Truncate(mark int) {
	for w.Buf = w.Buf[:mark]; w.shared != nil; {
		list := w.shared.list
		last := len(list) - 1
		if list[last].at <= mark {
			return
		}
		w.shared.list = list[:last]
		w.release(&list[last])
	}
}

// Release empties the Writer and recycles Buf, which nothing else may refer to.
func (w *Writer) Release() {
	for w.shared != nil {
		w.shared.first++
		w.release(&w.shared.list[w.shared.first-1])
	}
	buffer.Put(w.Buf)
	w.Buf = nil
}

// Take moves the whole output of from to a mark in w, and releases from. Only an empty Buf is recycled, so
// Pieces stay valid if mark is the end.
func (w *Writer) Take(from *Writer, mark int) {
	if len(w.Buf) == 0 {
		w.Buf, from.Buf, w.shared, from.shared = from.Buf, w.Buf, from.shared, nil
		from.Release()
		return
	}
	if cap(w.Buf)-len(w.Buf) < len(from.Buf) {
		w.Buf = buffer.Larger(w.Buf, len(from.Buf))
	}
	w.Buf = slices.Insert(w.Buf, mark, from.Buf...)
	later := len(w.shares())
	for list := w.shares(); later > 0 && list[later-1].at > mark; later-- {
		list[later-1].at += len(from.Buf)
	}
	if from.shared != nil {
		displaced := len(w.shares()) > later
		for _, s := range from.shares() {
			s.at += mark
			w.add(s)
		}
		from.dropShares()
		if displaced {
			slices.SortFunc(w.shares()[later:], func(a, b share) int { return a.at - b.at })
		}
	}
	from.Release()
}

// Pieces appends the output from an offset up to a mark, or as much of it as the
// capacity of pieces allows.
func (w *Writer) Pieces(pieces [][]byte, from, to int) [][]byte {
	for _, s := range w.shares() {
		if s.at >= to {
			break
		}
		if cap(pieces)-len(pieces) < 3 {
			to = s.at
			break
		}
		if from < s.at {
			pieces = append(pieces, w.Buf[from:s.at])
		}
		pieces, from = append(pieces, s.bytes), s.at
	}
	if from < to {
		pieces = append(pieces, w.Buf[from:to])
	}
	return pieces
}

// Advance records that n bytes of the Pieces from an offset have been sent, and returns the next offset.
func (w *Writer) Advance(from, n int) int {
	for w.shared != nil {
		s := &w.shares()[0]
		if from+n <= s.at {
			break
		}
		n, from = n-(s.at-from), s.at
		if n < len(s.bytes) {
			s.bytes = s.bytes[n:]
			w.shared.bytes -= n
			return from
		}
		n -= len(s.bytes)
		w.shared.first++
		w.release(s)
	}
	return from + n
}

// Discard drops the bytes before an offset that Advance has returned. Later
// offsets and marks fall by as much.
func (w *Writer) Discard(n int) {
	w.Buf = append(w.Buf[:0], w.Buf[n:]...)
	if s := w.shared; s != nil {
		s.list, s.first = slices.Delete(s.list, 0, s.first), 0
		for i := range s.list {
			s.list[i].at -= n
		}
	}
}
