package metadata

// Planning the change for a Request. Parts that are already done are omitted, so requests are idempotent.

import (
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/redstart-db/redstart/internal/cluster/slot"
	"github.com/redstart-db/redstart/internal/config"
	"github.com/redstart-db/redstart/internal/replication/replstate"
)

const (
	idLength = 40
	// maxRanges bounds the ranges of one migration. The pause to drop slots grows with their
	// fragmentation.
	maxRanges = 32
)

func isID(s string) bool { return len(s) == idLength && strings.Trim(s, "0123456789abcdef") == "" }

// checkShards rejects address lists that cannot be shards.
func checkShards(shards [][]string) error {
	if len(shards) > MaxShards {
		return errTooManyShards
	}
	seen := map[string]bool{}
	for _, nodes := range shards {
		if n := len(nodes); n != 1 && n != 3 && n != 5 {
			return fmt.Errorf("a shard begins with 1, 3 or 5 nodes, not %d", n)
		}
		for _, addr := range nodes {
			if err := config.CheckAddress(addr); err != nil {
				return err
			} else if seen[addr] {
				return errors.New(addr + " is listed twice")
			}
			seen[addr] = true
		}
	}
	return nil
}

var errTooManyShards = fmt.Errorf("a cluster has at most %d shards", MaxShards)

func sameNodes(a, b []string) bool {
	return len(a) == len(b) && !slices.ContainsFunc(a, func(addr string) bool { return !slices.Contains(b, addr) })
}

// newShards returns those of the lists that are not shards yet.
func (m *Metadata) newShards(lists [][]string) (shards []Shard, err error) {
	if err := checkShards(lists); err != nil {
		return nil, err
	}
	for _, nodes := range lists {
		if s := m.ShardAt(nodes[0]); s != nil && sameNodes(s.Nodes, nodes) {
			continue
		}
		for _, addr := range nodes {
			if s := m.ShardAt(addr); s != nil {
				return nil, fmt.Errorf("%s is in the shard of %s", addr, strings.Join(s.Nodes, ", "))
			}
		}
		shards = append(shards, Shard{ID: replstate.NewID(), Nodes: nodes})
	}
	if len(m.Shards)+len(shards) > MaxShards {
		return nil, errTooManyShards
	}
	return shards, nil
}

// findShard returns the shard with name as its ID or as a member's address.
func (m *Metadata) findShard(name string) (*Shard, error) {
	if s := m.Shard(name); s != nil {
		return s, nil
	} else if s = m.ShardAt(name); s != nil {
		return s, nil
	}
	return nil, fmt.Errorf("%q is neither a shard nor a node of this cluster", name)
}

// plan returns the change for a request other than Create.
func (m *Metadata) plan(r *Request) (c *change, err error) {
	c = &change{Version: m.Version + 1, Cancel: r.Cancel && (len(m.Migrations) > 0 || find(m.Shards, func(s *Shard) bool { return s.Leaving }) != nil)}
	if c.Add, err = m.newShards(r.Add); err != nil {
		return nil, err
	}
	if r.Rebootstrap != nil {
		if len(r.Add)+len(r.Migrations)+len(r.Remove) > 0 {
			return nil, errors.New("refound cannot be combined with another change of shards or slots")
		} else if c.Rebootstrap, err = m.planRebootstrap(r.Rebootstrap); err != nil {
			return nil, err
		}
	}
	// Migrations and removals are validated with the new shards included.
	if m, err = m.apply(c); err != nil {
		return nil, err
	}
	if c.Migrations, err = m.planMigrations(r.Migrations); err != nil {
		return nil, err
	}
	c.Leave, err = m.planRemovals(r.Remove, slices.Concat(m.Migrations, c.Migrations))
	return c, err
}

func (m *Metadata) planRebootstrap(r *RebootstrapRequest) (*RebootstrapRequest, error) {
	s, err := m.findShard(r.Shard)
	if err != nil {
		return nil, err
	} else if err := checkShards([][]string{r.Nodes}); err != nil {
		return nil, err
	} else if !s.Ready && sameNodes(s.Nodes, r.Nodes) {
		return nil, nil
	}
	for _, addr := range r.Nodes {
		if other := m.ShardAt(addr); other != nil && other != s {
			return nil, fmt.Errorf("%s is in another shard", addr)
		}
	}
	return &RebootstrapRequest{Shard: s.ID, Nodes: r.Nodes}, nil
}

func (m *Metadata) planMigrations(requested []Migration) (migrations []Migration, err error) {
	var migrating slot.Set
	planned := map[string]slot.Set{} // the slots that each shard has or will receive
	for _, s := range m.Shards {
		planned[s.ID] = slot.SetOf(m.SlotsOf(s.ID))
	}
	queue := func(migration Migration) {
		set := slot.SetOf(migration.Slots)
		migrating, planned[migration.From] = migrating.Union(set), planned[migration.From].Minus(set)
		if !migration.Cancel {
			planned[migration.To] = planned[migration.To].Union(set)
		}
	}
	for _, migration := range m.Migrations {
		queue(migration)
	}
	for _, migration := range requested {
		to, err := m.findShard(migration.To)
		if err != nil {
			return nil, err
		} else if err := checkRanges(migration.Slots); err != nil {
			return nil, err
		}
		set := slot.SetOf(migration.Slots).Minus(planned[to.ID])
		if set.Empty() {
			continue
		}
		from, err := m.findShard(migration.From)
		switch {
		case err != nil:
			return nil, err
		case to.Leaving:
			return nil, fmt.Errorf("the shard of %s is being removed", migration.To)
		case !set.Intersect(migrating).Empty():
			return nil, fmt.Errorf("slots %.200s are in another migration", set.Intersect(migrating))
		case !set.Minus(planned[from.ID]).Empty():
			return nil, fmt.Errorf("slots %.200s do not belong to %s", set.Minus(planned[from.ID]), migration.From)
		}
		for ranges := range slices.Chunk(set.Ranges(), maxRanges) {
			migrations = append(migrations, Migration{From: from.ID, To: to.ID, Slots: ranges})
			queue(migrations[len(migrations)-1])
		}
	}
	return migrations, nil
}

func (m *Metadata) planRemovals(names []string, migrations []Migration) (ids []string, err error) {
	for _, name := range names {
		s, err := m.findShard(name)
		if _, removedErr := (&Metadata{Shards: m.Removed}).findShard(name); err != nil && removedErr == nil || err == nil && s.Leaving {
			continue
		} else if err != nil {
			return nil, err
		}
		kept := slot.SetOf(m.SlotsOf(s.ID))
		for _, migration := range migrations {
			if migration.To == s.ID {
				return nil, fmt.Errorf("slots are migrating to %s", name)
			} else if !migration.Cancel {
				kept = kept.Minus(slot.SetOf(migration.Slots))
			}
		}
		if !kept.Empty() {
			return nil, fmt.Errorf("%s would still have slots %.200s", name, kept)
		}
		ids = append(ids, s.ID)
	}
	return ids, nil
}
