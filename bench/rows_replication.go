//go:build linux

package main

import (
	"context"
	"errors"
	"fmt"
	"strconv"
	"strings"
	"time"

	"github.com/redstart-db/redstart/bench/report"
	"github.com/redstart-db/redstart/internal/testutil/refserver"
)

func init() {
	data := []fill{fillKeys(5 * million)}
	register(group{
		name: "replication",
		description: "5M keys. From REPLICAOF on an empty server of the same kind until its link is up. The two share one core. " +
			"Reference servers sync without a delay and without a file on either side. Memory includes a forked child's.",
		rows: []row{
			{name: "full-sync", slow: true, settings: []string{"--repl-diskless-sync-delay", "0"}, data: data, workload: fullSync{}},
		},
	})
}

// fullSync measures how long a new replica takes, and the memory of both sides.
type fullSync struct{}

func (w fullSync) plan() plan { return plan{fresh: true, measure: w.measure} }

func (fullSync) measure(ctx context.Context, s *server, _ time.Duration) (_ []report.Figure, err error) {
	t := &serverSet{server: s}
	defer func() { err = errors.Join(err, t.close()) }()
	if err := t.launch(ctx, refserver.Options{Args: []string{"--repl-diskless-load", "on-empty-db"}}); err != nil {
		return nil, err
	}
	replica, replicaPeak := t.clients[0], 0
	before, err := residentBytes(s.process.PID)
	if err != nil {
		return nil, err
	}
	start := time.Now()
	peak, err := s.peakResident(ctx, func() error {
		if err := replica.Do(ctx, "REPLICAOF", "127.0.0.1", strconv.Itoa(s.process.Port)).Err(); err != nil {
			return err
		}
		return waitUntil(ctx, 10*time.Millisecond, func() (bool, error) {
			info, err := replica.Info(ctx, "replication").Result()
			now, rssErr := residentBytes(t.processes[0].PID)
			replicaPeak = max(replicaPeak, now)
			return strings.Contains(info, "master_link_status:up"), errors.Join(err, rssErr)
		})
	})
	elapsed := time.Since(start)
	if sent, got := s.control.DBSize(ctx).Val(), replica.DBSize(ctx).Val(); err == nil && sent != got {
		err = fmt.Errorf("the primary has %d keys and the replica %d", sent, got)
	}
	return []report.Figure{
		comparedFigure("sync ms", milliseconds(elapsed)),
		detailFigure("primary before MB", megabytes(before)),
		detailFigure("primary peak MB", megabytes(peak)),
		detailFigure("replica peak MB", megabytes(replicaPeak)),
	}, err
}
