package importer

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"time"

	"github.com/redstart-db/redstart/internal/network/respclient"
	"github.com/redstart-db/redstart/internal/replication/psync"
	"github.com/redstart-db/redstart/internal/storage/rdb"
	"github.com/redstart-db/redstart/internal/wake"
)

const (
	caughtUpLag    = time.Second
	reportInterval = 10 * time.Second
	pollInterval   = 20 * time.Millisecond
)

// supervise watches the shards until the cut-over.
func (im *importer) supervise(ctx context.Context) error {
	for slices.ContainsFunc(im.syncs, func(f *shardSync) bool { return !f.loaded.Load() }) {
		im.Out.Advance("Copying keys", im.copied.Load(), im.source.keys)
		if !wake.Sleep(ctx, pollInterval) {
			return context.Cause(ctx)
		}
	}
	im.Out.Printf("Copied %d keys. Following the writes since.", im.copied.Load())
	for reported := time.Now(); ; {
		lag, err := im.catchUp(ctx)
		if err != nil {
			return err
		}
		if !im.caughtUp && lag < caughtUpLag {
			im.Out.Printf("Caught up.")
			im.caughtUp = true
			if im.CaughtUp != nil {
				im.CaughtUp()
			}
		} else if time.Since(reported) >= reportInterval {
			reported = time.Now()
			im.Out.Printf("Following, %v behind: %d writes so far, and %d keys copied again.", lag.Round(time.Millisecond), im.changes.Load(), im.recopied.Load())
		}
		select {
		case <-ctx.Done():
			return context.Cause(ctx)
		case <-im.CutOver:
			return im.cutOver(ctx)
		case <-time.After(caughtUpLag / 2):
		}
	}
}

// catchUp waits until the target has every write that the source has now, and
// returns how long that took.
func (im *importer) catchUp(ctx context.Context) (time.Duration, error) {
	for start := time.Now(); ; {
		var offsets []psync.Position
		err := respclient.Retry(ctx, im.RetryTimeout, isRetryable, func() (err error) {
			if offsets, err = im.source.readOffsets(ctx, im.syncs); err == nil {
				err = im.copyFunctions(ctx, false)
			}
			return err
		})
		if err != nil {
			return 0, err
		}
		if reached, err := im.waitForOffsets(ctx, offsets); reached || err != nil {
			return time.Since(start), err
		}
	}
}

// waitForOffsets waits for each shard to reach its offset. It reports false if a failover has made one meaningless.
func (im *importer) waitForOffsets(ctx context.Context, offsets []psync.Position) (bool, error) {
	reported := time.Now()
	for i, f := range im.syncs {
		for at := f.state().consistent; at.History != offsets[i].History || at.Offset < offsets[i].Offset; at = f.state().consistent {
			if f.state().history != offsets[i].History {
				return false, nil
			}
			if time.Since(reported) >= reportInterval {
				reported = time.Now()
				im.Out.Printf("Catching up: %d bytes of writes behind %s.", offsets[i].Offset-at.Offset, f.state().primary)
			}
			if !wake.Sleep(ctx, pollInterval) {
				return false, context.Cause(ctx)
			}
		}
	}
	return true, nil
}

func (im *importer) cutOver(ctx context.Context) error {
	const maxVerifications = 10
	for before, verifications, reported := int64(-1), 0, (time.Time{}); ; {
		if _, err := im.catchUp(ctx); err != nil {
			return err
		}
		if now := im.changes.Load(); now == before {
			err := im.verify(ctx, now)
			verifications++
			if !errors.Is(err, errDiffers) || verifications == maxVerifications {
				return err
			}
		} else if before >= 0 && time.Since(reported) >= reportInterval {
			reported = time.Now()
			im.Out.Printf("The source is still receiving writes. Stop its clients, or hold them with CLIENT PAUSE 600000 WRITE.")
		}
		before = im.changes.Load()
		if !wake.Sleep(ctx, im.QuietPeriod) {
			return context.Cause(ctx)
		}
	}
}

var errDiffers = errors.New("the target differs from the source")

// verify compares the numbers of keys that have no TTL, which finds a target that evicts or
// that someone else writes to. They can differ for a moment, as when a hash's last field has
// expired on one side.
func (im *importer) verify(ctx context.Context, changes int64) error {
	var counts keyCounts
	err := respclient.Retry(ctx, im.RetryTimeout, isRetryable, func() (err error) {
		if err = im.copyFunctions(ctx, true); err == nil {
			counts, err = im.target.countKeys(ctx)
		}
		return err
	})
	if err == nil {
		_, err = im.catchUp(ctx)
	}
	switch {
	case err != nil:
		return err
	case im.changes.Load() != changes:
		return fmt.Errorf("%w, which is still receiving writes", errDiffers)
	case counts.evicted > im.target.evictedBefore:
		return errors.New("the target has evicted keys: it needs a higher maxmemory")
	case counts.persistent != im.source.persistent:
		return fmt.Errorf("%w: it has %d keys with no TTL, and the source %d; is something else writing to it?", errDiffers, counts.persistent, im.source.persistent)
	}
	im.Out.Printf("The import is complete: the cluster holds %s. Point the clients at it.", counts)
	return nil
}

// copyFunctions gives every shard of the target the libraries of the source's, if those have
// changed or it is the last time. Until then a failure is ignored: the source's shards disagree
// while a library is being deployed.
func (im *importer) copyFunctions(ctx context.Context, last bool) error {
	if im.source.preV7 {
		return nil
	}
	libraries := map[string]bool{}
	for _, f := range im.syncs {
		reply, err := im.source.conn(f.state().primary).Do(ctx, "FUNCTION", "DUMP")
		if err != nil {
			return err
		}
		codes, err := rdb.ReadFunctions(reply.Text)
		if err != nil {
			return permanentError{fmt.Errorf("the source's functions: %w", err)}
		}
		for _, code := range codes {
			libraries[string(code)] = true
		}
	}
	var codes [][]byte
	for _, code := range slices.Sorted(maps.Keys(libraries)) {
		codes = append(codes, []byte(code))
	}
	payload := string(rdb.DumpFunctions(codes))
	if payload == im.target.functions && !last {
		return nil
	}
	_, err := im.target.runOnPrimaries(ctx, "FUNCTION", "RESTORE", payload, "FLUSH")
	if err == nil {
		im.target.functions = payload
	} else if last {
		return fmt.Errorf("copying the functions: %w", err)
	}
	return nil
}
