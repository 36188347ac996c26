package console

import (
	"net/http"
	"regexp"
	"strconv"
	"strings"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/collectors"
	"github.com/prometheus/client_golang/prometheus/promhttp"

	"github.com/redstart-db/redstart/internal/cluster/metadata"
	"github.com/redstart-db/redstart/internal/stats"
)

// metricNames maps fields of INFO to metrics. Those that begin with redis_ have the
// names that redis_exporter gives them, for the dashboards built on it. A name
// that ends in _total is a counter.
var metricNames = map[string]string{
	"uptime_in_seconds": "redis_uptime_in_seconds",
	"cluster_enabled":   "redis_cluster_enabled",

	"connected_clients": "redis_connected_clients",
	"blocked_clients":   "redis_blocked_clients",
	"pubsub_clients":    "redis_pubsub_clients",
	"tracking_clients":  "redis_tracking_clients",
	"maxclients":        "redis_max_clients",

	"used_memory":              "redis_memory_used_bytes",
	"used_memory_rss":          "redis_memory_used_rss_bytes",
	"used_memory_peak":         "redis_memory_used_peak_bytes",
	"used_memory_dataset":      "redis_memory_used_dataset_bytes",
	"used_memory_overhead":     "redis_memory_used_overhead_bytes",
	"maxmemory":                "redis_memory_max_bytes",
	"mem_fragmentation_ratio":  "redis_mem_fragmentation_ratio",
	"mem_clients_normal":       "redis_mem_clients_normal",
	"allocator_frag_bytes":     "redis_allocator_frag_bytes",
	"lazyfree_pending_objects": "redis_lazyfree_pending_objects",

	"loading":                     "redis_loading_dump_file",
	"rdb_changes_since_last_save": "redis_rdb_changes_since_last_save",
	"rdb_bgsave_in_progress":      "redis_rdb_bgsave_in_progress",
	"rdb_last_save_time":          "redis_rdb_last_save_timestamp_seconds",
	"rdb_last_bgsave_status":      "redis_rdb_last_bgsave_status",
	"rdb_last_bgsave_time_sec":    "redis_rdb_last_bgsave_duration_sec",
	"aof_enabled":                 "redis_aof_enabled",
	"aof_rewrite_in_progress":     "redis_aof_rewrite_in_progress",
	"aof_current_size":            "redis_aof_current_size_bytes",
	"aof_last_bgrewrite_status":   "redis_aof_last_bgrewrite_status",
	"aof_last_write_status":       "redis_aof_last_write_status",
	"journal_last_index":          "redstart_journal_last_index",
	"journal_synced_index":        "redstart_journal_synced_index",

	"total_connections_received": "redis_connections_received_total",
	"rejected_connections":       "redis_rejected_connections_total",
	"total_commands_processed":   "redis_commands_processed_total",
	"total_net_input_bytes":      "redis_net_input_bytes_total",
	"total_net_output_bytes":     "redis_net_output_bytes_total",
	"expired_keys":               "redis_expired_keys_total",
	"evicted_keys":               "redis_evicted_keys_total",
	"evicted_clients":            "redis_evicted_clients_total",
	"keyspace_hits":              "redis_keyspace_hits_total",
	"keyspace_misses":            "redis_keyspace_misses_total",
	"pubsub_channels":            "redis_pubsub_channels",
	"pubsub_patterns":            "redis_pubsub_patterns",
	"used_cpu_sys":               "redis_cpu_sys_seconds_total",
	"used_cpu_user":              "redis_cpu_user_seconds_total",
	"slowlog_commands_count":     "redstart_slow_commands_total",
	"acl_access_denied_auth":     "redis_acl_access_denied_auth_total",
	"acl_access_denied_cmd":      "redis_acl_access_denied_cmd_total",
	"acl_access_denied_key":      "redis_acl_access_denied_key_total",
	"acl_access_denied_channel":  "redis_acl_access_denied_channel_total",

	"connected_slaves":           "redis_connected_slaves",
	"master_repl_offset":         "redis_master_repl_offset",
	"slave_repl_offset":          "redis_slave_repl_offset",
	"master_link_status":         "redis_master_link_up",
	"master_last_io_seconds_ago": "redis_master_last_io_seconds_ago",
	"master_sync_in_progress":    "redis_master_sync_in_progress",
	"sync_full":                  "redis_replica_resyncs_full",
}

var (
	states       = map[string]string{"ok": "1", "up": "1", "err": "0", "down": "0"}
	replicaField = regexp.MustCompile(`^slave\d+$`)
)

// scrape is one reading of the server, as a prometheus.Collector.
type scrape struct {
	info      string
	ready     bool
	latencies map[string]stats.Histogram
	cluster   *metadata.Status
}

func (c console) metrics(v requester) http.Handler {
	if _, ok := v.checkCommand("INFO"); !ok {
		return textResponse(http.StatusForbidden, "Metrics require the permission to run INFO.")
	}
	s := &scrape{info: c.Admin.Info("all"), latencies: map[string]stats.Histogram{}, cluster: c.ClusterStatus()}
	s.ready = c.notReadyReason(parseInfo(s.info)) == ""
	for i := range c.Engine.Commands() {
		if cmd := &c.Engine.Commands()[i]; cmd.Stats.Histogram != nil {
			s.latencies[cmd.Name] = *cmd.Stats.Histogram
		}
	}
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		registry := prometheus.NewRegistry()
		registry.MustRegister(s, collectors.NewGoCollector(), collectors.NewProcessCollector(collectors.ProcessCollectorOpts{}))
		promhttp.HandlerFor(registry, promhttp.HandlerOpts{ErrorHandling: promhttp.ContinueOnError}).ServeHTTP(w, r)
	})
}

// Describe names no metric, which tells the registry that they vary.
func (*scrape) Describe(chan<- *prometheus.Desc) {}

// Collect implements prometheus.Collector.
func (s *scrape) Collect(metrics chan<- prometheus.Metric) {
	out, info := metricSink(metrics), parseInfo(s.info)
	out.add("redis_up", "Always 1.", 1)
	out.add("redstart_ready", "Whether /readyz succeeds.", boolToFloat(s.ready))
	out.addCluster(s.cluster)
	out.add("redis_instance_info", "The server's role and versions.", 1, "role", info["replication"]["role"],
		"redis_version", info["server"]["redis_version"], "redstart_version", info["server"]["redstart_version"],
		"redis_mode", info["server"]["redis_mode"], "maxmemory_policy", info["memory"]["maxmemory_policy"])
	for section, fields := range info {
		for field, value := range fields {
			out.addField(section, field, value)
		}
	}
	for name, h := range s.latencies {
		out.addLatencies(name, &h, parseNumber(parseAttributes(info["commandstats"]["cmdstat_"+name])["usec"]))
	}
}

type metricSink chan<- prometheus.Metric

func (out metricSink) addField(section, field, value string) {
	p := parseAttributes(value)
	switch {
	case section == "commandstats":
		cmd := strings.TrimPrefix(field, "cmdstat_")
		out.add("redis_commands_total", "Calls of a command.", parseNumber(p["calls"]), "cmd", cmd)
		out.add("redis_commands_duration_seconds_total", "Time spent in a command.", parseNumber(p["usec"])/1e6, "cmd", cmd)
		out.add("redis_commands_rejected_calls_total", "Calls refused before they ran.", parseNumber(p["rejected_calls"]), "cmd", cmd)
		out.add("redis_commands_failed_calls_total", "Calls that ran and gave an error.", parseNumber(p["failed_calls"]), "cmd", cmd)
	case section == "errorstats":
		out.add("redis_errors_total", "Error replies by code.", parseNumber(p["count"]), "err", quoteIfNeeded(strings.TrimPrefix(field, "errorstat_")))
	case section == "keyspace":
		out.add("redis_db_keys", "Keys in a database.", parseNumber(p["keys"]), "db", field)
		out.add("redis_db_keys_expiring", "Keys with a TTL.", parseNumber(p["expires"]), "db", field)
	case replicaField.MatchString(field):
		labels := []string{"slave_ip", quoteIfNeeded(p["ip"]), "slave_port", quoteIfNeeded(p["port"]), "slave_state", p["state"]}
		out.add("redis_connected_slave_offset_bytes", "The offset that a replica has acknowledged.", parseNumber(p["offset"]), labels...)
		out.add("redis_connected_slave_lag_seconds", "Time since a replica's last acknowledgement.", parseNumber(p["lag"]), labels...)
	default:
		name := metricNames[field]
		if strings.HasPrefix(field, "group_") {
			name = "redstart_" + field
		}
		if state, ok := states[value]; ok {
			value = state
		}
		if n, err := strconv.ParseFloat(value, 64); name != "" && err == nil {
			out.add(name, "The field "+field+" of INFO.", n)
		}
	}
}

// add takes the names and values of labels, which alternate.
func (out metricSink) add(name, help string, value float64, labels ...string) {
	kind, named := prometheus.GaugeValue, prometheus.Labels{}
	if strings.HasSuffix(name, "_total") {
		kind = prometheus.CounterValue
	}
	for i := 0; i < len(labels); i += 2 {
		named[labels[i]] = labels[i+1]
	}
	if metric, err := prometheus.NewConstMetric(prometheus.NewDesc(name, help, nil, named), kind, value); err == nil {
		out <- metric
	}
}

// addLatencies uses the same bounds at every scrape: powers of four from about a
// microsecond to about four seconds, which are bounds of the server's own buckets.
func (out metricSink) addLatencies(command string, h *stats.Histogram, micros float64) {
	buckets := map[float64]uint64{}
	for bound := time.Duration(1 << 10); bound <= 1<<32; bound *= 4 {
		var below uint64
		for longest, n := range h.Buckets {
			if longest < bound {
				below += uint64(n)
			}
		}
		buckets[bound.Seconds()] = below
	}
	desc := prometheus.NewDesc("redstart_command_duration_seconds", "Running times of a command.", nil, prometheus.Labels{"cmd": command})
	out <- prometheus.MustNewConstHistogram(desc, uint64(h.Count()), micros/1e6, buckets)
}

func boolToFloat(holds bool) float64 {
	if holds {
		return 1
	}
	return 0
}

func parseNumber(text string) float64 {
	n, _ := strconv.ParseFloat(text, 64) // a part that is missing counts as zero
	return n
}
