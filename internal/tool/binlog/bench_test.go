//go:build databases && linux

package binlog

import (
	"flag"
	"fmt"
	"os"
	"strings"
	"testing"
	"time"

	"github.com/redstart-db/redstart/internal/testutil/refserver"
)

var rowsFlag = flag.Int("rows", 1_000_000, "rows in the transaction that is caught up with, up to a million")

// BenchmarkCatchUp times the binary, from its start until it has stored the position
// after one large transaction, with a durable Redstart as the target.
func BenchmarkCatchUp(b *testing.B) {
	program, db := buildProgram(b), startDatabase(b, "--innodb-buffer-pool-size=512M")
	r := newHarness(b, db, "redis://"+serve(b, program, refserver.Options{Args: []string{"--appendonly", "yes"}}).Addr)
	r.execSQL("CREATE TABLE items (id INT PRIMARY KEY, name VARCHAR(40), price DECIMAL(8,2), changed DATETIME)")
	rules := map[string]string{
		"invalidate": `table: items, cache: items, key: "${id}"`, "json": `table: items, action: json, key: "item:${id}"`,
		"hash": `table: items, action: hash, key: "hash:${id}"`, "stream": streamRule,
	}
	r.extraSettings = "lease: 1s"
	r.start().stop()
	r.execSQL(fmt.Sprintf("INSERT INTO items SELECT n, CONCAT('item number ', n), n / 100, NOW() FROM %s WHERE n < %d", numbersTable(6), *rowsFlag))
	before, err := decodePosition(r.do("HGET", "redstart-sync:{default}", "position"))
	must(b, err)
	for _, action := range []string{"invalidate", "json", "hash", "stream"} {
		b.Run(action, func(b *testing.B) {
			r := *r
			r.TB, before.Rules, before.WriteCounts = b, nil, nil
			for _, rule := range r.config(rules[action]).rules {
				before.Rules = append(before.Rules, rule.fingerprint())
			}
			text, err := before.encode()
			must(b, err)
			r.client.Do(b.Context(), r.client.B().Flushall().Build())
			r.do("HSET", "redstart-sync:{default}", "position", text)
			start, cmd := time.Now(), r.spawn(program, rules[action])
			r.execAndWait()
			b.ReportMetric(float64(*rowsFlag)/time.Since(start).Seconds(), "rows/s")
			status, err := os.ReadFile(fmt.Sprintf("/proc/%d/status", cmd.Process.Pid))
			must(b, err)
			var kilobytes float64
			_, peak, _ := strings.Cut(string(status), "VmHWM:")
			_, err = fmt.Sscan(peak, &kilobytes)
			must(b, err)
			kill(cmd)
			b.ReportMetric(kilobytes/1000, "peak-MB")
			b.ReportMetric(float64((cmd.ProcessState.UserTime()+cmd.ProcessState.SystemTime()).Nanoseconds())/float64(*rowsFlag), "CPU-ns/row")
			b.ReportMetric(0, "ns/op")
		})
	}
}
