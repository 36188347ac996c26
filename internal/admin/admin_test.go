package admin_test

import (
	"strconv"
	"strings"
	"testing"
	"time"

	. "github.com/redstart-db/redstart/internal/server/servertest"
)

func TestInfoCountsCommandsKeysAndErrors(t *testing.T) {
	f := Start(t)
	c := f.Connect()
	for _, line := range []string{"SET a 1", "SET b 1 PX 50", "SET c 1 EX 100", "GET a", "GET none", "GET", "HGET a f"} {
		c.Do(strings.Fields(line)...)
	}
	f.Advance(time.Second)
	for _, field := range []string{
		"redis_version:8.8.0", "server_name:redstart", "connected_clients:1", "keyspace_hits:2", "keyspace_misses:1",
		"expired_keys:1", "total_error_replies:2", "errorstat_WRONGTYPE:count=1", "db0:keys=2,expires=1,", "aof_enabled:1",
		"cmdstat_get:calls=2,", "rejected_calls=1,failed_calls=0", "latency_percentiles_usec_set:p50=",
	} {
		c.Expect(field, "INFO", "everything")
	}
	c.Expect("OK", "CONFIG", "RESETSTAT")
	c.Expect("total_commands_processed:1\r\n", "INFO", "STATS")
	if info := Format(c.Do("INFO")); strings.Contains(info, "cmdstat_") || !strings.Contains(info, "\r\n\r\n# Keyspace\r\n") {
		t.Errorf("the default sections are:\n%s", info)
	}
}

func TestInfoHasTheFieldsThatDashboardsRead(t *testing.T) {
	c := Start(t).Connect()
	c.Do("SET", "k", "v")
	info := string(c.Do("INFO", "all").Text)
	for name := range strings.FieldsSeq(`redis_version redis_mode run_id tcp_port process_id uptime_in_seconds uptime_in_days
		connected_clients blocked_clients maxclients used_memory used_memory_human used_memory_rss used_memory_peak
		used_memory_peak_human used_memory_dataset used_memory_scripts maxmemory maxmemory_policy mem_fragmentation_ratio
		loading rdb_changes_since_last_save rdb_bgsave_in_progress rdb_last_save_time rdb_last_bgsave_status
		rdb_last_bgsave_time_sec rdb_last_cow_size aof_enabled aof_rewrite_in_progress aof_last_bgrewrite_status
		aof_last_write_status aof_last_cow_size aof_current_size total_connections_received total_commands_processed
		instantaneous_ops_per_sec total_net_input_bytes total_net_output_bytes rejected_connections expired_keys
		evicted_keys keyspace_hits keyspace_misses pubsub_channels latest_fork_usec total_error_replies role
		connected_slaves master_repl_offset used_cpu_sys used_cpu_user cmdstat_set latency_percentiles_usec_set
		cluster_enabled db0`) {
		if n := strings.Count(info, "\n"+name+":"); n != 1 {
			t.Errorf("%s is there %d times", name, n)
		}
	}
}

func TestInfoReportsWhatMaxmemoryCounts(t *testing.T) {
	c := Start(t).Connect()
	info := Format(c.Do("INFO", "memory"))
	field := func(name string) int {
		_, rest, _ := strings.Cut(info, "\n"+name+":")
		n, err := strconv.Atoi(strings.Fields(rest)[0])
		Check(t, err)
		return n
	}
	counted := field("used_memory") - field("mem_not_counted_for_evict")
	c.Expect("OK", "CONFIG", "SET", "maxmemory", strconv.Itoa(counted-1))
	c.Expect("OOM", "SET", "k", "v")
	c.Expect("OK", "CONFIG", "SET", "maxmemory", strconv.Itoa(counted))
	c.Expect("OK", "SET", "k", "v")
}

func TestSampledTimingsAreWeighted(t *testing.T) {
	c := Start(t, "--appendonly", "no").Connect()
	c.Do("EVAL", "for i = 1, 1037 + 61 * 100 do redis.call('get', 'k') end", "0")
	c.Expect("cmdstat_get:calls=7137,", "INFO", "commandstats")
	c.Expect("[get [calls 7124 ", "LATENCY", "HISTOGRAM", "get") // all but the 13 between the exact calls and the first sample
}

func TestSlowCommandIsLoggedAndGraphed(t *testing.T) {
	c := Start(t, "--enable-debug-command", "yes", "--slowlog-log-slower-than", "2000", "--latency-monitor-threshold", "2").Connect()
	c.Expect("OK", "CLIENT", "SETNAME", "sleeper")
	c.Expect("OK", "DEBUG", "SLEEP", "0.002")
	c.Expect("[DEBUG SLEEP 0.002] pipe:0 sleeper]", "SLOWLOG", "GET")
	c.Expect("[command 1700000000 ", "LATENCY", "LATEST")
	c.Expect("[[1700000000 ", "LATENCY", "HISTORY", "command")
	c.Expect("command - high ", "LATENCY", "GRAPH", "command")
	c.Expect("SLOWLOG GET names", "LATENCY", "DOCTOR")
}

func TestHotkeysSessionEndsAfterItsDuration(t *testing.T) {
	f := Start(t)
	c := f.Connect()
	c.Expect("OK", "HOTKEYS", "START", "METRICS", "2", "CPU", "NET", "DURATION", "5")
	c.Do("GET", "during")
	f.Advance(5 * time.Second)
	c.Do("GET", "afterwards")
	c.Expect("tracking-active 0", "HOTKEYS", "GET")
	c.Expect("by-net-bytes [during 30]", "HOTKEYS", "GET")
}

func TestLargestClientIsEvicted(t *testing.T) {
	f := Start(t, "--maxmemory-clients", "1mb")
	largest, exempt, c := f.Connect(), f.Connect(), f.Connect()
	exempt.Expect("OK", "CLIENT", "NO-EVICT", "on")
	for client, size := range map[*Client]int{largest: 400 << 10, exempt: 700 << 10, c: 1} {
		client.Expect("OK", "MULTI")
		client.Expect("QUEUED", "SET", "k", strings.Repeat("x", size))
	}
	f.Advance(time.Second)
	largest.ExpectClosed("EXEC")
	exempt.Expect("[OK]", "EXEC")
	c.Expect("[OK]", "EXEC")
	c.Expect("evicted_clients:1", "INFO")
}

func TestPopulatedKeysSurviveAReloadAndACrash(t *testing.T) {
	f := Start(t, "--enable-debug-command", "yes")
	c := f.Connect()
	c.Expect(strings.Repeat("0", 40), "DEBUG", "DIGEST")
	c.Expect("OK", "SET", "p:0", "mine")
	c.Expect("OK", "DEBUG", "POPULATE", "100", "p", "9")
	c.Expect("[mine value:1\x00\x00]", "MGET", "p:0", "p:1")
	c.Expect("encoding:embstr serializedlength:5 ", "DEBUG", "OBJECT", "p:0")
	restarted, err := TryStart(t, f.Files.PowerCut(1))
	Check(t, err)
	restarted.Connect().Expect("100", "DBSIZE")

	digest := Format(c.Do("DEBUG", "DIGEST"))
	c.Expect("OK", "DEBUG", "RELOAD")
	c.Expect(digest, "DEBUG", "DIGEST")
	c.Expect("OK", "CONFIG", "SET", "maxmemory", "1mb")
	c.Expect("OOM", "DEBUG", "POPULATE", "1000000000")
}

func TestDirtyClientIsNotCountedAsWatching(t *testing.T) {
	f := Start(t)
	watcher, writer := f.Connect(), f.Connect()
	watcher.Expect("OK", "WATCH", "a", "b")
	watcher.Expect(" watch=2 ", "CLIENT", "INFO")
	writer.Expect("watching_clients:1\r", "INFO", "clients")
	writer.Expect("OK", "SET", "a", "1")
	watcher.Expect("OK", "WATCH", "c")
	watcher.Expect(" watch=0 ", "CLIENT", "INFO")
	writer.Expect("watching_clients:0\r", "INFO", "clients")
}
