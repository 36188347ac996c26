package zset

import (
	"bytes"
	"math/rand/v2"
	"strconv"
	"testing"

	"github.com/redstart-db/redstart/internal/value"
)

// prefetch steps a batch of probes as the engine does.
func prefetch(z *large, probes []value.Probe) {
	var done uint
	for step := 0; done != 1<<len(probes)-1; step++ {
		for i := range probes {
			probes[i].Step = step
			if done&(1<<i) == 0 && !z.Prefetch(&probes[i]) {
				done |= 1 << i
			}
		}
	}
}

func TestPrefetchAcceptsAnyArguments(t *testing.T) {
	for distribution := range distributions {
		c := newCell(t)
		m := fillSet(c, distribution, 3000)
		for _, line := range []string{"ZADD k 1", "zadd k NX 0", "zadd k nan", "zincrby k inf", "zincrby k x", "zrank k", "zscore k"} {
			for _, p := range append(m.sorted()[:20], pair{member: "absent"}) {
				args := append(bytes.Fields([]byte(line)), []byte(p.member))
				prefetch(Of(c).large, []value.Probe{{Args: args, Member: args[len(args)-1]}})
			}
		}
		checkModel(t, rand.New(rand.NewPCG(6, 6)), c, m)
	}
}

func BenchmarkMillionMembers(b *testing.B) {
	const size, window = 1_000_000, 16
	for _, distribution := range []string{"uniform", "few scores", "lexical", "timestamps"} {
		b.Run(distribution, func(b *testing.B) {
			r, c := rand.New(rand.NewPCG(7, 7)), newCell(b)
			for _, i := range r.Perm(size) {
				p := distributions[distribution](r, i)
				Add(c, []byte(p.member), p.score, Options{})
			}
			memory := float64(c.Heap().Arena.Resident()) / size
			tree := float64(Of(c).large.tree.memory) / size
			probes, scores := make([]value.Probe, size/2), make([]float64, size/2)
			for i := range probes {
				p := distributions[distribution](r, r.IntN(size))
				scores[i], probes[i].Member = float64(int(p.score)), []byte(p.member)
				probes[i].Args = [][]byte{nil, nil, strconv.AppendInt(nil, int64(p.score), 10), probes[i].Member}
			}
			for _, command := range [][]byte{[]byte("zrank"), []byte("zadd")} {
				b.Run(string(command), func(b *testing.B) {
					for i := 0; i < b.N; i += window {
						batch := probes[i%len(probes):][:window]
						for j := range batch {
							batch[j].Args[0] = command
						}
						prefetch(Of(c).large, batch)
						for j := range batch {
							if command[1] == 'r' {
								Of(c).Rank(batch[j].Member)
							} else {
								Add(c, batch[j].Member, scores[(i+j)%len(scores)], Options{})
							}
						}
					}
					b.ReportMetric(memory, "B/member")
					b.ReportMetric(tree, "tree-B/member")
				})
			}
		})
	}
}
