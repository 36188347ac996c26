package tracking

import (
	"fmt"
	"testing"
)

func TestReaderSetIndexesManyReaders(t *testing.T) {
	var readers readerSet
	for id := int64(10 * maxScannedReaders); id > 0; id-- {
		if readers.contains(id) {
			t.Fatalf("reader %d is present before it is added", id)
		}
		readers.add(id)
		if count := len(readers.ids); !readers.contains(id) || count > maxScannedReaders && len(readers.index) != count {
			t.Fatalf("after adding reader %d, %d of %d are indexed", id, len(readers.index), count)
		}
	}
}

// inbox records the invalidations of each client.
type inbox map[int64][]string

func (in inbox) enable(table *Table, id int64, o Options) *Tracker {
	return table.Enable(id, o, func(names []string) { in[id] = append(in[id], fmt.Sprint(names)) })
}

func (in inbox) expect(t *testing.T, expected string) {
	t.Helper()
	if actual := fmt.Sprint(in); actual != expected {
		t.Errorf("invalidations = %s, expected %s", actual, expected)
	}
	clear(in)
}

func TestReadersAreInvalidatedOnce(t *testing.T) {
	table, in := new(Table), inbox{}
	in.enable(table, 1, Options{})
	writer := in.enable(table, 2, Options{NoLoop: true})
	table.AddReader([]byte("k"), 1)
	table.AddReader([]byte("k"), 2)
	table.Invalidate([]byte("k"), writer)
	table.Invalidate([]byte("k"), nil)
	in.expect(t, "map[1:[[k]]]")
	table.BeforeFlush(nil)
	in.expect(t, "map[1:[[]] 2:[[]]]")
}

func TestBroadcastsAreSortedAndWaitForTheFlush(t *testing.T) {
	table, in := new(Table), inbox{}
	in.enable(table, 1, Options{Broadcast: true, Prefixes: []string{"a"}})
	writer := in.enable(table, 2, Options{Broadcast: true, NoLoop: true})
	table.Invalidate([]byte("a2"), writer)
	table.Invalidate([]byte("a1"), nil)
	table.Invalidate([]byte("b"), writer)
	in.expect(t, "map[]")
	table.FlushBroadcasts()
	in.expect(t, "map[1:[[a1 a2]] 2:[[a1]]]")
}

func TestTrimInvalidatesKeysOverTheLimit(t *testing.T) {
	table, in := new(Table), inbox{}
	in.enable(table, 1, Options{})
	for i := range 10 {
		table.AddReader(fmt.Append(nil, i), 1)
	}
	if !table.Trim(4, 2) || table.Trim(4, 100) || len(in[1]) != 6 {
		t.Errorf("%d keys were invalidated, expected 6 in two calls", len(in[1]))
	}
}

func TestDisablingMovesAtMostOneOtherTracker(t *testing.T) {
	table, trackers := new(Table), make([]*Tracker, 100)
	for i := range trackers {
		trackers[i] = table.Enable(int64(i), Options{Broadcast: true}, nil)
	}
	table.Disable(0)
	movedCount := 0
	for i, tracker := range table.listTrackers("") {
		if tracker != trackers[i] {
			movedCount++
		}
	}
	if movedCount != 1 {
		t.Errorf("%d trackers moved, expected 1", movedCount)
	}
	for id := 1; id < len(trackers); id++ {
		table.Disable(int64(id))
	}
	if len(table.prefixes) != 0 || len(table.listTrackers("")) != 0 {
		t.Errorf("%d prefixes and %d trackers remain", len(table.prefixes), len(table.listTrackers("")))
	}
}
