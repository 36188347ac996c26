package binlog

// This file finds the current binlog position, validates a stored one, and streams events.

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"log/slog"
	"math/rand/v2"
	"slices"
	"strconv"
	"time"

	"github.com/go-mysql-org/go-mysql/client"
	"github.com/go-mysql-org/go-mysql/mysql"
	"github.com/go-mysql-org/go-mysql/replication"

	"github.com/redstart-db/redstart/kit"
)

func filePosition(file, offset string) mysql.Position {
	n, _ := strconv.ParseUint(offset, 10, 64) // the server's own number
	return mysql.Position{Name: file, Pos: uint32(n)}
}

// refreshCommitted updates committed or executed to the last transaction that readers can see.
func (s *source) refreshCommitted(ctx context.Context) error {
	switch {
	case s.flavor == mysql.MariaDBFlavor:
		rows, err := s.queryRows(`SHOW STATUS LIKE 'binlog\_snapshot\_%'`)
		if len(rows) < 2 {
			return cmp.Or(err, errors.New("the database reports no binlog_snapshot_position"))
		}
		s.committed = filePosition(rows[0][1], rows[len(rows)-1][1])
		return nil
	case s.hasGTIDs():
		row, err := s.queryRow("SELECT @@GLOBAL.gtid_executed")
		if err == nil {
			s.executed, err = mysql.ParseMysqlGTIDSet(row[0])
		}
		return err
	}
	status, err := s.binlogStatus()
	if err != nil {
		return err
	}
	// All that is logged so far is visible once each session that is committing now
	// has been seen doing something else.
	var waiting []string
	for first := true; first || len(waiting) > 0; first = false {
		rows, err := s.queryRows("SELECT ID FROM information_schema.PROCESSLIST WHERE STATE LIKE 'waiting for handler commit' OR STATE LIKE 'Waiting for semi-sync ACK%'")
		if err != nil {
			return err
		}
		committing := slices.Concat(rows...)
		if first {
			waiting = committing
			continue
		}
		waiting = slices.DeleteFunc(waiting, func(id string) bool { return !slices.Contains(committing, id) })
		if err := kit.Sleep(ctx, 200*time.Microsecond); err != nil {
			return err
		}
	}
	s.committed = filePosition(status[0], status[1])
	return nil
}

// waitUntilVisible returns once readers see a batch's transactions. A database sends a
// transaction before it commits it, and a key that was dropped in between would be
// filled again with the old row.
func (s *source) waitUntilVisible(ctx context.Context, b *batch) error {
	visible := func() bool {
		if s.flavor == mysql.MySQLFlavor && s.hasGTIDs() {
			return s.executed != nil && s.executed.Contain(b.batchGTIDs)
		}
		return s.committed.Name != "" && s.committed.Compare(b.lastBegin) >= 0
	}
	for backoff := time.Duration(0); !visible(); backoff = min(2*backoff+100*time.Microsecond, 20*time.Millisecond) {
		if err := cmp.Or(kit.Sleep(ctx, backoff), s.refreshCommitted(ctx)); err != nil {
			return err
		}
	}
	return nil
}

// currentPosition returns a position such that any later read sees all that lies before it.
func (s *source) currentPosition(ctx context.Context) (p position, err error) {
	if err := s.refreshCommitted(ctx); err != nil {
		return p, err
	}
	p = position{Server: s.identity(), File: s.committed.Name, Offset: s.committed.Pos}
	if s.flavor == mysql.MariaDBFlavor {
		row, err := s.queryRow("SELECT BINLOG_GTID_POS(?, ?)", p.File, p.Offset)
		if err != nil {
			return p, err
		}
		p.Flavor, p.GTIDs = s.flavor, row[0]
	} else if s.hasGTIDs() {
		p.Flavor, p.GTIDs = s.flavor, s.executed.String()
	}
	return p, nil
}

// errPositionLost marks a stored position that the sync cannot resume from.
var errPositionLost = errors.New("the stored position cannot be followed")

// checkPosition detects invalid positions that the server itself would accept.
func (s *source) checkPosition(p position) error {
	if err := s.checkFile(p); err != nil {
		return err
	}
	switch {
	case p.Flavor == "" && p.Server != s.identity():
		return fmt.Errorf("%w: it is an offset in the files of another server, %s", errPositionLost, p.Server)
	case p.Flavor == "":
		return nil
	case p.Flavor != s.flavor || !s.hasGTIDs():
		return fmt.Errorf("%w: it is a %s GTID, which this database does not use", errPositionLost, p.Flavor)
	case !s.logsReplicated() && s.replicatedPosition() != p.Replicated && s.replicatedPosition() != p.GTIDs:
		return fmt.Errorf("%w: the database has since been a replica, up to %q, with log_slave_updates off", errPositionLost, s.replicatedPosition())
	}
	variable := "gtid_executed"
	if s.flavor == mysql.MariaDBFlavor {
		variable = "gtid_binlog_pos"
	}
	row, err := s.queryRow("SELECT @@GLOBAL." + variable)
	if err != nil {
		return err
	}
	logged, err := mysql.ParseGTIDSet(s.flavor, row[0])
	stored, storedErr := mysql.ParseGTIDSet(s.flavor, p.GTIDs)
	if err := cmp.Or(err, storedErr); err != nil || logged.Contain(stored) {
		return err
	}
	return fmt.Errorf("%w: it is %q, and the database has only %q, as after a reset, a restore or a failover that lost transactions", errPositionLost, stored, logged)
}

// checkFile detects a truncated binlog, as in a power cut with MariaDB's default of
// sync_binlog=0. New transactions then take the GTIDs of those that were lost, so the position
// would look valid and skip them.
func (s *source) checkFile(p position) error {
	if p.Server != s.identity() {
		return nil
	}
	files, err := s.queryRows("SHOW BINARY LOGS")
	for _, file := range files {
		if size, _ := strconv.ParseUint(file[1], 10, 64); file[0] == p.File && size < uint64(p.Offset) {
			return fmt.Errorf("%w: it is at byte %d of %s, which now has %d, as after a reset, a restore or a crash with sync_binlog=0", errPositionLost, p.Offset, p.File, size)
		}
	}
	return s.withGrantHint(err, "REPLICATION CLIENT ON *.*")
}

type handlerFunc func(*replication.BinlogEvent) error

func (f handlerFunc) HandleEvent(e *replication.BinlogEvent) error { return f(e) }

// dump passes the raw events after a position to handle, until either fails.
func (s *source) dump(ctx context.Context, from position, handle handlerFunc) error {
	ctx, cancel := context.WithCancel(ctx)
	e := s.config.source
	password, _ := e.url.User.Password()
	syncer := replication.NewBinlogSyncer(replication.BinlogSyncerConfig{
		// A database drops the older of two readers with one ID.
		ServerID: 1<<31 | rand.Uint32(), Flavor: s.flavor, Host: e.url.Hostname(), User: e.url.User.Username(), Password: password,
		TLSConfig: e.tls, Dialer: e.dialer(ctx), HeartbeatPeriod: heartbeatInterval, ReadTimeout: readTimeout, DisableRetrySync: true,
		RawModeEnabled: true, VerifyChecksum: true, DiscardGTIDSet: true, EventCacheCount: 1, SynchronousEventHandler: handle,
		Logger: slog.New(slog.DiscardHandler),
		Option: func(conn *client.Conn) error {
			_, err := conn.Execute("SET " + longWriteTimeout)
			return err
		},
	})
	defer syncer.Close()
	defer cancel()
	var events *replication.BinlogStreamer
	set, err := from.gtidSet()
	if err == nil && set != nil {
		events, err = syncer.StartSyncGTID(set)
	} else if err == nil {
		events, err = syncer.StartSync(mysql.Position{Name: from.File, Pos: from.Offset})
	}
	if err == nil {
		_, err = events.GetEvent(ctx) // events go to handle; this returns only the error
	}
	if hasCode(err, mysql.ER_MASTER_FATAL_ERROR_READING_BINLOG) {
		return fmt.Errorf("%w: the database no longer has the binlog from %s on: %w", errPositionLost, from, err)
	}
	return s.withGrantHint(err, "REPLICATION SLAVE ON *.*")
}
