package clusterctl

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"slices"
	"strings"
	"text/tabwriter"

	"github.com/redstart-db/redstart/internal/cluster/metadata"
	"github.com/redstart-db/redstart/internal/cluster/slot"
	"github.com/redstart-db/redstart/internal/network/respclient"
	"github.com/redstart-db/redstart/internal/replication/group"
)

// Show prints the cluster that a node is in, or else its group. It fails if some
// keys have no primary.
func (o *Operator) Show(ctx context.Context, out io.Writer, node string, asJSON bool) error {
	show := func(status any, text string) (err error) {
		if asJSON {
			return json.NewEncoder(out).Encode(status)
		}
		_, err = fmt.Fprintln(out, text)
		return err
	}
	s, err := o.Status(ctx, node)
	if errors.Is(err, ErrNoCluster) || respclient.IsReplyError(err, "NOPERM", "LOADING") {
		g, err := o.GroupStatus(ctx, node)
		if err == nil {
			err = show(g, describeGroup(g))
		}
		if err == nil && g.Primary() == nil {
			return fmt.Errorf("%s knows of no primary; an election needs %d voters", node, g.Majority)
		}
		return err
	} else if err != nil {
		return err
	} else if s.Metadata == nil {
		return notJoined(node)
	}
	err = show(s, Describe(s))
	for i, shard := range s.Shards {
		if shard.Down {
			err = errors.Join(err, fmt.Errorf("%s knows of no primary of shard %.8s", node, s.Metadata.Shards[i].ID))
		}
	}
	return err
}

// formatTable aligns the columns that write separates with tabs.
func formatTable(write func(io.Writer)) string {
	var text strings.Builder
	w := tabwriter.NewWriter(&text, 0, 0, 2, ' ', 0)
	write(w)
	_ = w.Flush() // writes to a Builder cannot fail
	return strings.TrimSuffix(text.String(), "\n")
}

func describeGroup(s group.Status) string {
	newest := slices.MaxFunc(s.Members, func(a, b group.Member) int { return cmp.Compare(a.Applied, b.Applied) }).Applied
	return formatTable(func(w io.Writer) {
		fmt.Fprintf(w, "Group %s, term %d\nADDRESS\tROLE\tENTRY\tBEHIND\tID\tPROBLEM\n", s.Name, s.Term)
		for _, m := range s.Members {
			fmt.Fprintf(w, "%s\t%s\t%d\t%d\t%d\t%s\n", m.Addr, m.Role, m.Applied, newest-m.Applied, m.ID, m.Problem)
		}
	})
}

// Describe returns a cluster's shards, members and migrations as tables.
func Describe(s *metadata.Status) string {
	return formatTable(func(w io.Writer) {
		leader := "is led by " + s.MetadataLeader
		if s.MetadataLeader == "" {
			leader = "has no leader, so it cannot change"
		}
		fmt.Fprintf(w, "Cluster %.8s; the metadata, at version %d, %s\n", s.Metadata.Cluster, s.Metadata.Version, leader)
		fmt.Fprintln(w, "SHARD\tADDRESS\tROLE\tSTATE\tSLOTS\tRANGES")
		for i := range s.Metadata.Shards {
			describeShard(w, s, i)
		}
		if len(s.Metadata.Migrations) > 0 {
			fmt.Fprintln(w, "\nFROM\tTO\tSLOTS\tSTEP\tKEYS")
		}
		for _, m := range s.Metadata.Migrations {
			p := s.ProgressOf(m)
			fmt.Fprintf(w, "%.8s\t%.8s\t%d\t%s\t%d of %d\n", m.From, m.To, metadata.CountSlots(m.Slots), cmp.Or(p.Phase, "waiting"), p.Keys, p.Total)
		}
		if s.Metadata.Failure != "" {
			fmt.Fprintf(w, "A migration was aborted: %q\n", s.Metadata.Failure)
		}
		for _, shard := range s.Shards {
			if shard.Problem != "" {
				fmt.Fprintf(w, "Shard %.8s: %q\n", shard.Shard, shard.Problem)
			}
		}
	})
}

func describeShard(w io.Writer, s *metadata.Status, i int) {
	members, slots := s.MembersOf(i), slot.SetOf(s.Shards[i].Slots)
	fmt.Fprintf(w, "%.8s\t%s\t%s\t%s\t%d\t%s\n", s.Metadata.Shards[i].ID, members[0].Addr, members[0].Role, s.StateOf(i), slots.Len(), slots)
	for _, m := range members[1:] {
		fmt.Fprintf(w, "\t%s\t%s\t\t\t\n", m.Addr, m.Role)
	}
}
