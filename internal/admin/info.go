package admin

import (
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/redstart-db/redstart/internal/acl"
	"github.com/redstart-db/redstart/internal/engine"
	"github.com/redstart-db/redstart/internal/engine/command"
	"github.com/redstart-db/redstart/internal/stats"
)

// infoSection is a section of INFO.
type infoSection struct {
	title string
	// level is 0 for a default section, 1 for one of "all", and 2 for one that
	// must be named.
	level int
}

// infoSections returns the sections of the server's mode, in their order.
func (s *Service) infoSections() []infoSection {
	if s.options.Mode == "sentinel" {
		return []infoSection{{title: "Server"}, {title: "Clients"}, {title: "Stats"}, {title: "CPU"}, {title: "Sentinel"}}
	}
	return []infoSection{
		{title: "Server"}, {title: "Clients"}, {title: "Memory"}, {title: "Persistence"}, {title: "Stats"},
		{title: "Replication"}, {title: "CPU"}, {title: "Modules"}, {title: "Commandstats", level: 1}, {title: "Errorstats"},
		{title: "Latencystats", level: 1}, {title: "Cluster"}, {title: "Keyspace"}, {title: "Debug", level: 2},
	}
}

// InfoSource writes fields into the INFO section whose title is Section.
type InfoSource struct {
	Section string
	Write   func(*Report)
}

// Report is the text of INFO.
type Report struct {
	text strings.Builder
}

var newlineReplacer = strings.NewReplacer("\r", " ", "\n", " ")

// Add writes fields from names and values that alternate. A bool is written as
// 1 or 0, and a float64 with two decimals.
func (r *Report) Add(fields ...any) {
	for field := range slices.Chunk(fields, 2) {
		value := field[1]
		switch v := value.(type) {
		case bool:
			value = 0
			if v {
				value = 1
			}
		case float64:
			value = fmt.Sprintf("%.2f", v)
		case string:
			value = newlineReplacer.Replace(v)
		}
		fmt.Fprintf(&r.text, "%s:%v\r\n", field[0], value)
	}
}

func (s *Service) infoCommands() []engine.Command {
	return append(
		command.Container(engine.Command{Name: "module", Arity: -2, Since: "4.0.0", Summary: "Lists modules, of which there are none."}, "5.0.0",
			engine.Command{Name: "LIST", Arity: 2, Flags: command.Admin | command.NoScript, Run: moduleList,
				Tips:  "nondeterministic_output_order",
				Since: "4.0.0", Summary: "Returns an empty list: Redstart loads no modules."}),
		engine.Command{Name: "info", Arity: -1, Flags: loadingOK, ACL: acl.Dangerous, Run: s.info,
			Tips:  nondeterministicTip + " request_policy:all_shards response_policy:special",
			Since: "1.0.0", Summary: "Reports the server's state and counters."})
}

func (s *Service) info(c *engine.Call) error {
	c.Reply.Verbatim("txt", s.Info(stringArgs(c, 1)...))
	return nil
}

// Info returns the text of INFO for the named sections. The caller holds the lock.
func (s *Service) Info(sections ...string) string {
	named := func(name string) bool {
		return slices.ContainsFunc(sections, func(asked string) bool { return strings.EqualFold(asked, name) })
	}
	level := -1
	if named("all") || named("everything") {
		level = 1
	} else if len(sections) == 0 || named("default") {
		level = 0
	}
	var r Report
	for _, section := range s.infoSections() {
		if section.level > level && !named(section.title) {
			continue
		}
		if r.text.Len() > 0 {
			r.text.WriteString("\r\n")
		}
		r.text.WriteString("# " + section.title + "\r\n")
		for _, source := range s.options.InfoSources {
			if source.Section == section.title {
				source.Write(&r)
			}
		}
	}
	return r.text.String()
}

func moduleList(c *engine.Call) error {
	c.Reply.Array(0)
	return nil
}

// meterPeriod is the minimum time between two readings of the meters.
const meterPeriod = 90 * time.Millisecond

// meters holds the INFO values that are derived by sampling the engine's counters.
type meters struct {
	commands, bytesIn, bytesOut, cycles, cycleTime stats.Rate

	peakMemory, peakTime int64
	evictedClients       int64
	freedBefore          int64 // lazily freed values at the last CONFIG RESETSTAT
}

func (s *Service) readMeters(now time.Duration) {
	e, m, t := s.engine, &s.meters, &s.engine.Profiler.Timings
	m.commands.Observe(totalCommands(e), int64(now))
	m.bytesIn.Observe(e.Stats.BytesIn, int64(now))
	m.bytesOut.Observe(e.Stats.BytesOut, int64(now))
	m.cycles.Observe(e.Stats.Cycles, int64(now))
	m.cycleTime.Observe(int64(t.Commands+t.Background), e.Stats.Cycles)
	s.updatePeak(e.Memory.Fixed() + e.Memory.Used())
}

// updatePeak records the memory in use, and returns the peak.
func (s *Service) updatePeak(used int64) int64 {
	m := &s.meters
	if used > m.peakMemory {
		m.peakMemory, m.peakTime = used, s.engine.Clock.Now().Unix()
	}
	return m.peakMemory
}

func totalCommands(e *engine.Engine) (total int64) {
	for i := range e.Commands() {
		total += e.Commands()[i].Stats.Calls
	}
	return total
}
