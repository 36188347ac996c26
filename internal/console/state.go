package console

import (
	"cmp"
	"encoding/json"
	"net/http"
	"slices"
	"strconv"
	"unicode"
	"unicode/utf8"

	"github.com/redstart-db/redstart/internal/admin"
	"github.com/redstart-db/redstart/internal/engine"
	"github.com/redstart-db/redstart/internal/stats"
)

// The maximum number of rows in a list of keys, and in the other lists.
const (
	maxKeyRows = 20
	maxRows    = 50
)

// state is all that the page shows. A part that the requester may not see is null.
type state struct {
	User     string `json:"user"`
	NotReady string `json:"notReady"`
	Info     info   `json:"info"`
	// Latency is pairs of nanoseconds and a count of commands, since the start.
	Latency  [][2]int64          `json:"latency"`
	Hot      []stats.HotKey      `json:"hot"`
	Big      []stats.BigKey      `json:"big"`
	Prefixes *admin.PrefixReport `json:"prefixes"`
	Slow     []stats.SlowEntry   `json:"slow"`
	Clients  []string            `json:"clients"`
	// Clustered says whether cluster mode is on, and so whether a nil Cluster means denied.
	Clustered bool          `json:"clustered"`
	Cluster   *clusterState `json:"cluster"`
}

func (c console) state(v requester) http.Handler {
	// A socket's file mode keeps other local users out, and a port with no password would not.
	if settings := c.Engine.Config(); settings.Port == 0 && settings.TLSPort == 0 && v.user.NoPass() {
		return http.HandlerFunc(requestLogin)
	}
	s := state{User: v.user.Name()}
	all := parseInfo(c.Admin.Info())
	s.NotReady = c.notReadyReason(all)
	if _, ok := v.checkCommand("INFO"); ok {
		s.Info, s.Latency = all, c.latency()
	}
	if viewer, ok := v.checkCommand("SLOWLOG GET"); ok {
		s.Slow = c.slowLog(viewer)
	}
	if _, ok := v.checkCommand("CLIENT LIST"); ok {
		s.Clients = c.clients()
	}
	if status := c.ClusterStatus(); status != nil {
		s.Clustered = true
		if _, ok := v.checkCommand("CONTROL STATUS"); ok {
			s.Cluster = describeCluster(status)
		}
	}
	c.addKeys(&s, v)
	return http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) {
		w.Header().Set("Content-Type", "application/json")
		_ = json.NewEncoder(w).Encode(s) // it fails only if the peer has gone
	})
}

func (c console) addKeys(s *state, v requester) {
	// Keys are not read during loading or while a script is busy.
	canReadKeys := !c.Engine.Loading() && !c.Engine.IsBusy()
	if viewer, ok := v.checkCommand("TOPKEYS HOT"); ok {
		s.Hot = []stats.HotKey{}
		for _, k := range c.Admin.HotKeys(viewer, maxKeyRows) {
			k.Name = quoteIfNeeded(k.Name)
			s.Hot = append(s.Hot, k)
		}
	}
	if viewer, ok := v.checkCommand("TOPKEYS BIG"); ok {
		s.Big = []stats.BigKey{}
		if canReadKeys {
			s.Big = append(s.Big, c.Admin.BigKeys(viewer, maxKeyRows)...)
		}
		for i := range s.Big {
			s.Big[i].Name = quoteIfNeeded(s.Big[i].Name)
		}
	}
	if viewer, ok := v.checkCommand("TOPKEYS PREFIXES"); ok {
		s.Prefixes = new(admin.PrefixReport)
		if canReadKeys {
			*s.Prefixes = c.Admin.Prefixes(viewer, maxKeyRows)
		}
		for i, p := range s.Prefixes.Prefixes {
			if p.Name != "" {
				s.Prefixes.Prefixes[i].Name = quoteIfNeeded(p.Name)
			}
		}
	}
}

func (c console) latency() [][2]int64 {
	var all stats.Histogram
	for i := range c.Engine.Commands() {
		if h := c.Engine.Commands()[i].Stats.Histogram; h != nil {
			all.Merge(h)
		}
	}
	buckets := [][2]int64{}
	for bound, n := range all.Buckets {
		buckets = append(buckets, [2]int64{int64(bound), n})
	}
	return buckets
}

// slowLog leaves out the arguments for a requester who may not read every key.
func (c console) slowLog(viewer admin.Viewer) []stats.SlowEntry {
	entries := []stats.SlowEntry{}
	for _, entry := range c.Engine.Profiler.Slow.Newest(maxRows) {
		args := entry.Args
		if !viewer.CanSee("", true) {
			args = args[:1]
		}
		entry.Args = nil
		for _, arg := range args {
			entry.Args = append(entry.Args, quoteIfNeeded(arg))
		}
		entries = append(entries, entry)
	}
	return entries
}

// clients returns rows of CLIENT LIST: those that hold the most memory, and then
// those that have sent the most commands.
func (c console) clients() []string {
	all := c.Engine.Clients()
	slices.SortStableFunc(all, func(a, b *engine.Client) int {
		const sizeShift = 20 // bits: sizes count in whole megabytes
		return cmp.Or(cmp.Compare(b.Memory()>>sizeShift, a.Memory()>>sizeShift), cmp.Compare(b.Traffic.Commands, a.Traffic.Commands))
	})
	list := []string{}
	for _, cl := range all[:min(len(all), maxRows)] {
		list = append(list, string(cl.AppendInfo(nil)))
	}
	return list
}

// quoteIfNeeded quotes a name unless every character is printable and unambiguous, so that two names
// that differ also look different.
func quoteIfNeeded(name string) string {
	hidden := func(r rune) bool { return r == ' ' || r == '"' || r == utf8.RuneError || !unicode.IsPrint(r) }
	if name == "" || slices.ContainsFunc([]rune(name), hidden) {
		return strconv.Quote(name)
	}
	return name
}
