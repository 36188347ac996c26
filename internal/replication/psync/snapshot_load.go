package psync

import (
	"bufio"
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"strconv"
	"sync"

	"github.com/redstart-db/redstart/internal/storage/rdb"
	"github.com/redstart-db/redstart/internal/storage/snapshot"
)

// unknownSize is the size assumed for a snapshot that ends in a mark. It also bounds the table sizes that
// such a snapshot may declare.
const unknownSize = 1 << 40

// auxScript is the auxiliary field in which Redis before version 7 sends a script that
// the stream may name in an EVALSHA.
const auxScript = "lua"

// fullSync replaces the data with the snapshot that the primary sends next.
//
// A server that has data keeps serving it until the whole snapshot has arrived and been verified, so
// nothing is lost if the primary fails meanwhile. An empty server loads directly from the socket.
func (n *session) fullSync(id string, offset int64) error {
	in, size, err := n.openSnapshot()
	if err != nil {
		return err
	}
	ctx, stop := context.WithCancel(n.upstream.ctx)
	var keepalives sync.WaitGroup
	defer keepalives.Wait()
	defer stop()
	keepalives.Go(func() { _ = waitWithKeepalive(ctx, n.conn, func() bool { return false }) })

	loaded := false
	err = n.doIfFollowing(n.upstream, func() error {
		if loaded = n.store.IsEmpty(); !loaded {
			return nil
		}
		return n.loadSnapshot(readCloser{in, n.socket}, size, id, offset)
	})
	if err != nil || loaded {
		return err
	}
	file, err := n.store.CreateTempFile()
	if err != nil {
		return err
	}
	defer func() { _ = file.Close() }()
	if size, err = n.verifySnapshot(io.TeeReader(in, io.NewOffsetWriter(file, 0)), size); err != nil {
		return err
	}
	return n.doIfFollowing(n.upstream, func() error { return n.loadSnapshot(io.NewSectionReader(file, 0, size), size, id, offset) })
}

type readCloser struct {
	io.Reader
	io.Closer
}

func (n *primaryConn) openSnapshot() (io.Reader, int64, error) {
	size, mark, err := n.conn.ReadSnapshotHeader()
	if mark != "" {
		return &markedReader{in: n.in, mark: []byte(mark)}, unknownSize, nil
	}
	return io.LimitReader(n.in, size), size, err
}

// verifySnapshot reads all of a snapshot, and returns its size if it can be loaded.
func (n *session) verifySnapshot(in io.Reader, size int64) (int64, error) {
	r, err := rdb.NewReader(in, size)
	for err == nil {
		var rec *rdb.Record
		if rec, err = r.Next(); err == nil && rec.DB >= n.engine.Config().Databases {
			err = fmt.Errorf("the primary uses database %d, but %w", rec.DB, snapshot.ErrDatabases)
		} else if err == nil && rec.Kind == rdb.Key {
			_, err = n.engine.Keys.Heap.Types.OfRecord(r)
		}
	}
	if errors.Is(err, io.EOF) {
		_, err = io.Copy(io.Discard, in)
	}
	return r.Offset(), err
}

func (n *session) loadSnapshot(in io.Reader, size int64, id string, offset int64) error {
	n.resetHistory()
	db := 0
	var scripts []string
	err := n.store.Replace(in, size, func(name, value string) {
		switch name {
		case auxStreamDB:
			db, _ = strconv.Atoi(value)
		case auxScript:
			scripts = append(scripts, value)
		}
	})
	if err != nil {
		return err
	}
	if db >= n.engine.Keys.Databases() {
		return fmt.Errorf("the primary's stream continues in database %d, but %w", db, snapshot.ErrDatabases)
	}
	for _, source := range scripts {
		// If it does not compile here, an EVALSHA of it fails with NOSCRIPT.
		_ = n.applier.Command([][]byte{[]byte("SCRIPT"), []byte("LOAD"), []byte(source)})
	}
	n.startHistory(id, offset)
	n.applier.Select(max(db, 0))
	n.markLinkUp("Loaded the primary's snapshot")
	return nil
}

// markedReader reads up to a mark, and leaves what follows it unread.
type markedReader struct {
	in        *bufio.Reader
	mark      []byte
	safeCount int // buffered bytes that are known to precede the mark
	ended     bool
}

func (r *markedReader) Read(p []byte) (int, error) {
	for r.safeCount == 0 && !r.ended {
		window, err := r.in.Peek(max(r.in.Buffered(), len(r.mark)))
		if errors.Is(err, io.EOF) {
			return 0, io.ErrUnexpectedEOF
		} else if err != nil {
			return 0, err
		}
		window, _ = r.in.Peek(max(r.in.Buffered(), len(window)))
		switch r.safeCount = bytes.Index(window, r.mark); r.safeCount {
		case -1:
			r.safeCount = len(window) - len(r.mark) + 1
		case 0:
			r.ended = true
			_, _ = r.in.Discard(len(r.mark))
		}
	}
	if r.ended {
		return 0, io.EOF
	}
	n, err := r.in.Read(p[:min(len(p), r.safeCount)])
	r.safeCount -= n
	return n, err
}
