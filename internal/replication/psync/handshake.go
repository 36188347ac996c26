package psync

import (
	"bufio"
	"cmp"
	"fmt"
	"net"
	"strconv"
	"strings"
	"time"

	"github.com/redstart-db/redstart/internal/network/respclient"
)

// primaryConn is the replica's end of a connection to a primary.
type primaryConn struct {
	conn *respclient.Conn
	in   *bufio.Reader // for the snapshot and the stream; nothing is read from it before them
}

func newPrimaryConn(nc net.Conn, timeout func() time.Duration) primaryConn {
	conn := respclient.NewConn(nc, 0)
	conn.Timeout = timeout
	return primaryConn{conn, bufio.NewReaderSize(conn, readSize)}
}

// call sends a command, and returns its status reply.
func (n *primaryConn) call(args ...string) (string, error) {
	if err := n.conn.Send(args...); err != nil {
		return "", err
	}
	line, err := n.conn.ReadLine()
	status, ok := strings.CutPrefix(line, "+")
	if err == nil && !ok {
		err = respclient.UnexpectedReply(line)
	}
	if respclient.IsReplyError(err) {
		err = fmt.Errorf("%s failed: %w", args[0], err)
	}
	return status, err
}

// sendReplconf sends options, followed by this end's capabilities.
func (n *primaryConn) sendReplconf(options ...[]string) error {
	options = append(options,
		[]string{"capa", "eof", "capa", "psync2"},
		// Valkey sends the TTLs of hash fields only to a version that supports them.
		[]string{"version", "9.0.0"})
	for _, option := range options {
		// An option that the primary rejects is not fatal.
		if _, err := n.call(append([]string{"REPLCONF"}, option...)...); err != nil && !respclient.IsReplyError(err) {
			return err
		}
	}
	return nil
}

// requestSync sends a PSYNC for from, which is zero to request a full sync, and returns
// the replication ID. Unless isPartial, a snapshot as of offset follows.
func (n *primaryConn) requestSync(from Position, options ...string) (id string, offset int64, isPartial bool, err error) {
	request := []string{"PSYNC", from.History, strconv.FormatInt(from.Offset+1, 10)}
	if from.History == "" {
		request = []string{"PSYNC", "?", "-1"}
	}
	reply, err := n.call(append(request, options...)...)
	if err != nil {
		return "", 0, false, err
	}
	if rest, ok := strings.CutPrefix(reply, "CONTINUE"); ok && request[1] != "?" {
		return cmp.Or(strings.TrimSpace(rest), request[1]), 0, true, nil
	}
	if _, err := fmt.Sscanf(reply, "FULLRESYNC %40s %d", &id, &offset); err != nil || offset < 0 {
		return "", 0, false, respclient.UnexpectedReply(reply)
	}
	return id, offset, false, nil
}
