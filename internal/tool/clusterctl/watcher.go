package clusterctl

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"time"

	"github.com/redstart-db/redstart/internal/cluster/metadata"
	"github.com/redstart-db/redstart/internal/wake"
)

// A watcher polls a cluster during a change, through whichever node replies.
type watcher struct {
	*Operator
	*metadata.Status // the latest, or nil before a cluster is bootstrapped
	node             string
	// newNodes are the nodes that the change adds.
	newNodes []string
	// maxPendingSlots is the highest number of slots seen waiting to migrate.
	maxPendingSlots int
}

func (o *Operator) newWatcher(ctx context.Context, node string) (*watcher, error) {
	s, err := o.firstStatus(ctx, node, time.Now())
	if err == nil && s.Metadata == nil {
		err = notJoined(node)
	}
	return &watcher{Operator: o, Status: s, node: node}, err
}

func notJoined(node string) error {
	return fmt.Errorf("%s is in no cluster yet; see redstart cluster create", node)
}

// refresh asks the same node as before, or else the others. It never goes back to older metadata.
func (w *watcher) refresh(ctx context.Context) (err error) {
	nodes := []string{w.node}
	if w.Status != nil {
		for _, shard := range w.Metadata.Shards {
			nodes = append(nodes, shard.Nodes...)
		}
	}
	for _, node := range append(nodes, w.newNodes...) {
		s, statusErr := w.Operator.Status(ctx, node)
		if statusErr == nil && w.isCurrent(s) {
			w.node, w.Status = node, s
			return nil
		}
		err = cmp.Or(err, statusErr, fmt.Errorf("%s does not have the latest cluster metadata", node))
	}
	return err
}

func (w *watcher) isCurrent(s *metadata.Status) bool {
	if s.Metadata == nil || w.Status == nil {
		return s.Metadata != nil
	}
	// A node that has been removed receives no more updates.
	return s.Metadata.Cluster == w.Metadata.Cluster && s.Metadata.Version >= w.Metadata.Version && (s.Shard == "" || s.Metadata.Shard(s.Shard) != nil)
}

// waitUntil polls the cluster until pending returns "". It prints what is pending if that lasts.
func (w *watcher) waitUntil(ctx context.Context, pending func() string) error {
	const reportAfter = 5 * time.Second
	var last string
	var since time.Time
	for {
		var description string
		if err := w.refresh(ctx); err != nil {
			description = "a reply: " + err.Error()
		} else if description = pending(); description == "" {
			return nil
		}
		if description != last && ctx.Err() == nil {
			last, since = description, time.Now()
		} else if !since.IsZero() && time.Since(since) > reportAfter && description != slotsToMove {
			w.Out.Printf("Waiting for %s", description)
			since = time.Time{}
		}
		if !wake.Sleep(ctx, pollInterval) {
			w.Out.End()
			return fmt.Errorf("%w while waiting for %s; the servers continue, and the same command waits again", context.Cause(ctx), cmp.Or(last, description))
		}
	}
}

const slotsToMove = "slots to move"

// waitUntilConverged waits until no change is in progress, and every node that is up knows it.
func (w *watcher) waitUntilConverged(ctx context.Context) error {
	defer w.Out.End()
	return w.waitUntil(ctx, func() string {
		w.showProgress()
		ignored := w.listIgnoredShards()
		if description := w.describePending(ignored); description != "" {
			return description
		}
		for _, shard := range w.Shards {
			for _, m := range shard.Members {
				if m.Role == metadata.Down && !slices.Contains(w.newNodes, m.Addr) || slices.Contains(ignored, shard.Shard) {
					continue
				}
				s, err := w.Operator.Status(ctx, m.Addr)
				if err != nil || m.Role == metadata.Down || !w.isCurrent(s) || s.WaitReason != "" || !s.IsConvergedExcept(ignored) || !slices.Equal(primaryAddrs(s), primaryAddrs(w.Status)) {
					return m.Addr + " to be ready"
				}
			}
		}
		return ""
	})
}

func primaryAddrs(s *metadata.Status) []string {
	addrs := make([]string, len(s.Shards))
	for i := range s.Shards {
		if p := s.Shards[i].Primary(); p != nil {
			addrs[i] = p.Addr
		}
	}
	return addrs
}

// listIgnoredShards returns the shards that are down, and that no change is waiting for. They may
// never return, and must not block the commands that repair them.
func (w *watcher) listIgnoredShards() (ids []string) {
	for i, s := range w.Metadata.Shards {
		newNodes := slices.ContainsFunc(s.Nodes, func(addr string) bool { return slices.Contains(w.newNodes, addr) })
		if w.Shards[i].Down && !newNodes && !s.Leaving && !isMigrating(w.Metadata.Migrations, s.ID) {
			ids = append(ids, s.ID)
		}
	}
	return ids
}

func isMigrating(migrations []metadata.Migration, shard string) bool {
	return slices.ContainsFunc(migrations, func(m metadata.Migration) bool { return m.From == shard || m.To == shard })
}

func (w *watcher) describePending(ignored []string) string {
	if w.IsConvergedExcept(ignored) {
		return ""
	}
	for i, s := range w.Shards {
		if id := w.Metadata.Shards[i].ID; slices.Contains(ignored, id) {
			continue
		} else if s.Problem != "" {
			return fmt.Sprintf("shard %.8s: %s", id, s.Problem)
		} else if s.Down {
			return fmt.Sprintf("shard %.8s to have a primary", id)
		}
	}
	if len(w.Metadata.Migrations) > 0 {
		return slotsToMove
	}
	return "the shards to form"
}

// showProgress counts a running migration's slots in proportion to its keys that are sent.
func (w *watcher) showProgress() {
	var waiting, sent int64
	for _, m := range w.Metadata.Migrations {
		n := int64(metadata.CountSlots(m.Slots))
		if p := w.ProgressOf(m); p.Total > 0 {
			sent += n * min(p.Keys, p.Total) / p.Total
		}
		waiting += n
	}
	w.maxPendingSlots = max(w.maxPendingSlots, int(waiting))
	if waiting > 0 {
		w.Out.Advance("Moving slots", int64(w.maxPendingSlots)-waiting+sent, int64(w.maxPendingSlots))
	}
}

// finish waits for the cluster, spreads the primaries of its new shards, and shows it.
func (w *watcher) finish(ctx context.Context) error {
	if w.DryRun {
		w.Out.Printf("This was a dry run: nothing was changed.")
		return nil
	}
	if err := w.waitUntilConverged(ctx); err != nil {
		return err
	}
	if w.spreadPrimaries(ctx) {
		if err := w.waitUntilConverged(ctx); err != nil {
			return err
		}
	}
	w.Out.Printf("%s", Describe(w.Status))
	return nil
}

// spreadPrimaries reports whether any shard transferred leadership. Only new shards do, since
// that closes clients' connections.
func (w *watcher) spreadPrimaries(ctx context.Context) (changed bool) {
	var candidates [][]string
	for i, primary := range primaryAddrs(w.Status) {
		nodes := []string{primary}
		if slices.Contains(w.newNodes, primary) {
			nodes = append(nodes, w.Metadata.Shards[i].Nodes...)
		}
		candidates = append(candidates, nodes)
	}
	for i, chosen := range choosePrimaries(candidates) {
		if chosen == candidates[i][0] {
			continue
		}
		changed = true
		timeoutCtx, cancel := context.WithTimeout(ctx, electionTimeout)
		_, err := w.TransferLeadership(timeoutCtx, chosen, chosen)
		if err == nil {
			err = w.waitUntil(timeoutCtx, func() string {
				if !slices.Contains(primaryAddrs(w.Status), chosen) {
					return chosen + " to be known as a primary"
				}
				return ""
			})
		}
		cancel()
		if err != nil {
			// The cluster still serves.
			w.Out.Printf("To spread the primaries over the hosts, %s should be one: %v", chosen, err)
		}
	}
	return changed
}
