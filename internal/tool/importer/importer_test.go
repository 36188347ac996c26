package importer

import (
	"bytes"
	"fmt"
	"io"
	"slices"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/redstart-db/redstart/internal/cluster/slot"
	"github.com/redstart-db/redstart/internal/tool/clusterctl"
	ct "github.com/redstart-db/redstart/test/clustertest"
)

func TestRandomWritesAreFollowed(t *testing.T) {
	t.Parallel()
	checkRandomWritesAreFollowed(t, ct.Start(t).Addr, false)
}

func TestKeyWhoseTTLWasExtendedInTimeIsKept(t *testing.T) {
	t.Parallel()
	checkExtendedTTLsAreKept(t, ct.Start(t).Addr)
}

func TestLostRepliesAndBrokenLinksApplyNoWriteTwice(t *testing.T) {
	t.Parallel()
	addr, target := ct.Start(t, "--repl-backlog-size", "64mb").Addr, ct.New(t, 2, 0)[0].Addr
	source := newClient(t, addr, false)
	r := prepare(t, addr, target).start().awaitCaughtUp()
	var sent, lost atomic.Int64
	r.toTarget.intercept.Store(new(func(c *conn, p []byte) (int, error) {
		n := sent.Add(1)
		if n%7 != 0 || len(p) < 200 {
			return c.Conn.Write(p)
		}
		// All of a batch arrives, or half of it.
		_, _ = c.Conn.Write(p[:len(p)/int(1+n%2)])
		lost.Add(1)
		return 0, io.ErrClosedPipe
	}))
	underLoad(t, source, func() {
		for cuts := range int64(4) {
			ct.WaitUntil(t, "replies are lost", func() bool { return lost.Load() > 5*cuts })
			r.toSource.closeAll()
		}
	})
	r.finish(0)
	expectSame(t, source, target)
}

func TestARequestThatArrivesLateIsNotRun(t *testing.T) {
	t.Parallel()
	addr, target := ct.Start(t).Addr, ct.New(t, 1, 0)[0].Addr
	do(t, addr, "SET n 1")
	r := prepare(t, addr, target).start().awaitCaughtUp()
	late := make(chan func(), 1)
	r.toTarget.intercept.Store(new(func(c *conn, p []byte) (int, error) {
		if !bytes.Contains(p, []byte("INCR")) {
			return c.Conn.Write(p)
		}
		c.keepOpen.Store(true)
		late <- func() {
			_ = c.SetDeadline(time.Now().Add(ct.Timeout))
			_, _ = c.Conn.Write(append(slices.Clone(p), "QUIT\r\n"...))
			_, _ = io.Copy(io.Discard, c.Conn)
		}
		return 0, io.ErrClosedPipe
	}))
	do(t, addr, "INCR n")
	arrive := <-late
	r.finish(0)
	arrive()
	expectSame(t, newClient(t, addr, false), target)
}

func TestTheTargetMayFailOverAndGrow(t *testing.T) {
	t.Parallel()
	addr, target := ct.Start(t).Addr, ct.New(t, 1, 2)
	source, added := newClient(t, addr, false), ct.StartEmptyNodes(t, 1)
	r := prepare(t, addr, target[0].Addr).start().awaitCaughtUp()
	underLoad(t, source, func() {
		ct.Check(t, new(clusterctl.Operator).AddShardWith(ct.Context(t), target[0].Addr, ct.Addrs(added), 0))
		primary := added[0].ClusterStatus().Shards[0].Primary().Addr
		ct.Check(t, target[slices.Index(ct.Addrs(target), primary)].Close())
		writeRandomly(t.Context(), source, 4, limitIterations(20))
	})
	r.finish(0)
	expectSame(t, source, added[0].Addr)
}

func TestASourceIsFollowedThroughItsFailover(t *testing.T) {
	t.Parallel()
	first, second, target := ct.Start(t), ct.Start(t), ct.New(t, 2, 0)[0].Addr
	// The replica has the same backlog only from its sync on.
	do(t, second.Addr, "REPLICAOF "+strings.Replace(first.Addr, ":", " ", 1))
	ct.WaitUntil(t, "the replica follows", func() bool { return ct.Do(t, first.Addr, "WAIT", "1", "10").Int == 1 })
	r := prepare(t, first.Addr, target).start().awaitCaughtUp()
	writeRandomly(t.Context(), newClient(t, first.Addr, false), 1, limitIterations(30))
	if got := ct.Do(t, first.Addr, "WAIT", "2", "200").Int; got > 1 {
		t.Errorf("WAIT counts %d replicas", got)
	}
	ct.Do(t, first.Addr, "WAIT", "1", "0")
	ct.Check(t, first.Close())
	do(t, second.Addr, "REPLICAOF NO ONE")
	source := newClient(t, second.Addr, false)
	writeRandomly(t.Context(), source, 2, limitIterations(30))
	r.finish(0)
	expectSame(t, source, target)
}

func TestLostOffsetOrFlushRestartsTheImport(t *testing.T) {
	t.Parallel()
	addr, target := ct.Start(t, "--repl-backlog-size", "16kb").Addr, ct.New(t, 2, 0)[0].Addr
	do(t, addr, "MSET gone 1 kept 2")
	r := prepare(t, addr, target).start().awaitCaughtUp()
	overflowBacklog := func(commands ...string) {
		r.toSource.whilePaused(func() {
			r.toSource.closeAll()
			do(t, addr, append(commands, slices.Repeat([]string{"SET filler " + strings.Repeat("x", 1<<20)}, 3)...)...)
		})
	}
	overflowBacklog("DEL gone", "INCR kept")
	r.awaitCaughtUp()
	do(t, addr, "FLUSHALL", "MSET a 1 b 2 c 3 d 4 e 5 f 6")
	r.awaitCaughtUp().finish(2)
	expectSame(t, newClient(t, addr, false), target)

	// A source that has lost its data does not cause the copy to be deleted.
	r = prepare(t, addr, target)
	r.Replace = true
	r.start().awaitCaughtUp()
	overflowBacklog("FLUSHALL")
	r.expectFailure("the target is left as it was")
	if got := len(dumpKeys(t, newClient(t, target, true))); got != 6 {
		t.Errorf("the target has %d keys", got)
	}
}

func TestOtherDatabasesAreRefusedOrLeftOnRequest(t *testing.T) {
	t.Parallel()
	addr, target := ct.Start(t).Addr, ct.New(t, 2, 0)[0].Addr
	do(t, addr, "MSET stays 1 moves 2 copied 3")
	r := prepare(t, addr, target).start().awaitCaughtUp()
	do(t, addr, "COPY stays early DB 3")
	r.expectFailure("uses database 3")
	r = prepare(t, addr, target)
	r.Replace = true
	r.start().expectFailure("leaves the rest; nothing was changed")

	r.DB = new(3)
	r.start().awaitCaughtUp()
	do(t, addr, "MOVE moves 3", "COPY copied copy DB 3", "SET other 1", "FLUSHDB")
	r.finish(0)
	if got := fmt.Sprint(dumpKeys(t, newClient(t, target, true))); got != "map[copy:-1ns [string 3] early:-1ns [string 1] moves:-1ns [string 2]]" {
		t.Errorf("got %s", got)
	}
}

func TestATargetThatIsUsedOrFullIsNoticed(t *testing.T) {
	t.Parallel()
	addr, target := ct.Start(t).Addr, ct.New(t, 1, 0)[0].Addr
	do(t, addr, "SET ours 1")
	r := prepare(t, addr, target).start().awaitCaughtUp()
	do(t, target, "SET theirs 1")
	close(r.cutOver)
	r.expectFailure("is something else writing")
	prepare(t, addr, target).start().expectFailure("the target is not empty: it holds 2 keys")
	prepare(t, target, target).start().expectFailure("cannot be a source")

	r = prepare(t, addr, target)
	r.Replace, r.DryRun = true, true
	r.start().finish(0)
	if got := ct.Do(t, target, "DBSIZE").Int; got != 2 {
		t.Errorf("a dry run left %d keys", got)
	}
	r = prepare(t, addr, target)
	r.Replace = true
	r.start().awaitCaughtUp()
	do(t, target, "CONFIG SET maxmemory 1")
	do(t, addr, "SET more 1")
	r.expectFailure(`rejected the key "more"`)
}

// A shardSync that falls far behind forgets which keys it has copied at later offsets.
func TestWritesBeforeTheForgottenOffsetAreCopiedNotReplayed(t *testing.T) {
	for offset, repeated := range map[int64]int{100: 0, 101: 1} {
		f := newShardSyncAt(offset)
		f.forgottenOffset = 100
		jobs, err := f.translate(nil, bytes.Fields([]byte("INCR n")))
		if err != nil || len(jobs) != repeated || len(f.stale) != 1-repeated {
			t.Errorf("at %d: got %d jobs, the stale keys %v, and %v", offset, len(jobs), f.stale, err)
		}
	}
	if _, err := newShardSyncAt(1).translate(nil, bytes.Fields([]byte("JSON.SET doc $ 1"))); err == nil || isRetryable(err) {
		t.Errorf("a module's command returned %v", err)
	}
}

func TestKeyWithARelativeTTLIsCopiedNotReplayed(t *testing.T) {
	for command, expectedJobs := range map[string]int{
		"SET k v PX 3000": 0, "SET k v NX ex 3": 0, "SETEX k 3 v": 0, "PSETEX k 3000 v": 0, "EXPIRE k 3": 0, "PEXPIRE k 3000": 0,
		"GETEX k EX 3": 0, "RESTORE k 3000 payload REPLACE": 0,
		"SET k px": 1, "SET k v PXAT 3000": 1, "PEXPIREAT k 3000": 1, "RESTORE k 0 payload": 1, "RESTORE k 3000 payload ABSTTL": 1,
	} {
		f := newShardSyncAt(1)
		jobs, err := f.translate(nil, bytes.Fields([]byte(command)))
		if err != nil || len(jobs) != expectedJobs || f.stale["k"] != (expectedJobs == 0) {
			t.Errorf("%s: got %d jobs, the stale keys %v, and %v", command, len(jobs), f.stale, err)
		}
	}
}

func TestAPropagatedScriptEndsTheImportAndNamesTheSetting(t *testing.T) {
	for _, command := range []string{"EVAL body 1 k", "EVALSHA sha 0"} {
		_, err := newShardSyncAt(1).translate(nil, bytes.Fields([]byte(command)))
		if err == nil || isRetryable(err) || !strings.Contains(err.Error(), "lua-replicate-commands yes") {
			t.Errorf("%s returned %v", command, err)
		}
	}
}

func TestRenamedCommandsAreFollowed(t *testing.T) {
	t.Parallel()
	checkRenamedCommandsAreFollowed(t, ct.Start(t, sourceRenames...).Addr)
}

var sourceRenames = []string{"--rename-command", "incr", "add1", "--rename-command", "del", "erase"}

func checkRenamedCommandsAreFollowed(t *testing.T, addr string) {
	target := ct.New(t, 1, 0)[0].Addr
	do(t, addr, "MSET n 1 gone 1")
	r := prepare(t, addr, target).start().awaitCaughtUp()
	do(t, addr, "add1 n", "ADD1 n", "erase gone")
	r.finish(0)
	if n, keyCount := string(ct.Do(t, target, "GET", "n").Text), ct.Do(t, target, "DBSIZE").Int; n != "3" || keyCount != 1 {
		t.Errorf("the target has n = %s and %d keys, expected 3 and 1", n, keyCount)
	}
}

func TestOnlyTheOptionLimitIsDroppedFromATrim(t *testing.T) {
	for command, expected := range map[string]string{
		"XADD s NOMKSTREAM MAXLEN = 5 LIMIT 100 1-1 limit 2": "XADD s NOMKSTREAM MAXLEN = 5 1-1 limit 2",
		"XTRIM limit minid = 1-1 limit 7":                    "XTRIM limit minid = 1-1",
		"XADD s 1-1 maxlen = 5 limit 100 x":                  "XADD s 1-1 maxlen = 5 limit 100 x",
	} {
		if got := string(bytes.Join(withoutLimit(bytes.Fields([]byte(command))), []byte(" "))); got != expected {
			t.Errorf("got %s, expected %s", got, expected)
		}
	}
}

func FuzzWriteIsReplayedOnlyWithinOneSlot(f *testing.F) {
	for _, command := range strings.Split(strings.Join(writes, "; "), "; ") {
		f.Add(strings.NewReplacer("#", "1", "@", "1").Replace(command))
	}
	f.Add("HSETEX h KEEPTTL FIELDS 1 f v")
	f.Add("COPY a b DB")
	f.Fuzz(func(t *testing.T, command string) {
		jobs, _ := newShardSyncAt(1).translate(nil, bytes.Fields([]byte(command)))
		for _, j := range jobs {
			if slices.ContainsFunc(j.keys, func(key string) bool { return slot.Of([]byte(key)) != j.slot }) {
				t.Errorf("a job has the keys %q", j.keys)
			}
		}
	})
}

func newShardSyncAt(offset int64) *shardSync {
	f := newShardSync(&importer{}, &shard{slots: slot.Every()})
	f.at.Offset = offset
	return f
}
