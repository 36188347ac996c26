package importer

// An abandoned connection may have left requests in flight, which would undo or duplicate later
// writes if they ran late. So the next connection to that node first kills the old one with
// CLIENT KILL. If the slots have another primary by then, the old one can no longer commit
// them.

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"net"
	"slices"
	"strings"
	"sync"

	"github.com/redstart-db/redstart/internal/cluster/slot"
	"github.com/redstart-db/redstart/internal/network/resp"
	"github.com/redstart-db/redstart/internal/network/respclient"
)

// target is a client of the cluster, for one goroutine.
type target struct {
	*Options
	conns     map[string]*respclient.Client
	known     []string // the addresses of its nodes
	selfID    string   // of the node that last described it
	owners    [slot.Count]*respclient.Client
	primaries []*respclient.Client // nil if they must be refreshed

	functions     string // the payload last restored
	evictedBefore int64
}

func newTarget(o *Options) *target {
	return &target{Options: o, conns: map[string]*respclient.Client{}, known: []string{o.Target}}
}

func (t *target) close() {
	for _, c := range t.conns {
		c.Close()
	}
}

func (t *target) conn(addr string) *respclient.Client {
	if t.conns[addr] == nil {
		t.conns[addr] = &respclient.Client{Addr: addr, Dial: newFencingDialer(t.DialTarget), Timeout: replyTimeout}
	}
	return t.conns[addr]
}

// newFencingDialer returns a dialer whose every connection kills the previous one.
func newFencingDialer(dial respclient.DialFunc) respclient.DialFunc {
	var id, from string
	return func(ctx context.Context, addr string) (net.Conn, error) {
		socket, err := dial(ctx, addr)
		if err != nil {
			return nil, err
		}
		c := respclient.NewConn(socket, replyTimeout)
		var self resp.Value
		if id != "" {
			// After a restart the ID alone could be someone else's.
			_, err = c.Do(ctx, "CLIENT", "KILL", "ID", id, "ADDR", from)
		}
		if err == nil {
			self, err = c.Do(ctx, "CLIENT", "INFO")
		}
		if err != nil {
			return nil, err
		}
		fields := strings.ReplaceAll(string(self.Text), " ", ",")
		id, from = parseInfoValue(fields, "id"), parseInfoValue(fields, "addr")
		return socket, nil
	}
}

// drain ensures that no request from this client is still in flight.
func (t *target) drain(ctx context.Context) error {
	defer t.close()
	return respclient.Retry(ctx, t.RetryTimeout, isRetryable, func() error {
		_, err := t.runOnPrimaries(ctx, "PING")
		return err
	})
}

// refreshSlots asks who serves each slot. It tries the nodes in turn, so that one with a stale view
// does not block it.
func (t *target) refreshSlots(ctx context.Context) (err error) {
	for range t.known {
		t.known = append(t.known[1:], t.known[0])
		if err = t.refreshSlotsFrom(ctx, t.known[0]); err == nil || !isRetryable(err) {
			break
		}
	}
	return err
}

func (t *target) refreshSlotsFrom(ctx context.Context, addr string) error {
	nodes, err := t.conn(addr).Nodes(ctx)
	if err != nil {
		return err
	}
	var primaries []*respclient.Client
	var covered slot.Set
	for _, n := range nodes {
		if !slices.Contains(t.known, n.Addr) {
			t.known = append(t.known, n.Addr)
		}
		if n.Self {
			t.selfID = n.ID
		}
		if !n.Primary || n.Slots.Empty() {
			continue
		}
		c := t.conn(n.Addr)
		primaries, covered = append(primaries, c), covered.Union(n.Slots)
		for s := range n.Slots.All() {
			t.owners[s] = c
		}
	}
	if covered != slot.Every() {
		return fmt.Errorf("%s knows of no primary for some slots; see redstart cluster status", addr)
	}
	t.primaries = primaries
	return nil
}

// runOnPrimaries runs a command at each shard's primary.
func (t *target) runOnPrimaries(ctx context.Context, args ...string) (replies []resp.Value, err error) {
	if err := t.refreshSlots(ctx); err != nil {
		return nil, err
	}
	for _, c := range t.primaries {
		reply, err := c.Do(ctx, args...)
		if err != nil {
			return nil, err
		}
		replies = append(replies, reply)
	}
	return replies, nil
}

func (t *target) countKeys(ctx context.Context) (counts keyCounts, err error) {
	lists, err := t.runOnPrimaries(ctx, "FUNCTION", "LIST")
	if err != nil {
		return counts, err
	}
	counts.libraries = slices.ContainsFunc(lists, func(v resp.Value) bool { return len(v.Elems) > 0 })
	for _, c := range t.primaries {
		info, err := c.Fields(ctx, "INFO")
		if err != nil {
			return counts, err
		} else if info["role"] != "master" {
			return counts, fmt.Errorf("%s is no longer a primary", c.Addr)
		}
		counts.add(info["db0"])
		counts.evicted += parseNumber(info["evicted_keys"])
	}
	return counts, nil
}

// flushAll empties the cluster. It checks afterwards, since a slot may move from a shard that is
// yet to be flushed to one that has been.
func (t *target) flushAll(ctx context.Context) error {
	t.functions = ""
	return respclient.Retry(ctx, t.RetryTimeout, isRetryable, func() error {
		counts, err := t.countKeys(ctx)
		t.evictedBefore = counts.evicted
		if err != nil || counts.keys == 0 && !counts.libraries {
			return err
		}
		if _, err = t.runOnPrimaries(ctx, "FLUSHALL"); err == nil {
			_, err = t.runOnPrimaries(ctx, "FUNCTION", "FLUSH")
		}
		return cmp.Or(err, errors.New("it keeps being written to"))
	})
}

// job is some commands for one slot.
type job struct {
	slot    int
	request []byte
	replies int
	// keys are those that it names, of which the first written may change.
	keys    []string
	written int
	// mayDiffer, if not nil, says from the reply whether the effect may differ from the source's.
	mayDiffer func(resp.Value) bool
	deletes   bool

	reply resp.Value // the last
	err   error      // the first; unless it is an error reply, the job may or may not have run
}

func (j *job) add(args ...[]byte) {
	j.request, j.replies = resp.AppendCommand(j.request, args...), j.replies+1
}

// send runs each job at most once, in order among those of a slot.
func (t *target) send(ctx context.Context, jobs []*job) {
	var refreshErr error
	if t.primaries == nil {
		refreshErr = t.refreshSlots(ctx)
	}
	queues := map[*respclient.Client][]*job{}
	for _, j := range jobs {
		j.err = refreshErr
		if refreshErr == nil {
			queues[t.owners[j.slot]] = append(queues[t.owners[j.slot]], j)
		}
	}
	var sending sync.WaitGroup
	for c := range maps.Keys(queues) {
		sending.Go(func() { sendPipeline(ctx, c, queues[c]) })
	}
	sending.Wait()
	if slices.ContainsFunc(jobs, func(j *job) bool { return j.err != nil && isRetryable(j.err) }) {
		t.primaries = nil
	}
}

func sendPipeline(ctx context.Context, c *respclient.Client, jobs []*job) {
	requests, replies := make([][]byte, len(jobs)), 0
	for i, j := range jobs {
		requests[i], replies = j.request, replies+j.replies
	}
	got := 0
	err := c.Pipeline(ctx, slices.Concat(requests...), replies, func(reply resp.Value) error {
		j := jobs[0]
		j.reply = reply
		if reply.IsError() && j.err == nil {
			j.err = fmt.Errorf("%s: %w", c.Addr, respclient.ReplyError(reply.Text))
		}
		got++
		if got == j.replies {
			jobs, got = jobs[1:], 0
		}
		return nil
	})
	for _, j := range jobs {
		j.err = err
	}
}

// sendUntilSuccess sends idempotent jobs, each of another key, until all have succeeded.
func (t *target) sendUntilSuccess(ctx context.Context, jobs []*job) error {
	err := respclient.Retry(ctx, t.RetryTimeout, isRetryable, func() (err error) {
		t.send(ctx, jobs)
		jobs = slices.DeleteFunc(jobs, func(j *job) bool { return j.err == nil })
		for _, j := range jobs {
			if err = fmt.Errorf("the target rejected the key %.200q: %w", j.keys[0], j.err); !isRetryable(err) {
				break
			}
		}
		return err
	})
	if err != nil {
		return permanentError{err}
	}
	return nil
}
