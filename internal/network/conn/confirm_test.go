package conn

import (
	"errors"
	"strings"
	"testing"

	"github.com/redstart-db/redstart/internal/storage/buffer"
	"github.com/redstart-db/redstart/internal/storage/journal"
)

// primaryLog is a group's log that the test releases and fails explicitly.
type primaryLog struct {
	journal.Watermark
	entries        []string
	err            error
	isSingleMember bool
}

func (l *primaryLog) ConfirmsReads() bool { return !l.isSingleMember }
func (*primaryLog) Flush()                {}
func (l *primaryLog) Next() uint64        { return uint64(len(l.entries)) + 2 }
func (l *primaryLog) AppendSegments(s []buffer.Segment) {
	l.entries = append(l.entries, string(buffer.Join(s)))
}
func (l *primaryLog) Released() uint64 { return l.Index() }
func (l *primaryLog) Err() error       { return l.err }

func newPrimary(t *testing.T) (_ *testDriver, _ *primaryLog, send func(string) string) {
	w, log := newTestDriver(t, 1), new(primaryLog)
	log.Advance(1)
	if e := w.conns[0].engine; e.Do(func() { e.SetLog(log) }) != nil {
		t.Fatal("the engine has stopped")
	}
	return w, log, func(request string) (reply string) {
		w.runRound([][]byte{[]byte(request)}, func(out []byte) { reply += string(out) })
		return reply
	}
}

func TestAPrimaryHoldsEveryReadForALaterEntry(t *testing.T) {
	_, log, send := newPrimary(t)
	if got := send("PING\r\n"); got != "+PONG\r\n" || len(log.entries) > 0 {
		t.Errorf("PING returned %q and the entries %q", got, log.entries)
	}
	for i, request := range []string{"GET absent\r\n", "DBSIZE\r\n", "DEL absent\r\n", "MULTI\r\nEXISTS k\r\nEXEC\r\n"} {
		if got := send(request); got != "" || len(log.entries) != i+1 || log.entries[i] != "" {
			t.Fatalf("%q returned %q at once, and the entries %q", request, got, log.entries)
		}
		log.Advance(log.Next() - 1)
		if send("") == "" {
			t.Errorf("%q was not answered after its barrier", request)
		}
	}
}

func TestASingleMemberPrimaryHoldsAReadOnlyForTheWritesThatItShows(t *testing.T) {
	_, log, send := newPrimary(t)
	log.isSingleMember = true
	if got := send("GET k\r\n"); got != "$-1\r\n" || len(log.entries) > 0 {
		t.Errorf("a read returned %q and the entries %q", got, log.entries)
	}
	if got := send("SET k v\r\n") + send("GET k\r\n"); got != "" {
		t.Errorf("%q came before the commit", got)
	}
}

func TestAFormerPrimaryAnswersNoReadAndRefusesWrites(t *testing.T) {
	w, log, send := newPrimary(t)
	send("SET k old\r\n")
	log.Advance(log.Next() - 1)
	send("")
	log.err = errors.New("stepped down")
	if got := send("SET k new\r\n"); !strings.HasPrefix(got, "-READONLY") {
		t.Errorf("a write returned %q", got)
	}
	if got := send("GET k\r\n"); got != "" || !w.conns[0].Finished() {
		t.Errorf("a read returned %q, and the connection is open: %v", got, !w.conns[0].Finished())
	}
}
