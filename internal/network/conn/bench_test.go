package conn

import (
	"fmt"
	"math/rand/v2"
	"slices"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/redstart-db/redstart/internal/clock"
	"github.com/redstart-db/redstart/internal/cluster/slot"
	"github.com/redstart-db/redstart/internal/config"
	"github.com/redstart-db/redstart/internal/engine/routing"
	"github.com/redstart-db/redstart/internal/network/resp"
)

// BenchmarkPipeline is the cost of a command without the kernel: 50 connections
// with 16 requests each, on a million keys or members. Each line fills what the
// next ones read. It is also the main source of the profile that guides the
// compiler.
func BenchmarkPipeline(b *testing.B) {
	const clients, depth, names = 50, 16, 1_000_000
	w, random := newTestDriver(b, clients), rand.New(rand.NewPCG(1, 1))
	value := strings.Repeat("v", 32)
	render := func(line string) (rounds [][][]byte) {
		words := strings.Fields(line)
		args := make([]string, len(words))
		for order := random.Perm(names); len(order) > 0; order = order[clients*depth:] {
			inputs := make([][]byte, clients)
			for i, n := range order[:clients*depth] {
				for j, word := range words {
					args[j] = word
					switch word {
					case "name":
						args[j] = fmt.Sprintf("key:%012d", n)
					case "small":
						args[j] = "small:" + strconv.Itoa(n/10)
					case "digit":
						args[j] = strconv.Itoa(n % 10)
					case "number":
						args[j] = strconv.Itoa(random.IntN(1e9))
					case "value":
						args[j] = value
					}
				}
				inputs[i/depth] = resp.AppendCommand(inputs[i/depth], args...)
			}
			rounds = append(rounds, inputs)
		}
		return rounds
	}
	for _, line := range []string{
		"SET name value", "GET name", "SET name value EX 1000", "INCR counter",
		"HSET hash name value", "HGET hash name", "HSET small digit value", "HGETALL small",
		"SADD set name", "SISMEMBER set name", "LPUSH list value", "RPOP list",
		"ZADD zset number name", "ZINCRBY zset number name", "ZRANK zset name",
		"XADD stream MAXLEN ~ 100000 * field value",
	} {
		var rounds [][][]byte
		b.Run(line, func(b *testing.B) {
			if rounds == nil {
				rounds = render(line)
				for _, inputs := range rounds {
					w.runRound(inputs, func([]byte) {})
				}
			}
			b.ReportAllocs()
			b.ResetTimer()
			for i := range b.N/(clients*depth) + 1 {
				w.runRound(rounds[i%len(rounds)], func([]byte) {})
			}
		})
	}
}

// BenchmarkClusterMode runs the same requests on two million keys in cluster mode
// and outside it, in alternate rounds so that noise falls on both. The kernel's and
// the journal's share of a request, which is the same in both, is left out.
func BenchmarkClusterMode(b *testing.B) {
	const clients, depth, names = 50, 16, 2_000_000
	random, value := rand.New(rand.NewPCG(1, 1)), strings.Repeat("v", 32)
	var drivers [2]*testDriver
	for i := range drivers {
		c := config.Default()
		c.ClusterEnabled = i == 1
		drivers[i] = newTestDriverWith(b, clients, c, clock.System())
	}
	drivers[1].conns[0].engine.Router.SetSlots(slot.Every(), routing.Served)
	for _, args := range [][]string{{"SET", "", value}, {"GET", ""}} {
		var rounds [][][]byte
		for order := random.Perm(names); len(order) > 0; order = order[clients*depth:] {
			inputs := make([][]byte, clients)
			for i, n := range order[:clients*depth] {
				args[1] = fmt.Sprintf("key:%012d", n)
				inputs[i/depth] = resp.AppendCommand(inputs[i/depth], args...)
			}
			rounds = append(rounds, inputs)
		}
		if args[0] == "SET" {
			b.Run("fill", func(b *testing.B) { compareModes(b, drivers, rounds, clients*depth) })
		}
		b.Run(args[0], func(b *testing.B) { compareModes(b, drivers, rounds, clients*depth) })
	}
}

// compareModes gives each wire every round, in stints that are long enough to warm
// the caches, and reports the time outside cluster mode and what that mode adds.
// Run it with -benchtime 1x for fill to mean new keys.
func compareModes(b *testing.B, drivers [2]*testDriver, rounds [][][]byte, requests int) {
	const roundsPerSample = 20
	var durations [2][]float64
	for b.Loop() {
		for some := range slices.Chunk(rounds, roundsPerSample) {
			for i, w := range drivers {
				start := time.Now()
				for _, inputs := range some {
					w.runRound(inputs, func([]byte) {})
				}
				durations[i] = append(durations[i], float64(time.Since(start)))
			}
		}
	}
	ratios := make([]float64, len(durations[0]))
	for i := range ratios {
		ratios[i] = durations[1][i] / durations[0][i]
	}
	median := func(values []float64) float64 { return slices.Sorted(slices.Values(values))[len(values)/2] }
	memory := func(i int) float64 { return float64(drivers[i].conns[0].engine.Memory.Used()) }
	b.ReportMetric(median(durations[0])/float64(roundsPerSample*requests), "ns/op")
	b.ReportMetric(100*(median(ratios)-1), "%time")
	b.ReportMetric(100*(memory(1)/memory(0)-1), "%memory")
}
