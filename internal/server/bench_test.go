package server_test

import (
	"bytes"
	"strings"
	"testing"

	"github.com/redstart-db/redstart/internal/config"
	"github.com/redstart-db/redstart/internal/engine"
	"github.com/redstart-db/redstart/internal/network/conn"
	"github.com/redstart-db/redstart/internal/network/resp"
	"github.com/redstart-db/redstart/internal/server"
	"github.com/redstart-db/redstart/internal/storage/vfs"
)

// BenchmarkChecksAndTiming shows what ACL checks and timing add to a GET, in
// pipelines of 16 with no socket.
func BenchmarkChecksAndTiming(b *testing.B) {
	const depth = 16
	for _, tc := range []struct{ name, options string }{
		{"default", ""},
		{"commands-denied", "--user default on nopass ~* &* +@all -@dangerous"},
		{"key-pattern", "--user default on nopass ~shop:* +@all"},
		{"all-timed", "--slowlog-log-slower-than 999"},
	} {
		b.Run(tc.name, func(b *testing.B) {
			settings, err := config.Load(strings.Fields("--appendonly no " + tc.options))
			if err != nil {
				b.Fatal(err)
			}
			s, err := server.Open(server.Options{Config: settings, FS: vfs.NewMem()})
			if err != nil {
				b.Fatal(err)
			}
			defer s.Close()
			c, err := conn.New(s.Engine, engine.NoopDriver{}, engine.Peer{Local: true})
			if err != nil {
				b.Fatal(err)
			}
			batch := conn.NewBatch(s.Engine)
			pieces := make([][]byte, 0, 3)
			send := func(requests []byte) {
				for batch.Add(c, requests); len(batch.Step()) > 0; {
					for _, piece := range c.Output(pieces) {
						c.Sent(len(piece))
					}
				}
			}
			send(resp.AppendCommand(nil, "SET", "shop:00000000001", "value"))
			pipeline := bytes.Repeat(resp.AppendCommand(nil, "GET", "shop:00000000001"), depth)
			for b.Loop() {
				send(pipeline)
			}
			b.ReportMetric(float64(b.Elapsed().Nanoseconds())/float64(b.N*depth), "ns/GET")
		})
	}
}
