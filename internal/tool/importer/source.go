package importer

import (
	"context"
	"errors"
	"fmt"
	"net"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/redstart-db/redstart/internal/cluster/slot"
	"github.com/redstart-db/redstart/internal/network/respclient"
	"github.com/redstart-db/redstart/internal/replication/psync"
)

// permanentError is an error that a retry cannot fix.
type permanentError struct{ error }

func isRetryable(err error) bool {
	return !errors.As(err, new(permanentError)) && respclient.IsRetryable(err)
}

// The shards' streams have no common order, so a key that leaves one and arrives in
// another could be deleted after it was written.
var errResharded = permanentError{errors.New("the source's slots are moving, or have moved; import once its resharding is over")}

// shard is a primary of the source with its replicas. A standalone source has one.
type shard struct {
	slots slot.Set
	// nodes are those that may be or become the primary, which comes first.
	nodes []string
}

// source is what the importer knows of the servers that it copies.
type source struct {
	*Options
	conns     map[string]*respclient.Client
	shards    []*shard
	ids       map[string]bool // of a cluster's nodes
	clustered bool
	preV7     bool // before Redis 7
	// keys is how many it had when last asked, of which persistent have no TTL.
	keys, persistent int64
}

func newSource(o *Options) *source {
	return &source{Options: o, conns: map[string]*respclient.Client{}, ids: map[string]bool{}}
}

func (s *source) conn(addr string) *respclient.Client {
	if s.conns[addr] == nil {
		s.conns[addr] = &respclient.Client{Addr: addr, Dial: s.DialSource, Timeout: 10 * time.Second}
	}
	return s.conns[addr]
}

func (s *source) close() {
	for _, c := range s.conns {
		c.Close()
	}
}

func (o *Options) db() int {
	if o.DB == nil {
		return 0
	}
	return *o.DB
}

// discover finds the shards, and rejects a source that cannot be followed.
func (s *source) discover(ctx context.Context) (err error) {
	seeds := []string{s.Source}
	for _, known := range s.shards {
		seeds = append(seeds, known.nodes...)
	}
	for _, seed := range seeds {
		if err = s.discoverFrom(ctx, seed); err == nil || !isRetryable(err) {
			break
		}
	}
	return err
}

func (s *source) discoverFrom(ctx context.Context, seed string) error {
	info, err := s.conn(seed).Fields(ctx, "INFO")
	if err != nil {
		return err
	}
	major, _, _ := strings.Cut(info["redis_version"], ".")
	s.clustered, s.preV7 = info["cluster_enabled"] == "1", parseNumber(major) < 7
	shards := []*shard{{slots: slot.Every(), nodes: listReplicationNodes(seed, info)}}
	switch {
	case info["group_name"] != "" || s.clustered && info["redstart_version"] != "":
		return permanentError{fmt.Errorf("%s is in a Redstart group or cluster, which cannot be a source", seed)}
	case info["role"] == "":
		return permanentError{fmt.Errorf("%s holds no data; for a sentinel, give the address of its primary", seed)}
	case s.db() < 0 || s.clustered && s.db() != 0:
		return permanentError{fmt.Errorf("%s has no database %d", seed, s.db())}
	case s.clustered:
		shards, err = s.shardsFrom(ctx, seed)
	case s.db() != 0:
		_, err = s.conn(seed).Do(ctx, "SELECT", strconv.Itoa(s.db()))
	}
	if err != nil {
		return err
	}
	var total keyCounts
	for _, sh := range shards {
		if info, err = s.describe(ctx, sh.nodes[0], &total); err != nil {
			return err
		} else if info["role"] != "master" {
			return fmt.Errorf("%s is not a primary", sh.nodes[0])
		}
	}
	s.shards, s.keys, s.persistent = shards, total.keys, total.persistent
	return nil
}

// listReplicationNodes returns a server's primary if it has one, then itself, and then its replicas.
func listReplicationNodes(addr string, info map[string]string) (nodes []string) {
	if info["role"] == "slave" {
		nodes = append(nodes, net.JoinHostPort(info["master_host"], info["master_port"]))
	}
	nodes = append(nodes, addr)
	for i := range parseNumber(info["connected_slaves"]) {
		// Consumers that are not replicas, such as the importer, have no port.
		if r := info[fmt.Sprint("slave", i)]; parseNumber(parseInfoValue(r, "port")) > 0 {
			nodes = append(nodes, net.JoinHostPort(parseInfoValue(r, "ip"), parseInfoValue(r, "port")))
		}
	}
	return nodes
}

func (s *source) shardsFrom(ctx context.Context, seed string) (shards []*shard, err error) {
	nodes, err := s.conn(seed).Nodes(ctx)
	if err != nil {
		return nil, err
	}
	var covered slot.Set
	for _, n := range nodes {
		s.ids[n.ID] = true
		if !n.Primary || n.Slots.Empty() {
			continue
		}
		// Only a node itself reports the slots that it is migrating or importing.
		selfView, err := s.conn(n.Addr).Nodes(ctx)
		if err != nil {
			return nil, err
		} else if slices.ContainsFunc(selfView, func(n respclient.Node) bool { return n.Resharding }) {
			return nil, errResharded
		}
		shards, covered = append(shards, &shard{n.Slots, listShardNodes(nodes, n)}), covered.Union(n.Slots)
	}
	if covered != slot.Every() {
		return nil, fmt.Errorf("%s knows of no primary for the slots %s", seed, slot.Every().Minus(covered))
	}
	return shards, nil
}

func listShardNodes(nodes []respclient.Node, primary respclient.Node) []string {
	addrs := []string{primary.Addr}
	for _, n := range nodes {
		if n.PrimaryID == primary.ID {
			addrs = append(addrs, n.Addr)
		}
	}
	return addrs
}

// describe returns a server's INFO, and counts its keys.
func (s *source) describe(ctx context.Context, addr string, total *keyCounts) (map[string]string, error) {
	info, err := s.conn(addr).Fields(ctx, "INFO")
	for field, value := range info {
		db, err := strconv.Atoi(strings.TrimPrefix(field, "db"))
		if err == nil && db == s.db() {
			total.add(value)
		} else if err == nil && s.DB == nil && parseNumber(parseInfoValue(value, "keys")) > 0 {
			return nil, otherDatabase(db)
		}
	}
	return info, err
}

func otherDatabase(db int) error {
	return permanentError{fmt.Errorf("the source uses database %d, and a cluster has only one; --db names the one to take, and leaves the rest", db)}
}

// readOffsets returns each primary's current replication offset. It fails unless they are still the
// primaries of the same slots.
func (s *source) readOffsets(ctx context.Context, syncs []*shardSync) (readOffsets []psync.Position, err error) {
	var total keyCounts
	for _, f := range syncs {
		state := f.state()
		info, err := s.describe(ctx, state.primary, &total)
		if err != nil {
			return nil, err
		}
		if !s.clustered {
			f.addCandidates(listReplicationNodes(state.primary, info))
		}
		if info["role"] != "master" || info["master_replid"] != state.history {
			state.reconnect()
			return nil, fmt.Errorf("%s is no longer the primary", state.primary)
		}
		readOffsets = append(readOffsets, psync.Position{History: state.history, Offset: parseNumber(info["master_repl_offset"])})
	}
	if s.clustered {
		if err := s.checkSlots(ctx, syncs); err != nil {
			return nil, err
		}
	}
	s.keys, s.persistent = total.keys, total.persistent
	return readOffsets, nil
}

// checkSlots has every primary confirm the others, since one that is partitioned may not know
// that it has been replaced.
func (s *source) checkSlots(ctx context.Context, syncs []*shardSync) error {
	owners := map[*shardSync]string{}
	for _, asked := range syncs {
		nodes, err := s.conn(asked.state().primary).Nodes(ctx)
		if err != nil {
			return err
		}
		confirmed := 0
		for _, n := range nodes {
			i := slices.IndexFunc(syncs, func(f *shardSync) bool { return f.slots == n.Slots })
			if n.Resharding || i < 0 && !n.Slots.Empty() {
				return errResharded
			} else if i < 0 {
				continue
			}
			f := syncs[i]
			f.addCandidates(listShardNodes(nodes, n))
			if owners[f] == "" {
				owners[f] = n.ID
			}
			if owners[f] != n.ID || f == asked && !n.Self {
				f.state().reconnect()
				return fmt.Errorf("the source's nodes disagree on who serves the slots %s", f.slots)
			}
			confirmed++
		}
		if confirmed != len(syncs) {
			return fmt.Errorf("%s knows of no primary for some slots", asked.state().primary)
		}
	}
	return nil
}

// keyCounts sums the key counts of some servers.
type keyCounts struct {
	keys, persistent, evicted int64
	libraries                 bool
}

// add counts a line of INFO keyspace.
func (c *keyCounts) add(db string) {
	c.keys += parseNumber(parseInfoValue(db, "keys"))
	c.persistent += parseNumber(parseInfoValue(db, "keys")) - parseNumber(parseInfoValue(db, "expires"))
}

func (c keyCounts) String() string {
	if c.libraries {
		return fmt.Sprintf("%d keys, and functions", c.keys)
	}
	return fmt.Sprintf("%d keys", c.keys)
}

// parseInfoValue returns one of the values in a text such as "keys=1,expires=0".
func parseInfoValue(text, name string) string {
	_, rest, _ := strings.Cut(","+text, ","+name+"=")
	value, _, _ := strings.Cut(rest, ",")
	return value
}

func parseNumber(text string) int64 {
	n, _ := strconv.ParseInt(text, 10, 64) // a field that is missing counts as zero
	return n
}
