//go:build linux

package main

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"os/exec"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"sync"
	"time"

	"github.com/redis/go-redis/v9"

	"github.com/redstart-db/redstart/bench/report"
	"github.com/redstart-db/redstart/internal/testutil/refserver"
)

func init() {
	durable := journalArgs("always")
	register(group{
		name: "cluster",
		description: "get, set, memory: a cluster of one node against a standalone server of the same kind, both with " +
			"`appendfsync always`; 50 connections, pipeline 16, 1M keys, and 2M for memory. " +
			"move: half the slots go to a second node, with 1M of 2M keys or with a set of 1M members. The two share one core. " +
			"Redis runs `redis-cli --cluster reshard` and Valkey `CLUSTER MIGRATESLOTS`, both with no persistence; " +
			"Redstart syncs all that it moves. Meanwhile a client writes to a key that moves, and others ask each node for its size.",
		rows: []row{
			{name: "get", settings: durable, data: millionKeys, workload: overhead{speed{request: getAny, pipeline: 16}}},
			{name: "set", settings: durable, data: millionKeys, workload: overhead{speed{request: setAny, pipeline: 16}}},
			{name: "memory", settings: durable, workload: overhead{footprint{unit: "key", count: 2 * million, fill: fillKeys(2 * million), settleTime: 3 * time.Second}}},
			{name: "move-keys", slow: true, workload: reshard{fillKeys(2 * million)}},
			{name: "move-set", slow: true, workload: reshard{millionSet}},
		},
	})
}

// addNode starts a node in cluster mode, and returns it as a server to load.
func (t *serverSet) addNode(ctx context.Context) (*server, error) {
	args := slices.Concat(t.row.settings, []string{"--cluster-enabled", "yes"})
	if t.name == report.Subject {
		args = append(args, journalArgs("always")...)
	} else {
		bus, err := refserver.FreePort(ctx)
		if err != nil {
			return nil, err
		}
		args = append(args, "--cluster-port", strconv.Itoa(bus))
	}
	if err := t.launch(ctx, refserver.Options{Args: args}); err != nil {
		return nil, err
	}
	last := len(t.processes) - 1
	p := t.processes[last]
	return &server{session: t.session, name: t.name, row: t.row, process: p, port: p.Port, control: t.clients[last]}, nil
}

// bootstrapCluster starts a node that has every slot.
func (t *serverSet) bootstrapCluster(ctx context.Context) (*server, error) {
	node, err := t.addNode(ctx)
	if err != nil {
		return nil, err
	}
	bootstrap := []any{"CLUSTER", "ADDSLOTSRANGE", 0, 16383}
	if t.name == report.Subject {
		bootstrap = []any{"CONTROL", "APPLY", fmt.Sprintf(`{"create":[[%q]]}`, node.process.Addr)}
	}
	if err := node.doOnNewConn(ctx, bootstrap...); err != nil {
		return nil, err
	}
	return node, waitUntil(ctx, 20*time.Millisecond, func() (bool, error) { return node.control.Del(ctx, "probe").Err() == nil, nil })
}

// doOnNewConn is do on a connection of its own, which CONTROL closes. It retries while the server starts.
func (s *server) doOnNewConn(ctx context.Context, command ...any) error {
	return waitUntil(ctx, 20*time.Millisecond, func() (bool, error) {
		c := redis.NewClient(s.control.Options())
		defer func() { _ = c.Close() }()
		err := c.Do(ctx, command...).Err()
		if redis.HasErrorPrefix(err, "LOADING") || redis.HasErrorPrefix(err, "TRYAGAIN") {
			return false, nil
		}
		return true, err
	})
}

// overhead runs a workload on the standalone server and on a cluster of one, and
// compares their first figures.
type overhead struct{ workload }

func (w overhead) plan() plan {
	inner := w.workload.plan()
	return plan{fresh: true, once: inner.once, measure: func(ctx context.Context, s *server, duration time.Duration) (_ []report.Figure, err error) {
		t := &serverSet{server: s}
		defer func() { err = errors.Join(err, t.close()) }()
		node, err := t.bootstrapCluster(ctx)
		if err != nil {
			return nil, err
		}
		if err := errors.Join(node.fill(ctx, s.row.data...), node.waitForBackgroundWork(ctx)); err != nil {
			return nil, err
		}
		if inner.once {
			return takeTurns(ctx, inner, s, node, 1, duration)
		}
		return takeTurns(ctx, inner, s, node, 7, duration/2)
	}}
}

// takeTurns reports the turn with the median ratio, since the difference is small
// beside the machine's drift.
func takeTurns(ctx context.Context, p plan, standalone, node *server, count int, duration time.Duration) ([]report.Figure, error) {
	turns := make([][]report.Figure, count)
	for i := range turns {
		baseline, err := p.measure(ctx, standalone, duration)
		if err != nil {
			return nil, err
		}
		clustered, err := p.measure(ctx, node, duration)
		if err != nil {
			return nil, err
		}
		turns[i] = []report.Figure{
			detailFigure("cluster as % of standalone", 100*clustered[0].Value/baseline[0].Value),
			detailFigure("standalone "+baseline[0].Measure.Name, baseline[0].Value),
			clustered[0],
		}
	}
	slices.SortFunc(turns, func(a, b []report.Figure) int { return cmp.Compare(a[0].Value, b[0].Value) })
	return turns[count/2], nil
}

// reshard measures the migration of slots 0 to 8191 from a node that has all to a new one.
type reshard struct{ data fill }

// movingKey shares the slot of millionSet, which is among those.
const movingKey = "{set}probe"

func (w reshard) plan() plan { return plan{fresh: true, measure: w.measure} }

func (w reshard) measure(ctx context.Context, s *server, _ time.Duration) (_ []report.Figure, err error) {
	t := &serverSet{server: s}
	defer func() { err = errors.Join(err, t.close()) }()
	source, err := t.bootstrapCluster(ctx)
	if err != nil {
		return nil, err
	}
	target, err := t.addNode(ctx)
	if err != nil {
		return nil, err
	}
	err = errors.Join(joinCluster(ctx, source, target), source.fill(ctx, w.data), source.do(ctx, "SET", movingKey, 0), source.waitForBackgroundWork(ctx))
	if err != nil {
		return nil, err
	}
	keyCount := source.control.DBSize(ctx).Val()

	var elapsed time.Duration
	waits, err := longestWaits(ctx, func() error {
		start := time.Now()
		if err := moveHalf(ctx, source, target); err != nil {
			return err
		}
		err := waitUntil(ctx, 2*time.Millisecond, func() (bool, error) {
			return redis.HasErrorPrefix(source.control.Get(ctx, movingKey).Err(), "MOVED"), nil
		})
		elapsed = time.Since(start)
		return errors.Join(err, sleep(ctx, 500*time.Millisecond)) // The source frees the keys.
	}, redirectingWriter(ctx, source, target), sizeReader(ctx, source), sizeReader(ctx, target))
	if err != nil {
		return nil, err
	}
	err = waitUntil(ctx, 20*time.Millisecond, func() (bool, error) {
		return source.control.DBSize(ctx).Val()+target.control.DBSize(ctx).Val() == keyCount, nil
	})
	return []report.Figure{
		comparedFigure("move ms", milliseconds(elapsed)),
		comparedFigure("longest wait ms", milliseconds(slices.Max(waits))),
		detailFigure("moving key's ms", milliseconds(waits[0])),
		detailFigure("source's ms", milliseconds(waits[1])),
		detailFigure("target's ms", milliseconds(waits[2])),
		detailFigure("keys moved", float64(target.control.DBSize(ctx).Val())),
	}, err
}

func joinCluster(ctx context.Context, old, node *server) error {
	join := []any{"CONTROL", "APPLY", fmt.Sprintf(`{"add":[[%q]]}`, node.process.Addr)}
	if old.name != report.Subject {
		join = []any{"CLUSTER", "MEET", "127.0.0.1", node.port, node.control.ConfigGet(ctx, "cluster-port").Val()["cluster-port"]}
	}
	if err := errors.Join(node.doOnNewConn(ctx, "CLUSTER", "MYID"), old.doOnNewConn(ctx, join...)); err != nil {
		return err
	}
	return waitUntil(ctx, 20*time.Millisecond, func() (bool, error) {
		return !slices.ContainsFunc([]*server{old, node}, func(s *server) bool {
			return s.control.DBSize(ctx).Err() != nil || strings.Count(s.control.ClusterNodes(ctx).Val(), "master") != 2 ||
				!strings.Contains(s.control.ClusterInfo(ctx).Val(), "cluster_state:ok")
		}), nil
	})
}

// moveHalf starts the migration. Only redis-cli waits for it to finish.
func moveHalf(ctx context.Context, source, target *server) error {
	from, to := source.control.ClusterMyID(ctx).Val(), target.control.ClusterMyID(ctx).Val()
	switch source.name {
	case report.Subject:
		return source.doOnNewConn(ctx, "CONTROL", "APPLY",
			fmt.Sprintf(`{"moves":[{"from":%q,"to":%q,"slots":[{"first":0,"last":8191}]}]}`, source.process.Addr, target.process.Addr))
	case refserver.Valkey.Name:
		return source.do(ctx, "CLUSTER", "MIGRATESLOTS", "SLOTSRANGE", 0, 8191, "NODE", to)
	}
	cli := filepath.Join(filepath.Dir(source.session.programs[source.name]), "redis-cli")
	out, err := exec.CommandContext(ctx, cli, "--cluster", "reshard", source.process.Addr,
		"--cluster-from", from, "--cluster-to", to, "--cluster-slots", "8192", "--cluster-yes").CombinedOutput()
	if err != nil {
		return fmt.Errorf("redis-cli: %w: %s", err, out[max(0, len(out)-300):])
	}
	return nil
}

// longestWaits repeats each probe while work runs, and returns how long each took at most.
func longestWaits(ctx context.Context, work func() error, probes ...func() error) ([]time.Duration, error) {
	ctx, stop := context.WithCancel(ctx)
	waits, failures := make([]time.Duration, len(probes)), make([]error, len(probes))
	var probing sync.WaitGroup
	for i, probe := range probes {
		probing.Go(func() {
			for failures[i] == nil && sleep(ctx, 2*time.Millisecond) == nil {
				start := time.Now()
				failures[i] = probe()
				waits[i] = max(waits[i], time.Since(start))
			}
		})
	}
	err := work()
	stop()
	probing.Wait()
	return waits, errors.Join(err, errors.Join(failures...))
}

func sizeReader(ctx context.Context, s *server) func() error {
	return func() error { return s.control.DBSize(ctx).Err() }
}

// redirectingWriter writes to movingKey, and follows redirects without a pause.
func redirectingWriter(ctx context.Context, at, other *server) func() error {
	return func() error {
		for {
			switch err := at.control.Incr(ctx, movingKey).Err(); {
			case redis.HasErrorPrefix(err, "MOVED"):
				at, other = other, at
			case redis.HasErrorPrefix(err, "ASK"):
				asking := other.control.Pipeline()
				asking.Do(ctx, "ASKING")
				asking.Incr(ctx, movingKey)
				_, err := asking.Exec(ctx)
				return err
			default:
				return err
			}
		}
	}
}
