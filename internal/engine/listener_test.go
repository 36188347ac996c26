package engine

import (
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/redstart-db/redstart/internal/cluster/slot"
	"github.com/redstart-db/redstart/internal/config"
	"github.com/redstart-db/redstart/internal/engine/routing"
	"github.com/redstart-db/redstart/internal/keyspace"
	"github.com/redstart-db/redstart/internal/network/resp"
)

// eventLog is a KeyListener that records what it is told.
type eventLog []string

func (l *eventLog) add(format string, args ...any) { *l = append(*l, fmt.Sprintf(format, args...)) }

func (l *eventLog) BeforeFlush(dbs []*keyspace.DB) { l.add("flush %d keys", dbs[0].Len()) }
func (l *eventLog) BeforeSwap(a, b *keyspace.DB)   { l.add("swap %d %d", a.Index, b.Index) }
func (l *eventLog) BeforeLoad()                    { l.add("load") }
func (l *eventLog) AfterLoad(*keyspace.Keyspace)   { l.add("loaded") }
func (l *eventLog) SlotsRemoved(slots *slot.Set)   { l.add("removed %d", slots.Len()) }

func (l *eventLog) SlotsAdded(_ *keyspace.DB, slots *slot.Set) { l.add("added %d", slots.Len()) }

func (l *eventLog) KeyChanged(_ *keyspace.DB, name []byte, k *keyspace.Key) {
	if k == nil {
		l.add("%s deleted", name)
	} else {
		l.add("%s=%.8s", name, k.Bytes())
	}
}

func newListenerFixture(t *testing.T, c *config.Config) (*fixture, *[]string) {
	f, events := newFixture(t, c), new(eventLog)
	f.AddKeyListener(events)
	return f, (*[]string)(events)
}

func TestListenerSeesEachValueAfterItsCommand(t *testing.T) {
	f, events := newListenerFixture(t, config.Default())
	cl, waiter := f.connect(), f.connect()
	f.expect(cl, "multi; set a 1; set a 2; exec; get a", "+OK +QUEUED +QUEUED +OK +OK 2")
	expectList(t, events, "a=1; a=2")
	f.expect(waiter, "take b", "")
	f.expect(cl, "set b 3; swap; swap; flush", "+OK +OK +OK +OK")
	expectList(t, events, "b=3; b deleted; swap 0 1; swap 0 1; flush 1 keys")
}

func TestListenerSeesExpiryAndEviction(t *testing.T) {
	f, events := newListenerFixture(t, config.Default())
	cl := f.connect()
	f.expect(cl, "set a 1; expire a", "+OK +OK")
	f.advanceClock(2 * time.Second)
	expectList(t, events, "a=1; a=1; a deleted")

	f.expect(cl, "set b "+strings.Repeat("v", 1<<20), "+OK")
	limited := f.Config().Clone()
	limited.MaxMemory, limited.MaxMemoryPolicy = f.Memory.Fixed()+1<<19, "allkeys-lru"
	f.DoNow(func() { f.Configure(limited) })
	f.expect(cl, "set c 1", "+OK")
	expectList(t, events, "b=vvvvvvvv; b deleted; c=1")
}

// apply sets a key as a replay does.
func (f *fixture) apply(name string) {
	if err := f.NewApplier().Entry(resp.AppendCommand(nil, "set", name, "1")); err != nil {
		f.t.Error(err)
	}
}

func TestListenerSeesALoadAsAWhole(t *testing.T) {
	f, events := newListenerFixture(t, config.Default())
	f.DoNow(func() {
		f.SetLoading(true)
		f.ReplaceData()
		f.apply("a")
		f.SetLoading(false)
		f.DataReplaced()
		f.apply("b")
	})
	expectList(t, events, "load; loaded; b=1")
}

func TestListenerSeesSlotsAndNotTheirHiddenKeys(t *testing.T) {
	c := config.Default()
	c.ClusterEnabled = true
	f, events := newListenerFixture(t, c)
	f.DoNow(func() {
		slots := slot.Span(slot.Of([]byte("a")), slot.Of([]byte("a")))
		for _, state := range []routing.State{routing.Importing, routing.Served, routing.Frozen, routing.Elsewhere} {
			f.Router.SetSlots(slots, state)
			if state != routing.Frozen {
				f.apply("a")
			}
		}
	})
	expectList(t, events, "added 1; a=1; removed 1")
}
