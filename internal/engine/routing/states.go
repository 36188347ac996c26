package routing

import "github.com/redstart-db/redstart/internal/cluster/slot"

// State is what a shard may do with a slot.
type State uint8

const (
	// Elsewhere is a slot of another shard, or of none. Every slot starts so.
	// Requests are redirected, and any keys are hidden.
	Elsewhere State = iota
	// Served is a slot that the shard owns.
	Served
	// Frozen is a slot that may be about to leave. Nothing in it changes, and
	// requests wait, even reads, since another shard may already own it.
	Frozen
	// Importing is like Elsewhere, but FLUSHALL spares its keys.
	Importing

	stateCount
)

// States holds the state of every slot. Set must first give each one.
type States struct{ slots [stateCount]slot.Set }

// Set gives slots a state.
func (s *States) Set(slots slot.Set, state State) {
	for i := range s.slots {
		s.slots[i] = s.slots[i].Minus(slots)
	}
	s.slots[state] = s.slots[state].Union(slots)
}

// Slots returns the slots that are in a state.
func (s *States) Slots(state State) slot.Set { return s.slots[state] }

// Owned returns the slots that are served or frozen.
func (s *States) Owned() slot.Set { return s.slots[Served].Union(s.slots[Frozen]) }

// StateOf returns the state of slot n.
func (s *States) StateOf(n int) (state State) {
	for !s.slots[state].Has(n) {
		state++
	}
	return state
}

// Owns reports whether slot n is served or frozen.
func (s *States) Owns(n int) bool { return s.slots[Served].Has(n) || s.slots[Frozen].Has(n) }

// Serves reports whether a request's keys are all in one slot that is served.
func (s *States) Serves(r RequestSlot) bool { return r.IsSingle() && s.slots[Served].Has(r.Number()) }
