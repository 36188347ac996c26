//go:build unix

package cluster

import (
	"encoding/json"
	"errors"
	"fmt"
	"slices"
	"strconv"
	"strings"
	"testing"

	control "github.com/redstart-db/redstart/internal/cluster/metadata"
	"github.com/redstart-db/redstart/internal/cluster/slot"
	"github.com/redstart-db/redstart/internal/testutil/harness"
)

func TestMain(m *testing.M) { harness.Main(m) }

// cluster is shards of one size, in metadata order.
type cluster struct {
	*harness.Harness
	shards [][]*harness.Node
}

func startCluster(t *testing.T, shards, members int, settings ...string) *cluster {
	c := &cluster{Harness: harness.New(t, shards*members, settings...)}
	c.start(c.Nodes...)
	var create control.Request
	for shard := range slices.Chunk(c.Nodes, members) {
		var addrs []string
		for _, n := range shard {
			addrs = append(addrs, n.Addr)
		}
		c.shards, create.Create = append(c.shards, shard), append(create.Create, addrs)
	}
	c.apply(create)
	c.waitUntilConverged(0)
	return c
}

func (c *cluster) start(nodes ...*harness.Node) {
	for _, n := range nodes {
		c.StartWith(n, "--cluster-enabled", "yes", "--cluster-announce-port", harness.PortOf(n.Addr))
	}
}

func (c *cluster) runningNodes(nodes []*harness.Node) []*harness.Node {
	return slices.DeleteFunc(slices.Clone(nodes), func(n *harness.Node) bool { return n.Process == nil })
}

func (c *cluster) findNode(addr string) *harness.Node {
	if i := slices.IndexFunc(c.Nodes, func(n *harness.Node) bool { return n.Addr == addr }); i >= 0 {
		return c.Nodes[i]
	}
	return nil
}

func (c *cluster) apply(r control.Request) {
	c.Helper()
	text, err := json.Marshal(r)
	harness.Must(c, err)
	c.Expect(c.runningNodes(c.Nodes)[0].Addr, "OK", "CONTROL", "APPLY", string(text))
}

// startMigration requests a migration of slots between two shards, and does not wait.
func (c *cluster) startMigration(slots slot.Set, from, to int) {
	c.Helper()
	m := control.Migration{From: c.shards[from][0].Addr, To: c.shards[to][0].Addr}
	m.Slots = append(m.Slots, slots.Ranges()...)
	c.apply(control.Request{Migrations: []control.Migration{m}})
}

func (c *cluster) fetchStatus(n *harness.Node) (s control.Status, err error) {
	text := c.Do(n.Addr, "CONTROL", "STATUS")
	if json.Unmarshal([]byte(text), &s) != nil || s.Metadata == nil {
		err = fmt.Errorf("%s replied %.200s", n.Addr, text)
	}
	return s, err
}

// waitUntilConverged waits until every running node has cluster metadata with an epoch above
// after and no pending operation.
func (c *cluster) waitUntilConverged(after uint64) (s control.Status) {
	c.Helper()
	c.WaitUntil("the cluster to converge", func() (err error) {
		for _, n := range c.runningNodes(c.Nodes) {
			if s, err = c.fetchStatus(n); err != nil {
				return err
			}
			if !s.IsConverged() || s.Metadata.Epoch <= after || s.MetadataLeader == "" {
				return fmt.Errorf("%s sees %+v and %+v", n.Addr, s, s.Metadata)
			}
		}
		return nil
	})
	return s
}

func slotsOf(s control.Status, shard int) (slots slot.Set) {
	for _, r := range s.Metadata.SlotsOf(s.Metadata.Shards[shard].ID) {
		slots.AddRange(r.First, r.Last)
	}
	return slots
}

func (c *cluster) waitForPrimary(shard int) (waitForPrimary *harness.Node) {
	c.Helper()
	c.WaitUntil("a primary", func() error {
		for _, waitForPrimary = range c.runningNodes(c.shards[shard]) {
			if strings.HasPrefix(c.Do(waitForPrimary.Addr, "ROLE"), "master") {
				return nil
			}
		}
		return errors.New("there is none")
	})
	return waitForPrimary
}

// parseRedirect returns the address in a MOVED error, or "".
func parseRedirect(reply string) (addr string) {
	if words := strings.Fields(reply); len(words) == 3 && words[0] == "MOVED" {
		return words[2]
	}
	return ""
}

// doWithRetry repeats a command, following redirects, until it succeeds.
func (c *cluster) doWithRetry(args ...string) (reply string) {
	c.Helper()
	addr, tries := "", 0
	c.WaitUntil(fmt.Sprintf("an answer to %.40q", args), func() (err error) {
		if addr == "" {
			nodes := c.runningNodes(c.Nodes)
			addr = nodes[tries%len(nodes)].Addr
		}
		client := c.Dial(addr, harness.Timeout)
		defer client.Close()
		if reply, err = client.Do(args...); err != nil {
			addr, tries = parseRedirect(err.Error()), tries+1
		}
		return err
	})
	return reply
}

// findTagIn returns a hash tag that maps to one of slots.
func findTagIn(slots slot.Set) string {
	for i := 0; ; i++ {
		if tag := "{" + strconv.Itoa(i) + "}"; slots.Has(slot.Of([]byte(tag))) {
			return tag
		}
	}
}
