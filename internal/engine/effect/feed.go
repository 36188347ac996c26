package effect

import (
	"bytes"
	"math"
	"slices"
	"strconv"

	"github.com/redstart-db/redstart/internal/network/resp"
	"github.com/redstart-db/redstart/internal/storage/buffer"
	"github.com/redstart-db/redstart/internal/storage/journal"
)

// Feed takes the stream that Redis's replicas expect: the journal's effects, and
// published messages, with MULTI and EXEC around those that belong together.
type Feed interface {
	// Append copies whole commands, which may leave once log has released index.
	Append(data []byte, log Log, index uint64)
}

// feed turns the open journal entry into that stream, a command at a time.
type feed struct {
	to     Feed
	rename func(commands []byte) []byte
	out    resp.Writer
	db     int // that the stream has selected, or -1

	copied   position // of the entry, up to which it is in out
	copiedDB int      // that the entry had selected there

	// The effects of the current command, transaction or script begin at this offset
	// in out, and at this value of Recorder.commandCount.
	start, startCount int
}

// discardLog is the Log of a server that has a feed and no journal.
type discardLog struct{}

func (discardLog) Next() uint64                     { return 1 }
func (discardLog) AppendSegments([]buffer.Segment)  {}
func (discardLog) Flush()                           {}
func (discardLog) Released() uint64                 { return math.MaxUint64 }
func (discardLog) Notify(_ uint64, w journal.Waker) { w.Wake() }
func (discardLog) Err() error                       { return nil }

// SetFeed is for Engine.SetFeed. rename applies rename-command to whole commands.
func (r *Recorder) SetFeed(to Feed, rename func(commands []byte) []byte) {
	if r.feed != nil {
		r.feed.flush(r)
	}
	r.feed = nil
	if to != nil {
		r.feed = &feed{to: to, rename: rename, db: -1, copied: r.entry.end(), copiedDB: r.db, startCount: r.commandCount}
	}
}

// HasUnfed reports whether there are effects that the feed has yet to get.
// CloseEntry passes them on.
func (r *Recorder) HasUnfed() bool {
	return r.feed != nil && (len(r.feed.out.Buf) > 0 || r.entry.size() > r.feed.copied.size)
}

// UnfedBytes returns the length of the whole steps that the feed has yet to get.
func (r *Recorder) UnfedBytes() int {
	if f := r.feed; f != nil {
		return len(f.rename(f.out.Buf[:f.start]))
	}
	return 0
}

// maxFedMessageBytes is the output of one script or transaction after which replicas
// miss its further messages, as a subscriber that is so far behind would.
const maxFedMessageBytes = 32 << 20

// FeedMessage passes a command that publishes to the replicas. The journal omits it.
func (r *Recorder) FeedMessage(name string, args [][]byte) {
	f := r.feed
	if f == nil || len(f.out.Buf)-f.start >= maxFedMessageBytes {
		return
	}
	if r.writeSet == nil { // or else the latest effects may yet be replaced
		f.copyEffects(r)
	}
	writeCommand(&f.out, name, args)
	r.commandCount++
}

var (
	selectPrefix = []byte("*2\r\n$6\r\nSELECT\r\n")
	multiCommand = resp.AppendCommand(nil, "MULTI")
)

// maxStepFraming is room for the SELECT, MULTI and EXEC around a step's effects.
const maxStepFraming = 64

func (f *feed) copyEffects(r *Recorder) {
	if r.entry.size() == f.copied.size {
		return
	}
	start := len(f.out.Buf)
	f.out.Buf = slices.Grow(f.out.Buf, r.entry.size()-f.copied.size+maxStepFraming)
	for s := range r.entry.segmentsFrom(f.copied) {
		f.out.Buf = append(f.out.Buf, s.Bytes...)
	}
	if f.db != f.copiedDB && !bytes.HasPrefix(f.out.Buf[start:], selectPrefix) {
		f.out.Buf = slices.Insert(f.out.Buf, start, resp.AppendCommand(nil, "SELECT", strconv.Itoa(f.copiedDB))...)
	}
	f.db, f.copied, f.copiedDB = r.db, r.entry.end(), r.db
}

func (f *feed) endStep(r *Recorder) {
	f.copyEffects(r)
	if r.commandCount-f.startCount > 1 {
		f.out.Buf = slices.Insert(f.out.Buf, f.start, multiCommand...)
		f.out.Strings("EXEC")
	}
	f.start, f.startCount = len(f.out.Buf), r.commandCount
}

// flush precedes the end of the entry.
func (f *feed) flush(r *Recorder) {
	if r.HasUnfed() {
		f.endStep(r)
		f.to.Append(f.rename(f.out.Buf), r.log, r.LastIndex())
	}
	f.reset()
}

func (f *feed) reset() {
	f.out.Buf, f.start, f.copied, f.copiedDB = f.out.Buf[:0], 0, position{}, 0
	if cap(f.out.Buf) > maxReusedBytes {
		f.out.Buf = nil
	}
}
