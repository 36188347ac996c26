package psync

import (
	"context"
	"errors"
	"fmt"
	"io"
	"net"
	"slices"
	"sync"
	"time"

	"github.com/redstart-db/redstart/internal/engine"
	"github.com/redstart-db/redstart/internal/engine/command"
	"github.com/redstart-db/redstart/internal/network/resp"
	"github.com/redstart-db/redstart/internal/network/respclient"
	"github.com/redstart-db/redstart/internal/replication/replstate"
	"github.com/redstart-db/redstart/internal/storage/journal"
)

// replicaConfig is what a replica has declared with REPLCONF.
type replicaConfig struct {
	replstate.Address
	supportsEOF    bool // it accepts a snapshot whose size is not known in advance
	supportsPSYNC2 bool // it accepts a new replication ID in +CONTINUE
	snapshotOnly   bool
	functionsOnly  bool
}

// downstream is the link to one replica.
type downstream struct {
	replicaConfig
	client *engine.Client
	// With SYNC there is no ID, no offset and no acknowledgement.
	psync           bool
	requestedID     string
	requestedOffset int64 // of the first byte that it lacks, counting from 1

	cursor *journal.Reader // nil until a snapshot begins, if it needs one
	online bool
	// applied and synced are the offsets that it has acknowledged, or -1.
	applied, synced           int64
	lastSeen, lastWithinLimit time.Duration
}

func (s *Service) unsentBytes(d *downstream) int64 {
	if d.cursor == nil {
		return 0
	}
	return s.offset() - int64(d.cursor.Last())
}

var errLinkClosed = errors.New("the link was closed")

// serve runs a replica's link to its end, without the lock.
func (s *Service) serve(d *downstream, nc net.Conn) {
	e := s.engine
	ctx, cancel := context.WithCancelCause(context.Background())
	var ackReader sync.WaitGroup
	ackReader.Go(func() {
		cancel(s.readAcks(d, nc))
		_ = nc.Close()
	})
	cancel(s.send(ctx, d, &respclient.Conn{Conn: nc, Timeout: s.timeout}))
	_ = nc.Close()
	ackReader.Wait()
	if d.cursor != nil {
		d.cursor.Close() // d can outlive the link, and would retain all of the later stream.
	}
	_ = e.Do(func() {
		s.replicas = slices.DeleteFunc(s.replicas, func(other *downstream) bool { return other == d })
		s.updateRole()
		e.Logger.Info("A replica has disconnected", "replica", d.Address, "cause", context.Cause(ctx))
	})
}

func (s *Service) send(ctx context.Context, d *downstream, w io.Writer) error {
	var reply string
	var registerErr error
	if err := s.engine.Do(func() { reply, registerErr = s.register(d) }); err != nil {
		return err
	}
	var err error
	switch {
	case registerErr != nil:
		_, _ = fmt.Fprintf(w, "-%v\r\n", registerErr)
		return registerErr
	case reply != "":
		_, err = io.WriteString(w, reply)
	case d.functionsOnly:
		return s.sendFunctions(w)
	default:
		err = s.sendSnapshot(ctx, d, w)
	}
	if err != nil || d.snapshotOnly {
		return err
	}
	for err == nil {
		var entry journal.Entry
		if entry, err = d.cursor.Next(ctx); err == nil {
			_, err = w.Write(entry.Data)
		}
	}
	return err
}

// checkCanServe returns an error if the server cannot serve a replica now.
func (s *Service) checkCanServe() error {
	switch {
	case s.InGroup && s.engine.Role() != (engine.Role{}):
		return command.Error("NOMASTERLINK Can't SYNC with a member of a group that is not its primary")
	case s.failover != nil:
		return command.Error("NOMASTERLINK Can't SYNC while failing over")
	case s.primary != nil && s.primary.state != replstate.Connected:
		return command.Error("NOMASTERLINK Can't SYNC while not connected with my master")
	}
	return nil
}

// register adds a replica, and returns the +CONTINUE reply if a partial sync is possible.
func (s *Service) register(d *downstream) (reply string, err error) {
	if err := s.checkCanServe(); err != nil {
		return "", err
	}
	now := s.engine.Clock.Elapsed()
	if s.backlog == nil {
		s.startHistory(replstate.NewID(), 0)
		s.engine.SetFeed(s)
		s.lastPing = now
	}
	d.lastSeen, d.lastWithinLimit, d.applied, d.synced = now, now, -1, -1
	s.replicas, s.lastReplica = append(s.replicas, d), now
	if d.requestedID == s.id || d.requestedID == s.previousID && d.requestedOffset <= s.previousEnd {
		d.cursor = s.backlog.NewReader(uint64(d.requestedOffset - 1))
	}
	if d.cursor == nil {
		s.Stats.Full++
		if d.psync && d.requestedID != "?" {
			s.Stats.PartialRefused++
		}
		s.engine.Logger.Info("A replica needs a full sync", "replica", d.Address)
		return "", nil
	}
	s.Stats.Partial++
	s.engine.Logger.Info("A replica continues from the backlog", "replica", d.Address, "bytes", s.unsentBytes(d))
	s.setOnline(d)
	if d.supportsPSYNC2 {
		return "+CONTINUE " + s.id + "\r\n", nil
	}
	return "+CONTINUE\r\n", nil
}

func (s *Service) setOnline(d *downstream) {
	d.online, d.lastSeen = true, s.engine.Clock.Elapsed()
	s.updateRole()
}

// readAcks reads a replica's acknowledgements, without the lock.
func (s *Service) readAcks(d *downstream, in io.Reader) error {
	const maxSize = 4 << 10
	r := resp.CommandReader{Source: in, ReadSize: maxSize, MaxBulk: maxSize, MaxIncomplete: maxSize}
	for {
		batch, err := r.Read()
		if err != nil {
			return err
		}
		var latest [][]byte
		for _, c := range batch.Commands {
			if len(c.Args) >= 3 && resp.Is(c.Args[0], "replconf") && resp.Is(c.Args[1], "ack") {
				latest = c.Args
			}
		}
		if err := s.engine.Do(func() { s.recordAck(d, latest) }); err != nil {
			return err
		}
	}
}

// recordAck records activity on the link. ack is nil, or REPLCONF ACK offset [FACK offset].
func (s *Service) recordAck(d *downstream, ack [][]byte) {
	d.lastSeen = s.engine.Clock.Elapsed()
	d.client.MarkActive()
	if ack == nil {
		return
	}
	if offset, ok := resp.ParseInt(ack[2]); ok {
		d.applied = max(d.applied, offset)
	}
	if len(ack) >= 5 && resp.Is(ack[3], "fack") {
		if offset, ok := resp.ParseInt(ack[4]); ok {
			d.synced = max(d.synced, offset)
		}
	}
	s.updateRole()
	s.checkWaits()
	s.advanceFailover()
}

// isTimedOut reports whether a replica has sent no acknowledgement for repl-timeout.
func (s *Service) isTimedOut(d *downstream) bool {
	return d.online && d.psync && s.secondsSince(d.lastSeen) > s.settings().Timeout
}
