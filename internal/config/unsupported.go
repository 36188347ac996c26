package config

import (
	"slices"
	"strings"
)

// The rest of the table: settings of Redis and Valkey that Redstart does not
// act on. One is refused if ignoring it could lose data or expose it.

var refusedSettings = []*setting{
	refused("bind-source-addr", "", text, "Outgoing connections would leave from another address."),
	refused("socket-mark-id", "0", count, "Packets would miss the firewall rules for the mark.").with(immutable),
	refused("unixsocketgroup", "", text, "The socket would belong to another group. Put it in a setgid directory.").with(immutable),
	refused("tls-key-file-pass", "", text, decryptKeyAdvice).with(secret),
	refused("tls-client-key-file-pass", "", text, decryptKeyAdvice).with(secret),
	refused("tls-alt-key-file-pass", "", text, decryptKeyAdvice).with(secret | hidden),
	refusedUnless("tls-ciphersuites", "", text, "All three TLS 1.3 suites are always offered, so only a list with all three is accepted.", listsAllTLS13Suites),
	refused("tls-expected-peer-name", "", text, "Another server's certificate is checked against its host instead.").with(hidden),
	refused("rdma-port", "0", port, "Nothing would listen for RDMA clients.").with(immutable),
	refused("import-mode", "no", yesNo, "Keys would expire during the import."),
	refused("preload-file", "", text, "The server would start without that data. Put the file in `dir`, as `dbfilename`.").with(immutable | hidden),
	refused("replica-ignore-maxmemory slave-ignore-maxmemory", "yes", yesNo, "A replica never evicts, so it would exceed `maxmemory`."),
	refusedUnless("locale-collate", "", text, "`SORT ALPHA` and scripts compare bytes, so only `C`, `C.UTF-8` and `POSIX` are accepted.", isByteOrderLocale),
	refused("hash-seed", "", text, "A SCAN cursor from another server would skip keys.").with(immutable | hidden),
	refused("client-default-resp", "2", count, "Clients would get RESP2 until they send `HELLO 3`.").with(immutable | hidden),
	refused("gopher-enabled", "no", yesNo, "Nothing would answer Gopher requests.").with(hidden),
	refused("maxclients-reserved", "0", count, "No connections would be reserved for `priority-subnets`.").with(hidden),
	refusedInCluster("cluster-replica-no-failover cluster-slave-no-failover", "no", yesNo, "Any member of a shard can be elected."),
	refusedInCluster("cluster-databases", "1", count, "A cluster has one database.").with(immutable | hidden),
	refusedInCluster("cluster-announce-client-ipv4", "", text, "Clients would be sent to another host. Use `cluster-announce-ip`.").with(hidden),
	refusedInCluster("cluster-announce-client-ipv6", "", text, "Clients would be sent to another host. Use `cluster-announce-ip`.").with(hidden),
	refusedInCluster("cluster-announce-client-port", "0", port, "Clients would be sent to another port. Use `cluster-announce-port`.").with(hidden),
	refusedInCluster("cluster-announce-client-tls-port", "0", port, "Clients would be sent to another port. Use `cluster-announce-tls-port`.").with(hidden),
}

const decryptKeyAdvice = "Decrypt the key with `openssl pkey`, and keep the file private."

func listsAllTLS13Suites(list string) bool {
	names := strings.Split(list, ":")
	return list == "" || slices.Contains(names, "TLS_AES_128_GCM_SHA256") &&
		slices.Contains(names, "TLS_AES_256_GCM_SHA384") && slices.Contains(names, "TLS_CHACHA20_POLY1305_SHA256")
}

func isByteOrderLocale(locale string) bool {
	return locale == "" || locale == "C" || locale == "POSIX" || strings.HasPrefix(locale, "C.")
}

// ignoredSections groups the settings with no effect. A title says why that is harmless.
var ignoredSections = []section{
	{"Tuning of Redis's allocator, encodings, threads and background work. No reply or stored value depends on it.", append([]*setting{
		ignored("active-defrag-cycle-max", "25", count),
		ignored("active-defrag-cycle-min", "1", count),
		ignored("active-defrag-max-scan-fields", "1000", count),
		ignored("active-defrag-threshold-upper", "100", count),
		ignored("active-expire-effort", "1", count),
		ignored("activerehashing", "yes", yesNo),
		ignored("aof-rewrite-cpulist aof_rewrite_cpulist", "", text).with(immutable),
		ignored("array-slice-size", "4096", count),
		ignored("array-sparse-kmax", "10", count),
		ignored("array-sparse-kmin", "5", count),
		ignored("bgsave-cpulist bgsave_cpulist", "", text).with(immutable),
		ignored("bio-cpulist bio_cpulist", "", text).with(immutable),
		ignored("dynamic-hz", "yes", yesNo),
		ignored("hz", "10", count32.withCheck(func(hz int) (int, error) { return min(max(hz, 1), 500), nil })),
		ignored("jemalloc-bg-thread", "yes", yesNo),
		ignored("lazyfree-lazy-eviction", "no", yesNo),
		ignored("lazyfree-lazy-expire", "no", yesNo),
		ignored("lazyfree-lazy-server-del", "no", yesNo),
		ignored("lazyfree-lazy-user-del", "no", yesNo),
		ignored("lazyfree-lazy-user-flush", "no", yesNo),
		ignored("list-compress-depth", "0", count),
		ignored("lookahead", "16", count),
		ignored("max-new-connections-per-cycle", "10", count),
		ignored("max-new-tls-connections-per-cycle", "1", count),
		ignored("maxmemory-eviction-tenacity", "10", count),
		ignored("replica-lazy-flush slave-lazy-flush", "no", yesNo),
		ignored("server-cpulist server_cpulist", "", text).with(immutable),
		ignored("vset-force-single-threaded-execution", "no", yesNo),
	}, ignoredHidden(`
		active-defrag-cycle-us bitmap-default-roaring events-per-io-thread forkless-infrastructure-enabled
		forkless-policy hash-max-template-entries hash-min-template-entries hash-rdb-load-max-template-entries
		hash-rdb-load-min-template-entries hash-rdb-load-template-disassembly-threshold io-threads-always-active
		io-threads-client-types io-threads-do-reads list-max-ziplist-entries list-max-ziplist-value
		loading-process-events-interval-bytes maxmemory-scripts min-io-threads-avoid-copy-reply
		min-string-size-avoid-copy-reply min-string-size-avoid-copy-reply-threaded prefetch-batch-max-size
		priority-preemptive-poll-interval-us priority-subnets`)...)},
	{"Redstart always syncs, checksums and validates its files and payloads, and refuses what is damaged.", append([]*setting{
		ignored("aof-load-corrupt-tail-max-size", "0", size[int64](0)),
		ignored("aof-rewrite-incremental-fsync", "yes", yesNo),
		ignored("aof-use-rdb-preamble", "yes", yesNo),
		ignored("no-appendfsync-on-rewrite", "no", yesNo),
		ignored("propagation-error-behavior", "ignore", oneOf[string]("ignore", "panic", "panic-on-replicas")),
		ignored("rdb-save-incremental-fsync", "yes", yesNo),
		ignored("rdbchecksum", "yes", yesNo).with(immutable),
		ignored("replica-ignore-disk-write-errors", "no", yesNo),
		ignored("sanitize-dump-payload", "no", oneOf[string]("no", "yes", "clients")),
	}, ignoredHidden(`
		aof-disable-auto-gc lua-replicate-commands rdb-version-check`)...)},
	{"Annotations in Redis's append-only file, which Redstart does not write. The journal cannot be truncated to a point in time.", []*setting{
		ignored("aof-timestamp-enabled", "no", yesNo),
	}},
	{"How replication data is transferred. The replica receives the same data.", append([]*setting{
		ignored("rdb-del-sync-files", "no", yesNo),
		ignored("repl-disable-tcp-nodelay", "no", yesNo),
		ignored("repl-diskless-load", "disabled", oneOf[string]("disabled", "on-empty-db", "swapdb", "flushdb", "flush-before-load")),
		ignored("repl-diskless-sync", "yes", yesNo),
		ignored("repl-diskless-sync-delay", "5", count),
		ignored("repl-diskless-sync-max-replicas", "0", count),
		ignored("replica-full-sync-buffer-limit", "0", size[int64](0)),
	}, ignoredHidden(`
		dual-channel-replication-enabled repl-compression repl-mptcp repl-throttling-enabled`)...)},
	{"Redis's cluster bus, failover and slot migration, which [groups](groups.md) and their settings replace.", append([]*setting{
		ignored("cluster-allow-pubsubshard-when-down", "yes", yesNo),
		ignored("cluster-allow-reads-when-down", "no", yesNo),
		ignored("cluster-allow-replica-migration", "yes", yesNo),
		ignored("cluster-announce-bus-port", "0", count),
		ignored("cluster-announce-human-nodename", "", text),
		ignored("cluster-compatibility-sample-ratio", "0", count),
		ignored("cluster-config-file", "nodes.conf", text).with(immutable),
		ignored("cluster-migration-barrier", "1", count),
		ignored("cluster-node-timeout", "15000", count),
		ignored("cluster-port", "0", count).with(immutable),
		ignored("cluster-replica-validity-factor cluster-slave-validity-factor", "10", count),
		ignored("cluster-slot-migration-handoff-max-lag-bytes", "1048576", size[int64](0)),
		ignored("cluster-slot-migration-write-pause-timeout", "10000", count),
	}, ignoredHidden(`
		cluster-blacklist-ttl cluster-bus-port-protected-mode cluster-config-save-behavior
		cluster-manual-failover-timeout cluster-message-gossip-perc cluster-ping-interval cluster-replica-priority
		cluster-slot-migration-log-max-len slot-migration-max-failover-repl-bytes`)...)},
	{"Go's TLS orders the cipher suites, has no finite-field Diffie-Hellman, and resumes sessions from tickets, with no cache.", []*setting{
		ignored("tls-dh-params-file", "", text),
		ignored("tls-prefer-server-ciphers", "no", yesNo),
		ignored("tls-session-cache-size", "20480", count),
		ignored("tls-session-cache-timeout", "300", count),
	}},
	{"Options of features that Redstart lacks. A client that uses the feature gets an error or a plain TCP connection.", append([]*setting{
		ignored("enable-module-command", "no", access).with(immutable),
	}, ignoredHidden(`
		backup-sealed-ttl backupdirname lua-enable-deprecated-api lua-enable-insecure-api mptcp rdma-bind
		rdma-completion-vector rdma-rx-size`)...)},
	{"Diagnostics and test hooks.", append([]*setting{
		ignored("always-show-logo", "no", yesNo).with(immutable),
		ignored("crash-log-enabled", "yes", yesNo),
		ignored("crash-memcheck-enabled", "yes", yesNo),
		ignored("hide-user-data-from-log", "no", yesNo),
		ignored("ignore-warnings", "", listOf(text)),
		ignored("key-memory-histograms", "no", yesNo),
		ignored("proc-title-template", "{title} {listen-addr} {server-mode}", text),
		ignored("set-proc-title", "yes", yesNo).with(immutable),
	}, ignoredHidden(`
		availability-zone commandlog-large-reply-max-len commandlog-large-request-max-len
		commandlog-reply-larger-than commandlog-request-larger-than debug-context enable-debug-assert
		extended-redis-compatibility hotkeys-sampling-percentage hotkeys-top-k hotkeys-window-seconds key-load-delay
		log-timestamp-format off-cpu-tracking rdb-key-save-delay req-res-logfile stream-stats use-exit-on-panic
		watchdog-period`)...)},
}

// ignoredHidden declares settings that CONFIG GET * does not show in Redis 8.8:
// those of Valkey, those of older versions, and those that Redis hides.
func ignoredHidden(names string) []*setting {
	var list []*setting
	for name := range strings.FieldsSeq(names) {
		list = append(list, ignored(name, "", text).with(hidden))
	}
	return list
}
