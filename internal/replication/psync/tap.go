package psync

import (
	"context"
	"errors"
	"io"
	"net"
	"time"

	"github.com/redstart-db/redstart/internal/network/resp"
	"github.com/redstart-db/redstart/internal/wake"
)

// Position is a position in a primary's replication stream.
type Position struct {
	History string
	Offset  int64
}

// ErrHistoryLost means that a primary cannot resume from a position.
var ErrHistoryLost = errors.New("it no longer has the writes since then")

// Tap reads a primary's replication stream, for a program that is not a server. It acknowledges nothing,
// so it never counts for WAIT and is never chosen by FAILOVER.
type Tap struct {
	// Position is where the stream resumes.
	Position
	primaryConn
	commands resp.CommandReader
}

// OpenTap replicates from the primary at the other end of socket, which it closes when ctx ends. From the
// zero position, Snapshot must be read first.
func OpenTap(ctx context.Context, socket net.Conn, from Position) (*Tap, error) {
	context.AfterFunc(ctx, func() { _ = socket.Close() })
	t := &Tap{Position: from}
	t.primaryConn = newPrimaryConn(socket, func() time.Duration { return time.Minute })
	if err := t.sendReplconf(); err != nil {
		return nil, err
	}
	id, offset, isPartial, err := t.requestSync(from)
	if err != nil {
		return nil, err
	}
	t.History = id
	if !isPartial && from.History != "" {
		return nil, ErrHistoryLost
	} else if !isPartial {
		t.Offset = offset
	}
	t.commands = resp.CommandReader{Source: t.in, ReadSize: readSize, Offset: t.Offset, KeepsBatches: true}
	go func() {
		for t.sendKeepalive() == nil && wake.Sleep(ctx, time.Second) {
		}
	}()
	return t, nil
}

func (t *Tap) sendKeepalive() error { return t.conn.Send("REPLCONF", "ACK", "0") }

// Snapshot passes the snapshot, of at most size bytes, to read.
func (t *Tap) Snapshot(read func(in io.Reader, size int64) error) error {
	in, size, err := t.openSnapshot()
	if err == nil {
		err = read(in, size)
	}
	if err == nil {
		_, err = io.Copy(io.Discard, in)
	}
	if err == nil {
		err = t.sendKeepalive() // The primary sends the stream only after an acknowledgement.
	}
	return err
}

// Next waits for writes, and returns those that have arrived. They stay valid.
func (t *Tap) Next() ([]resp.Command, error) {
	batch, err := t.commands.Read()
	t.Offset = t.commands.Offset
	return batch.Commands, err
}
