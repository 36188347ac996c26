package stream_test

import (
	"testing"

	"github.com/redstart-db/redstart/internal/module/moduletest"
)

// Each is a round of commands that leaves work for the next round.
var commonStreamRounds = map[string][]string{
	"add":        {"XADD s * field 0123456789abcdef0123456789abcdef"},
	"capped":     {"XADD s MAXLEN ~ 1000 * event added jobId 12345"},
	"exact cap":  {"XADD s MAXLEN 1000 * event added jobId 12345"},
	"idempotent": {"XADD s IDMPAUTO producer * field value"},
	"range":      {"XADD s * field value", "XREVRANGE s + - COUNT 10", "XREAD COUNT 10 STREAMS s 0"},
	"group": {
		"XADD s * field value", "XREADGROUP GROUP g c COUNT 10 STREAMS s >", "XACK s g 1-1",
		"XAUTOCLAIM s g d 0 - COUNT 1",
	},
}

func newStreamRepeater(tb testing.TB, round []string) func() {
	return moduletest.RepeaterAfter(tb, []string{"XGROUP CREATE s g $ MKSTREAM"}, round...)
}

func TestCommonStreamCommandsDoNotAllocate(t *testing.T) {
	for name, round := range commonStreamRounds {
		if n := testing.AllocsPerRun(500, newStreamRepeater(t, round)); n != 0 {
			t.Errorf("%s allocates %v times", name, n)
		}
	}
}

func BenchmarkStreamCommands(b *testing.B) {
	for name, round := range commonStreamRounds {
		b.Run(name, func(b *testing.B) {
			for run := newStreamRepeater(b, round); b.Loop(); {
				run()
			}
		})
	}
}
