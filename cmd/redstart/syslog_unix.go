//go:build unix

package main

import (
	"context"
	"log/slog"
	"log/syslog"
	"sync"

	"github.com/redstart-db/redstart/internal/config"
)

var syslogFacilities = map[string]syslog.Priority{
	"user": syslog.LOG_USER, "local0": syslog.LOG_LOCAL0, "local1": syslog.LOG_LOCAL1, "local2": syslog.LOG_LOCAL2,
	"local3": syslog.LOG_LOCAL3, "local4": syslog.LOG_LOCAL4, "local5": syslog.LOG_LOCAL5, "local6": syslog.LOG_LOCAL6,
	"local7": syslog.LOG_LOCAL7,
}

// newSyslogHandler returns a handler for the syslog daemon at socketPath, or with
// "" for the system's. As in Redis, a missing daemon does not stop the start; it
// is reported to mainLog.
func newSyslogHandler(c *config.Config, level slog.Leveler, socketPath string, mainLog *slog.Logger) slog.Handler {
	network := ""
	if socketPath != "" {
		network = "unixgram"
	}
	daemon, err := syslog.Dial(network, socketPath, syslogFacilities[c.SyslogFacility], c.SyslogIdent)
	if err != nil {
		mainLog.Warn("Cannot apply syslog-enabled", "error", err)
		return slog.DiscardHandler
	}
	out := &syslogWriter{daemon: daemon}
	return syslogHandler{newLogHandler(c, out, &slog.HandlerOptions{Level: level}), out}
}

// syslogHandler passes the level of each record to the writer of its Handler.
type syslogHandler struct {
	slog.Handler
	out *syslogWriter
}

func (h syslogHandler) Handle(ctx context.Context, record slog.Record) error {
	h.out.mu.Lock()
	defer h.out.mu.Unlock()
	h.out.level = record.Level
	return h.Handler.Handle(ctx, record)
}

func (h syslogHandler) WithAttrs(attrs []slog.Attr) slog.Handler {
	return syslogHandler{h.Handler.WithAttrs(attrs), h.out}
}

func (h syslogHandler) WithGroup(name string) slog.Handler {
	return syslogHandler{h.Handler.WithGroup(name), h.out}
}

// syslogWriter sends each line with the severity that corresponds to level.
type syslogWriter struct {
	daemon *syslog.Writer
	mu     sync.Mutex
	level  slog.Level
}

func (w *syslogWriter) Write(line []byte) (int, error) {
	send := w.daemon.Debug
	switch {
	case w.level >= slog.LevelError:
		send = w.daemon.Err
	case w.level >= slog.LevelWarn:
		send = w.daemon.Warning
	case w.level >= slog.LevelInfo:
		send = w.daemon.Notice
	}
	return len(line), send(string(line))
}
