package main

import (
	"bytes"
	"context"
	"fmt"
	"io"
	"net/http"
	"os/exec"
	"regexp"
	"strings"

	"github.com/redis/go-redis/v9"

	"github.com/redstart-db/redstart/internal/testutil/refserver"
)

// expectedMetrics start lines of a scrape: its own success, and something from each command that it sends.
var expectedMetrics = []string{
	"redis_up 1", `redis_exporter_last_scrape_error{err=""} 0`,
	`redis_db_keys{db="db0"} 2`, `redis_commands_total{cmd="rpush"} 1`, "redis_aof_enabled 1",
	"redis_memory_used_bytes ", "redis_connected_clients ", "redis_cpu_user_seconds_total ", "redis_instance_info{",
	"redis_config_maxclients ", "redis_slowlog_length ", "redis_latency_percentiles_usec{", "redis_connected_clients_details{",
	`redis_key_size{db="db0",key="jobs"} 2`, `redis_stream_group_messages_pending{db="db0",group="readers",stream="log"} 0`,
}

func checkExporter(ctx context.Context, server *refserver.Server, out io.Writer) error {
	s := &suite{ctx: ctx, out: out}
	s.check("scrape", func() {
		client := redis.NewClient(&redis.Options{Addr: server.Addr, ReadTimeout: waitTimeout})
		defer func() { _ = client.Close() }()
		requireNoError(client.RPush(ctx, "jobs", "one", "two").Err())
		requireNoError(client.XGroupCreateMkStream(ctx, "log", "readers", "$").Err())
		requireNoError(client.XAdd(ctx, &redis.XAddArgs{Stream: "log", Values: []string{"f", "v"}}).Err())

		metrics, log := s.scrape(server)
		fmt.Fprint(out, log)
		if version := regexp.MustCompile(`redis_exporter_build_info.*[,{]version="([^"]+)"`).FindStringSubmatch(metrics); version != nil {
			fmt.Fprintln(out, "version", version[1])
		}
		equal(strings.Contains(log, "level=error"), false)
		for _, metric := range expectedMetrics {
			if !strings.Contains(metrics, "\n"+metric) {
				requireNoError(fmt.Errorf("the scrape lacks %s", metric))
			}
		}
	})
	return s.err
}

// scrape runs the exporter for one scrape.
func (s *suite) scrape(server *refserver.Server) (metrics, log string) {
	address := loopback(must(refserver.FreePort(s.ctx)))
	var output bytes.Buffer
	exporter := exec.CommandContext(s.ctx, "build/exporter/usr/bin/prometheus-redis-exporter",
		"-redis.addr", server.Addr, "-web.listen-address", address, "-connection-timeout", waitTimeout.String(),
		"-check-keys", "jobs", "-check-streams", "log", "-export-client-list", "-include-config-metrics")
	exporter.Stdout, exporter.Stderr = &output, &output
	requireNoError(exporter.Start())
	defer func() {
		_ = exporter.Process.Kill()
		_ = exporter.Wait()
		log = output.String()
	}()
	s.waitFor("the exporter listens", func() bool {
		response, err := http.Get("http://" + address + "/metrics")
		if err != nil {
			return false
		}
		defer func() { _ = response.Body.Close() }()
		metrics = string(must(io.ReadAll(response.Body)))
		return true
	})
	return metrics, ""
}
