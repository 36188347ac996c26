package generic_test

import (
	"fmt"
	"runtime"
	"strings"
	"testing"

	"github.com/redstart-db/redstart/internal/engine"
	"github.com/redstart-db/redstart/internal/engine/command"
	"github.com/redstart-db/redstart/internal/module/moduletest"
)

// countAllocatedBytes returns the bytes that run takes from the Go heap.
func countAllocatedBytes(run func()) uint64 {
	var before, after runtime.MemStats
	runtime.ReadMemStats(&before)
	run()
	runtime.ReadMemStats(&after)
	return after.TotalAlloc - before.TotalAlloc
}

// numberWords returns count copies of format, each with its number.
func numberWords(format string, count int) string {
	var words []byte
	for i := range count {
		words = fmt.Appendf(append(words, ' '), format, i+1)
	}
	return string(words)
}

func TestOversizedRepliesAreRefusedBeforeTheyAreBuilt(t *testing.T) {
	const repeatCount = 3000
	short, long := strings.Repeat("m", 60), strings.Repeat("v", 500_000)
	repeat := func(word string) string { return strings.Repeat(" "+word, repeatCount) }
	var entries []string
	for i := range repeatCount {
		entries = append(entries, fmt.Sprintf("XADD k %d f v", i+1))
	}
	tooBig := command.ErrReplyTooBig
	for name, c := range map[string]struct {
		setup    []string
		request  string
		expected command.Error
	}{
		"packed set":       {[]string{"SADD k " + short}, "SRANDMEMBER k -20000000", tooBig},
		"set of integers":  {[]string{"SADD k 1000000000000000000"}, "SRANDMEMBER k -50000000", tooBig},
		"large set":        {[]string{"SADD k" + numberWords(short+"%d", 1000)}, "SRANDMEMBER k -20000000", tooBig},
		"one long member":  {[]string{"SADD k " + long + numberWords("%d", 1000)}, "SRANDMEMBER k -20000000", tooBig},
		"HRANDFIELD":       {[]string{"HSET k f " + short}, "HRANDFIELD k -20000000 WITHVALUES", tooBig},
		"ZRANDMEMBER":      {[]string{"ZADD k 0.123456789012345678 m"}, "ZRANDMEMBER k -50000000 WITHSCORES", tooBig},
		"MGET":             {[]string{"SET k " + long}, "MGET" + repeat("k"), tooBig},
		"HMGET":            {[]string{"HSET k f " + long}, "HMGET k" + repeat("f"), tooBig},
		"XREAD":            {[]string{"XADD k 1 f " + long}, "XREAD STREAMS" + repeat("k") + repeat("0"), tooBig},
		"XPENDING":         {append(entries, "XGROUP CREATE k g 0", "XREADGROUP GROUP g "+long+" STREAMS k >"), "XPENDING k g - + 9999", tooBig},
		"SORT with GET":    {[]string{"RPUSH k" + repeat("1"), "SET v1 " + long}, "SORT k GET v*", tooBig},
		"SORT by a weight": {[]string{"RPUSH k" + repeat("1"), "SET v1 " + long}, "SORT k BY v* ALPHA", "ERR the values that SORT looks up would take over 1 GB"},
	} {
		x := moduletest.NewIdleEngine(t)
		x.RunAll(c.setup...)
		var reply string
		allocated := countAllocatedBytes(func() { reply, _ = x.Do(c.request) })
		if reply != "-"+string(c.expected) || allocated > 16*engine.MaxUnmeasured {
			t.Errorf("%s: replied %.80q after allocating %d bytes", name, reply, allocated)
		}
	}
}

func TestMeasuredRepliesAreComplete(t *testing.T) {
	const repeatCount = 100
	value := strings.Repeat("v", 2*engine.MaxUnmeasured/repeatCount)
	repeat := func(word string) string { return strings.Repeat(" "+word, repeatCount) }
	x := moduletest.NewIdleEngine(t)
	x.RunAll("SET v1 "+value, "HSET h f "+value, "ZADD z 1.5 "+value, "XADD s 1 f "+value, "RPUSH l"+repeat("1"))
	for _, request := range []string{
		"MGET" + repeat("v1 absent"), "HMGET h" + repeat("f absent"), "XREAD STREAMS" + repeat("s absent") + repeat("0 0"),
		"SORT l BY v* ALPHA GET v*", "HRANDFIELD h -100 WITHVALUES", "ZRANDMEMBER z -100 WITHSCORES",
	} {
		reply, _ := x.Do(request)
		if n := strings.Count(reply, value); n != repeatCount || strings.Count(reply, "1.5") > repeatCount {
			t.Errorf("%.30s returned the value %d times, expected %d", request, n, repeatCount)
		}
	}
}

func BenchmarkRefusedSample(b *testing.B) {
	x := moduletest.NewIdleEngine(b)
	x.RunAll("SADD s" + numberWords(strings.Repeat("m", 60)+"%d", 1000))
	b.ReportAllocs()
	for b.Loop() {
		x.Do("SRANDMEMBER s -20000000")
	}
}
