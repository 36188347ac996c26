package admin

import (
	"math"
	"math/rand/v2"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/redstart-db/redstart/internal/cluster/slot"
	"github.com/redstart-db/redstart/internal/engine"
	"github.com/redstart-db/redstart/internal/engine/command"
	"github.com/redstart-db/redstart/internal/engine/routing"
	"github.com/redstart-db/redstart/internal/stats"
)

// maxTrackedKeys is how many keys a HOTKEYS session tracks, to report up to 64.
const maxTrackedKeys = 1024

// hotkeys is a session of HOTKEYS: which keys take the most time and traffic.
type hotkeys struct {
	count, sample, seconds int64
	byTime, byBytes        *stats.TopKeys // nil unless asked for

	active     bool
	start, end usage
	keys       []command.KeyArg

	slots *slot.Set // nil for all
	// The costs of all commands, of those in the slots, and of the sample of those.
	all, selected, sampled cost
}

type cost struct {
	time  time.Duration
	bytes int64
}

func (c *cost) add(duration time.Duration, bytes int64) {
	c.time, c.bytes = c.time+duration, c.bytes+bytes
}

// usage is a reading of the clocks.
type usage struct {
	at           time.Time
	user, system time.Duration
}

func (s *Service) usage() usage {
	user, system := stats.CPUTime()
	return usage{s.engine.Clock.Now(), user, system}
}

func (s *Service) hotkeysCommands() []engine.Command {
	const (
		flags = command.Admin | command.NoScript
		since = "8.6.0"
		tips  = "request_policy:special"
	)
	return command.Container(engine.Command{Name: "hotkeys", Arity: -2, Since: since, Summary: "Finds the keys that cost the most."}, "8.6.1",
		engine.Command{Name: "START METRICS <count> [CPU] [NET] [COUNT <keys>] [DURATION <seconds>] [SAMPLE <one in>] [SLOTS <count> <slot> ...]",
			Arity: -2, Flags: flags, Run: s.hotkeysStart, Tips: tips,
			Since: since, Summary: "Starts measuring the time and traffic of keys."},
		engine.Command{Name: "STOP", Arity: 2, Flags: flags, Run: s.hotkeysStop, Tips: tips,
			Since: since, Summary: "Stops measuring, and keeps the results."},
		engine.Command{Name: "GET", Arity: 2, Flags: flags, Run: s.hotkeysGet,
			Tips:  nondeterministicTip + " " + tips + " response_policy:special",
			Since: since, Summary: "Returns the results so far."},
		engine.Command{Name: "RESET", Arity: 2, Flags: flags, Run: s.hotkeysReset, Tips: tips,
			Since: since, Summary: "Clears the results of a stopped session."})
}

func (s *Service) hotkeysStart(c *engine.Call) error {
	if h := s.hotkeys; h != nil && h.active {
		return command.Error("ERR hotkey tracking session already in progress")
	}
	h := &hotkeys{count: 10, sample: 1, active: true}
	next, err := h.parseMetrics(c)
	for i := next; err == nil && i < len(c.Args); i += 2 {
		switch more := i+1 < len(c.Args); {
		case more && c.Is(i, "count"):
			h.count, err = c.IntIn(i+1, 1, 64, "ERR COUNT must be between 1 and 64")
		case more && c.Is(i, "duration"):
			h.seconds, err = c.IntIn(i+1, 1, 1e6, "ERR DURATION must be between 1 and 1000000")
		case more && c.Is(i, "sample"):
			h.sample, err = c.IntIn(i+1, 1, math.MaxInt32, "ERR SAMPLE ratio must be positive")
		case more && c.Is(i, "slots"):
			if err = h.parseSlots(c, i+1); err == nil {
				i += h.slots.Len()
			}
		default:
			err = command.ErrSyntax
		}
	}
	if err != nil {
		return err
	}
	h.start, s.hotkeys = s.usage(), h
	c.Engine.Profiler.Profile(h.add)
	return replyOK(c)
}

// parseMetrics returns the index of the argument after the metrics.
func (h *hotkeys) parseMetrics(c *engine.Call) (int, error) {
	if len(c.Args) < 4 || !c.Is(2, "metrics") {
		return 0, command.Error("ERR METRICS parameter is required")
	}
	n, err := c.IntIn(3, 1, 2, "ERR METRICS count must be > 0 and <= 2")
	if err != nil {
		return 0, err
	}
	end := 4 + int(n)
	if end > len(c.Args) {
		return 0, command.Error("ERR METRICS count does not match number of metric types provided")
	}
	for _, arg := range c.Args[4:end] {
		name := strings.ToUpper(string(arg))
		if top := map[string]**stats.TopKeys{"CPU": &h.byTime, "NET": &h.byBytes}[name]; top != nil {
			if *top != nil {
				return 0, command.Errorf("ERR METRICS %s defined more than once!", name)
			}
			*top = stats.NewTopKeys(maxTrackedKeys)
		}
	}
	if h.byTime == nil && h.byBytes == nil {
		return 0, command.Error("ERR METRICS no valid metrics passed. Supported: CPU|NET")
	}
	return end, nil
}

// parseSlots reads a count at argument i, and as many slots.
func (h *hotkeys) parseSlots(c *engine.Call, i int) error {
	if !c.Config().ClusterEnabled {
		return command.Error("ERR SLOTS parameter cannot be used in non-cluster mode")
	} else if h.slots != nil {
		return command.Error("ERR SLOTS parameter already specified")
	}
	count, err := c.IntIn(i, 1, slot.Count, "ERR SLOTS count must be between 1 and 16384")
	if err != nil {
		return err
	} else if i+int(count) >= len(c.Args) {
		return command.Error("ERR not enough slot numbers provided")
	}
	h.slots = new(slot.Set)
	for j := range int(count) {
		switch n, err := c.IntIn(i+1+j, 0, slot.Count-1, "ERR Invalid or out of range slot"); {
		case err != nil:
			return err
		case c.Engine.Router.StateOf(int(n)) != routing.Served:
			return command.Errorf("ERR slot %d not handled by this node", n)
		case h.slots.Has(int(n)):
			return command.Error("ERR duplicate slot number")
		default:
			h.slots.Add(int(n))
		}
	}
	return nil
}

// add shares the cost of a command among its keys. A transaction counts as its
// commands, and a script as one command on the keys that it declares.
func (h *hotkeys) add(c *engine.Call, duration time.Duration, replyBytes int) {
	if c.Context == engine.InScript || c.Command.Name == "exec" {
		return
	}
	header := func(n int) int { return len("*\r\n") + len(strconv.Itoa(n)) }
	bytes := int64(header(len(c.Args)) + replyBytes)
	for _, arg := range c.Args {
		bytes += int64(header(len(arg)) + len(arg) + len("\r\n"))
	}
	h.all.add(duration, bytes)
	h.keys, _ = c.Command.KeysIn(c.Args, h.keys[:0])
	if h.slots != nil && (len(h.keys) == 0 || !h.slots.Has(slot.Of(c.Args[h.keys[0].Index]))) {
		return
	}
	h.selected.add(duration, bytes)
	if rand.Int64N(h.sample) != 0 {
		return
	}
	h.sampled.add(duration, bytes)
	for _, key := range h.keys {
		if h.byTime != nil {
			h.byTime.Add(c.Args[key.Index], int64(duration)/int64(len(h.keys)))
		}
		if h.byBytes != nil {
			h.byBytes.Add(c.Args[key.Index], bytes/int64(len(h.keys)))
		}
	}
}

func (s *Service) endHotkeys() {
	s.hotkeys.active, s.hotkeys.end = false, s.usage()
	s.engine.Profiler.Profile(nil)
}

func (s *Service) expireHotkeys() {
	if h := s.hotkeys; h != nil && h.active && h.seconds > 0 &&
		s.engine.Clock.Now().Sub(h.start.at) >= time.Duration(h.seconds)*time.Second {
		s.endHotkeys()
	}
}

func (s *Service) hotkeysStop(c *engine.Call) error {
	if h := s.hotkeys; h == nil || !h.active {
		c.Reply.Null()
		return nil
	}
	s.endHotkeys()
	return replyOK(c)
}

func (s *Service) hotkeysReset(c *engine.Call) error {
	if h := s.hotkeys; h != nil && h.active {
		return command.Error("ERR hotkey tracking session in progress, stop tracking first")
	}
	s.hotkeys = nil
	return replyOK(c)
}

func (h *hotkeys) writeSlots(c *engine.Call) {
	slots := slot.Every()
	if h.slots != nil {
		slots = *h.slots
	} else if c.Config().ClusterEnabled {
		slots = c.Engine.Router.Slots(routing.Served)
	}
	ranges := slots.Ranges()
	c.Reply.Array(len(ranges))
	for _, r := range ranges {
		c.Reply.Array(min(r.Len(), 2))
		c.Reply.Int(r.First)
		if r.Len() > 1 {
			c.Reply.Int(r.Last)
		}
	}
}

// costs returns the fields of those costs that can differ.
func (h *hotkeys) costs() []any {
	var times, bytes []any
	add := func(name string, c cost) {
		times, bytes = append(times, name+"-us", c.time.Microseconds()), append(bytes, "net-bytes-"+name, c.bytes)
	}
	if h.slots != nil && h.sample > 1 {
		add("sampled-commands-selected-slots", h.sampled)
	}
	if h.slots != nil {
		add("all-commands-selected-slots", h.selected)
	}
	add("all-commands-all-slots", h.all)
	return append(times, bytes...)
}

func (s *Service) hotkeysGet(c *engine.Call) error {
	h := s.hotkeys
	if h == nil {
		c.Reply.Null()
		return nil
	}
	if h.active {
		h.end = s.usage()
	}
	top := func(keys *stats.TopKeys, unit int64) func() {
		return func() {
			heaviest := keys.Top(int(h.count))
			c.Reply.Array(2 * len(heaviest))
			for _, k := range heaviest {
				c.Reply.String(k.Key)
				c.Reply.Int64(k.Weight / unit)
			}
		}
	}
	fields := slices.Concat(
		[]any{"tracking-active", func() { c.Reply.Flag(h.active) }, "sample-ratio", h.sample, "selected-slots", func() { h.writeSlots(c) }},
		h.costs(),
		[]any{"collection-start-time-unix-ms", h.start.at.UnixMilli(), "collection-duration-ms", h.end.at.Sub(h.start.at).Milliseconds()})
	var lists []any
	if h.byTime != nil {
		fields = append(fields, "total-cpu-time-user-ms", (h.end.user - h.start.user).Milliseconds(),
			"total-cpu-time-sys-ms", (h.end.system - h.start.system).Milliseconds())
		lists = append(lists, "by-cpu-time-us", top(h.byTime, int64(time.Microsecond)))
	}
	if h.byBytes != nil {
		fields = append(fields, "total-net-bytes", h.selected.bytes)
		lists = append(lists, "by-net-bytes", top(h.byBytes, 1))
	}
	c.Reply.Array(1)
	replyFields(c, append(fields, lists...)...)
	return nil
}
