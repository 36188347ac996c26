// Package importer copies a live Redis or Valkey, standalone or cluster, into a
// cluster, and follows it until the cut-over.
//
// It reads each source primary as a replica would. A write is replayed at the target only where
// that is sure to have the same effect. Otherwise its keys are copied again from the source,
// which can be done any number of times. So a write is never applied twice, and what cannot be
// followed ends the import with an error.
//
// Memory is bounded by some megabytes for each source primary, and a few copies of
// the largest value.
package importer

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"sync"
	"sync/atomic"
	"time"

	"github.com/redstart-db/redstart/internal/network/respclient"
	"github.com/redstart-db/redstart/internal/tool/progress"
)

// Options describe an import.
type Options struct {
	// Source and Target are the addresses of any node of each.
	Source, Target         string
	DialSource, DialTarget respclient.DialFunc
	// DB, if not nil, is the one database to import. Otherwise it is 0, and a key in any other
	// is an error.
	DB *int
	// Replace deletes what the target holds, which is otherwise an error.
	Replace bool
	// DryRun stops after the checks.
	DryRun bool
	// RetryTimeout is how long a server may be unreachable.
	RetryTimeout time.Duration
	// QuietPeriod is how long the source must go without a write, to cut over.
	QuietPeriod time.Duration

	Out *progress.Display
	// CaughtUp, if not nil, is called when the target is first less than a second behind.
	CaughtUp func()
	// CutOver is closed to end the import once the source's writes have stopped.
	CutOver <-chan struct{}
}

const (
	replyTimeout = time.Minute
	// maxRestarts bounds how often the source may lose the import's replication offset.
	maxRestarts = 3
)

// restartError is an error after which the target must be emptied and filled again.
type restartError struct {
	error
	// lost is set unless the source's users asked for it, as by FLUSHALL.
	lost bool
}

type importer struct {
	Options
	source *source
	target *target
	syncs  []*shardSync

	copied   atomic.Int64 // keys of the snapshots
	recopied atomic.Int64
	changes  atomic.Int64 // writes, other than deletions of what had expired
	caughtUp bool
}

// Run imports until the cut-over. Only if it returns nil does the target hold
// all that the source does.
func Run(ctx context.Context, o Options) error {
	im := &importer{Options: o}
	im.RetryTimeout, im.QuietPeriod = cmp.Or(o.RetryTimeout, 2*time.Minute), cmp.Or(o.QuietPeriod, time.Second)
	im.source, im.target = newSource(&im.Options), newTarget(&im.Options)
	defer im.close()
	if err := im.validate(ctx); err != nil {
		return fmt.Errorf("%w; nothing was changed", err)
	}
	if o.DryRun {
		o.Out.Printf("This was a dry run: nothing was changed.")
		return nil
	}
	if err := im.runWithRestarts(ctx); err != nil {
		return fmt.Errorf("%w\nThe import is incomplete, so keep the clients on the source. To begin again, add --replace", err)
	}
	return nil
}

func (im *importer) close() {
	im.Out.End()
	im.source.close()
	im.target.close()
	for _, f := range im.syncs {
		f.target.close()
	}
}

// validate makes the checks that precede any change.
func (im *importer) validate(ctx context.Context) error {
	if err := im.source.discover(ctx); err != nil {
		return fmt.Errorf("the source: %w", err)
	}
	if err := im.target.refreshSlots(ctx); err != nil {
		return fmt.Errorf("the target: %w", err)
	}
	if im.source.ids[im.target.selfID] {
		return errors.New("the source and the target are the same cluster")
	}
	counts, err := im.target.countKeys(ctx)
	if err != nil {
		return fmt.Errorf("the target: %w", err)
	}
	if (counts.keys > 0 || counts.libraries) && !im.Replace {
		return fmt.Errorf("the target is not empty: it holds %s, which --replace would delete", counts)
	}
	im.Out.Printf("Importing %d keys from %d primaries into %d shards.", im.source.keys, len(im.source.shards), len(im.target.primaries))
	return nil
}

func (im *importer) runWithRestarts(ctx context.Context) error {
	for losses := 0; ; {
		err := im.runAttempt(ctx)
		restart, ok := errors.AsType[restartError](err)
		if !ok || ctx.Err() != nil {
			return err
		}
		if restart.lost {
			losses++
		}
		if losses > maxRestarts {
			return fmt.Errorf("%w, as it has %d times before; raise the source's repl-backlog-size, and its client-output-buffer-limit for replicas", err, maxRestarts)
		}
		var counts keyCounts
		retryErr := respclient.Retry(ctx, im.RetryTimeout, isRetryable, func() (err error) {
			if err = im.source.discover(ctx); err == nil {
				counts, err = im.target.countKeys(ctx)
			}
			return err
		})
		if retryErr != nil {
			return fmt.Errorf("%w, and then %w", err, retryErr)
		}
		// The target may now be the only copy.
		if restart.lost && im.source.keys < counts.keys/2 {
			return fmt.Errorf("%w, and the source now has %d keys to the target's %d; the target is left as it was", err, im.source.keys, counts.keys)
		}
		im.Out.Printf("Starting over, so do not cut over yet: %v.", err)
	}
}

// runAttempt empties the target, and runs a shardSync for each shard of the source.
func (im *importer) runAttempt(ctx context.Context) error {
	for _, f := range im.syncs {
		if err := f.target.drain(ctx); err != nil {
			return err
		}
	}
	if err := im.target.flushAll(ctx); err != nil {
		return fmt.Errorf("emptying the target: %w", err)
	}
	im.syncs, im.caughtUp = nil, false
	im.copied.Store(0)
	var running sync.WaitGroup
	defer running.Wait()
	ctx, stop := context.WithCancelCause(ctx)
	defer stop(nil)
	for _, shard := range im.source.shards {
		f := newShardSync(im, shard)
		im.syncs = append(im.syncs, f)
		running.Go(func() { stop(f.run(ctx)) })
	}
	if err := im.supervise(ctx); err != nil {
		return cmp.Or(context.Cause(ctx), err)
	}
	return nil
}
