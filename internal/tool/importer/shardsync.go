package importer

// A shardSync maintains these invariants for every key in its slots, at its current offset:
//
//   - A stale key may hold anything at the target. Its writes are skipped until it
//     has been copied again.
//   - A key that is ahead was copied at a later offset. Its writes up to that are skipped.
//   - Any other is as at the source, except that the target's clock may have expired
//     it, or some of its fields. translate.go handles that.

import (
	"context"
	"errors"
	"fmt"
	"io"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/redstart-db/redstart/internal/cluster/slot"
	"github.com/redstart-db/redstart/internal/network/resp"
	"github.com/redstart-db/redstart/internal/network/respclient"
	"github.com/redstart-db/redstart/internal/replication/psync"
	"github.com/redstart-db/redstart/internal/wake"
)

const (
	maxBatchBytes = 1 << 20
	// copyBatchSize is how many keys are requested at once. The source buffers their values until
	// they are read.
	copyBatchSize = 128
	// Past these sizes, in bytes, stale keys are copied at once, and those that are ahead are forgotten.
	maxStaleBytes, maxAheadBytes = 1 << 20, 16 << 20
	keyOverhead                  = 64
	// copyPauseFactor is the pause after a copy, as a multiple of the copy's duration, so that
	// a large key that keeps going stale cannot saturate the source.
	copyPauseFactor = 4
)

// shardSync copies and follows one shard of the source.
type shardSync struct {
	im     *importer
	slots  slot.Set
	target *target
	copier *respclient.Client // to the primary
	loaded atomic.Bool

	at psync.Position
	db int // that the stream has selected
	// hasFieldTTLs is set once any hash may have a field with a TTL.
	hasFieldTTLs bool
	// originalNames caches the source's original names for command names that Redstart lacks.
	originalNames map[string][]byte

	stale                map[string]bool
	ahead                map[string]int64
	staleSize, aheadSize int
	// maxCopyOffset is the highest offset of any copy, and forgottenOffset that of the copies
	// dropped from ahead: up to it, any key may be ahead.
	maxCopyOffset, forgottenOffset int64
	nextCopy                       time.Time
	consistentCount                int // how often no key has been stale

	mu     sync.Mutex
	shard  *shard
	shared syncState
}

// syncState is what the supervisor sees of a shardSync.
type syncState struct {
	primary, history string
	// consistent is the latest position at which no key was stale.
	consistent psync.Position
	reconnect  func()
}

func newShardSync(im *importer, s *shard) *shardSync {
	return &shardSync{
		im: im, shard: s, slots: s.slots, target: newTarget(&im.Options),
		stale: map[string]bool{}, ahead: map[string]int64{}, originalNames: map[string][]byte{},
	}
}

func (f *shardSync) state() syncState {
	f.mu.Lock()
	defer f.mu.Unlock()
	return f.shared
}

// addCandidates records nodes that may become the primary, and returns all that are known.
func (f *shardSync) addCandidates(nodes []string) []string {
	f.mu.Lock()
	defer f.mu.Unlock()
	for _, addr := range nodes {
		if !slices.Contains(f.shard.nodes, addr) {
			f.shard.nodes = append(f.shard.nodes, addr)
		}
	}
	return slices.Clone(f.shard.nodes)
}

// run returns only with an error.
func (f *shardSync) run(ctx context.Context) error {
	for attempt, brokenSince := 0, (time.Time{}); ; attempt++ {
		// Every known node is tried in turn, since any may have been promoted.
		nodes, before := f.addCandidates(nil), f.consistentCount
		connected, err := f.replicateFrom(ctx, nodes[attempt%len(nodes)])
		switch {
		case ctx.Err() != nil || !isRetryable(err) || errors.As(err, new(restartError)):
			return err
		case connected && !f.loaded.Load() || errors.Is(err, psync.ErrHistoryLost):
			return restartError{fmt.Errorf("the link to the source broke: %w", err), true}
		case brokenSince.IsZero() || f.consistentCount != before:
			f.im.Out.Printf("The link to the source broke; retrying: %v", err)
			brokenSince = time.Now()
		case time.Since(brokenSince) > f.im.RetryTimeout:
			return fmt.Errorf("the source has had no reachable primary for %v: %w", f.im.RetryTimeout, err)
		}
		if !wake.Sleep(ctx, 100*time.Millisecond) {
			return context.Cause(ctx)
		}
	}
}

// replicateFrom follows a node, if it is the primary, until that fails.
func (f *shardSync) replicateFrom(ctx context.Context, addr string) (connected bool, err error) {
	f.copier = &respclient.Client{Addr: addr, Dial: f.im.DialSource, Timeout: replyTimeout}
	defer f.copier.Close()
	if err := f.checkPrimary(ctx); err != nil {
		return false, err
	}
	connCtx, reconnect := context.WithCancel(ctx)
	defer reconnect()
	socket, err := f.im.DialSource(connCtx, addr)
	if err != nil {
		return false, fmt.Errorf("%s: %w", addr, err)
	}
	tap, err := psync.OpenTap(connCtx, socket, f.at)
	if err != nil {
		return false, fmt.Errorf("%s, in PSYNC: %w", addr, err)
	}
	// After a failover, what was copied at a later offset may never have reached this node.
	if tap.History != f.at.History {
		if f.forgottenOffset > f.at.Offset {
			return true, psync.ErrHistoryLost
		}
		for key, offset := range f.ahead {
			if offset > f.at.Offset {
				f.markStale(key)
			}
		}
		f.forgetAhead()
		f.maxCopyOffset = 0
	}
	f.at = tap.Position
	f.mu.Lock()
	f.shared.primary, f.shared.history, f.shared.reconnect = addr, tap.History, reconnect
	f.mu.Unlock()
	if !f.loaded.Load() {
		if err := tap.Snapshot(func(in io.Reader, size int64) error { return f.load(ctx, in, size) }); err != nil {
			return true, fmt.Errorf("%s, in its snapshot: %w", addr, err)
		}
		f.loaded.Store(true)
	}
	return true, f.follow(ctx, connCtx, tap)
}

// checkPrimary fails unless the copier's node is the primary of this shard.
func (f *shardSync) checkPrimary(ctx context.Context) error {
	addr := f.copier.Addr
	info, err := f.copier.Fields(ctx, "INFO", "replication")
	if err != nil {
		return err
	}
	if info["role"] != "master" {
		f.addCandidates(listReplicationNodes(addr, info))
		return fmt.Errorf("%s is not a primary", addr)
	}
	if f.im.source.clustered {
		nodes, err := f.copier.Nodes(ctx)
		if err == nil && !slices.ContainsFunc(nodes, func(n respclient.Node) bool { return n.Self && !n.Slots.Intersect(f.slots).Empty() }) {
			err = fmt.Errorf("%s does not serve the slots %s", addr, f.slots)
		}
		return err
	}
	// A former replica may have been repurposed.
	sameHistory := info["master_replid"] == f.at.History || info["master_replid2"] == f.at.History
	if !sameHistory && f.at.History != "" && addr != f.state().primary && addr != f.im.Source {
		return fmt.Errorf("%s has other data", addr)
	}
	return nil
}

// follow applies the stream until the link fails. That does not interrupt requests in flight to
// the target.
func (f *shardSync) follow(ctx, connCtx context.Context, tap *psync.Tap) error {
	batches := make(chan []resp.Command, 1)
	var readErr error
	go func() {
		defer close(batches)
		for readErr == nil {
			var writes []resp.Command
			writes, readErr = tap.Next()
			select {
			case batches <- writes:
			case <-connCtx.Done():
				readErr = connCtx.Err()
			}
		}
	}()
	for {
		if len(f.stale) > 0 && (f.staleSize > maxStaleBytes || time.Now().After(f.nextCopy)) {
			if err := f.copyStale(ctx); err != nil {
				return err
			}
		}
		var due <-chan time.Time
		if len(f.stale) > 0 {
			due = time.After(time.Until(f.nextCopy))
		} else {
			f.consistentCount++
			f.mu.Lock()
			f.shared.consistent = f.at
			f.mu.Unlock()
		}
		select {
		case <-due:
		case writes, open := <-batches:
			if !open {
				return fmt.Errorf("%s: %w", f.copier.Addr, readErr)
			}
			if err := f.apply(ctx, writes); err != nil {
				return err
			}
		}
	}
}

func (f *shardSync) apply(ctx context.Context, writes []resp.Command) (err error) {
	if err := f.restoreCommandNames(ctx, writes); err != nil {
		return err
	}
	var jobs []*job
	for _, w := range writes {
		f.at.Offset = w.End
		if jobs, err = f.translate(jobs, w.Args); err != nil {
			return err
		}
	}
	f.target.send(ctx, jobs)
	for _, j := range jobs {
		// A job may have read a key that an earlier one left wrong.
		if j.err != nil || j.mayDiffer != nil && j.mayDiffer(j.reply) || slices.ContainsFunc(j.keys, func(key string) bool { return f.stale[key] }) {
			f.markStale(j.keys[:j.written]...)
		}
		if n := len(j.reply.Elems); n > 0 {
			j.reply = j.reply.Elems[n-1]
		}
		if !j.deletes || j.err != nil || j.reply.Int != 0 {
			f.im.changes.Add(1)
		}
	}
	if f.at.Offset >= f.maxCopyOffset {
		f.forgetAhead()
	}
	return nil
}

func (f *shardSync) markStale(keys ...string) {
	for _, key := range keys {
		if !f.stale[key] {
			f.stale[key], f.staleSize = true, f.staleSize+len(key)+keyOverhead
		}
	}
}

func (f *shardSync) forgetAhead() {
	clear(f.ahead)
	f.aheadSize = 0
}
