package engine

import (
	"errors"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/redstart-db/redstart/internal/config"
	"github.com/redstart-db/redstart/internal/engine/blocking"
	"github.com/redstart-db/redstart/internal/engine/command"
	"github.com/redstart-db/redstart/internal/network/resp"
)

func TestBatchIsOneEntryWithoutItsReads(t *testing.T) {
	f := newFixture(t, config.Default())
	cl := f.connect()
	f.expect(cl, "set a 1; get a; set b 2", "+OK 1 +OK")
	f.expect(cl, "get b", "2")
	f.expect(cl, "take b", "2")
	expectList(t, &f.log.entries, "set a 1 set b 2; del b")
}

func TestReadDependsOnlyOnTheLastWriteOfItsKey(t *testing.T) {
	f := newFixture(t, config.Default())
	writer, reader := f.connect(), f.connect()
	other := "b"
	for f.Keys.Hash([]byte(other))%256 == f.Keys.Hash([]byte("a"))%256 {
		other += "b"
	}
	f.expect(writer, "set a 1", "+OK")
	f.expect(writer, "set "+other+" 2", "+OK")
	f.expect(reader, "get a", "1")
	if index := reader.State().Need; index != 1 {
		t.Errorf("the read waits for entry %d, expected 1", index)
	}
	f.expect(writer, "flush", "+OK")
	f.expect(reader, "get a", "")
	if index := reader.State().Need; index != 3 {
		t.Errorf("the read waits for entry %d after a flush, expected 3", index)
	}
}

func TestBlockedClientsAreServedInOrderOrTimeOut(t *testing.T) {
	f := newFixture(t, config.Default())
	first, second, writer := f.connect(), f.connect(), f.connect()
	f.expect(first, "take k", "")
	f.expect(second, "take k", "")
	f.expect(writer, "multi; set k 1; set k 2; exec; get k", "+OK +QUEUED +QUEUED +OK +OK ")
	f.expect(first, "", "2")
	f.expect(second, "", "")
	f.advanceClock(time.Second)
	f.expect(second, "", "*-1")
	if stats := f.BlockingStats(); stats != (blocking.Stats{}) {
		t.Errorf("stats = %+v with no blocked client", stats)
	}
}

func TestWatchedKeyAbortsTheTransaction(t *testing.T) {
	for change, expected := range map[string]string{"set k 2": "*-1", "flush": "*-1", "swap": "*-1", "set other 2": "+OK"} {
		f := newFixture(t, config.Default())
		cl := f.connect()
		f.expect(cl, "set k 1; watch k; multi; set k 3", "+OK +OK +OK +QUEUED")
		f.expect(f.connect(), change, "+OK")
		f.expect(cl, "exec", expected)
	}
}

func TestPausePostponesOnlyWrites(t *testing.T) {
	f := newFixture(t, config.Default())
	cl := f.connect()
	f.DoNow(func() { f.Pause(time.Second, false) })
	f.expect(cl, "get k; set k 1; get k", "")
	if !cl.Blocked() {
		t.Error("the writer is not blocked during the pause")
	}
	f.advanceClock(time.Second)
	f.expect(cl, "set k 1; get k", "+OK 1")
}

func TestPanicStopsTheEngineAndDropsTheBatch(t *testing.T) {
	f := newFixture(t, config.Default())
	cl := f.connect()
	f.expect(cl, "set a 1", "+OK")
	f.expect(cl, "set b 2; panic", "+OK")
	expectList(t, &f.log.entries, "set a 1")
	if err := f.Do(func() {}); !errors.Is(err, command.ErrPanic) || !cl.State().Killed {
		t.Errorf("err = %v, killed = %v after a panic", err, cl.State().Killed)
	}
}

func TestApplierStopsAtTheFirstError(t *testing.T) {
	f := newFixture(t, config.Default())
	entry := slices.Concat(resp.AppendCommand(nil, "set", "a", "1"), resp.AppendCommand(nil, "unknown"), resp.AppendCommand(nil, "set", "a", "2"))
	f.DoNow(func() {
		if err := f.NewApplier().Entry(entry); err == nil || !strings.Contains(err.Error(), "unknown command") {
			t.Errorf("err = %v, expected an unknown command", err)
		}
	})
	f.expect(f.connect(), "get a", "1")
	expectList(t, &f.log.entries, "")
}
