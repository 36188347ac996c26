package str_test

import (
	"testing"

	"github.com/redstart-db/redstart/internal/module/moduletest"
)

var commonStringCommands = []string{
	"GET k", "SET k value", "SET k value EX 100", "SET k value NX PX 100000", "SETEX k 100 value", "GETEX k EX 100",
	"MGET k n k", "MSET k value j value", "INCR n", "INCRBYFLOAT f 0.25", "INCREX n UBOUND 1000000000000 EX 100 ENX",
	"EXPIRE k 100", "TTL k", "EXISTS k", "DIGEST k", "SETRANGE k 1 x",
}

func TestCommonStringCommandsDoNotAllocate(t *testing.T) {
	for _, line := range commonStringCommands {
		if n := testing.AllocsPerRun(100, moduletest.Repeater(t, line)); n != 0 {
			t.Errorf("%s allocates %v times", line, n)
		}
	}
}

func BenchmarkStringCommands(b *testing.B) {
	for _, line := range commonStringCommands {
		b.Run(line, func(b *testing.B) {
			for run := moduletest.Repeater(b, line); b.Loop(); {
				run()
			}
		})
	}
}
