package raft

// A connection carries messages one way, each as its length in eight bytes and its
// protocol buffer. Entries, snapshots and control messages have a connection each, so
// that a heartbeat or vote never waits behind data. Any message may be dropped.
//
// A snapshot's message is followed by the file, in chunks framed like messages
// and ending with an empty one. The receiver closes the connection when it is done.

import (
	"bufio"
	"context"
	"encoding/binary"
	"errors"
	"fmt"
	"io"
	"math"
	"net"
	"slices"
	"time"

	"go.etcd.io/raft/v3"
	pb "go.etcd.io/raft/v3/raftpb"
	"google.golang.org/protobuf/encoding/protowire"
	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/reflect/protoreflect"

	"github.com/redstart-db/redstart/internal/storage/buffer"
	"github.com/redstart-db/redstart/internal/storage/journal"
	"github.com/redstart-db/redstart/internal/wake"
)

const (
	// The limits of one connection's queue, beyond a first message of any size.
	maxQueued      = 1024
	maxQueuedBytes = 32 << 20

	// minUncopiedBytes is the size of a segment that is worth a write of its own.
	minUncopiedBytes = 64 << 10

	chunkSize = 1 << 20
	// chunkTimeout is the timeout for writing or reading one chunk.
	chunkTimeout = 10 * time.Second
	// commitDelay is how long a commit index update waits to be batched with an entry.
	commitDelay = time.Millisecond
)

type trafficClass int

const (
	control trafficClass = iota
	entries
	snapshots
)

type sendQueueKey struct {
	to uint64
	trafficClass
}

// sendQueue is the messages for one connection. The node's lock guards it.
type sendQueue struct {
	queue  []*pb.Message
	bytes  int64
	wakeup chan struct{}
	timer  *time.Timer
}

func (l *sendQueue) wake() { wake.Raise(l.wakeup) }

func isEmptyAppend(m *pb.Message) bool { return m.GetType() == pb.MsgApp && len(m.GetEntries()) == 0 }

// enqueueMessage queues a message. The caller holds the lock.
func (n *Node) enqueueMessage(m *pb.Message) {
	key := sendQueueKey{to: m.GetTo()}
	if m.GetType() == pb.MsgApp {
		key.trafficClass = entries
	} else if m.GetType() == pb.MsgSnap {
		key.trafficClass = snapshots
	}
	l := n.sendQueues[key]
	if l == nil && n.err == nil {
		l = &sendQueue{wakeup: make(chan struct{}, 1)}
		l.timer, n.sendQueues[key] = time.AfterFunc(commitDelay, l.wake), l
		n.running.Go(func() { n.runSender(key, l) })
	}
	if l == nil || len(l.queue) >= maxQueued || l.bytes > maxQueuedBytes {
		return
	}
	waiting := len(l.queue) > 0
	if waiting && isEmptyAppend(l.queue[len(l.queue)-1]) {
		l.queue = l.queue[:len(l.queue)-1]
	}
	l.queue = append(l.queue, m)
	for _, e := range m.GetEntries() {
		l.bytes += int64(len(e.GetData())) + entryOverhead // A stub or placeholder holds no data.
	}
	if !isEmptyAppend(m) {
		l.wake()
	} else if !waiting {
		l.timer.Reset(commitDelay)
	}
}

func (n *Node) dequeueMessages(l *sendQueue, spare []*pb.Message) []*pb.Message {
	clear(spare)
	n.mu.Lock()
	defer n.mu.Unlock()
	queue := l.queue
	l.queue, l.bytes = spare[:0], 0
	return queue
}

// runSender serves one connection until it ends. The next message opens another.
func (n *Node) runSender(key sendQueueKey, l *sendQueue) {
	ctx, cancel := context.WithCancel(n.ctx)
	defer cancel()
	nc, err := n.Dial(ctx, key.to)
	if err == nil {
		context.AfterFunc(ctx, func() { _ = nc.Close() })
		if key.trafficClass == snapshots {
			err = n.sendSnapshot(nc, n.dequeueMessages(l, nil)[0])
		} else {
			n.running.Go(func() { _, _ = io.Copy(io.Discard, nc); cancel() })
			err = n.sendMessages(ctx, nc, l)
		}
	}
	if err != nil {
		n.Logger.Debug("A connection to a member has ended", "id", key.to, "error", err)
	}
	n.mu.Lock()
	defer n.dispatchAndUnlock()
	delete(n.sendQueues, key)
	switch {
	case key.trafficClass != snapshots:
		n.core.raft.ReportUnreachable(key.to)
	case err != nil:
		n.core.raft.ReportSnapshot(key.to, raft.SnapshotFailure)
	default:
		n.core.raft.ReportSnapshot(key.to, raft.SnapshotFinish)
	}
}

func (n *Node) sendMessages(ctx context.Context, nc net.Conn, l *sendQueue) error {
	var queue []*pb.Message
	var out []byte
	for {
		select {
		case <-ctx.Done():
			return io.EOF
		case <-l.wakeup:
		}
		queue = n.dequeueMessages(l, queue)
		for i, m := range queue {
			large, err := n.disk.fillMessage(m)
			if err != nil {
				return n.logReadError(err)
			}
			if out, err = writeFrame(func(data []byte) error { return writeChunks(nc, data) }, out, m, large); err != nil {
				return err
			}
			queue[i] = nil
			if len(out) < chunkSize && i < len(queue)-1 {
				continue
			}
			if err := writeChunks(nc, out); err != nil {
				return err
			}
			if out = out[:0]; cap(out) > 4*chunkSize {
				out = nil
			}
		}
	}
}

// logReadError logs a failure to read entries, unless they were compacted.
func (n *Node) logReadError(err error) error {
	if !errors.Is(err, journal.ErrEntryNotFound) {
		n.Logger.Error("Cannot read the journal for a follower", "error", err)
	}
	return err
}

func appendFrame(out []byte, m *pb.Message) ([]byte, error) {
	out = binary.LittleEndian.AppendUint64(out, uint64(proto.Size(m)))
	return proto.MarshalOptions{UseCachedSize: true}.MarshalAppend(out, m)
}

// writeFrame is appendFrame for a message whose entries may have their data in large, by
// position. It passes that data, and all that precedes it, to write without copying, and
// unpins it. Fields may come in any order, so the entries go last, and the data last in each.
func writeFrame(write func([]byte) error, out []byte, m *pb.Message, large [][]buffer.Segment) ([]byte, error) {
	if large == nil {
		return appendFrame(out, m)
	}
	defer unpinEach(large)
	entries := m.Entries
	m.Entries = nil
	head, err := proto.Marshal(m)
	frameSize, entryHeads := len(head), make([][]byte, len(entries))
	for i, e := range entries {
		size := int(dataSize(e))
		fields, entryErr := proto.Marshal(&pb.Entry{Term: e.Term, Index: e.Index, Type: e.Type})
		fields = appendFieldHeader(fields, e, "Data", size)
		entryHeads[i] = append(appendFieldHeader(nil, m, "entries", len(fields)+size), fields...)
		frameSize, err = frameSize+len(entryHeads[i])+size, errors.Join(err, entryErr)
	}
	if err != nil {
		return nil, err
	}
	out = append(binary.LittleEndian.AppendUint64(out, uint64(frameSize)), head...)
	for i, e := range entries {
		out = append(out, entryHeads[i]...)
		if large[i] == nil {
			out = append(out, e.GetData()...)
		}
		for _, s := range large[i] {
			if len(s.Bytes) < minUncopiedBytes {
				out = append(out, s.Bytes...)
				continue
			}
			for _, data := range [][]byte{out, s.Bytes} {
				if err := write(data); err != nil {
					return nil, err
				}
			}
			out = out[:0]
		}
	}
	return out, nil
}

func unpinEach(large [][]buffer.Segment) {
	for _, segments := range large {
		buffer.UnpinAll(segments)
	}
}

func appendFieldHeader(out []byte, of proto.Message, name protoreflect.Name, size int) []byte {
	number := of.ProtoReflect().Descriptor().Fields().ByName(name).Number()
	return protowire.AppendVarint(protowire.AppendTag(out, number, protowire.BytesType), uint64(size))
}

func writeChunks(nc net.Conn, data []byte) error {
	for chunk := range slices.Chunk(data, chunkSize) {
		_ = nc.SetWriteDeadline(time.Now().Add(chunkTimeout)) // If it is closed, Write says so.
		if _, err := nc.Write(chunk); err != nil {
			return err
		}
	}
	return nil
}

func (n *Node) sendSnapshot(nc net.Conn, m *pb.Message) error {
	file, base, err := n.Machine.OpenSnapshot()
	if err != nil {
		return err
	}
	defer func() { _ = file.Close() }() // It was only read.
	if !base.Membership.Has(m.GetTo()) {
		n.Machine.RequestSnapshot()
		return errors.New("the snapshot is older than the member, which would refuse it")
	}
	m.Snapshot = base.toRaftSnapshot()
	out, err := appendFrame(nil, m)
	chunk := make([]byte, 8+chunkSize)
	for more := true; more && err == nil; {
		var size int
		if size, err = file.Read(chunk[8:]); err == nil && size > 0 || errors.Is(err, io.EOF) {
			binary.LittleEndian.PutUint64(chunk, uint64(size))
			err = errors.Join(writeChunks(nc, out), writeChunks(nc, chunk[:8+size]))
			out, more = nil, size > 0
		}
	}
	if err == nil {
		_, err = io.Copy(io.Discard, nc)
	}
	return err
}

// frameReader reads the frames of a connection.
type frameReader struct {
	in   *bufio.Reader
	body []byte
}

// next returns a frame, valid until the next call. Memory follows the bytes that
// have arrived, not the length that was declared.
func (f *frameReader) next() ([]byte, error) {
	if cap(f.body) > 4*chunkSize {
		buffer.Put(f.body)
		f.body = nil
	}
	header, err := f.in.Peek(8)
	if err != nil {
		return nil, err
	}
	size := int(min(binary.LittleEndian.Uint64(header), math.MaxInt))
	_, _ = f.in.Discard(8)
	for f.body = f.body[:0]; len(f.body) < size; {
		filled := f.body
		if len(filled) == cap(filled) {
			f.body = append(buffer.Get(buffer.NextCapacity(len(filled)+f.in.Size(), size)), filled...)
			buffer.Put(filled)
		}
		f.body = f.body[:min(cap(f.body), size)]
		if _, err := io.ReadFull(f.in, f.body[len(filled):]); err != nil {
			return nil, err
		}
	}
	return f.body, nil
}

// Serve reads messages from a connection that another member has dialled, until
// it ends. The caller has verified that the member belongs to this group.
func (n *Node) Serve(nc net.Conn) error {
	defer context.AfterFunc(n.ctx, func() { _ = nc.Close() })()
	f := &frameReader{in: bufio.NewReaderSize(nc, 64<<10)}
	for {
		body, err := f.next()
		if err != nil {
			return nil //nolint:nilerr // The sender knows, and dials again.
		}
		m, err := decode(body)
		if err != nil {
			return err
		}
		if m.GetType() == pb.MsgSnap {
			return n.receiveSnapshot(m, &snapshotReader{nc: nc, frameReader: f})
		}
		n.step(m)
	}
}

func (n *Node) step(m *pb.Message) {
	n.mu.Lock()
	if n.err == nil {
		n.core.step(m)
	}
	n.dispatchAndUnlock()
	if m.GetType() == pb.MsgAppResp {
		n.Stored()
	}
}

func (n *Node) receiveSnapshot(m *pb.Message, file io.Reader) error {
	if !n.receiving.TryLock() {
		return nil // The leader sends it again if the one in progress is insufficient.
	}
	defer n.receiving.Unlock()
	n.Logger.Info("Receiving a snapshot from the primary", "entry", m.GetSnapshot().GetMetadata().GetIndex())
	return n.Machine.Receive(file, func() {
		n.step(m)
		n.mu.Lock()
		defer n.mu.Unlock()
		_ = n.waitUntil(n.ctx, func() bool { return !n.core.installing() })
	})
}

// snapshotReader reads a snapshot's file.
type snapshotReader struct {
	nc          net.Conn
	frameReader *frameReader
	rest        []byte
}

func (p *snapshotReader) Read(into []byte) (_ int, err error) {
	if len(p.rest) == 0 {
		_ = p.nc.SetReadDeadline(time.Now().Add(chunkTimeout))
		if p.rest, err = p.frameReader.next(); err != nil {
			return 0, fmt.Errorf("the snapshot is truncated: %v", err) //nolint:errorlint // It must not match io.EOF.
		}
		if len(p.rest) == 0 {
			return 0, io.EOF
		}
	}
	n := copy(into, p.rest)
	p.rest = p.rest[n:]
	return n, nil
}
