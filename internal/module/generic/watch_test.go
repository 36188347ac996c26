package generic_test

import (
	"fmt"
	"github.com/redstart-db/redstart/internal/module/moduletest"
	"testing"
)

func newWatchers(x *moduletest.IdleEngine, count int, request string) []*moduletest.IdleEngine {
	watchers := make([]*moduletest.IdleEngine, count)
	for i := range watchers {
		watchers[i] = x.ConnectClient()
		watchers[i].RunAll(request)
	}
	return watchers
}

func TestWriteVisitsEachWatcherOnlyOnce(t *testing.T) {
	x := moduletest.NewIdleEngine(t)
	watchers, others := newWatchers(x, 30, "WATCH a b"), newWatchers(x, 3, "WATCH b")
	for i := 0; i < len(watchers); i += 3 {
		watchers[i].RunAll("UNWATCH")
	}
	x.RunAll("SET a 1")
	if n := x.Engine.Watches.Len(); n != 1 {
		t.Errorf("%d keys have listed watchers, expected only b", n)
	}
	for i, watcher := range watchers {
		if _, dirty := watcher.Client.Watching(); dirty != (i%3 != 0) {
			t.Errorf("watcher %d: dirty is %t", i, dirty)
		}
		watcher.RunAll("UNWATCH")
	}
	x.RunAll("SET b 1")
	for i, watcher := range others {
		if _, dirty := watcher.Client.Watching(); !dirty || x.Engine.Watches.Len() != 0 {
			t.Errorf("watcher %d of b: dirty is %t, and %d keys are listed", i, dirty, x.Engine.Watches.Len())
		}
	}
}

func BenchmarkWatchBesideWatchers(b *testing.B) {
	for _, watcherCount := range []int{1, 5000} {
		b.Run(fmt.Sprint(watcherCount), func(b *testing.B) {
			x := moduletest.NewIdleEngine(b)
			newWatchers(x, watcherCount, "WATCH k")
			for b.Loop() {
				x.RunAll("WATCH k", "UNWATCH")
			}
		})
	}
}
