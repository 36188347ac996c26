// Package routing tells, in cluster mode, which hash slot a request addresses and
// whether this shard serves it.
package routing

import (
	"github.com/redstart-db/redstart/internal/cluster/slot"
	"github.com/redstart-db/redstart/internal/engine/command"
)

// RequestSlot is where a request's keys are: NoSlot, CrossSlot, or one more than their slot.
type RequestSlot uint16

const (
	// NoSlot is for a request without keys, and for all outside cluster mode.
	NoSlot RequestSlot = 0
	// CrossSlot is for keys in several slots.
	CrossSlot RequestSlot = slot.Count + 1
)

// InSlot returns the RequestSlot of keys that are all in slot n.
func InSlot(n int) RequestSlot { return RequestSlot(n + 1) }

// IsSingle reports whether s is neither NoSlot nor CrossSlot.
func (s RequestSlot) IsSingle() bool { return s-1 < slot.Count }

// Number returns the slot, if IsSingle.
func (s RequestSlot) Number() int { return int(s - 1) }

// Union returns the RequestSlot of both sets of keys together.
func (s RequestSlot) Union(other RequestSlot) RequestSlot {
	if s == NoSlot || other == NoSlot || s == other {
		return max(s, other)
	}
	return CrossSlot
}

// FindSlot returns the RequestSlot of the keys that precede any malformed argument.
func FindSlot[C any](c *command.Command[C], args [][]byte) (s RequestSlot) {
	switch c.Layout {
	case command.NoKeys:
	case command.SingleKey, command.FixedKeys:
		for i := range c.Keys {
			first, last, ok := c.Keys[i].Locate(args)
			for ; ok && first <= last; first += c.Keys[i].Step {
				s = s.Union(InSlot(slot.Of(args[first])))
			}
		}
	case command.KeysByOption:
		keys, _ := c.KeysIn(args, nil)
		for _, key := range keys {
			s = s.Union(InSlot(slot.Of(args[key.Index])))
		}
	}
	return s
}
