package main

import (
	"bytes"
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"log/slog"
	"os"
	"os/signal"
	"runtime"
	"strings"
	"syscall"

	"github.com/coreos/go-systemd/v22/daemon"

	"github.com/redstart-db/redstart/internal/config"
	"github.com/redstart-db/redstart/internal/console"
	"github.com/redstart-db/redstart/internal/engine/command"
	"github.com/redstart-db/redstart/internal/server"
)

func serve(args []string) error {
	var stdin bytes.Buffer // what was read, for a daemon to read again
	c, err := config.LoadWithStdin(args, io.TeeReader(os.Stdin, &stdin), server.NewModules().Settings()...)
	if err != nil {
		return err
	}
	if err := checkSettings(c); err != nil {
		return err
	}
	if c.Daemonize && !isSupervised(c) && !isDaemon() {
		return startDaemon(&stdin)
	}
	level := &logLevel{}
	level.follow(func() *config.Config { return c })
	log, err := newLogger(c, level)
	if err != nil {
		return err
	}
	if err = runServer(c, log, level); err != nil && c.LogFile != "" {
		log.Error("Stopped", "error", err)
	}
	return err
}

// checkSettings validates the settings that depend on the host.
func checkSettings(c *config.Config) error {
	// Creating the directory would turn a typo into an empty database.
	if info, err := os.Stat(c.Dir); err != nil {
		return fmt.Errorf("dir: %w", err)
	} else if !info.IsDir() {
		return fmt.Errorf("dir: %s is not a directory", c.Dir)
	}
	if c.IODriver == "epoll" && runtime.GOOS != "linux" {
		return errors.New("io-driver epoll needs Linux; use auto")
	}
	return nil
}

func isSupervised(c *config.Config) bool {
	return c.Supervised == "systemd" || c.Supervised == "auto" && os.Getenv("NOTIFY_SOCKET") != ""
}

func runServer(c *config.Config, log *slog.Logger, level *logLevel) error {
	signals := make(chan os.Signal, 4)
	signal.Notify(signals, os.Interrupt, syscall.SIGTERM, syscall.SIGHUP)
	signal.Ignore(syscall.SIGPIPE) // the server outlives whatever reads its log
	log.Info("Starting Redstart", "version", server.Version(), "pid", os.Getpid(), "dir", c.Dir)
	if len(c.Ignored) > 0 {
		log.Info("These settings have no effect in Redstart", "names", strings.Join(c.Ignored, " "))
	}
	if c.DisableTHP {
		if err := disableHugePages(); err != nil {
			log.Warn("Cannot apply disable-thp to memory other than the data", "error", err)
		}
	}
	score := &oomScore{log: log}
	score.update(c)
	if os.Getenv("GOGC") == "" {
		paceCollector(100)
	}
	s, err := openServer(c, log)
	if s == nil {
		return err
	}
	level.follow(s.Engine.Config)
	if c.PIDFile != "" {
		// As in Redis this is not fatal: the stock path is one that only root can write.
		if err := os.WriteFile(c.Path(c.PIDFile), fmt.Appendln(nil, os.Getpid()), 0o644); err != nil {
			log.Warn("Cannot write the pid file", "error", err)
		} else {
			defer func() { _ = os.Remove(c.Path(c.PIDFile)) }()
		}
	}
	log.Info("Ready to accept connections", "addresses", strings.Trim(fmt.Sprint(s.Addrs()), "[]"))
	notifySystemd(c, log, daemon.SdNotifyReady)
	detach(c)

	go releaseMemoryWhenIdle(s)
	go score.followConfig(s)
	waitUntilStopped(s, log, signals)
	notifySystemd(c, log, daemon.SdNotifyStopping)
	if err := s.Close(); err != nil {
		return err
	}
	log.Info("Stopped")
	return nil
}

// openServer returns a server that has loaded its data, or nil if it failed or was
// told to stop first.
func openServer(c *config.Config, log *slog.Logger) (*server.Server, error) {
	const maxLoops, spareProcessors = 8, 2
	processors := runtime.GOMAXPROCS(0)
	loops := cmp.Or(c.IOThreads, min(processors, maxLoops))
	if c.IODriver == "portable" {
		loops = 0
	} else {
		// A loop keeps its processor while it waits in the kernel, so the rest of the program needs others.
		runtime.GOMAXPROCS(max(processors, loops) + spareProcessors)
	}
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)
	defer stop()
	s, err := server.Open(server.Options{Config: c, Logger: log, Listen: true, Loops: loops, HTTP: console.Serve, Context: ctx})
	if errors.Is(err, command.ErrClosed) {
		log.Info("Stopped before the data was loaded")
		return nil, nil
	}
	return s, err
}

// waitUntilStopped returns when the server has stopped serving.
func waitUntilStopped(s *server.Server, log *slog.Logger, signals <-chan os.Signal) {
	for {
		select {
		case <-s.Done():
			return
		case sig := <-signals:
			if sig == syscall.SIGHUP {
				go s.ReloadCertificates()
				continue
			}
			options := s.Engine.Config().ShutdownOnSIGTERM
			if sig == os.Interrupt {
				options = s.Engine.Config().ShutdownOnSIGINT
			}
			log.Info("Shutting down", "signal", sig.String())
			go func() { // it may have to wait for a script
				if err := s.Shutdown(options); err != nil {
					log.Error("Still running, since the shutdown was aborted or would lose data; SHUTDOWN NOSAVE stops regardless")
				}
			}()
		}
	}
}

func notifySystemd(c *config.Config, log *slog.Logger, state string) {
	if !isSupervised(c) {
		return
	}
	if sent, err := daemon.SdNotify(false, state); !sent {
		log.Warn("Cannot reach systemd; is the unit of Type=notify?", "error", err)
	}
}
