//go:build linux

package main

import (
	"context"
	"errors"
	"net"
	"slices"
	"strconv"
	"strings"
	"testing"

	"github.com/redis/go-redis/v9"

	"github.com/redstart-db/redstart"
	"github.com/redstart-db/redstart/bench/load"
	"github.com/redstart-db/redstart/bench/report"
	"github.com/redstart-db/redstart/internal/module/moduletest"
)

func TestEveryDataCommandIsTimedOrHasAReason(t *testing.T) {
	timed := map[string]bool{}
	for _, f := range families() {
		for _, r := range f.rows("") {
			o := r.workload.(command).op
			for _, name := range commandNames(o.do, o.waiter) {
				timed[name[0]], timed[name[0]+"|"+name[1]] = true, true
			}
		}
	}
	var names []string
	for _, c := range moduletest.CoreModules().Commands() {
		names = append(names, c.Name)
		if reason := untimed[c.Name]; timed[c.Name] == (reason != "") {
			t.Errorf("%s needs either an op in a table_*.go file or a reason in untimed, and not both", strings.ToUpper(c.Name))
		}
	}
	for name := range untimed {
		if !slices.Contains(names, name) {
			t.Errorf("untimed names %s, which is not a command", name)
		}
	}
}

// Each op runs on a few keys, and fails as it would in the benchmark if it finds nothing to do.
func TestEveryOpFindsItsWorkRoundAfterRound(t *testing.T) {
	library, err := redstart.Open(redstart.Options{Addr: "127.0.0.1:0"})
	if err != nil {
		t.Fatal(err)
	}
	defer func() { _ = library.Close() }()
	_, port, _ := net.SplitHostPort(library.Addr())
	s := &server{name: report.Subject, control: redis.NewClient(&redis.Options{Addr: library.Addr()})}
	defer func() { _ = s.control.Close() }()
	s.port, _ = strconv.Atoi(port)
	for _, f := range families() {
		data := &dataSet{shape: shape{keys: min(f.shapes[0].keys, 100), members: min(f.shapes[0].members, 10), value: 16}, loadSteps: f.loadSteps}
		s.dataLoaded = false
		if s.do(t.Context(), "FLUSHALL") != nil {
			t.Fatal("cannot empty the server")
		}
		for _, o := range f.ops {
			if err := dryRun(t.Context(), s, command{o, data, 16}); err != nil {
				t.Fatalf("%s: %v", o.do, err)
			}
		}
	}
}

// dryRun goes over every key twice, untimed.
func dryRun(ctx context.Context, s *server, w command) error {
	w.subscribers = min(w.subscribers, 2)
	t := &commandRun{command: w, clients: load.Clients{Connections: 2, Untimed: true}, participants: map[*server]*participant{}}
	defer t.finish()
	if err := t.addParticipant(ctx, s, new(string)); err != nil {
		return err
	}
	c := t.participants[s]
	t.count = w.data.keys / c.do.Repeats
	for range 2 {
		t.assignRound(c)
		if err := s.sendInOrder(ctx, c.before, t.first, t.count); err != nil {
			return err
		}
		results, err := c.generator.Run(ctx)
		if err := errors.Join(err, t.recordResults(&sample{}, results), s.sendInOrder(ctx, c.after, t.first, t.count)); err != nil {
			return err
		}
	}
	return nil
}

func TestOnlyStacksThatHoldTheLockCountAsSerial(t *testing.T) {
	const stacks = "\n 1 get\n 2 x/engine.(*Engine).RunBatch\n\n 3 sync.(*Mutex).lockSlow\n 2 x/engine.(*Engine).RunBatch\n\n" +
		" 4 tcp_sendmsg\n\n 5 x/engine.(*Engine).DoNowLater\n\n"
	if got := lockedShare(stacks); got != 0.25 {
		t.Errorf("got %v, expected 0.25", got)
	}
}
