package engine

import (
	"cmp"
	"fmt"

	"github.com/redstart-db/redstart/internal/pubsub"
)

// AppendInfo appends the client's row of CLIENT LIST, with no line end.
func (cl *Client) AppendInfo(row []byte) []byte { return cl.appendInfo(row, nil) }

// appendInfo is AppendInfo for a client whose request for a command, if not
// nil, is being refused. Sizes of buffers that Redstart does not have are zero.
func (cl *Client) appendInfo(row []byte, refused *Command) []byte {
	e, name := cl.engine, "NULL"
	if e.executor.depth > 0 && e.executor.calls[0].Client == cl {
		name = e.executor.calls[0].Command.Name
	} else if cmd := cmp.Or(refused, cl.Last); cmd != nil {
		name = cmd.Name
	}
	queued, queuedBytes := cl.Queued()
	if !cl.InMulti() {
		queued = -1
	}
	watched, _ := cl.Watching()
	redirect, protocol, events := int64(-1), 2, "r"
	if cl.tracker != nil {
		redirect = cl.tracker.Redirect
	}
	if cl.pushBuffer.RESP3 {
		protocol = 3
	}
	if cl.Pending() > 0 {
		events = "rw"
	}
	subs := &cl.Subscriptions
	return fmt.Appendf(row, "id=%d addr=%s laddr=%s fd=%d name=%s age=%d idle=%d flags=%s db=%d sub=%d psub=%d ssub=%d "+
		"multi=%d watch=%d qbuf=%d qbuf-free=0 argv-mem=0 multi-mem=%d rbs=0 rbp=0 obl=0 oll=0 omem=%d tot-mem=%d "+
		"events=%s cmd=%s user=%s redir=%d resp=%d lib-name=%s lib-ver=%s io-thread=0 tot-net-in=%d tot-net-out=%d tot-cmds=%d",
		cl.ID, cl.Addr, cl.LocalAddr, cl.FD, cl.Name, int(cl.Age().Seconds()), int(cl.Idle().Seconds()), cl.flagLetters(),
		cl.DB, subs.Count(pubsub.Channels), subs.Count(pubsub.Patterns), subs.Count(pubsub.Shards),
		queued, watched, cl.Traffic.Queued, queuedBytes, cl.Pending(), cl.Memory(),
		events, name, cl.User().Name(), redirect, protocol, cl.LibName, cl.LibVersion,
		cl.Traffic.In, cl.Traffic.Out, cl.Traffic.Commands)
}

// estimateRetainedBytes returns about what it takes to keep a subscription or a watched key.
func estimateRetainedBytes(name string) int { return len(name) + 200 }

// Memory returns the bytes that are held for the client.
func (cl *Client) Memory() int64 {
	_, queued := cl.Queued()
	return int64(cl.Traffic.Queued+cl.Traffic.Retained+queued) + cl.Pending()
}

func (cl *Client) flagLetters() string {
	_, isDirty := cl.Watching()
	t := cl.tracker
	var letters []byte
	for _, flag := range []struct {
		letter byte
		set    bool
	}{
		{'S', cl.Link() == ReplicaLink}, {'M', cl.Link() == PrimaryLink},
		{'O', cl.Monitoring()}, {'P', cl.Subscribed()}, {'x', cl.InMulti()}, {'b', cl.Blocked()},
		{'t', t != nil}, {'R', t != nil && t.Broken}, {'B', t != nil && t.Broadcast}, {'d', isDirty},
		{'c', cl.closing}, {'A', cl.killed}, {'U', cl.Unix}, {'r', cl.ReadOnly}, {'e', cl.NoEvict}, {'T', cl.NoTouch},
	} {
		if flag.set {
			letters = append(letters, flag.letter)
		}
	}
	return cmp.Or(string(letters), "N")
}

// BusyError returns what clients are told while a script runs long, or nil.
func (e *Engine) BusyError() error { return e.busy }
