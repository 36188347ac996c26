package engine

import (
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/redstart-db/redstart/internal/config"
	"github.com/redstart-db/redstart/internal/engine/command"
	"github.com/redstart-db/redstart/internal/network/resp"
	"github.com/redstart-db/redstart/internal/stats"
)

// Reading the clock twice costs as much as a GET. So a brief command is timed
// for its first calls, and then once in sampleEvery, with that weight. It can
// be slow only by moving many bytes, and a call that does is always timed.
const (
	exactCalls   = 1024
	sampleEvery  = 61 // a prime, so that no depth of pipeline favours one position
	smallRequest = 4096
	largeReply   = 1 << 20
)

// Timings is what has been measured by timing commands and background work.
type Timings struct {
	Slow    stats.SlowLog
	Latency stats.Latency
	// Commands and Background are the time spent on each, and Longest is the
	// longest single piece of either.
	Commands, Background, Longest time.Duration
}

// Profiler times commands, and shows them to MONITOR and to the key statistics.
type Profiler struct {
	Timings
	engine   *Engine
	all      bool // no command may go unobserved
	precise  bool // a threshold is so low that brief commands can reach it
	monitors []*Client
	profiler func(c *Call, took time.Duration, replyBytes int)
	sampler  func(c *Call, weight int64)
}

// commandTimer lets an Executor's consecutive commands share readings of the clock.
type commandTimer struct {
	// ended is when the last timed command ended, and endedRun its Executor.runs.
	ended    time.Duration
	endedRun uint64
	// timeIsStale says that the next command is to read the wall clock again, which one
	// last did at timeReadAt.
	timeIsStale bool
	timeReadAt  time.Duration
}

func (o *Profiler) configure(c *config.Config) {
	if o.Latency == nil {
		o.Latency = stats.Latency{}
	}
	o.precise = c.SlowlogLogSlowerThan >= 0 && c.SlowlogLogSlowerThan < 1000
	o.Slow.Trim(c.SlowlogMaxLen)
	o.update()
}

func (o *Profiler) update() { o.all = o.precise || len(o.monitors) > 0 || o.profiler != nil }

// Profile has f called after every command, until it is called with nil.
func (o *Profiler) Profile(f func(c *Call, took time.Duration, replyBytes int)) {
	o.profiler = f
	o.update()
}

// Sample has f called after each command that is timed anyway, with the number
// of calls that it stands for. Unlike Profile, it slows no other command.
func (o *Profiler) Sample(f func(c *Call, weight int64)) { o.sampler = f }

// ResetStats zeroes the counters and histograms, for CONFIG RESETSTAT.
func (e *Engine) ResetStats() {
	o := &e.Profiler
	e.Stats = Stats{}
	for i := range e.table.All {
		e.table.All[i].Stats = command.Stats{}
	}
	o.Commands, o.Background, o.Longest = 0, 0, 0
	o.Slow.Count, o.Slow.Total, o.Slow.Longest = 0, 0, 0
	clear(e.Access.Users().Log.Denied[:])
	if e.Router != nil {
		clear(e.Router.usage)
	}
}

// shouldTime reports whether a request is to be run by observe.
func (o *Profiler) shouldTime(cmd *Command, r *Request) bool {
	calls := uint64(cmd.Stats.Calls)
	return cmd.Flags&(command.Fast|command.Brief) == 0 || calls < exactCalls || calls%sampleEvery == 0 ||
		len(r.Raw) > smallRequest || o.all
}

// weight returns how many calls an observed one stands for.
func (o *Profiler) weight(c *Call) int64 {
	if calls := c.Command.Stats.Calls; o.all || c.Command.Flags&(command.Fast|command.Brief) == 0 || calls < exactCalls || calls%sampleEvery != 0 {
		return 1
	}
	if c.IsLarge() {
		return 1
	}
	return sampleEvery
}

// IsLarge reports whether the request has so many bytes that it is always timed.
func (c *Call) IsLarge() bool {
	size := 0
	for _, arg := range c.Args {
		size += len(arg)
	}
	return size > smallRequest
}

func (o *Profiler) runTimed(c *Call) error {
	cmd := c.Command
	if c.Context == Replayed {
		c.executor.timer.timeIsStale = true
		return cmd.Run(c)
	}
	weight := o.weight(c)
	if c.Client.Monitoring() && cmd.Flags&(command.ReadOnly|command.Write|command.MayWrite) != 0 {
		return command.Error("ERR Replica can't interact with the keyspace")
	}
	// A script is shown before the commands that it runs; all else afterwards.
	monitored := len(o.monitors) > 0 && c.Context != Retried && cmd.Flags&command.Admin == 0
	if monitored && cmd.Flags&(command.SkipMonitor|command.Nests) == command.SkipMonitor|command.Nests {
		o.feedMonitors(c)
	}
	took, err := o.engine.executor.measure(c)
	if monitored && cmd.Flags&command.SkipMonitor == 0 {
		o.feedMonitors(c)
	}
	if !c.blocked {
		o.record(c, took, weight)
		if o.sampler != nil && err == nil {
			o.sampler(c, weight)
		}
	}
	if o.profiler != nil {
		o.profiler(c, took, c.replySize())
	}
	return err
}

// measure runs a handler. Of commands that follow each other, one reading of the
// clock ends one and begins the next.
func (x *Executor) measure(c *Call) (time.Duration, error) {
	e := x.engine
	const timeValidity = 100 * time.Microsecond
	o, start := &x.timer, x.timer.ended
	if o.endedRun+1 != c.run || c.Context != Direct || e.Profiler.all {
		start = e.Clock.Elapsed()
	}
	err := c.Command.Run(c)
	o.ended, o.endedRun = e.Clock.Elapsed(), x.runs
	if o.ended-o.timeReadAt > timeValidity {
		// What follows a long command, such as journaling it, may be long too.
		o.timeIsStale, o.timeReadAt, o.endedRun = true, o.ended, 0
	}
	return o.ended - start, err
}

// timeLargeReply times a brief command that has turned out to have a large reply,
// from the reading of the clock that its batch shares. That is true to about a
// millisecond: the batch is brief commands only, and ends with this one.
func (o *Profiler) timeLargeReply(c *Call) {
	e := o.engine
	if c.Context == Direct {
		o.logIfSlow(c, e.Clock.Now().Sub(time.UnixMilli(e.Keys.Now())))
	}
}

func (o *Profiler) record(c *Call, took time.Duration, weight int64) {
	cmd := c.Command
	total := took * time.Duration(weight)
	cmd.Stats.Time += total
	if o.engine.executor.depth == 1 {
		o.Commands += total
	}
	if c.Config().LatencyTracking {
		if cmd.Stats.Histogram == nil {
			cmd.Stats.Histogram = new(stats.Histogram)
		}
		cmd.Stats.Histogram.Record(took, weight)
	}
	o.logIfSlow(c, took)
}

func (o *Profiler) logIfSlow(c *Call, took time.Duration) {
	if c.Command.Flags&command.Fast != 0 {
		o.NoteLatency("fast-command", took)
	} else {
		o.NoteLatency("command", took)
	}
	limits := c.Config()
	if limits.SlowlogLogSlowerThan < 0 || took.Microseconds() < limits.SlowlogLogSlowerThan || c.Command.Flags&command.SkipSlowlog != 0 {
		return
	}
	o.Slow.Add(stats.SlowEntry{
		Time: o.engine.Clock.Now(), Duration: took, Addr: c.Client.Addr, Client: c.Client.Name,
		Args: stats.TruncateArgs(stats.Redact(c.Command.Name, c.Args), limits.SlowlogEntryMaxArgc, limits.SlowlogEntryMaxStringLen),
	}, limits.SlowlogMaxLen)
}

// NoteLatency tells the latency monitor that clients were held up for a while.
func (o *Profiler) NoteLatency(event string, d time.Duration) {
	e := o.engine
	o.Longest = max(o.Longest, d)
	if threshold := e.Keys.Heap.Config.LatencyMonitorThreshold; threshold > 0 && d.Milliseconds() >= threshold {
		o.Latency.Add(event, e.Clock.Now(), d)
	}
}

// recordBackground accounts for a slice of background work.
func (o *Profiler) recordBackground(took time.Duration) {
	o.Background += took
	o.NoteLatency("background", took)
}

// Monitor sends the client every later command, for MONITOR.
func (cl *Client) Monitor() {
	if o := &cl.engine.Profiler; !cl.Monitoring() {
		cl.monitoring, o.monitors = true, append(o.monitors, cl)
		o.update()
	}
}

// Monitoring reports whether the client has sent MONITOR.
func (cl *Client) Monitoring() bool { return cl.monitoring }

func (o *Profiler) removeMonitor(cl *Client) {
	if cl.Monitoring() {
		cl.monitoring = false
		o.monitors = slices.DeleteFunc(o.monitors, func(m *Client) bool { return m == cl })
		o.update()
	}
}

func (o *Profiler) feedMonitors(c *Call) {
	from := c.Client.Addr
	if c.Context == InScript {
		from = "lua"
	} else if c.Client.Unix {
		from = "unix:" + strings.TrimSuffix(from, ":0")
	}
	micros := o.engine.Clock.Now().UnixMicro()
	line := fmt.Appendf(nil, "+%d.%06d [%d %s]", micros/1e6, micros%1e6, c.Client.DB, from)
	for _, arg := range stats.Redact(c.Command.Name, c.Args) {
		line = resp.AppendQuoted(append(line, ' '), arg)
	}
	line = append(line, '\r', '\n')
	for _, monitor := range o.monitors {
		monitor.Send(line)
	}
}
