//go:build unix

package main

import (
	"log/slog"
	"net"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/redstart-db/redstart/internal/config"
)

func TestSettingsAreReadFromStdin(t *testing.T) {
	dir := makeTempDir(t)
	cmd := newCommand(t, dir, "-")
	cmd.Stdin = strings.NewReader("requirepass p\n")
	startServer(t, cmd)
	if got := queryServer(t, dir, "PING"); !strings.HasPrefix(got, "NOAUTH") {
		t.Errorf("PING without a password gave %q", got)
	}
}

func TestCommandThatOnlyRedisOrValkeyHasMayBeRenamed(t *testing.T) {
	dir := makeTempDir(t)
	startServer(t, newCommand(t, dir, "--rename-command", "PFDEBUG", "", "--rename-command", "COMMANDLOG", "other"))
	if got := queryServer(t, dir, "other"); !strings.Contains(got, "unknown command") {
		t.Errorf("the new name gave %q", got)
	}
}

func TestWeakerDurabilityIsLoggedAsAWarning(t *testing.T) {
	for option, level := range map[string]string{
		"--appendfsync always": "INFO", "--appendfsync everysec": "WARN", "--appendfsync no": "WARN", "--appendonly no": "WARN",
	} {
		if log := startServer(t, newCommand(t, makeTempDir(t), option)); !strings.Contains(log, level+` msg="Durability`) {
			t.Errorf("%s: expected level %s in:\n%s", option, level, log)
		}
	}
}

func TestSyslogGetsTheFacilitySeverityAndTag(t *testing.T) {
	socketPath := filepath.Join(makeTempDir(t), "syslog")
	daemon, err := net.ListenPacket("unixgram", socketPath)
	must(t, err)
	defer daemon.Close()
	must(t, daemon.SetDeadline(time.Now().Add(time.Minute)))
	c, err := config.Load([]string{"--syslog-facility", "local1", "--syslog-ident", "cache"})
	must(t, err)
	log := slog.New(newSyslogHandler(c, slog.LevelInfo, socketPath, slog.Default())).With("node", 1)
	log.Debug("filtered")
	log.Info("first")
	log.Warn("second")
	for _, expected := range [][2]string{{"<141>", "msg=first node=1\n"}, {"<140>", "msg=second node=1\n"}} {
		message := make([]byte, 1024)
		n, _, err := daemon.ReadFrom(message)
		must(t, err)
		if got := string(message[:n]); !strings.HasPrefix(got, expected[0]) || !strings.Contains(got, " cache[") || !strings.HasSuffix(got, expected[1]) {
			t.Errorf("got %q, expected %q", got, expected)
		}
	}
}

func TestOOMScoreDependsOnModeAndRole(t *testing.T) {
	for lines, expected := range map[string]int{
		"oom-score-adj no": 100, "oom-score-adj yes": 110, "oom-score-adj absolute": 10,
		"oom-score-adj absolute\nreplicaof 127.0.0.1 1": 950, "oom-score-adj relative\nreplicaof 127.0.0.1 1": 1000,
	} {
		c, err := config.LoadWithStdin([]string{"-", "--oom-score-adj-values", "10 950 0"}, strings.NewReader(lines))
		must(t, err)
		if got := computeOOMScore(c, 100); got != expected {
			t.Errorf("%q: got %d, expected %d", lines, got, expected)
		}
	}
}
