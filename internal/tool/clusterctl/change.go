package clusterctl

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/redstart-db/redstart/internal/cluster/metadata"
	"github.com/redstart-db/redstart/internal/cluster/slot"
	"github.com/redstart-db/redstart/internal/network/respclient"
)

// Create bootstraps a cluster of empty nodes, in shards of a primary and that many replicas.
func (o *Operator) Create(ctx context.Context, addrs []string, replicas int) error {
	shards, err := assignShards(addrs, replicas+1)
	if err != nil {
		return err
	}
	w := &watcher{Operator: o, node: addrs[0], newNodes: addrs}
	alreadyApplied, err := w.checkNewNodes(ctx, func(m *metadata.Metadata) bool {
		return len(m.Shards) == len(shards) && containsNodes(m, addrs)
	})
	if err != nil {
		return err
	}
	if alreadyApplied {
		o.Out.Printf("The cluster has been created already.")
		return w.finish(ctx)
	}
	return w.execute(ctx, metadata.Request{Create: shards})
}

// AddShard makes shards of empty nodes, and gives them their share of the slots. A
// shard has as many replicas as the cluster's first.
func (o *Operator) AddShard(ctx context.Context, existing string, addrs []string) error {
	w, err := o.newWatcher(ctx, existing)
	if err != nil {
		return err
	}
	// A shard has an even number of members while one is being replaced.
	return o.AddShardWith(ctx, existing, addrs, min(len(w.Metadata.Shards[0].Nodes)-1, 4)&^1)
}

// AddShardWith is AddShard with a number of replicas.
func (o *Operator) AddShardWith(ctx context.Context, existing string, addrs []string, replicas int) error {
	w, err := o.newWatcher(ctx, existing)
	if err != nil {
		return err
	}
	shards, err := assignShards(addrs, replicas+1)
	if err != nil {
		return err
	}
	w.newNodes = addrs
	alreadyApplied, err := w.checkNewNodes(ctx, func(m *metadata.Metadata) bool { return m.Cluster == w.Metadata.Cluster && containsNodes(m, addrs) })
	if err != nil {
		return err
	}
	if alreadyApplied {
		o.Out.Printf("These nodes have been added already.")
		shards = nil
	}
	return w.plan(ctx, func(allocations []shardSlots) (metadata.Request, error) {
		for _, nodes := range shards {
			allocations = append(allocations, shardSlots{shard: nodes[0]})
		}
		return metadata.Request{Add: shards, Migrations: planRebalance(allocations)}, nil
	})
}

// Rebalance evens out the shards' slots.
func (o *Operator) Rebalance(ctx context.Context, existing string) error {
	w, err := o.newWatcher(ctx, existing)
	if err != nil {
		return err
	}
	return w.plan(ctx, func(allocations []shardSlots) (metadata.Request, error) {
		return metadata.Request{Migrations: planRebalance(allocations)}, nil
	})
}

// RemoveShard gives a shard's slots to the others, and then its servers stop. It is
// named by a member's address, or by the beginning of its ID.
func (o *Operator) RemoveShard(ctx context.Context, existing, name string) error {
	w, err := o.newWatcher(ctx, existing)
	if err != nil {
		return err
	}
	id, err := findShard(w.Metadata.Shards, name)
	if removedID, _ := findShard(w.Metadata.Removed, name); err != nil && removedID != "" {
		o.Out.Printf("Shard %.8s has been removed already.", removedID)
	} else if err != nil {
		return err
	}
	return w.plan(ctx, func(allocations []shardSlots) (r metadata.Request, err error) {
		switch leaving := slices.IndexFunc(allocations, func(s shardSlots) bool { return s.shard == id }); {
		case leaving < 0:
			return r, nil
		case len(allocations) == 1:
			return r, errors.New("the last shard cannot be removed: its keys would have nowhere to go")
		default:
			return metadata.Request{Migrations: planRemoval(allocations, leaving), Remove: []string{id}}, nil
		}
	})
}

// Cancel aborts the migrations that can still be aborted, and waits for the rest.
func (o *Operator) Cancel(ctx context.Context, existing string) error {
	w, err := o.newWatcher(ctx, existing)
	if err != nil {
		return err
	}
	return w.execute(ctx, metadata.Request{Cancel: true})
}

// Recover makes a node the only metadata voter, after a majority of the voters is permanently lost.
func (o *Operator) Recover(ctx context.Context, survivor string) error {
	w, err := o.newWatcher(ctx, survivor)
	if err != nil {
		return err
	}
	r := metadata.Request{Recover: true}
	if err := o.sendControl(ctx, survivor, "CHECK", r); err != nil {
		return err
	}
	o.Out.Printf("Make %s the metadata voter, from its version %d", survivor, w.Metadata.Version)
	if o.DryRun {
		return w.finish(ctx)
	}
	if err := o.sendControl(ctx, survivor, "APPLY", r); err != nil {
		return err
	}
	// Shards may have been lost too, so the cluster need not converge.
	err = w.waitUntil(ctx, func() string {
		if w.MetadataLeader == "" {
			return "the cluster metadata to have a leader"
		}
		return ""
	})
	if err == nil {
		o.Out.Printf("%s", Describe(w.Status))
	}
	return err
}

// Rebootstrap restarts a shard on addrs, after it has permanently lost its majority.
func (o *Operator) Rebootstrap(ctx context.Context, existing, name string, addrs []string) error {
	w, err := o.newWatcher(ctx, existing)
	if err != nil {
		return err
	}
	id, err := findShard(w.Metadata.Shards, name)
	if err != nil {
		return err
	}
	w.newNodes = addrs
	return w.execute(ctx, metadata.Request{Rebootstrap: &metadata.RebootstrapRequest{Shard: id, Nodes: addrs}})
}

func findShard(shards []metadata.Shard, name string) (id string, err error) {
	const minIDPrefix = 4
	for _, s := range shards {
		if !slices.Contains(s.Nodes, name) && (len(name) < minIDPrefix || !strings.HasPrefix(s.ID, name)) {
			continue
		}
		if id != "" {
			return "", fmt.Errorf("more than one shard's ID begins with %s", name)
		}
		id = s.ID
	}
	if id == "" {
		return "", fmt.Errorf("no shard has the member or ID %q; redstart cluster status lists them", name)
	}
	return id, nil
}

func containsNodes(m *metadata.Metadata, addrs []string) bool {
	return !slices.ContainsFunc(addrs, func(addr string) bool { return m.ShardAt(addr) == nil })
}

// checkNewNodes rejects new nodes that have data or belong to a cluster. If isResult reports
// that their cluster is the result of this same change, it returns true instead.
func (w *watcher) checkNewNodes(ctx context.Context, isResult func(*metadata.Metadata) bool) (alreadyApplied bool, err error) {
	var errs []error
	seen, start := map[string]string{}, time.Now()
	for _, addr := range w.newNodes {
		s, err := w.firstStatus(ctx, addr, start)
		switch {
		case err != nil:
			errs = append(errs, err)
			continue
		case seen[s.Node] != "":
			errs = append(errs, fmt.Errorf("%s and %s are the same node", seen[s.Node], addr))
		case s.Metadata != nil && isResult(s.Metadata):
			w.Status, alreadyApplied = s, true
		case s.Metadata != nil && w.Status != nil && s.Metadata.Cluster == w.Metadata.Cluster:
			errs = append(errs, fmt.Errorf("%s is in this cluster already", addr))
		case s.Metadata != nil:
			errs = append(errs, fmt.Errorf("%s belongs to another cluster, %.8s", addr, s.Metadata.Cluster))
		case s.HasData:
			errs = append(errs, fmt.Errorf("%s holds data; start it on an empty directory, and load the data with redstart cluster import", addr))
		}
		seen[s.Node] = addr
	}
	if len(errs) > 0 {
		return false, errors.Join(append(errs, errors.New("nothing was changed"))...)
	}
	return alreadyApplied, nil
}

// plan executes the request built from the slot allocation that will hold after the running
// migrations. It builds it again when those end, as they may be cancelled.
func (w *watcher) plan(ctx context.Context, request func([]shardSlots) (metadata.Request, error)) error {
	r, err := request(projectSlots(w.Metadata))
	if err == nil && len(w.Metadata.Migrations) > 0 {
		w.Out.Printf("Migrations in progress: %d.", len(w.Metadata.Migrations))
		if !w.DryRun {
			if err = w.waitUntilConverged(ctx); err == nil {
				r, err = request(projectSlots(w.Metadata))
			}
		}
	}
	if err != nil {
		return err
	}
	if len(r.Add)+len(r.Migrations)+len(r.Remove) == 0 {
		w.Out.Printf("No more slots need to move.")
		return w.finish(ctx)
	}
	// Migrations to or from a shard that is down would only wait for it.
	err = respclient.Retry(ctx, electionTimeout, respclient.IsRetryable, func() error {
		if err := w.refresh(ctx); err != nil {
			return err
		}
		for _, s := range w.Shards {
			if s.Down && isMigrating(r.Migrations, s.Shard) {
				return fmt.Errorf("shard %.8s has no primary; nothing was changed", s.Shard)
			}
		}
		return nil
	})
	if err != nil {
		return err
	}
	return w.execute(ctx, r)
}

func (w *watcher) execute(ctx context.Context, r metadata.Request) error {
	if err := w.sendControl(ctx, w.node, "CHECK", r); err != nil {
		return fmt.Errorf("%w; nothing was changed", err)
	}
	w.describe(r)
	if w.DryRun {
		return w.finish(ctx)
	}
	var before uint64
	if w.Status != nil {
		before = w.Metadata.Version
	}
	if err := w.sendControl(ctx, w.node, "APPLY", r); err != nil {
		return err
	}
	// The node may receive the change later than the metadata leader, and even after it has failed.
	err := w.waitUntil(ctx, func() string {
		if !isRecorded(w.Metadata, r) && (w.Metadata.Failure == "" || w.Metadata.Version < before+2) {
			return "the change to reach " + w.node
		}
		return ""
	})
	if err == nil {
		err = w.waitUntilConverged(ctx)
	}
	if err != nil {
		return err
	}
	if !isRecorded(w.Metadata, r) {
		return fmt.Errorf("part of the change was aborted: %s", cmp.Or(w.Metadata.Failure, "another command has cancelled it"))
	}
	return w.finish(ctx)
}

// isRecorded reports whether a request is done, or will be when the running migrations are.
func isRecorded(m *metadata.Metadata, r metadata.Request) bool {
	if !containsNodes(m, slices.Concat(slices.Concat(r.Create, r.Add)...)) || r.Rebootstrap != nil && !containsNodes(m, r.Rebootstrap.Nodes) {
		return false
	}
	if r.Cancel && slices.ContainsFunc(m.Migrations, func(migration metadata.Migration) bool { return migration.Epoch == 0 }) {
		return false
	}
	future := map[string]*shardSlots{}
	for _, s := range projectSlots(m) {
		future[s.shard] = &s
	}
	for _, migration := range r.Migrations {
		id, _ := findShard(m.Shards, migration.To)
		if to := future[id]; to == nil || !slot.SetOf(migration.Slots).Minus(to.slots).Empty() {
			return false
		}
	}
	return !slices.ContainsFunc(r.Remove, func(id string) bool { return future[id] != nil })
}

func (w *watcher) describe(r metadata.Request) {
	name := func(shard string) string {
		if s := w.Metadata.Shard(shard); s != nil {
			return fmt.Sprintf("shard %.8s (%s)", s.ID, s.Nodes[0])
		}
		return "the new shard at " + shard
	}
	for _, nodes := range slices.Concat(r.Create, r.Add) {
		note := ""
		if host := findMajorityHost(nodes); host != "" {
			note = ", which stops if host " + host + " does"
		}
		w.Out.Printf("New shard: %s%s", strings.Join(nodes, " "), note)
	}
	for _, m := range r.Migrations {
		w.Out.Printf("Move %d slots from %s to %s", metadata.CountSlots(m.Slots), name(m.From), name(m.To))
	}
	for _, id := range r.Remove {
		w.Out.Printf("Remove %s, whose servers then stop", name(id))
	}
	if r.Cancel {
		w.Out.Printf("Abort the migrations that can still be aborted")
	}
	if r.Rebootstrap != nil {
		w.Out.Printf("Bootstrap %s again on %s", name(r.Rebootstrap.Shard), strings.Join(r.Rebootstrap.Nodes, " "))
	}
}
