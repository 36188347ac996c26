package main

import (
	"errors"
	"fmt"
	"io"
	"log/slog"
	"math"
	"os"
	"sync/atomic"

	"github.com/redstart-db/redstart/internal/config"
)

func newLogger(c *config.Config, level slog.Leveler) (*slog.Logger, error) {
	var out io.Writer = os.Stdout
	if c.LogFile != "" {
		out = logFile(c.Path(c.LogFile))
		if _, err := out.Write(nil); err != nil {
			return nil, fmt.Errorf("logfile: %w", err)
		}
	}
	handler := newLogHandler(c, out, &slog.HandlerOptions{Level: level})
	if c.SyslogEnabled {
		return slog.New(slog.NewMultiHandler(handler, newSyslogHandler(c, level, "", slog.New(handler)))), nil
	}
	return slog.New(handler), nil
}

func newLogHandler(c *config.Config, out io.Writer, options *slog.HandlerOptions) slog.Handler {
	if c.LogFormat == "json" {
		return slog.NewJSONHandler(out, options)
	}
	return slog.NewTextHandler(out, options)
}

// logFile is opened for each line, so that rotating it needs no signal.
type logFile string

func (path logFile) open() (*os.File, error) {
	return os.OpenFile(string(path), os.O_WRONLY|os.O_APPEND|os.O_CREATE, 0o640)
}

func (path logFile) Write(line []byte) (int, error) {
	f, err := path.open()
	if err != nil {
		return 0, err
	}
	n, err := f.Write(line)
	return n, errors.Join(err, f.Close())
}

// logLevel follows the loglevel setting, which CONFIG SET may change.
type logLevel struct {
	settings atomic.Pointer[func() *config.Config]
}

func (l *logLevel) follow(settings func() *config.Config) { l.settings.Store(&settings) }

var logLevels = map[string]slog.Level{
	"debug": slog.LevelDebug, "verbose": slog.LevelDebug, "notice": slog.LevelInfo, "warning": slog.LevelWarn, "nothing": math.MaxInt,
}

func (l *logLevel) Level() slog.Level { return logLevels[(*l.settings.Load())().LogLevel] }
