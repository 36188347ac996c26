package stream_test

import (
	"fmt"
	"testing"
	"time"

	"github.com/redstart-db/redstart/internal/engine/blocking"
	"github.com/redstart-db/redstart/internal/module/moduletest"
)

// The blocking reads of a stream s, with a client's number as their argument.
var blockedStreamReads = map[string]string{
	"one group":   "XREADGROUP GROUP g0 c%d BLOCK 0 STREAMS s >",
	"many groups": "XREADGROUP GROUP g%d c BLOCK 0 STREAMS s >",
	"claiming":    "XREADGROUP GROUP g0 c%d BLOCK 0 CLAIM 60000 STREAMS s >",
	"no group":    "XREAD COUNT %d BLOCK 0 STREAMS s $",
}

// newBlockedReaders blocks readerCount clients in read, on a stream whose entries are pending in g0.
func newBlockedReaders(tb testing.TB, read string, readerCount int) *moduletest.IdleEngine {
	x := moduletest.NewIdleEngine(tb)
	x.RunAll("XADD s 1 f v", "XADD s 2 f v", "XADD s 3 f v", "XGROUP CREATE s g0 0", "XREADGROUP GROUP g0 c STREAMS s >")
	for i := range readerCount {
		x.RunAll(fmt.Sprintf("XGROUP CREATE s g%d $", i+1))
		if n := x.CountLookups(func() { x.BlockClient(read, i) }); n != 1 {
			tb.Fatalf("blocking reader %d took %d lookups, expected 1", i, n)
		}
	}
	return x
}

func TestStreamWritesDoNotRetryReadersThatTheyCannotServe(t *testing.T) {
	for name, read := range blockedStreamReads {
		x := newBlockedReaders(t, read, 100)
		for _, line := range []string{
			"XACK s g0 1", "XCLAIM s g0 d 0 2", "XAUTOCLAIM s g0 d 0 -", "XREADGROUP GROUP g0 d STREAMS s 0", "XDEL s 1",
			"XACKDEL s g0 IDS 1 2", "XTRIM s MAXLEN 0", "XSETID s 9", "XGROUP CREATE s h 0", "XGROUP SETID s h $",
			"XGROUP SETID s g0 $", "XGROUP CREATECONSUMER s g0 e", "XGROUP DELCONSUMER s g0 e", "XGROUP DESTROY s h",
			"XCFGSET s IDMP-MAXSIZE 5", "XNACK s g0 FAIL IDS 1 3",
		} {
			if n := x.CountLookups(func() { x.RunAll(line) }); n > 2 {
				t.Errorf("%s: %s took %d lookups, expected at most 2", name, line, n)
			}
		}
	}
}

func TestNewEntryRetriesOneReaderMoreThanItServes(t *testing.T) {
	x := newBlockedReaders(t, blockedStreamReads["one group"], 100)
	if n := x.CountLookups(func() { x.RunAll("XADD s 4 f v") }); n != 2 || x.Engine.BlockingStats().Clients != 99 {
		t.Errorf("XADD took %d lookups and left %+v", n, x.Engine.BlockingStats())
	}
}

func TestReadersOfAGroupAreServedInOrderOfArrival(t *testing.T) {
	x := moduletest.NewIdleEngine(t)
	x.RunAll("XGROUP CREATE s g $ MKSTREAM")
	var readers []*moduletest.IdleEngine
	for i, option := range []string{"", "CLAIM 5000", "CLAIM 9000", "", "CLAIM 5000", ""} {
		readers = append(readers, x.BlockClient("XREADGROUP GROUP g c%d COUNT 1 BLOCK 0 %s STREAMS s >", i, option))
	}
	x.RunAll("MULTI", "XADD s 1 f v", "XADD s 2 f v", "XADD s 3 f v", "XADD s 4 f v", "XADD s 5 f v", "EXEC")
	for i, reader := range readers[:5] {
		reader.ExpectReply(fmt.Sprintf("s %d-0", i+1))
	}
	x.RunAll("XGROUP SETID s g 0")
	readers[5].ExpectReply("s 1-0")
	if stats := x.Engine.BlockingStats(); stats != (blocking.Stats{}) {
		t.Errorf("after all were served: %+v", stats)
	}
}

func TestReaderOfSeveralStreamsIsRetriedForTheFirstThatChanged(t *testing.T) {
	x := moduletest.NewIdleEngine(t)
	x.RunAll("XGROUP CREATE a g $ MKSTREAM", "XGROUP CREATE b g $ MKSTREAM")
	first := x.BlockClient("XREADGROUP GROUP g c BLOCK 0 STREAMS a >")
	x.BlockClient("XREADGROUP GROUP g c BLOCK 0 STREAMS a >")
	x.BlockClient("XREADGROUP GROUP g c BLOCK 0 STREAMS b >")
	both := x.BlockClient("XREADGROUP GROUP g c BLOCK 0 STREAMS a b > >")
	x.RunAll("MULTI", "XADD a 1 f v", "XADD b 2 f v", "EXEC")
	first.ExpectReply("a 1-0")
	both.ExpectReply("b 2-0")
}

func TestDeletingAGroupUnblocksEveryReader(t *testing.T) {
	for line, expected := range map[string]string{
		"XGROUP DESTROY s g": "-NOGROUP", "DEL s": "-NOGROUP", "FLUSHALL": "-NOGROUP", "SET s v": "-WRONGTYPE", "PEXPIRE s 1": "-NOGROUP",
	} {
		x := moduletest.NewIdleEngine(t)
		x.RunAll("XGROUP CREATE s g $ MKSTREAM")
		var readers []*moduletest.IdleEngine
		for _, option := range []string{"", "", "CLAIM 5", "CLAIM 5"} {
			readers = append(readers, x.BlockClient("XREADGROUP GROUP g c BLOCK 0 %s STREAMS s >", option))
		}
		x.RunAll(line)
		x.AdvanceClock(time.Second)
		for _, reader := range readers {
			reader.ExpectReply(expected)
		}
	}
}

func TestIdleEntriesReachClaimingReadersInOrderOfArrival(t *testing.T) {
	const read = "XREADGROUP GROUP g c COUNT 1 BLOCK %d CLAIM 1000 STREAMS s >"
	x := moduletest.NewIdleEngine(t)
	x.RunAll("XGROUP CREATE s g $ MKSTREAM", "XADD s 1 f v", "XADD s 2 f v", "XREADGROUP GROUP g owner STREAMS s >")
	timedOut, disconnected := x.BlockClient(read, 100), x.BlockClient(read, 0)
	var readers []*moduletest.IdleEngine
	for range 100 {
		readers = append(readers, x.BlockClient(read, 0))
	}
	x.AdvanceClock(200 * time.Millisecond)
	timedOut.ExpectReply("")
	x.Engine.Unlink(disconnected.Client)
	x.AdvanceClock(200 * time.Millisecond)
	if n := x.CountLookups(func() { x.AdvanceClock(600 * time.Millisecond) }); n > 4 {
		t.Errorf("claiming 2 entries took %d lookups, expected at most 4", n)
	}
	readers[0].ExpectReply("s 1-0")
	readers[1].ExpectReply("s 2-0")
	x.RunAll("XNACK s g FAIL IDS 1 2")
	readers[2].ExpectReply("s 2-0")
	x.RunAll("XCLAIM s g owner 0 2 IDLE 900")
	x.AdvanceClock(100 * time.Millisecond)
	readers[3].ExpectReply("s 2-0")
}

func BenchmarkWritesBesideBlockedClients(b *testing.B) {
	run := func(b *testing.B, x *moduletest.IdleEngine, lines ...string) {
		for b.Loop() {
			x.RunAll(lines...)
		}
	}
	for _, clientCount := range []int{1, 5000} {
		for name, read := range blockedStreamReads {
			b.Run(fmt.Sprintf("XCLAIM and XACK/%s/%d", name, clientCount), func(b *testing.B) {
				run(b, newBlockedReaders(b, read, clientCount), "XCLAIM s g0 c 0 1 FORCE JUSTID", "XACK s g0 1")
			})
		}
		b.Run(fmt.Sprintf("SET/BLPOP/%d", clientCount), func(b *testing.B) {
			x := moduletest.NewIdleEngine(b)
			for range clientCount {
				x.BlockClient("BLPOP k 0")
			}
			run(b, x, "SET k v")
		})
	}
}
