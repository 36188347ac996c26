package stream

import (
	"cmp"
	"slices"

	"github.com/redstart-db/redstart/internal/storage/rdb"
	"github.com/redstart-db/redstart/internal/value"
)

const (
	// pendingPerFragment keeps a part of a pending list to about value.FragmentSize.
	pendingPerFragment = 1024
	entriesPerNode     = 100
)

type splitter struct {
	w value.FragmentWriter
	// nodes holds the nodeCount encoded nodes of the next fragment.
	nodes     *value.Encoder
	nodeCount uint64
}

// split splits the entries, and then the groups and the producers. The counters of
// each fragment are those of the stream so far, except for its length.
func split(r *rdb.Reader, w value.FragmentWriter) error {
	s := &splitter{w: w, nodes: w.Scratch()}
	b := nodeBuffers.Get().(*nodeBuffer)
	var partial rdb.StreamState
	node, size := &b.node, 0
	endNode := func() {
		size = 0
		if node.Len() > 0 {
			s.nodes.Node(node)
			s.nodeCount++
		}
	}
	state, err := r.Stream(func(id rdb.StreamID, fields [][]byte) error {
		node.Add(id, fields)
		partial.Length, partial.EntriesAdded, partial.LastID = partial.Length+1, partial.EntriesAdded+1, id
		for _, field := range fields {
			size += len(field)
		}
		if node.Len() >= entriesPerNode || size >= value.FragmentSize {
			endNode()
		}
		if len(s.nodes.Buf) < value.FragmentSize {
			return nil
		}
		return s.writeFragment(&partial, nil, nil)
	})
	if err != nil {
		return err
	}
	endNode()
	nodeBuffers.Put(b) // After an error its node may not be empty.
	state.Length = partial.Length
	err = s.writeFragment(&state, nil, nil)
	for i := range state.Groups {
		err = cmp.Or(err, s.splitGroup(&state, &state.Groups[i]))
	}
	if d := state.Idempotency; d != nil {
		err = cmp.Or(err, s.writeFragment(&state, nil, withProducers(d, nil)))
		for i := 0; i < len(d.Producers) && err == nil; i++ {
			err = s.writeFragment(&state, nil, withProducers(d, d.Producers[i:i+1]))
		}
	}
	return err
}

func withProducers(d *rdb.Idempotency, producers []rdb.Producer) *rdb.Idempotency {
	some := *d
	some.Producers = producers
	return &some
}

// splitGroup splits a group into parts that each have one consumer, or released entries.
func (s *splitter) splitGroup(state *rdb.StreamState, g *rdb.Group) error {
	owned, released := make([][]rdb.Pending, len(g.Consumers)), map[rdb.StreamID]rdb.Pending{}
	for _, p := range g.Pending {
		if p.Consumer == rdb.None {
			released[p.ID] = p
		} else {
			owned[p.Consumer] = append(owned[p.Consumer], p)
		}
	}
	anyIndex := rdb.Group{Name: g.Name, LastID: g.LastID, EntriesRead: g.EntriesRead}
	err := s.writeFragment(state, &anyIndex, nil)
	for i, rest := range owned {
		for first := true; err == nil && (first || len(rest) > 0); first = false {
			n := min(len(rest), pendingPerFragment)
			anyIndex.Consumers, anyIndex.Pending, rest = g.Consumers[i:i+1], rest[:n], rest[n:]
			err = s.writeFragment(state, &anyIndex, nil)
		}
	}
	for ids := range slices.Chunk(g.Released, pendingPerFragment) {
		anyIndex.Consumers, anyIndex.Pending, anyIndex.Released = nil, nil, ids
		for _, id := range slices.SortedFunc(slices.Values(ids), rdb.StreamID.Compare) {
			anyIndex.Pending = append(anyIndex.Pending, released[id])
		}
		err = cmp.Or(err, s.writeFragment(state, &anyIndex, withProducers(state.Idempotency, nil)))
	}
	return err
}

// writeFragment writes a fragment with the state.Length entries in s.nodes.
func (s *splitter) writeFragment(state *rdb.StreamState, g *rdb.Group, d *rdb.Idempotency) error {
	e := s.w.BeginFragment()
	if d == nil {
		e.Begin(rdb.StreamLayout)
	} else {
		e.Begin(rdb.ExtendedStreamLayout)
	}
	e.Len(s.nodeCount)
	e.Buf = append(e.Buf, s.nodes.Buf...)
	s.nodes.Buf, s.nodeCount = s.nodes.Buf[:0], 0
	e.StreamCounters(state)
	state.Length = 0
	if g == nil {
		e.Len(0)
	} else {
		e.Len(1)
		encodeGroupPart(e, g, d != nil)
	}
	if d != nil {
		e.Idempotency(d)
	}
	return s.w.EndFragment()
}

func encodeGroupPart(e *value.Encoder, g *rdb.Group, extended bool) {
	e.Group(g.Name, g.LastID, g.EntriesRead)
	e.Len(uint64(len(g.Pending)))
	for _, p := range g.Pending {
		e.Pending(p.ID, p.DeliveredAt, p.Deliveries)
	}
	e.Len(uint64(len(g.Consumers)))
	for _, owner := range g.Consumers {
		e.Consumer(owner)
		e.Len(uint64(len(g.Pending)))
		for _, p := range g.Pending {
			e.PendingID(p.ID)
		}
	}
	if extended {
		e.Len(uint64(len(g.Released)))
		for _, id := range g.Released {
			e.PendingID(id)
		}
	}
}
