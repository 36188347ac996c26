package migration

// A link is a connection from the source's primary to the target's client port.
//
//	source                                     target
//	SHARD LINK 1 <shard> <epoch> <slots>       +OK, then +READY or +ADOPTED
//	the snapshot's size, in 8 bytes            [keys, bytes] stored so far, at any time
//	the snapshot, an RDB file
//	the writes since, as in the journal
//	ADOPT                                      +ADOPTED
//
// An error reply ends the link. One that begins with OOM also aborts the migration.

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/redstart-db/redstart/internal/network/peerlink"
	"github.com/redstart-db/redstart/internal/network/resp"
	"github.com/redstart-db/redstart/internal/network/respclient"
)

const (
	replyReady   = "READY"
	replyAdopted = "ADOPTED"

	// The target reports progress every heartbeatInterval, and the source gives up after linkTimeout
	// without.
	heartbeatInterval = 250 * time.Millisecond
	linkTimeout       = 5 * time.Second
)

var linkProtocol = peerlink.Protocol{
	Command: "SHARD", Subcommand: "LINK", Version: format, VersionError: "ERR This release speaks version %s between shards",
}

var adoptCommand = resp.AppendCommand(nil, "ADOPT")

type link struct {
	*respclient.Conn
	stopCloser func() bool
}

func (l *link) close() {
	l.stopCloser()
	_ = l.Close()
}

func (l *link) readReply() (resp.Value, error) {
	v, err := l.ReadReply()
	if err != nil {
		return v, fmt.Errorf("no reply from %s: %w", l.RemoteAddr(), err)
	}
	if !v.IsError() {
		return v, nil
	}
	if text, isOOM := strings.CutPrefix(string(v.Text), "OOM "); isOOM {
		return v, permanentError{fmt.Errorf("%s is out of memory: %s", l.RemoteAddr(), text)}
	}
	return v, fmt.Errorf("%s replied: %s", l.RemoteAddr(), v.Text)
}

// dial opens a link to the target's primary. Every other attempt tries the likeliest member last, in case
// it hangs.
func (g *exporter) dial(ctx context.Context, attemptCount int) (l *link, targetOwns bool, err error) {
	addrs := slices.Clone(g.Addrs())
	if attemptCount%2 == 1 {
		slices.Reverse(addrs)
	}
	failures := []string{"the target has no reachable primary"}
	for _, addr := range addrs {
		if l, targetOwns, err = g.open(ctx, addr); err == nil {
			return l, targetOwns, nil
		}
		failures = append(failures, err.Error())
	}
	slices.Sort(failures[1:])
	return nil, false, errors.New(strings.Join(failures, "; "))
}

func (g *exporter) open(ctx context.Context, addr string) (_ *link, targetOwns bool, err error) {
	conn, err := linkProtocol.Open(ctx, g.Dial, addr, linkTimeout, g.To, strconv.FormatUint(g.Epoch, 10), g.Slots.String())
	if err != nil {
		return nil, false, fmt.Errorf("%s: %w", addr, err)
	}
	conn.Timeout = func() time.Duration { return linkTimeout }
	l := &link{Conn: conn, stopCloser: context.AfterFunc(ctx, func() { _ = conn.Close() })}
	for err == nil {
		var v resp.Value
		if v, err = l.readReply(); err == nil && (string(v.Text) == replyReady || string(v.Text) == replyAdopted) {
			return l, string(v.Text) == replyAdopted, nil
		}
	}
	l.close()
	return nil, false, err
}
