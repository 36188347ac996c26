package metadata

// The metadata leader sends join requests to the nodes of a new shard, and a shard's primary to the nodes
// that its group has added. Both retry until the nodes have joined.

import (
	"context"
	"encoding/json"
	"errors"
	"time"

	"github.com/redstart-db/redstart/internal/engine"
	"github.com/redstart-db/redstart/internal/engine/command"
	"github.com/redstart-db/redstart/internal/wake"
)

// joinRequest makes an empty node a member of a shard.
type joinRequest struct {
	Metadata *Metadata `json:"map"`
	Shard    string    `json:"shard"`
	Addr     string    `json:"address"`
	Peers    []string  `json:"peers,omitempty"`
}

// sendJoinRequests sends in the background, skipping nodes that had a recent one. The caller holds the
// lock.
func (n *Node) sendJoinRequests(shard string, addrs, peers []string) {
	for _, addr := range addrs {
		if n.pendingJoins[addr] != nil {
			continue
		}
		i := &joinRequest{n.m, shard, addr, peers}
		n.pendingJoins[addr] = i
		n.running.Go(func() {
			defer n.withLock(func() { delete(n.pendingJoins, addr) })
			text, _ := json.Marshal(i) // It has only numbers and strings.
			if _, err := n.callNode(n.ctx, addr, "JOIN", string(text)); err != nil && n.ctx.Err() == nil {
				n.log.Warn("A node has not joined its shard", "address", addr, "reason", err)
			}
			wake.Sleep(n.ctx, time.Duration(4+len(i.Metadata.Shards)/8)*n.timeout())
		})
	}
}

func (n *Node) handleJoin(c *engine.Call) error {
	i := new(joinRequest)
	if err := json.Unmarshal(c.Args[2], i); err != nil || i.Metadata == nil || i.Metadata.validate() != nil || i.Metadata.Shard(i.Shard) == nil {
		return command.Error("ERR The join request is malformed")
	}
	return n.Group.RunAsync(c, func(context.Context) error { return n.acceptJoin(i) })
}

// acceptJoin persists a join request before anything acts on it.
func (n *Node) acceptJoin(i *joinRequest) error {
	n.saveMu.Lock()
	defer n.saveMu.Unlock()
	defer n.Notify()
	var file storedNode
	n.withLock(func() { file = storedNode{Format: fileFormat, identity: n.identity, Metadata: n.m} })
	switch {
	case file.Metadata != nil && file.Metadata.Cluster != i.Metadata.Cluster:
		return errors.New(i.Addr + " belongs to another cluster")
	case file.Metadata != nil && file.Shard != i.Shard:
		return errors.New(i.Addr + " is a member of another shard")
	case file.Metadata != nil:
		n.withLock(func() { n.mergeMetadata(i.Metadata, nil) })
		return nil
	case n.Group.Status().HasData:
		return errors.New(i.Addr + " holds data")
	}
	file.Metadata, file.Shard, file.Addr, file.Peers, file.BootstrapEpoch = i.Metadata, i.Shard, i.Addr, i.Peers, i.Metadata.Shard(i.Shard).BootstrapEpoch
	if err := n.write(&file); err != nil {
		return err
	}
	n.log.Info("Joined a cluster", "cluster", i.Metadata.Cluster, "shard", i.Shard)
	n.withLock(func() { n.identity, n.m = file.identity, file.Metadata; n.view.Store(n.buildView()) })
	n.Group.NotifyAssignmentChanged()
	return nil
}
