// Package replstate implements ROLE, WAIT and the replication section of INFO, for
// both kinds of replication: Redis's protocol and groups. Callers hold the engine's lock.
package replstate

import (
	"crypto/rand"
	"encoding/hex"
	"fmt"
	"net"
	"strconv"
	"time"

	"github.com/redstart-db/redstart/internal/engine"
	"github.com/redstart-db/redstart/internal/engine/command"
	"github.com/redstart-db/redstart/internal/network/resp"
)

// Address is where a server listens.
type Address struct {
	Host string `json:"host,omitempty"`
	Port int    `json:"port,omitempty"`
}

func (a Address) String() string { return net.JoinHostPort(a.Host, strconv.Itoa(a.Port)) }

// NewID returns 40 random hex digits, the format of replication, node and shard IDs.
func NewID() string {
	var id [20]byte
	_, _ = rand.Read(id[:]) // It never fails.
	return hex.EncodeToString(id[:])
}

// LinkState is the state of the link to the primary, as ROLE names it.
type LinkState string

// The states, in order.
const (
	Disconnected LinkState = "connect"
	Handshake    LinkState = "handshake"
	Syncing      LinkState = "sync"
	Connected    LinkState = "connected"
)

// State is a server's replication state.
type State struct {
	Offset int64
	// Primary is nil on a primary.
	Primary  *Primary
	Replicas []Replica
	// ReplicaInfo is INFO fields that precede the list of replicas.
	ReplicaInfo       []any
	FailoverState, ID string
	FormerID          string // if not empty, master_replid2
}

// Primary is the server that this one replicates.
type Primary struct {
	Address
	Link           LinkState
	IdleSeconds    int // -1 without a link
	SyncInProgress bool
	RoleOffset     int64 // what ROLE reports for the offset
	// Info is further INFO fields.
	Info []any
}

// Replica is a server that replicates this one.
type Replica struct {
	Address
	State      string // online, send_bulk or wait_bgsave
	InRole     bool   // ROLE lists it
	Offset     int64
	LagSeconds int
}

// WriteRole writes the reply to ROLE.
func (s State) WriteRole(w *resp.Writer) {
	if p := s.Primary; p != nil {
		w.Array(5)
		w.String("slave")
		w.String(p.Host)
		w.Int(p.Port)
		w.String(string(p.Link))
		w.Int64(p.RoleOffset)
		return
	}
	w.Array(3)
	w.String("master")
	w.Int64(s.Offset)
	mark, count := w.Mark(), 0
	for _, r := range s.Replicas {
		if r.InRole {
			count++
			w.Strings(r.Host, strconv.Itoa(r.Port), strconv.FormatInt(r.Offset, 10))
		}
	}
	w.ArrayAt(mark, count)
}

// Info returns INFO's fields up to master_repl_offset, as alternating names and values.
func (s State) Info() []any {
	fields := []any{"role", "master"}
	if p := s.Primary; p != nil {
		status := "down"
		if p.Link == Connected {
			status = "up"
		}
		fields = append([]any{
			"role", "slave", "master_host", p.Host, "master_port", p.Port, "master_link_status", status,
			"master_last_io_seconds_ago", p.IdleSeconds, "master_sync_in_progress", p.SyncInProgress,
			"slave_read_repl_offset", s.Offset, "slave_repl_offset", s.Offset,
		}, p.Info...)
	}
	fields = append(append(fields, "connected_slaves", len(s.Replicas)), s.ReplicaInfo...)
	for i, r := range s.Replicas {
		fields = append(fields, "slave"+strconv.Itoa(i), fmt.Sprintf("ip=%s,port=%d,state=%s,offset=%d,lag=%d", r.Host, r.Port, r.State, r.Offset, r.LagSeconds))
	}
	fields = append(fields, "master_failover_state", s.FailoverState, "master_replid", s.ID)
	if s.FormerID != "" {
		fields = append(fields, "master_replid2", s.FormerID)
	}
	return append(fields, "master_repl_offset", s.Offset)
}

// Acks tracks what the replicas have acknowledged.
type Acks interface {
	// Counter returns a function that counts the replicas that have applied, or synced
	// to disk, every write before c.
	Counter(c *engine.Call, synced bool) func() int64
	// Await calls done whenever a count may have changed, until it returns true.
	Await(done func() bool)
}

// Wait runs WAIT.
func Wait(c *engine.Call, isPrimary bool, acks Acks) error {
	if !isPrimary {
		return command.Error("ERR WAIT cannot be used with replica instances. Please also note that since Redis 4.0 if a " +
			"replica is configured to be writable (which is not the default) writes to replicas are just local and are not propagated.")
	}
	minCount, err := c.Int(1)
	if err != nil {
		return err
	}
	timeout, err := c.TimeoutMillis(2)
	if err != nil {
		return err
	}
	count := acks.Counter(c, false)
	Block(c, acks, timeout, func() bool { return count() >= minCount }, func(w *resp.Writer) { w.Int64(count()) })
	return nil
}

// Block replies once isSatisfied or after timeout, or at once if c cannot block.
func Block(c *engine.Call, acks Acks, timeout time.Duration, isSatisfied func() bool, reply func(*resp.Writer)) {
	if !c.CanBlock() || isSatisfied() {
		reply(c.Reply)
		return
	}
	waiter := c.Suspend(timeout, reply)
	acks.Await(func() bool {
		if isSatisfied() {
			waiter.Finish(reply)
		}
		return waiter.Done()
	})
}
