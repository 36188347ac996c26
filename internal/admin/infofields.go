package admin

import (
	"fmt"
	"maps"
	"math"
	"net"
	"os"
	"runtime"
	"slices"
	"strconv"
	"strings"

	"github.com/redstart-db/redstart/internal/acl"
	"github.com/redstart-db/redstart/internal/pubsub"
	"github.com/redstart-db/redstart/internal/stats"
)

// A field has Redis's name only if it has Redis's meaning. One that counts what
// Redstart never does, such as a fork, is zero; one with no meaning is left out.

func (s *Service) infoSources() []InfoSource {
	return []InfoSource{
		{"Server", s.infoServer}, {"Clients", s.infoClients}, {"Memory", s.infoMemory}, {"Stats", s.infoStats},
		{"CPU", s.infoCPU}, {"Commandstats", s.infoCommandStats}, {"Errorstats", s.infoErrors},
		{"Latencystats", s.infoLatency}, {"Keyspace", s.infoKeyspace}, {"Debug", s.infoDebug},
	}
}

func (s *Service) infoServer(r *Report) {
	e, c := s.engine, s.engine.Config()
	driver, loops := s.options.Driver()
	uptime := int64((e.Clock.Elapsed() - s.started).Seconds())
	executable, _ := os.Executable()
	port := 0
	if addr, ok := s.options.Addr().(*net.TCPAddr); ok {
		port = addr.Port
	}
	r.Add("redis_version", s.options.RedisVersion, "server_name", "redstart", "redstart_version", s.options.Version,
		"redis_mode", s.options.Mode, "os", stats.OS(), "arch_bits", strconv.IntSize, "multiplexing_api", driver,
		"go_version", runtime.Version(), "process_id", os.Getpid(), "process_supervised", c.Supervised,
		"run_id", s.runID, "tcp_port", port, "server_time_usec", e.Clock.Now().UnixMicro(),
		"uptime_in_seconds", uptime, "uptime_in_days", uptime/86400, "hz", 10, "configured_hz", 10,
		"lru_clock", lruClock(e.Clock.Now().Unix()), "executable", executable, "config_file", c.File,
		"io_threads_active", loops > 1, "io_loops", loops)
}

func (s *Service) infoClients(r *Report) {
	e := s.engine
	var subscribed, watching, input int
	var output int64
	for _, cl := range e.Clients() {
		if cl.Subscribed() {
			subscribed++
		}
		keys, _ := cl.Watching()
		watching += min(keys, 1)
		input, output = max(input, cl.Traffic.Queued), max(output, cl.Pending())
	}
	blocked := e.BlockingStats()
	tracking, _, _, _ := e.Tracking.Stats()
	r.Add("connected_clients", e.ClientCount(), "cluster_connections", 0, "maxclients", e.Config().MaxClients,
		"client_recent_max_input_buffer", input, "client_recent_max_output_buffer", output,
		"blocked_clients", blocked.Clients, "tracking_clients", tracking, "pubsub_clients", subscribed,
		"watching_clients", watching, "clients_in_timeout_table", blocked.Timed, "total_watched_keys", e.Watches.Len(),
		"total_blocking_keys", blocked.Keys, "total_blocking_keys_on_nokey", blocked.KeysOnAnyChange)
}

func (s *Service) infoMemory(r *Report) {
	e, c, f := s.engine, s.engine.Config(), s.memoryBreakdown()
	size := func(name string, bytes int64) { r.Add(name, bytes, name+"_human", formatBytes(bytes)) }
	percent := func(a, b int64) string { return fmt.Sprintf("%.2f%%", 100*ratio(a, b)) }
	pending, freed := e.Keys.LazyFreeStats()
	size("used_memory", f.used)
	size("used_memory_rss", f.rss)
	size("used_memory_peak", f.peak)
	r.Add("used_memory_peak_time", s.meters.peakTime, "used_memory_peak_perc", percent(f.used, f.peak),
		"used_memory_overhead", f.used-f.dataset, "used_memory_startup", f.fixed,
		"used_memory_dataset", f.dataset, "used_memory_dataset_perc", percent(f.dataset, f.used-f.fixed),
		"allocator_allocated", f.allocated, "allocator_active", f.active, "allocator_resident", f.resident)
	size("total_system_memory", stats.SystemBytes())
	size("maxmemory", c.MaxMemory)
	r.Add("maxmemory_policy", c.MaxMemoryPolicy,
		"allocator_frag_ratio", ratio(f.active, f.allocated), "allocator_frag_bytes", f.active-f.allocated,
		"allocator_rss_ratio", ratio(f.resident, f.active), "allocator_rss_bytes", f.resident-f.active,
		"rss_overhead_ratio", ratio(f.rss, f.resident), "rss_overhead_bytes", f.rss-f.resident,
		"mem_fragmentation_ratio", ratio(f.rss, f.used), "mem_fragmentation_bytes", f.rss-f.used,
		"mem_not_counted_for_evict", f.clients, "mem_retained", f.retained,
		"mem_clients_normal", f.clients, "mem_allocator", "redstart", "active_defrag_running", e.Keys.Defragmenting(),
		"lazyfree_pending_objects", pending, "lazyfreed_objects", freed-s.meters.freedBefore)
}

func (s *Service) infoStats(r *Report) {
	e, m := s.engine, &s.meters
	n, t, denied := &e.Stats, &e.Profiler.Timings, &e.Access.Users().Log.Denied
	_, keys, items, prefixes := e.Tracking.Stats()
	r.Add("total_connections_received", n.Connections, "total_commands_processed", totalCommands(e),
		"instantaneous_ops_per_sec", int64(m.commands.PerSecond()),
		"total_net_input_bytes", n.BytesIn, "total_net_output_bytes", n.BytesOut,
		"instantaneous_input_kbps", m.bytesIn.PerSecond()/1024, "instantaneous_output_kbps", m.bytesOut.PerSecond()/1024,
		"rejected_connections", n.RejectedConnections,
		"expired_subkeys", n.ExpiredFields, "expired_keys", n.Expired, "expired_keys_active", n.ExpiredUnread,
		"evicted_keys", n.Evicted, "evicted_clients", m.evictedClients, "keyspace_hits", n.Hits, "keyspace_misses", n.Misses,
		"pubsub_channels", e.Hub.Count(pubsub.Channels), "pubsub_patterns", e.Hub.Count(pubsub.Patterns),
		"pubsubshard_channels", e.Hub.Count(pubsub.Shards), "latest_fork_usec", 0, "total_forks", 0,
		"tracking_total_keys", keys, "tracking_total_items", items, "tracking_total_prefixes", prefixes,
		"total_error_replies", n.ErrorReplies,
		"client_query_buffer_limit_disconnections", n.QueryLimitDisconnections,
		"client_output_buffer_limit_disconnections", n.OutputLimitDisconnections,
		"eventloop_cycles", n.Cycles, "eventloop_duration_sum", (t.Commands + t.Background).Microseconds(),
		"eventloop_duration_cmd_sum", t.Commands.Microseconds(),
		"instantaneous_eventloop_cycles_per_sec", int64(m.cycles.PerSecond()),
		"instantaneous_eventloop_duration_usec", int64(math.Ceil(m.cycleTime.Ratio()/1000)),
		"slowlog_commands_count", t.Slow.Count, "slowlog_commands_time_ms_max", t.Slow.Longest.Seconds()*1000,
		"slowlog_commands_time_ms_sum", t.Slow.Total.Seconds()*1000,
		"acl_access_denied_auth", denied[acl.DeniedAuth], "acl_access_denied_cmd", denied[acl.DeniedCommand],
		"acl_access_denied_key", denied[acl.DeniedKey], "acl_access_denied_channel", denied[acl.DeniedChannel],
		"acl_access_denied_tls_cert", denied[acl.DeniedCertificate])
}

func (s *Service) infoDebug(r *Report) {
	t := &s.engine.Profiler.Timings
	// The journal is written outside the lock, so it takes no part of a cycle.
	r.Add("eventloop_duration_aof_sum", 0, "eventloop_duration_cron_sum", t.Background.Microseconds(),
		"eventloop_duration_max", t.Longest.Microseconds(), "eventloop_cmd_per_cycle_max", s.engine.Stats.LargestBatch)
}

func (*Service) infoCPU(r *Report) {
	user, system := stats.CPUTime()
	r.Add("used_cpu_sys", fmt.Sprintf("%.6f", system.Seconds()), "used_cpu_user", fmt.Sprintf("%.6f", user.Seconds()),
		"used_cpu_sys_children", "0.000000", "used_cpu_user_children", "0.000000")
}

func (s *Service) infoCommandStats(r *Report) {
	for i := range s.engine.Commands() {
		cmd := &s.engine.Commands()[i]
		if n := cmd.Stats; n.Calls+n.Rejected+n.Failed > 0 {
			r.Add("cmdstat_"+cmd.Name, fmt.Sprintf("calls=%d,usec=%d,usec_per_call=%.2f,rejected_calls=%d,failed_calls=%d",
				n.Calls, n.Time.Microseconds(), ratio(n.Time.Nanoseconds(), n.Calls)/1000, n.Rejected, n.Failed))
		}
	}
}

func (s *Service) infoErrors(r *Report) {
	// Scripts choose their own error codes.
	safe := strings.NewReplacer("#", "_", ":", "_", "\r", "_", "\n", "_")
	counts := s.engine.Stats.Errors
	for _, code := range slices.Sorted(maps.Keys(counts)) {
		r.Add("errorstat_"+safe.Replace(code), "count="+strconv.FormatInt(counts[code], 10))
	}
}

func (s *Service) infoLatency(r *Report) {
	e, c := s.engine, s.engine.Config()
	if !c.LatencyTracking || len(c.LatencyPercentiles) == 0 {
		return
	}
	for id := range e.Commands() {
		h := e.Commands()[id].Stats.Histogram
		if h == nil {
			continue
		}
		var parts []string
		for _, p := range c.LatencyPercentiles {
			parts = append(parts, fmt.Sprintf("p%s=%.3f", strconv.FormatFloat(p, 'f', -1, 64), h.Percentile(p).Seconds()*1e6))
		}
		r.Add("latency_percentiles_usec_"+e.Commands()[id].Name, strings.Join(parts, ","))
	}
}

func (s *Service) infoKeyspace(r *Report) {
	for i := range s.engine.Keys.Databases() {
		if db := s.engine.Keys.DB(i); db.Len() > 0 {
			expiring, meanTTL := db.TTLStats()
			r.Add("db"+strconv.Itoa(i), fmt.Sprintf("keys=%d,expires=%d,avg_ttl=%d", db.Len(), expiring, meanTTL))
		}
	}
}
