package binlog

// A server can lose writes that it has acknowledged, in a restart or a failover, and the client
// reconnects silently. So a position is stored in three steps:
//
//  1. A probe is written to the state, after the effects.
//  2. Each primary must be the same process, with the same replication ID, as when the
//     session began. It increments its write counter, fsyncs its AOF if it has
//     one, and in a cluster waits for its replicas.
//  3. The position is written with the counters' values, if the probe is still there.
//
// A failure ends the session, and the next begins at the stored position. A server loses only
// its most recent writes, so one whose counter has reached the position's count has all the
// effects before it. A lower counter, as after the promotion of a stale replica, is a gap.

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/redis/rueidis"

	"github.com/redstart-db/redstart/internal/network/respclient"
	"github.com/redstart-db/redstart/kit"
)

var (
	probeScript = kit.NewScript(luaCheckOwner + `return redis.call('HSET', KEYS[1], 'probe', ARGV[2])`)
	storeScript = kit.NewScript(luaCheckOwner + `
if redis.call('HGET', KEYS[1], 'probe') ~= ARGV[2] then return redis.error_reply('ERR the target has lost writes') end
return redis.call('HSET', KEYS[1], 'position', ARGV[3])`)
	checkOwnerScript = kit.NewScript(luaCheckOwner + `return 1`)
)

// listPrimarySlots returns the first slot of each primary.
func (t *target) listPrimarySlots(ctx context.Context) ([]int, error) {
	if !t.cluster {
		return []int{0}, nil
	}
	ranges, err := t.Retry(ctx, t.B().ClusterSlots().Build()).ToArray()
	first := map[string]int{}
	for _, r := range ranges {
		if fields, _ := r.ToArray(); len(fields) > 2 {
			start, _ := fields[0].AsInt64()
			if node, _ := fields[2].ToArray(); len(node) > 2 {
				id, _ := node[2].ToString()
				if known, ok := first[id]; !ok || int(start) < known {
					first[id] = int(start)
				}
			}
		}
	}
	var slots []int
	for _, s := range first {
		slots = append(slots, s)
	}
	slices.Sort(slots)
	return slots, err
}

// A commandFunc sends a command on one connection to one primary.
type commandFunc func(words ...string) rueidis.RedisResult

// eachPrimary gives fn a connection to each primary in turn, and its first slot.
func (t *target) eachPrimary(ctx context.Context, fn func(call commandFunc, slot int) error) error {
	slots, err := t.listPrimarySlots(ctx)
	for _, s := range slots {
		err := t.Redis().Dedicated(func(conn rueidis.DedicatedClient) error {
			do := func(cmd rueidis.Completed) rueidis.RedisResult {
				ctx, cancel := context.WithTimeout(ctx, 2*t.Timeout())
				defer cancel()
				return conn.Do(ctx, cmd)
			}
			// The first key chooses the node.
			if err := do(conn.B().Exists().Key(t.writeCountKey(s)).Build()).Error(); err != nil {
				return err
			}
			return fn(func(words ...string) rueidis.RedisResult { return do(conn.B().Arbitrary(words...).Build()) }, s)
		})
		if err != nil {
			return err
		}
	}
	if current, _ := t.listPrimarySlots(ctx); err == nil && !slices.Equal(slots, current) {
		return errors.New("the cluster's slots have moved")
	}
	return err
}

// primaryIDs holds each primary's run ID and replication ID, which change whenever it may have
// lost writes.
type primaryIDs []string

var errRestarted = errors.New("the target has restarted or failed over, and may have lost writes")

// listPrimaries returns the primaries' IDs. It calls each, if not nil, on the connection that gave the ID.
func (t *target) listPrimaries(ctx context.Context, each func(p primary) error) (s primaryIDs, err error) {
	err = t.eachPrimary(ctx, func(call commandFunc, slot int) error {
		text, err := call("INFO", "server", "persistence", "replication").ToString()
		if err != nil {
			return fmt.Errorf("asking the target for INFO: %w", err)
		}
		info := respclient.ParseFields([]byte(text))
		p := primary{call: call, slot: slot, id: info["run_id"] + info["master_replid"], aofEnabled: info["aof_enabled"] == "1"}
		if t.cluster {
			p.replicas = strings.Count(text, "state=online")
		}
		s = append(s, p.id)
		if each == nil {
			return nil
		}
		return each(p)
	})
	slices.Sort(s)
	return s, err
}

type primary struct {
	call           commandFunc
	id             string
	slot, replicas int
	aofEnabled     bool
}

// checkPrimaries fails unless the primaries are as they were when the session began.
func (t *target) checkPrimaries(ctx context.Context, initial primaryIDs, each func(primary) error) error {
	now, err := t.listPrimaries(ctx, each)
	if err == nil && !slices.Equal(now, initial) {
		return errRestarted
	}
	return err
}

func (t *target) writeCountKey(slot int) string { return t.keyIn(slot, "witness") }

// hasEffectsBefore reports whether the target still has every effect before a position.
func (t *target) hasEffectsBefore(ctx context.Context, p position) (bool, error) {
	for slot, expected := range p.WriteCounts {
		actual, err := t.Retry(ctx, t.B().Get().Key(t.writeCountKey(slot)).Build()).AsInt64()
		if err != nil && !rueidis.IsRedisNil(err) {
			return false, err
		}
		if actual < expected {
			return false, nil
		}
	}
	return true, nil
}

// errNotDurable means that the position cannot be stored yet. Nothing is lost.
var errNotDurable = errors.New("the target has not made its writes durable in time")

// waitDurable waits until what the connection has written, and all before that, is durable.
func (t *target) waitDurable(p primary) error {
	if p.aofEnabled {
		if counts, err := p.call("WAITAOF", "1", "0", kit.Millis(t.Timeout())).AsIntSlice(); err != nil {
			return fmt.Errorf("WAITAOF, which needs Redis 7.2: %w", err)
		} else if len(counts) == 0 || counts[0] < 1 {
			return errNotDurable
		}
	}
	if p.replicas == 0 {
		return nil
	}
	actual, err := p.call("WAIT", kit.Int(p.replicas), kit.Millis(t.Timeout())).AsInt64()
	if err == nil && int(actual) < p.replicas {
		return errNotDurable
	}
	return err
}

func (t *target) storePosition(ctx context.Context, initial primaryIDs, probe int, at position) error {
	state := []string{t.stateKey()}
	if err := t.Run(ctx, probeScript, state, t.session, kit.Int(probe)).Error(); err != nil {
		return err
	}
	at.WriteCounts = map[int]int64{}
	err := t.checkPrimaries(ctx, initial, func(p primary) (err error) {
		if !slices.Contains(initial, p.id) { // incrementing its counter could hide lost writes
			return errRestarted
		}
		if at.WriteCounts[p.slot], err = p.call("INCR", t.writeCountKey(p.slot)).AsInt64(); err != nil {
			return err
		}
		return t.waitDurable(p)
	})
	if err != nil {
		return err
	}
	text, err := at.encode()
	if err != nil {
		return err
	}
	return t.Run(ctx, storeScript, state, t.session, kit.Int(probe), text).Error()
}
