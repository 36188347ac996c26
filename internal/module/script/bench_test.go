package script_test

import (
	"crypto/sha1"
	"fmt"
	"testing"

	"github.com/redstart-db/redstart/internal/clock"
	"github.com/redstart-db/redstart/internal/config"
	"github.com/redstart-db/redstart/internal/engine"
	"github.com/redstart-db/redstart/internal/module/moduletest"
	"github.com/redstart-db/redstart/internal/module/script"
)

const lockScript = `
	if redis.call('exists', KEYS[1]) == 0 or redis.call('hexists', KEYS[1], ARGV[1]) == 1 then
		local depth = redis.call('hincrby', KEYS[1], ARGV[1], 1)
		redis.call('pexpire', KEYS[1], ARGV[2])
		return depth
	end
	return -redis.call('pttl', KEYS[1])`

// newLockCalls returns, for EVAL, EVALSHA and FCALL, a function that takes a lock
// once, on an engine with no connections or files.
func newLockCalls(tb testing.TB) map[string]func() {
	e := moduletest.NewEngine(tb, config.Default(), clock.System(), append(moduletest.CoreModules(), new(script.Service).NewModule("8.8.0")))
	cl := moduletest.Connect(tb, e)
	caller := func(words ...string) func() {
		batch := engine.Batch{Requests: make([]engine.Request, 1)}
		for _, word := range words {
			batch.Requests[0].Args = append(batch.Requests[0].Args, []byte(word))
		}
		e.Prepare(&batch.Requests[0], cl)
		return func() {
			cl.Out.Buf = cl.Out.Buf[:0]
			e.RunBatch(nil, func(x *engine.Executor) { x.Serve(cl, &batch, 0, 1, 1<<20) })
			if cl.Out.Buf[0] == '-' {
				tb.Errorf("%s", cl.Out.Buf)
			}
		}
	}
	caller("SCRIPT", "LOAD", lockScript)()
	caller("FUNCTION", "LOAD", library(lockScript))()
	calls := map[string]func(){}
	for command, code := range map[string]string{"EVAL": lockScript, "EVALSHA": fmt.Sprintf("%x", sha1.Sum([]byte(lockScript))), "FCALL": "f"} {
		calls[command] = caller(command, code, "1", "lock:orders", "3f2a9c1e-owner:1", "3600000")
	}
	return calls
}

func TestTypicalCallAllocatesNothing(t *testing.T) {
	for command, call := range newLockCalls(t) {
		if n := testing.AllocsPerRun(100, call); n != 0 {
			t.Errorf("%s allocates %v times", command, n)
		}
	}
}

func BenchmarkLock(b *testing.B) {
	for command, call := range newLockCalls(b) {
		b.Run(command, func(b *testing.B) {
			for b.Loop() {
				call()
			}
		})
	}
}
