package admin

import (
	"fmt"
	"math"
	"runtime/debug"
	"runtime/metrics"
	"strconv"
	"strings"

	"github.com/redstart-db/redstart/internal/engine"
	"github.com/redstart-db/redstart/internal/engine/command"
	"github.com/redstart-db/redstart/internal/stats"
)

func (s *Service) memoryCommands() []engine.Command {
	const (
		since    = "4.0.0"
		perShard = nondeterministicTip + " request_policy:all_shards response_policy:special"
	)
	return command.Container(engine.Command{Name: "memory", Arity: -2, Since: since, Summary: "Reports on memory."}, since,
		engine.Command{Name: "USAGE <key> [SAMPLES <count>]", Arity: -3, Flags: command.ReadOnly, Run: memoryUsage,
			Keys:  command.KeyAt(2, command.RO),
			Since: since, Summary: "Returns the bytes that a key takes. The size is exact, so SAMPLES changes nothing."},
		engine.Command{Name: "STATS", Arity: 2, Run: s.memoryStats, Tips: perShard,
			Since: since, Summary: "Returns a breakdown of memory use."},
		engine.Command{Name: "DOCTOR", Arity: 2, Run: s.memoryDoctor, Tips: perShard,
			Since: since, Summary: "Reports problems with memory, with advice."},
		engine.Command{Name: "MALLOC-STATS", Arity: 2, Run: s.memoryAllocator, Tips: perShard,
			Since: since, Summary: "Returns the statistics of the arena and of Go's heap."},
		engine.Command{Name: "PURGE", Arity: 2, Run: memoryPurge, Tips: "request_policy:all_shards response_policy:all_succeeded",
			Since: since, Summary: "Returns free memory to the OS."})
}

// memoryBreakdown is the server's memory use, in bytes.
type memoryBreakdown struct {
	// used is the sum of the next four, and peak its highest reading.
	used, peak                      int64
	fixed, clients, tables, dataset int64
	// The arena has allocated that many bytes, in pages that total active, and keeps
	// some free pages too. The process as a whole has rss.
	allocated, active, resident, rss int64
	// retained is what only a snapshot or an unsent reply holds. It is not part of used.
	retained int64
	keys     int64
}

func (s *Service) memoryBreakdown() memoryBreakdown {
	e, arena := s.engine, s.engine.Keys.Heap.Arena
	f := memoryBreakdown{
		fixed: e.Memory.Fixed(), clients: clientMemory(e.Clients()), rss: stats.ResidentBytes(),
		allocated: e.Memory.Used(), retained: int64(arena.Retained()),
		active: int64(arena.Held() + arena.Retained()), resident: int64(arena.Resident() + arena.Retained()),
	}
	for i := range e.Keys.Databases() {
		f.tables += int64(e.Keys.DB(i).Overhead())
		f.keys += int64(e.Keys.DB(i).Len())
	}
	f.dataset, f.used = f.allocated-f.tables, f.fixed+f.clients+f.allocated
	f.peak = s.updatePeak(f.used)
	return f
}

func ratio(a, b int64) float64 {
	if b == 0 {
		return 0
	}
	return float64(a) / float64(b)
}

func memoryUsage(c *engine.Call) error {
	for i := 3; i < len(c.Args); i += 2 {
		if !c.Is(i, "samples") || i+1 == len(c.Args) {
			return command.ErrSyntax
		}
		if n, err := c.Int(i + 1); err != nil {
			return err
		} else if n < 0 {
			return command.ErrSyntax
		}
	}
	if k := c.Key(2, engine.Peeking); k.Exists() {
		c.Reply.Int(k.Memory())
	} else {
		c.Reply.Null()
	}
	return nil
}

func (s *Service) memoryStats(c *engine.Call) error {
	c.DependOnAll()
	f := s.memoryBreakdown()
	fields := []any{
		"peak.allocated", f.peak, "total.allocated", f.used, "startup.allocated", f.fixed,
		"replication.backlog", 0, "clients.slaves", 0, "clients.normal", f.clients, "cluster.links", 0,
	}
	for i := range c.Engine.Keys.Databases() {
		if db := c.Engine.Keys.DB(i); db.Len() > 0 {
			fields = append(fields, "db."+strconv.Itoa(i), func() {
				replyFields(c, "overhead.hashtable.main", db.Overhead(), "overhead.hashtable.expires", 0)
			})
		}
	}
	replyFields(c, append(fields,
		"overhead.total", f.used-f.dataset, "keys.count", f.keys, "keys.bytes-per-key", int64(ratio(f.allocated, f.keys)),
		"dataset.bytes", f.dataset, "dataset.percentage", 100*ratio(f.dataset, f.used-f.fixed),
		"peak.percentage", 100*ratio(f.used, f.peak),
		"allocator.allocated", f.allocated, "allocator.active", f.active, "allocator.resident", f.resident,
		"allocator-fragmentation.ratio", ratio(f.active, f.allocated), "allocator-fragmentation.bytes", f.active-f.allocated,
		"allocator-rss.ratio", ratio(f.resident, f.active), "allocator-rss.bytes", f.resident-f.active,
		"rss-overhead.ratio", ratio(f.rss, f.resident), "rss-overhead.bytes", f.rss-f.resident,
		"fragmentation", ratio(f.rss, f.used), "fragmentation.bytes", f.rss-f.used)...)
	return nil
}

func (s *Service) memoryDoctor(c *engine.Call) error {
	const minReportedBytes = 64 << 20
	f, settings := s.memoryBreakdown(), c.Config()
	var report strings.Builder
	if fragmented := f.active - f.allocated; fragmented > minReportedBytes && fragmented > f.allocated/4 {
		fmt.Fprintf(&report, "%s is lost to fragmentation. With activedefrag yes it is reclaimed in the background.\n", formatBytes(fragmented))
	}
	if f.clients > minReportedBytes {
		fmt.Fprintf(&report, "Clients hold %s of requests and unread replies. CLIENT LIST shows which, as tot-mem; "+
			"client-output-buffer-limit and maxmemory-clients bound them.\n", formatBytes(f.clients))
	}
	if other := f.rss - f.resident - f.clients; other > 2*minReportedBytes && other > f.resident/2 {
		fmt.Fprintf(&report, "%s is neither data nor client buffers: scripts, tracking, a snapshot in progress, garbage "+
			"not yet collected, or the program that embeds the server. MEMORY PURGE collects the garbage.\n", formatBytes(other))
	}
	if settings.MaxMemory > 0 && ratio(f.fixed+f.allocated, settings.MaxMemory) > 0.9 && settings.MaxMemoryPolicy == "noeviction" {
		report.WriteString("The data is at over 90% of maxmemory and the policy is noeviction: writes are refused at the limit.\n")
	}
	if report.Len() == 0 {
		fmt.Fprintf(&report, "No problem found: %s is used, and the process has %s resident.\n", formatBytes(f.used), formatBytes(f.rss))
	}
	c.Reply.Verbatim("txt", report.String())
	return nil
}

func (s *Service) memoryAllocator(c *engine.Call) error {
	f := s.memoryBreakdown()
	var report strings.Builder
	fmt.Fprintf(&report, "arena allocated: %d\narena active: %d\narena resident: %d\n", f.allocated, f.active, f.resident)
	var samples []metrics.Sample
	for _, m := range metrics.All() {
		if strings.HasPrefix(m.Name, "/memory/classes/") && m.Kind == metrics.KindUint64 {
			samples = append(samples, metrics.Sample{Name: m.Name})
		}
	}
	metrics.Read(samples)
	for _, sample := range samples {
		fmt.Fprintf(&report, "go %s: %d\n", strings.TrimSuffix(sample.Name, ":bytes"), sample.Value.Uint64())
	}
	c.Reply.Verbatim("txt", report.String())
	return nil
}

func memoryPurge(c *engine.Call) error {
	for c.Heap().Arena.Trim(0) {
	}
	debug.FreeOSMemory()
	return replyOK(c)
}

// formatBytes writes a size as INFO does.
func formatBytes(bytes int64) string {
	if bytes < 1024 {
		return strconv.FormatInt(bytes, 10) + "B"
	}
	const units = "KMGTP"
	power := min(int(math.Log2(float64(bytes))/10), len(units))
	return fmt.Sprintf("%.2f%c", float64(bytes)/math.Exp2(float64(10*power)), units[power-1])
}
