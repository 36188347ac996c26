package migration

// Ownership changes only through a record in the journal. A primary runs a record through an Applier, as
// followers and recovery do:
//
//	SHARD SLOTS 1 <slots> <state> <epoch> <shard>
//	SHARD KEYS 1 <piece>
//
// The 1 is the format. The journal and the snapshot supply the checksums.

import (
	"cmp"
	"encoding/json"
	"fmt"
	"slices"
	"strconv"

	"github.com/redstart-db/redstart/internal/cluster/slot"
	"github.com/redstart-db/redstart/internal/engine"
	"github.com/redstart-db/redstart/internal/engine/command"
	"github.com/redstart-db/redstart/internal/engine/routing"
	"github.com/redstart-db/redstart/internal/network/resp"
	"github.com/redstart-db/redstart/internal/storage/rdb"
	"github.com/redstart-db/redstart/internal/storage/snapshot"
)

// format is the version of the records, of the snapshot's field, and of the link.
const format = "1"

// State is a slot's state in one shard.
type State string

// The states.
const (
	Absent    State = "absent"
	Serving   State = "serving"
	Frozen    State = "frozen"    // the target may already own it
	Importing State = "importing" // its keys are arriving
)

var routingStates = map[State]routing.State{
	Absent: routing.Elsewhere, Serving: routing.Served, Frozen: routing.Frozen, Importing: routing.Importing,
}

// Span is a range of slots with the same ownership.
type Span struct {
	First, Last int
	State       State
	// Epoch is that of the last migration or assignment decided in this shard.
	Epoch uint64
	// To is the shard that the slots were exported to at Epoch, if any.
	To string
	// MigrationEpoch identifies the migration for which they are Frozen or Importing.
	MigrationEpoch uint64
}

// ownership is a Span without its range, as it is stored.
type ownership struct {
	State          State  `json:"state"`
	Epoch          uint64 `json:"epoch"`
	To             string `json:"to,omitempty"`
	MigrationEpoch uint64 `json:"move,omitempty"`
}

// applyRecord returns h after a record. An epoch of zero decides nothing: it ends one attempt, and the
// migration may be retried.
func (h ownership) applyRecord(state State, epoch uint64, to string) ownership {
	h.State, h.MigrationEpoch = state, 0
	switch {
	case state == Frozen || state == Importing:
		h.MigrationEpoch = epoch
	case epoch != 0:
		h.Epoch, h.To = epoch, to
	}
	return h
}

type slotGroup struct {
	Slots slot.Set `json:"slots"`
	ownership
}

// ownershipTable has every slot in exactly one group, and no two groups with equal ownership.
type ownershipTable []slotGroup

func newOwnershipTable() ownershipTable {
	return ownershipTable{{slot.Every(), ownership{State: Absent}}}
}

// filter returns those of slots whose ownership passes test.
func (hs ownershipTable) filter(slots slot.Set, test func(ownership) bool) (found slot.Set) {
	for i := range hs {
		if test(hs[i].ownership) {
			found = found.Union(hs[i].Slots)
		}
	}
	return found.Intersect(slots)
}

func (hs ownershipTable) all(slots slot.Set, test func(ownership) bool) bool {
	return hs.filter(slots, test) == slots
}

func (hs ownershipTable) with(slots slot.Set, h ownership) ownershipTable {
	if slots.Empty() {
		return hs
	}
	for i := range hs {
		if hs[i].ownership == h {
			hs[i].Slots = hs[i].Slots.Union(slots)
			return hs
		}
	}
	return append(hs, slotGroup{slots, h})
}

func (hs ownershipTable) update(slots slot.Set, change func(ownership) ownership) (next ownershipTable) {
	for _, p := range hs {
		next = next.with(p.Slots.Minus(slots), p.ownership).with(p.Slots.Intersect(slots), change(p.ownership))
	}
	return next
}

// Spans returns every slot's state, in order, for reading only. It needs no lock.
func (s *Shard) Spans() []Span {
	if spans := s.spans.Load(); spans != nil {
		return *spans
	}
	return []Span{{Last: slot.Count - 1, State: Absent}}
}

// install replaces the table. Only changedSlots differ from the previous one.
func (s *Shard) install(next ownershipTable, changedSlots slot.Set) {
	var spans []Span
	for _, p := range next {
		for _, r := range p.Slots.Ranges() {
			spans = append(spans, Span{r.First, r.Last, p.State, p.Epoch, p.To, p.MigrationEpoch})
		}
	}
	slices.SortFunc(spans, func(a, b Span) int { return cmp.Compare(a.First, b.First) })
	s.table = next
	s.spans.Store(&spans)
	if s.OnChange != nil {
		s.OnChange()
	}
	s.route(changedSlots)
}

// route sets the engine's routing state of slots from the table.
func (s *Shard) route(slots slot.Set) {
	for _, p := range s.table {
		if groupSlots := p.Slots.Intersect(slots); !groupSlots.Empty() {
			s.Engine.Router.SetSlots(groupSlots, routingStates[p.State])
		}
	}
}

// snapshotState is the Shard as its store saves and loads it.
type snapshotState Shard

type storedTable struct {
	Format string         `json:"format"`
	Parts  ownershipTable `json:"parts"`
}

func (o *snapshotState) Marshal() string {
	text, _ := json.Marshal(storedTable{format, o.table}) // No field can fail.
	return string(text)
}

func (o *snapshotState) Unmarshal(text string) error {
	next := newOwnershipTable()
	if text != "" {
		var from storedTable
		if err := json.Unmarshal([]byte(text), &from); err != nil {
			return fmt.Errorf("the shard's slots are malformed: %w", err)
		} else if from.Format != format {
			return errFormat(from.Format)
		}
		for _, p := range from.Parts {
			if _, known := routingStates[p.State]; !known {
				return fmt.Errorf("slots %s are in the unknown state %q", p.Slots, p.State)
			}
			next = next.update(p.Slots, func(ownership) ownership { return p.ownership })
		}
	}
	(*Shard)(o).install(next, slot.Every())
	return nil
}

func errFormat(found string) error {
	return fmt.Errorf("format %.20q of a shard's slots is %w, which reads format %s", found, rdb.ErrUnsupported, format)
}

// Commands returns SHARD and its subcommands, none of which is for clients.
func (s *Shard) Commands() []engine.Command {
	const record = command.Admin | command.NoScript | command.NoMulti | command.SkipMonitor | command.SkipSlowlog
	commands := []engine.Command{
		{Name: "shard", Arity: -2, Summary: "Migrates slots between the shards of a cluster."},
		{Name: "shard|link", Arity: 6, Flags: record, Run: linkProtocol.Handler(s.routeLink), Summary: "Is sent by a shard that exports slots to this one."},
		{Name: "shard|slots", Arity: 7, Flags: record, Run: fromJournal(s.applySlots), Summary: "Records what the shard does with some slots."},
		{Name: "shard|keys", Arity: 4, Flags: record, Run: fromJournal(applyKeys), Summary: "Records keys that have arrived from another shard."},
	}
	for i := range commands {
		commands[i].Group, commands[i].Since = "cluster", "8.8.0"
	}
	return commands
}

func fromJournal(apply func(*engine.Call) error) func(*engine.Call) error {
	return func(c *engine.Call) error {
		if !c.FromJournal() {
			return command.Error("ERR This is a record of the shard's journal, and not a command. Move slots with: redstart cluster rebalance")
		} else if !c.Is(2, format) {
			return errFormat(string(c.Args[2]))
		}
		return apply(c)
	}
}

// record journals and applies a change of state, with the lock, on a primary.
func (s *Shard) record(slots slot.Set, state State, epoch uint64, to string) error {
	if slots.Empty() {
		return nil
	}
	return s.applier.Entry(resp.AppendCommand(nil, "SHARD", "SLOTS", format, slots.String(), string(state), strconv.FormatUint(epoch, 10), to))
}

func (s *Shard) applySlots(c *engine.Call) error {
	slots, err := slot.Parse(string(c.Args[3]))
	state, to := State(c.Args[4]), string(c.Args[6])
	epoch, epochErr := strconv.ParseUint(string(c.Args[5]), 10, 64)
	if _, known := routingStates[state]; !known || err != nil || epochErr != nil {
		return command.ErrSyntax
	}
	commitsImport := state == Serving && s.table.all(slots, func(h ownership) bool { return h.State == Importing })
	s.install(s.table.update(slots, func(h ownership) ownership { return h.applyRecord(state, epoch, to) }), slots)
	if state == Absent || state == Importing {
		s.Engine.Router.DropSlots(slots)
	}
	if (commitsImport || state == Absent) && s.OnKeysReplaced != nil {
		s.OnKeysReplaced()
	}
	c.ChangedAll()
	return nil
}

func applyKeys(c *engine.Call) error { return snapshot.Merge(c.Engine.Keys, c.Args[3]) }
