//go:build !unix

package main

import (
	"errors"
	"io"

	"github.com/redstart-db/redstart/internal/config"
)

func isDaemon() bool { return false }

func startDaemon(io.Reader) error {
	return errors.New("daemonize needs a Unix system; set it to no and run Redstart as a service")
}

func detach(*config.Config) {}
