package effect

import (
	"bytes"
	"iter"
	"slices"
	"strconv"

	"github.com/redstart-db/redstart/internal/network/resp"
	"github.com/redstart-db/redstart/internal/storage/buffer"
	"github.com/redstart-db/redstart/internal/storage/journal"
)

// maxReusedBytes is the capacity of the largest buffer that serves the next entry too.
const maxReusedBytes = 4 << 20

// entry is the open journal entry: the RESP in Buf, with pinned segments spliced in.
type entry struct {
	resp.Writer
	pinned      []pinnedSegment
	pinnedBytes int
	markers     []journal.Marker

	// Scratch space for appendTo.
	header   []byte
	segments []buffer.Segment
}

// pinnedSegment is a part of the entry that is not in Buf: a long argument that stays in
// its own buffer, or a chunk from moveToChunks.
type pinnedSegment struct {
	offset int // in Buf
	buffer.Segment
}

// position is the end of an entry at some moment between two commands.
type position struct{ offset, pinnedCount, size, markerCount int }

func (e *entry) size() int { return len(e.Buf) + e.pinnedBytes }

func (e *entry) end() position { return position{len(e.Buf), len(e.pinned), e.size(), len(e.markers)} }

// writePinned writes a bulk string without copying it, and takes over pin.
func (e *entry) writePinned(arg []byte, pin buffer.Pin) {
	e.Buf = append(strconv.AppendInt(append(e.Buf, '$'), int64(len(arg)), 10), "\r\n\r\n"...)
	e.insertPinned(len(e.Buf)-len("\r\n"), arg, pin)
}

func (e *entry) insertPinned(offset int, data []byte, pin buffer.Pin) {
	e.pinned = append(e.pinned, pinnedSegment{offset, buffer.Segment{Bytes: data, Pin: buffer.CheckPin(pin, data)}})
	e.pinnedBytes += len(data)
}

// moveToChunks moves the end of Buf into pooled chunks, so that a long entry does not grow
// by doubling. It invalidates the offset and pinnedCount of positions after from.
func (e *entry) moveToChunks(from position) {
	offset := from.offset
	if len(e.pinned) > 0 {
		offset = max(offset, e.pinned[len(e.pinned)-1].offset)
	}
	rest := e.Buf[offset:]
	if len(rest) < buffer.ChunkSize {
		return
	}
	for ; len(rest) >= buffer.ChunkSize; rest = rest[buffer.ChunkSize:] {
		chunk := append(buffer.Get(buffer.ChunkSize), rest[:buffer.ChunkSize]...)
		e.insertPinned(offset, chunk, buffer.NewShared(chunk))
	}
	e.Buf = append(e.Buf[:offset], rest...)
}

// markTransaction encloses all that follows start.
func (e *entry) markTransaction(start position) {
	e.markers = slices.Insert(e.markers, start.markerCount, journal.Marker{Offset: start.size, Kind: journal.TransactionBegin})
	e.mark(journal.TransactionEnd)
}

func (e *entry) mark(kind journal.MarkerKind) {
	e.markers = append(e.markers, journal.Marker{Offset: e.size(), Kind: kind})
}

// segmentsFrom yields the commands that follow from. The entry keeps the pins.
func (e *entry) segmentsFrom(from position) iter.Seq[buffer.Segment] {
	return func(yield func(buffer.Segment) bool) {
		offset := from.offset
		for _, arg := range e.pinned[from.pinnedCount:] {
			if offset < arg.offset && !yield(buffer.Segment{Bytes: e.Buf[offset:arg.offset]}) || !yield(arg.Segment) {
				return
			}
			offset = arg.offset
		}
		yield(buffer.Segment{Bytes: e.Buf[offset:]})
	}
}

// hasArg reports whether some command has the argument.
func (e *entry) hasArg(arg []byte) bool {
	var bulk resp.Writer
	bulk.Bulk(arg)
	size := len(bulk.Buf)
	var overlap []byte // the last size bytes, for a match that spans segments
	for s := range e.segmentsFrom(position{}) {
		overlap = append(overlap, s.Bytes[:min(size, len(s.Bytes))]...)
		if bytes.Contains(overlap, bulk.Buf) || bytes.Contains(s.Bytes, bulk.Buf) {
			return true
		}
		if len(s.Bytes) > size {
			overlap = append(overlap[:0], s.Bytes[len(s.Bytes)-size:]...)
		}
		overlap = overlap[max(0, len(overlap)-size):]
	}
	return false
}

// truncate drops all that follows to.
func (e *entry) truncate(to position) {
	for _, arg := range e.pinned[to.pinnedCount:] {
		arg.Pin.Unpin()
	}
	clear(e.pinned[to.pinnedCount:])
	e.Buf, e.pinned, e.pinnedBytes, e.markers = e.Buf[:to.offset], e.pinned[:to.pinnedCount], to.size-to.offset, e.markers[:to.markerCount]
}

// appendTo passes the entry and its pins to log, and empties it. A buffer that is too
// large to reuse is passed on too, and so is not copied.
func (e *entry) appendTo(log Log, commitTime int64) {
	e.header = journal.AppendEffectsHeader(e.header[:0], commitTime, e.markers)
	segments := append(e.segments, buffer.Segment{Bytes: e.header})
	var shared *buffer.Shared
	if cap(e.Buf) > maxReusedBytes {
		shared = buffer.NewShared(e.Buf)
		defer shared.Unpin()
	}
	for s := range e.segmentsFrom(position{}) {
		if s.Pin == nil && shared != nil {
			s.Pin = buffer.CheckPin(shared.Retain(), s.Bytes)
		}
		segments = append(segments, s)
	}
	log.AppendSegments(segments)
	clear(segments)
	clear(e.pinned)
	if shared != nil {
		*e = entry{}
		return
	}
	buffer.Poison(e.Buf)
	e.Buf, e.pinned, e.pinnedBytes, e.markers, e.segments = e.Buf[:0], e.pinned[:0], 0, e.markers[:0], segments[:0]
}
