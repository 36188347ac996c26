package clusterctl_test

import (
	"context"
	"errors"
	"fmt"
	"net"
	"reflect"
	"slices"
	"strings"
	"testing"

	"github.com/redis/go-redis/v9"

	"github.com/redstart-db/redstart/internal/cluster/metadata"
	"github.com/redstart-db/redstart/internal/network/resp"
	"github.com/redstart-db/redstart/internal/network/respclient"
	"github.com/redstart-db/redstart/internal/tool/clusterctl"
	"github.com/redstart-db/redstart/internal/tool/progress"
	ct "github.com/redstart-db/redstart/test/clustertest"
)

var operator = new(clusterctl.Operator)

func expectSlots(t *testing.T, nodes []ct.Node, expected ...int) {
	t.Helper()
	for _, n := range nodes {
		var got []int
		s := n.ClusterStatus()
		for _, shard := range s.Shards {
			got = append(got, metadata.CountSlots(shard.Slots))
		}
		slices.Sort(got)
		if !s.IsConverged() || !slices.Equal(got, expected) {
			t.Fatalf("%s sees shards of %v slots, expected %v:\n%s", n.Addr, got, expected, clusterctl.Describe(s))
		}
	}
}

func expectError(t *testing.T, err error, expected string) {
	t.Helper()
	if err == nil || !strings.Contains(err.Error(), expected) {
		t.Errorf("got %v, expected an error with %q", err, expected)
	}
}

func TestAClusterGrowsAndShrinksWithItsKeys(t *testing.T) {
	t.Parallel()
	ctx, nodes := ct.Context(t), ct.New(t, 2, 2)
	expectSlots(t, nodes, 8192, 8192)
	client := redis.NewClusterClient(&redis.ClusterOptions{Addrs: ct.Addrs(nodes), ReadTimeout: ct.Timeout})
	defer client.Close()
	for i := range 100 {
		ct.Check(t, client.Set(ctx, fmt.Sprint(i), i, 0).Err())
	}
	added := ct.StartEmptyNodes(t, 3)
	ct.Check(t, operator.AddShard(ctx, nodes[3].Addr, ct.Addrs(added)))
	expectSlots(t, slices.Concat(nodes, added), 5461, 5461, 5462)

	// The request goes through a node that stops during the removal.
	ct.Check(t, operator.RemoveShard(ctx, nodes[0].Addr, nodes[2].Addr))
	expectSlots(t, added, 8192, 8192)
	ct.Check(t, operator.RemoveShard(ctx, added[0].Addr, nodes[2].Addr))
	ct.Check(t, operator.RemoveShard(ctx, added[0].Addr, nodes[1].ClusterStatus().Shard[:8]))
	expectSlots(t, added, 16384)
	expectError(t, operator.RemoveShard(ctx, added[0].Addr, added[1].Addr), "the last shard")
	primary := added[0].ClusterStatus().Shards[0].Primary().Addr
	for i := range 100 {
		if got := string(ct.Do(t, primary, "GET", fmt.Sprint(i)).Text); got != fmt.Sprint(i) {
			t.Fatalf("key %d holds %q", i, got)
		}
	}
}

func TestBadNodesAreRefusedBeforeAnythingChanges(t *testing.T) {
	t.Parallel()
	ctx, member, foreign, free := ct.Context(t), ct.New(t, 1, 0)[0], ct.New(t, 1, 0)[0], ct.StartEmptyNodes(t, 1)[0]
	const unreachable = "127.0.0.1:1"
	o := &clusterctl.Operator{Dial: func(ctx context.Context, addr string) (net.Conn, error) {
		if addr == unreachable {
			return nil, errors.New("no route")
		}
		return respclient.DialPlain(ctx, addr)
	}}
	before := member.ClusterStatus().Metadata
	for other, expected := range map[string]string{
		foreign.Addr:     "belongs to another cluster",
		ct.Start(t).Addr: "cluster-enabled yes",
		unreachable:      "no route",
		free.Addr:        "given twice",
		strings.Replace(free.Addr, "127.0.0.1", "localhost", 1): "the same node",
	} {
		expectError(t, o.Create(ctx, []string{free.Addr, other}, 0), expected)
		expectError(t, o.AddShard(ctx, member.Addr, []string{free.Addr, other}), expected)
	}
	expectError(t, o.AddShard(ctx, member.Addr, []string{free.Addr, member.Addr}), "in this cluster already")
	expectError(t, o.AddShardWith(ctx, member.Addr, []string{free.Addr}, 2), "do not divide")
	expectError(t, o.RemoveShard(ctx, member.Addr, free.Addr), "no shard has")
	expectError(t, o.Rebalance(ctx, free.Addr), "in no cluster yet")

	var out strings.Builder
	dry := &clusterctl.Operator{DryRun: true, Out: progress.New(&out)}
	ct.Check(t, dry.Create(ctx, []string{free.Addr}, 0))
	ct.Check(t, dry.AddShard(ctx, member.Addr, []string{free.Addr}))
	if !strings.Contains(out.String(), "Move 8192 slots from") {
		t.Errorf("the dry run printed %q", &out)
	}
	if free.ClusterStatus().Metadata != nil || !reflect.DeepEqual(member.ClusterStatus().Metadata, before) {
		t.Error("something has changed")
	}
}

func TestNodesThatAreStillStartingAreWaitedFor(t *testing.T) {
	t.Parallel()
	addrs, dials := ct.Addrs(ct.StartEmptyNodes(t, 1)), 0
	o := &clusterctl.Operator{Dial: func(ctx context.Context, addr string) (net.Conn, error) {
		switch dials++; dials {
		case 1:
			return nil, &net.OpError{Op: "dial", Err: errors.New("connection refused")}
		case 2:
			return nil, respclient.ReplyError("LOADING Redis is loading the dataset in memory")
		}
		return respclient.DialPlain(ctx, addr)
	}}
	ct.Check(t, o.Create(ct.Context(t), addrs, 0))
}

// runWithInterruptions runs a command again and again, interrupted at its first connection, then
// at its second, and so on.
func runWithInterruptions(t *testing.T, command func(context.Context, *clusterctl.Operator) error) {
	t.Helper()
	for allowed := 0; ; allowed++ {
		ctx, interrupt := context.WithCancel(ct.Context(t))
		remaining := allowed
		err := command(ctx, &clusterctl.Operator{Dial: func(ctx context.Context, addr string) (net.Conn, error) {
			remaining--
			if remaining < 0 {
				interrupt()
			}
			return respclient.DialPlain(ctx, addr)
		}})
		interrupt()
		if err == nil {
			return
		} else if remaining >= 0 {
			t.Fatal(err)
		}
	}
}

func TestACommandInterruptedAtAnyStepResumes(t *testing.T) {
	t.Parallel()
	nodes := ct.StartEmptyNodes(t, 4)
	addrs := ct.Addrs(nodes)
	runWithInterruptions(t, func(ctx context.Context, o *clusterctl.Operator) error { return o.Create(ctx, addrs[:2], 0) })
	expectSlots(t, nodes[:2], 8192, 8192)
	runWithInterruptions(t, func(ctx context.Context, o *clusterctl.Operator) error { return o.AddShard(ctx, addrs[0], addrs[2:]) })
	expectSlots(t, nodes, 4096, 4096, 4096, 4096)
	runWithInterruptions(t, func(ctx context.Context, o *clusterctl.Operator) error { return o.RemoveShard(ctx, addrs[0], addrs[3]) })
	expectSlots(t, nodes[:3], 5461, 5461, 5462)
}

func TestRebalanceEvensOutAndStatusShowsAShardThatIsDown(t *testing.T) {
	t.Parallel()
	ctx, nodes := ct.Context(t), ct.New(t, 3, 0)
	ct.Do(t, nodes[0].Addr, "CONTROL", "APPLY",
		fmt.Sprintf(`{"moves":[{"from":%q,"to":%q,"slots":[{"first":0,"last":999}]}]}`, nodes[0].Addr, nodes[1].Addr))
	ct.WaitUntil(t, "the slots have moved", func() bool { return metadata.CountSlots(nodes[0].ClusterStatus().Shards[0].Slots) < 5000 })
	ct.Check(t, operator.Rebalance(ctx, nodes[0].Addr))
	expectSlots(t, nodes, 5461, 5461, 5462)

	var out strings.Builder
	ct.Check(t, operator.Show(ctx, &out, nodes[0].Addr, false))
	ct.Check(t, nodes[2].Close())
	ct.WaitUntil(t, "status fails", func() bool { return operator.Show(ctx, &out, nodes[0].Addr, false) != nil })
	if !strings.Contains(out.String(), nodes[2].Addr+"  primary  ok") || !strings.Contains(out.String(), nodes[2].Addr+"  unknown  down") {
		t.Errorf("status printed %s", &out)
	}
}

func TestShardThatNeverFormedCanBeRemoved(t *testing.T) {
	t.Parallel()
	ctx, nodes := ct.Context(t), ct.New(t, 1, 0)
	// Its node disappears between the check and the join request.
	seed, deadNode := nodes[0].Addr, startFakeNode(t)
	ct.Do(t, seed, "CONTROL", "APPLY",
		fmt.Sprintf(`{"add":[[%q]],"moves":[{"from":%q,"to":%[1]q,"slots":[{"first":0,"last":999}]}]}`, deadNode, seed))
	ct.WaitUntil(t, "the shard is in the metadata", func() bool { return len(nodes[0].ClusterStatus().Shards) == 2 })
	ct.Check(t, operator.Cancel(ctx, seed))
	ct.Check(t, operator.RemoveShard(ctx, seed, deadNode))
	expectSlots(t, nodes, 16384)
}

// startFakeNode returns an address that describes itself as an empty node, and does nothing else.
func startFakeNode(t *testing.T) string {
	l, err := net.Listen("tcp", "127.0.0.1:0")
	ct.Check(t, err)
	t.Cleanup(func() { _ = l.Close() })
	go func() {
		for nc, err := l.Accept(); err == nil; nc, err = l.Accept() {
			if request, err := resp.NewReader(nc).Read(); err == nil && len(request.Elems) == 2 {
				_, _ = nc.Write([]byte("+{}\r\n"))
			}
			_ = nc.Close()
		}
	}()
	return l.Addr().String()
}
