//go:build !unix

package main

import (
	"log/slog"

	"github.com/redstart-db/redstart/internal/config"
)

func newSyslogHandler(_ *config.Config, _ slog.Leveler, _ string, mainLog *slog.Logger) slog.Handler {
	mainLog.Warn("Cannot apply syslog-enabled: this system has no syslog")
	return slog.DiscardHandler
}
