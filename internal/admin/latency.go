package admin

import (
	"fmt"
	"math"
	"slices"
	"strings"

	"github.com/redstart-db/redstart/internal/engine"
	"github.com/redstart-db/redstart/internal/engine/command"
)

func latencyCommands() []engine.Command {
	const (
		perNode = nondeterministicTip + " request_policy:all_nodes response_policy:special"
		since   = "2.8.13"
	)
	monitor := engine.Command{Name: "monitor", Arity: 1, Flags: adminFlags, Run: startMonitor,
		Since: "1.0.0", Summary: "Streams every command that the server runs."}
	slowlog := command.Container(engine.Command{Name: "slowlog", Arity: -2, Since: "2.2.12", Summary: "Reads the log of slow commands."}, "6.2.0",
		engine.Command{Name: "GET [<count>]", Arity: -2, Flags: command.Admin | loadingOK, Run: slowlogGet,
			Tips:  "request_policy:all_nodes " + nondeterministicTip,
			Since: "2.2.12", Summary: "Returns the newest entries: 10, the given number, or with -1 all."},
		engine.Command{Name: "LEN", Arity: 2, Flags: command.Admin | loadingOK, Run: slowlogLen,
			Tips:  "request_policy:all_nodes response_policy:agg_sum " + nondeterministicTip,
			Since: "2.2.12", Summary: "Returns the number of entries."},
		engine.Command{Name: "RESET", Arity: 2, Flags: command.Admin | loadingOK, Run: slowlogReset, Tips: allNodesTips,
			Since: "2.2.12", Summary: "Empties the log."})
	latency := command.Container(engine.Command{Name: "latency", Arity: -2, Since: since, Summary: "Reports latency spikes."}, since,
		engine.Command{Name: "LATEST", Arity: 2, Flags: adminFlags, Run: latencyLatest, Tips: perNode,
			Since: since, Summary: "Returns the latest and the maximum latency of each event."},
		engine.Command{Name: "HISTORY <event>", Arity: 3, Flags: adminFlags, Run: latencyHistory, Tips: perNode,
			Since: since, Summary: "Returns the times and durations of an event's latency spikes."},
		engine.Command{Name: "GRAPH <event>", Arity: 3, Flags: adminFlags, Run: latencyGraph, Tips: perNode,
			Since: since, Summary: "Draws an event's latency spikes as text."},
		engine.Command{Name: "DOCTOR", Arity: 2, Flags: adminFlags, Run: latencyDoctor, Tips: perNode,
			Since: since, Summary: "Summarizes the latency spikes, with advice."},
		engine.Command{Name: "RESET [<event> ...]", Arity: -2, Flags: adminFlags, Run: latencyReset,
			Tips:  "request_policy:all_nodes response_policy:agg_sum",
			Since: since, Summary: "Clears the latency spikes of some events, or of all."},
		engine.Command{Name: "HISTOGRAM [<command> ...]", Arity: -2, Flags: adminFlags, Run: latencyHistogram, Tips: perNode,
			Since: "7.0.0", Summary: "Returns how the running times of commands are distributed."})
	return append(slices.Concat(slowlog, latency), monitor)
}

func startMonitor(c *engine.Call) error {
	if !c.CanBlock() {
		return command.Error("ERR MONITOR isn't allowed for DENY BLOCKING client")
	}
	if !c.Client.Monitoring() { // as in Redis, a second MONITOR has no reply
		c.Client.Monitor()
		c.Reply.OK()
	}
	return nil
}

func slowlogGet(c *engine.Call) error {
	count, err := parseOptionalInt(c, 10, -1, "ERR count should be greater than or equal to -1")
	if err != nil {
		return err
	}
	if count < 0 {
		count = math.MaxInt64
	}
	entries := c.Engine.Profiler.Slow.Newest(int(count))
	c.Reply.Array(len(entries))
	for _, e := range entries {
		c.Reply.Array(6)
		c.Reply.Int64(e.ID)
		c.Reply.Int64(e.Time.Unix())
		c.Reply.Int64(e.Duration.Microseconds())
		c.Reply.Strings(e.Args...)
		c.Reply.String(e.Addr)
		c.Reply.String(e.Client)
	}
	return nil
}

func slowlogLen(c *engine.Call) error {
	c.Reply.Int(c.Engine.Profiler.Slow.Len())
	return nil
}

func slowlogReset(c *engine.Call) error {
	c.Engine.Profiler.Slow.Trim(0)
	return replyOK(c)
}

func latencyLatest(c *engine.Call) error {
	events := c.Engine.Profiler.Latency.Events()
	c.Reply.Array(len(events))
	for _, e := range events {
		latest := e.Spikes[len(e.Spikes)-1]
		c.Reply.Array(4)
		c.Reply.String(e.Name)
		c.Reply.Int64(latest.Unix)
		c.Reply.Int64(latest.Millis)
		c.Reply.Int64(e.Longest)
	}
	return nil
}

func latencyHistory(c *engine.Call) error {
	e := c.Engine.Profiler.Latency[string(c.Args[2])]
	if e == nil {
		c.Reply.Array(0)
		return nil
	}
	c.Reply.Array(len(e.Spikes))
	for _, spike := range e.Spikes {
		c.Reply.Array(2)
		c.Reply.Int64(spike.Unix)
		c.Reply.Int64(spike.Millis)
	}
	return nil
}

func latencyGraph(c *engine.Call) error {
	e := c.Engine.Profiler.Latency[string(c.Args[2])]
	if e == nil {
		return command.Errorf("ERR No samples available for event '%s'", c.Args[2])
	}
	c.Reply.Verbatim("txt", e.Graph(c.Engine.Clock.Now()))
	return nil
}

var latencyAdvice = map[string]string{
	"command": "SLOWLOG GET names the commands. Those that iterate a whole key or database, such as KEYS, " +
		"SMEMBERS and SORT, block every client: use the SCAN family, or smaller keys.",
	"fast-command": "These commands take constant time, so either a value was very large or the system paused " +
		"the process. Look for swapping, a CPU quota, or a busy neighbour.",
	"background": "Expiry, eviction and freeing run in slices of under a millisecond, so most likely the system " +
		"paused the process. Look for swapping, a CPU quota, or a busy neighbour.",
}

func latencyDoctor(c *engine.Call) error {
	var report strings.Builder
	events, threshold := c.Engine.Profiler.Latency.Events(), c.Config().LatencyMonitorThreshold
	switch {
	case len(events) == 0 && threshold == 0:
		report.WriteString("The latency monitor is off. Turn it on with CONFIG SET latency-monitor-threshold <milliseconds>.\n")
	case len(events) == 0:
		fmt.Fprintf(&report, "No latency spike has reached the threshold of %d ms.\n", threshold)
	}
	for _, e := range events {
		_, mean, _ := e.Range()
		fmt.Fprintf(&report, "%s: %d spikes, of %d ms on average and %d ms at worst. %s\n",
			e.Name, len(e.Spikes), mean, e.Longest, latencyAdvice[e.Name])
	}
	c.Reply.Verbatim("txt", report.String())
	return nil
}

func latencyReset(c *engine.Call) error {
	events := c.Engine.Profiler.Latency
	before := len(events)
	if len(c.Args) == 2 {
		clear(events)
	}
	for _, name := range c.Args[2:] {
		delete(events, string(name))
	}
	c.Reply.Int(before - len(events))
	return nil
}

func latencyHistogram(c *engine.Call) error {
	mark, done := c.Reply.Mark(), map[*engine.Command]bool{}
	for _, named := range namedCommands(c) {
		if named == nil {
			continue
		}
		for _, cmd := range append([]*engine.Command{named}, named.Subcommands...) {
			h := cmd.Stats.Histogram
			if h == nil || done[cmd] {
				continue
			}
			done[cmd] = true
			c.Reply.String(cmd.Name)
			replyFields(c, "calls", h.Count(), "histogram_usec", func() {
				var buckets []any
				for bound, calls := range h.Cumulative() {
					buckets = append(buckets, bound.Microseconds(), calls)
				}
				replyFields(c, buckets...)
			})
		}
	}
	c.Reply.MapAt(mark, len(done))
	return nil
}
