package raft

// The applier is the only caller of the machine's Restore, Apply, BecomePrimary and BecomeFollower,
// so the machine is always in one of three states: a follower whose memory is a
// committed prefix of the log, the primary, or being restored.

import pb "go.etcd.io/raft/v3/raftpb"

func (n *Node) hasMachineWork() bool {
	c := n.core
	if n.leaderLog != nil {
		return n.leaderLog.leaderState.ended
	}
	return n.err != nil || n.applied < c.applicable && !c.installing() || c.canBecomePrimary(n.applied)
}

func (n *Node) runApplier() error {
	err := n.restore()
	for err == nil {
		err = n.nextMachineWork()()
	}
	return err
}

// nextMachineWork waits for work, and returns a function to run without the lock.
func (n *Node) nextMachineWork() func() error {
	n.mu.Lock()
	defer n.mu.Unlock()
	for !n.hasMachineWork() {
		n.applierCond.Wait()
	}
	switch entries, present := n.core.unapplied(n.applied); {
	case n.err != nil:
		return func() error { return ErrClosed }
	case n.leaderLog != nil:
		return n.becomeFollower
	case !present:
		return n.restore
	case len(entries) > 0:
		return func() error { return n.apply(entries) }
	}
	t := newLeaderLog(n, n.core.beginLeading())
	n.leaderLog = t
	return func() error { return n.Machine.BecomePrimary(t) }
}

func (n *Node) setApplied(index uint64) {
	n.mu.Lock()
	defer n.mu.Unlock()
	n.applied = index
}

func (n *Node) restore() error {
	n.setApplied(0)
	index, err := n.Machine.Restore()
	n.setApplied(index)
	return err
}

func (n *Node) apply(entries []*pb.Entry) error {
	if err := n.disk.fill(entries); err != nil {
		return n.ignoreIfCompacted(entries[0], err)
	}
	effects := make([][]byte, 0, len(entries))
	for _, e := range entries {
		if e.GetType() == pb.EntryNormal && len(e.GetData()) > 0 {
			effects = append(effects, e.GetData())
		}
	}
	last := entries[len(entries)-1].GetIndex()
	if err := n.Machine.Apply(effects, last); err != nil {
		return err
	}
	n.setApplied(last)
	return nil
}

// ignoreIfCompacted returns the error of reading a committed entry back, unless a
// snapshot has replaced the entry meanwhile.
func (n *Node) ignoreIfCompacted(e *pb.Entry, err error) error {
	n.mu.Lock()
	defer n.mu.Unlock()
	if e.GetIndex() <= n.core.log.compactedIndex {
		return nil
	}
	return err
}

func (n *Node) becomeFollower() error {
	t := n.leaderLog // Only this goroutine sets it.
	if err := n.Machine.BecomeFollower(t); err != nil {
		return err
	}
	n.mu.Lock()
	n.leaderLog, n.applied = nil, t.leaderState.position
	n.mu.Unlock()
	if t.HasUncommittedWrites() {
		return n.restore()
	}
	return nil
}
