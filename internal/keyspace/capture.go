package keyspace

import (
	"github.com/redstart-db/redstart/internal/cluster/slot"
	"github.com/redstart-db/redstart/internal/storage/arena"
)

// Capture visits every key as it was when the capture started, while writes continue.
//
// Each record carries a mark, and between captures all carry their partition's.
// The start flips the partitions', which makes every record uncaptured. The walk,
// or else the first change to a record, captures it and gives it the new mark,
// which new records get too. A table that is flushed meanwhile stays until it
// has been walked, and one that is swapped remembers its database index at the start.
type Capture struct {
	ks         *Keyspace
	visit      func(db int, k *Key)
	slots      *slot.Set // nil for all keys
	partitions []*partition
	cursor     uint64
	key        Key
	// retiredKeys counts the keys of the partitions that were flushed, and stay only for the walk.
	retiredKeys int
}

// StartCapture starts a capture. visit gets each key that exists now, expired or
// not, exactly once and in no order, for reading during the call. If the value
// is an Object, visit must copy it or freeze it. No other capture may be running,
// and this one must be stepped to its end even if its result is not needed.
func (ks *Keyspace) StartCapture(visit func(db int, k *Key)) *Capture {
	return ks.startCapture(nil, visit)
}

// StartSlotCapture is StartCapture for the keys of some slots, in cluster mode. It
// walks only the tables that have any.
func (ks *Keyspace) StartSlotCapture(slots slot.Set, visit func(db int, k *Key)) *Capture {
	return ks.startCapture(&slots, visit)
}

func (ks *Keyspace) startCapture(slots *slot.Set, visit func(db int, k *Key)) *Capture {
	if ks.capture != nil {
		panic("keyspace: a capture is already running")
	}
	ks.capture = &Capture{ks: ks, visit: visit, slots: slots}
	for i := range ks.dbs {
		for p := range ks.dbs[i].all {
			if slots == nil || ks.dbs[i].countKeysInSlots(p, slots) > 0 {
				p.mark, p.uncaptured, p.capturedDB = p.mark^flagMark, true, i
				ks.capture.partitions = append(ks.capture.partitions, p)
			}
		}
	}
	return ks.capture
}

// captureBeforeChange captures an existing key that is about to change, if need be.
func (k *Key) captureBeforeChange() {
	if k.meta[0]&flagMark != k.partition.mark {
		k.db.ks.capture.captureKey(k)
	}
}

func (c *Capture) captureKey(k *Key) {
	k.meta[0] ^= flagMark
	if c.slots == nil || c.slots.Has(slot.Of(k.Name)) {
		c.visit(k.partition.capturedDB, k)
	}
}

// MaxSmallObjectSize is the most memory that an Object may take for a capture to copy it
// at once. A larger one is to be frozen.
const MaxSmallObjectSize = 16 << 10

// Step captures up to a few hundred keys, stopping early once the values to
// copy pass budget bytes, and reports whether the capture is over.
func (c *Capture) Step(budget int) (done bool) {
	ks := c.ks
	if ks.capture != c {
		return true
	}
	if len(c.partitions) > 0 {
		c.walk(c.partitions[0], budget)
	}
	if len(c.partitions) == 0 {
		ks.capture = nil
	}
	return len(c.partitions) == 0
}

func (c *Capture) walk(p *partition, budget int) {
	db := &c.ks.dbs[p.capturedDB]
	next := p.ScanSegment(c.cursor, func(ref arena.Ref) bool {
		db.view(&c.key, p, ref)
		if c.key.meta[0]&flagMark != p.mark {
			budget -= len(c.key.value)
			if object := c.key.Object(); object != nil {
				budget -= min(object.Memory(), MaxSmallObjectSize)
			}
			c.captureKey(&c.key)
		}
		return budget >= 0
	})
	if budget < 0 {
		return // the marks let the next step pass over the same range
	}
	c.cursor = next
	if next != 0 {
		return
	}
	p.uncaptured, c.partitions = false, c.partitions[1:]
	if p.retired {
		c.retiredKeys -= p.Len()
		c.ks.retire(p)
	}
}
