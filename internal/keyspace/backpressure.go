package keyspace

// Dropped values are freed in the background, and a snapshot keeps blocks that
// their keys have dropped. Neither may fall behind without bound, also where no
// background work runs: inside a script, or during a replay. So a command that
// takes memory while some is waiting to be released does a multiple of that work
// itself. Its latency stays proportional to its own size, and a backlog of n bytes
// is gone before memory has grown by n divided by that multiple.

const (
	// pacingInterval is the growth, in bytes, that triggers one round of that work.
	pacingInterval = 64 << 10
	// freeRatio is the bytes of garbage freed for each byte of growth.
	freeRatio = 4
	// snapshotRatio is the bytes that a snapshot advances for each byte of growth.
	snapshotRatio = 8
	// retainedAllowance is the memory that a snapshot may retain before writers advance it.
	retainedAllowance = 8 << 20
)

// pacer is the state of ApplyBackpressure.
type pacer struct {
	// baseline is the arena's used and retained bytes at the last round.
	baseline int
	// advanceSnapshot is nil unless a snapshot is running.
	advanceSnapshot func(byteCount int)
}

// SetSnapshot registers the running snapshot, or with nil ends that. advance must
// capture about byteCount more bytes.
func (ks *Keyspace) SetSnapshot(advance func(byteCount int)) { ks.pacer.advanceSnapshot = advance }

// HasBacklog reports whether ApplyBackpressure may have work to do.
func (ks *Keyspace) HasBacklog() bool { return len(ks.garbage) > 0 || ks.pacer.advanceSnapshot != nil }

func (ks *Keyspace) allocatedBytes() int { return ks.arena.Used() + ks.arena.Retained() }

// BeginBatch precedes a batch of commands, which does the work for its own growth and
// for the growth that earlier batches have left.
func (ks *Keyspace) BeginBatch() {
	if allocated := ks.allocatedBytes(); !ks.HasBacklog() || allocated < ks.pacer.baseline {
		ks.pacer.baseline = allocated
	}
}

// ApplyBackpressure follows a command while HasBacklog.
func (ks *Keyspace) ApplyBackpressure() {
	p, allocated := &ks.pacer, ks.allocatedBytes()
	growth := allocated - p.baseline
	if growth < pacingInterval {
		return
	}
	for target := ks.arena.Used() - freeRatio*growth; ks.arena.Used() > target && ks.FreeStep(); {
	}
	if p.advanceSnapshot != nil && (ks.arena.Retained() > retainedAllowance || ks.snapshotHoldsTables()) {
		p.advanceSnapshot(snapshotRatio * growth)
	}
	p.baseline = ks.allocatedBytes()
}

// snapshotHoldsTables reports whether flushed keys stay, and count as used, until a
// snapshot has walked them.
func (ks *Keyspace) snapshotHoldsTables() bool {
	return ks.capture != nil && ks.capture.retiredKeys > 0
}

// ReclaimStep works towards releasing memory that counts as used and belongs to no
// key, and reports false if there is none.
func (ks *Keyspace) ReclaimStep() bool {
	switch {
	case len(ks.garbage) > 0:
		ks.FreeStep()
	case ks.snapshotHoldsTables() && ks.pacer.advanceSnapshot != nil:
		ks.pacer.advanceSnapshot(1)
	default:
		return false
	}
	return true
}
