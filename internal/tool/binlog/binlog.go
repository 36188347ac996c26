// Package binlog implements `redstart sync`, which synchronizes keys with the row binlog of
// MySQL or MariaDB. docs/sync.md describes it.
//
// No committed change is skipped. Either its effect reaches the target before a later position
// is stored, or it is a gap: rows changed and the binlog does not identify them, so all keys of
// the rule are deleted or rewritten.
package binlog

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"sync/atomic"
	"time"

	"github.com/go-mysql-org/go-mysql/replication"

	"github.com/redstart-db/redstart/kit"
	"github.com/redstart-db/redstart/kit/lock"
)

// A fatalError needs operator action. The sync retries after any other error.
type fatalError struct{ error }

func (f fatalError) Unwrap() error { return f.error }

// A Sync follows one rule file.
type Sync struct {
	config  *Config
	log     *slog.Logger
	metrics *metrics
	reset   atomic.Bool
}

// New returns a sync that has not connected yet. With reset, it will discard the stored
// position and repair all its keys.
func New(c *Config, log *slog.Logger, reset bool) *Sync {
	y := &Sync{config: c, log: log, metrics: newMetrics()}
	y.reset.Store(reset)
	return y
}

// Check reports any error that would prevent the sync from starting. It changes nothing.
func (y *Sync) Check(ctx context.Context) error {
	client, err := y.open(ctx)
	if err == nil {
		client.Close()
	}
	return err
}

func (y *Sync) open(ctx context.Context) (*kit.Client, error) {
	c := y.config
	if err := checkSource(ctx, c); err != nil {
		return nil, err
	}
	client, err := kit.Open(ctx, c.target.url.String(), kit.Options{Prefix: c.prefix, TLS: c.target.tls})
	if err != nil {
		return nil, fmt.Errorf("%w; check the target's url, password and TLS settings", err)
	}
	t, err := newTarget(client, c, 0)
	if err == nil {
		_, err = t.listPrimaries(ctx, nil)
	}
	if err != nil {
		client.Close()
		return nil, err
	}
	return client, nil
}

func checkSource(ctx context.Context, c *Config) error {
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	tables, err := openCatalog(ctx, c)
	if err != nil {
		return err
	}
	for _, r := range c.rules {
		if err := tables.check(r); err != nil {
			return err
		}
	}
	now, err := tables.source.currentPosition(ctx)
	if err != nil {
		return err
	}
	errEventReceived := errors.New("event received")
	if err := tables.source.dump(ctx, now, func(*replication.BinlogEvent) error { return errEventReceived }); !errors.Is(err, errEventReceived) {
		return err
	}
	return nil
}

// Run follows the binlog whenever it holds the lease, until the context ends. It returns an
// error if it cannot start, or after a fatalError.
func (y *Sync) Run(ctx context.Context) error {
	client, err := y.open(ctx)
	if err != nil {
		return err
	}
	defer client.Close()
	locker, err := lock.New(client, lock.Options{Lease: y.config.lease})
	if err != nil {
		return err
	}
	for ctx.Err() == nil {
		y.log.Info("waiting for the lease", "name", y.config.name)
		err := locker.Do(ctx, client.Key(stateKind, y.config.name, "lease"), func(ctx context.Context, token int64) error {
			return y.runAsLeader(ctx, client, token)
		})
		if cause, ok := errors.AsType[fatalError](err); ok {
			return cause
		}
		if ctx.Err() == nil {
			y.log.Warn("released the lease", "error", err)
			_ = kit.Sleep(ctx, time.Second) // lets another sync take the lease
		}
	}
	return nil
}

// runAsLeader runs sessions. When they keep failing it releases the lease, since another sync may be
// able to reach what this one cannot.
func (y *Sync) runAsLeader(ctx context.Context, client *kit.Client, token int64) error {
	y.metrics.active.Store(true)
	defer y.metrics.active.Store(false)
	y.metrics.asOf.CompareAndSwap(0, time.Now().UnixMilli())
	for backoff := 50 * time.Millisecond; ; backoff *= 2 {
		start := time.Now()
		err := y.follow(ctx, client, token)
		if errors.Is(err, errPositionLost) {
			if !y.config.resetIfLost {
				return fatalError{fmt.Errorf("%w. Changes may have been missed: run once with --reset, which drops or rewrites every key of the rules, or set `if_purged: reset`", err)}
			}
			y.reset.Store(true)
		}
		if time.Since(start) > time.Minute || y.metrics.asOf.Load() > start.UnixMilli() {
			backoff = 50 * time.Millisecond
		}
		if _, stop := errors.AsType[fatalError](err); stop || ctx.Err() != nil || backoff > 2*time.Second {
			return err
		}
		y.metrics.restarts.Inc()
		y.log.Warn("restarting from the stored position", "error", err)
		if err := kit.Sleep(ctx, backoff); err != nil {
			return err
		}
	}
}
