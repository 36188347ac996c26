// Package refserver installs and runs the reference servers, Redis and Valkey, that
// tests and benchmarks compare Redstart with.
//
// A server listens on loopback only, keeps its files in a directory of its own,
// and persists nothing unless its arguments ask for it.
package refserver

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"net"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strconv"
	"time"
)

// A Kind is one release of a reference server.
type Kind struct {
	Name    string
	Version string
	// directorySuffix separates the installations of two versions with one Name.
	directorySuffix string
}

// The releases that Redstart is compared with. Redis decides what a reply is.
var (
	Redis  = Kind{Name: "redis", Version: "8.8.0"}
	Valkey = Kind{Name: "valkey", Version: "9.1.0"}
)

// Redis6 is a release that still propagates relative TTLs and whole scripts.
var Redis6 = Kind{Name: "redis", Version: "6.2.6", directorySuffix: "6"}

const (
	startTimeout = 30 * time.Second
	pollInterval = 2 * time.Millisecond
)

// Install returns the directory that holds k's programs, such as redis-server and
// redis-check-rdb. On first use it fetches them from conda-forge into
// $PEERS_DIR, or else redstart-peers in the user's cache directory.
func Install(ctx context.Context, k Kind) (string, error) {
	return InstallPackage(ctx, k, k.program())
}

// InstallPackage is Install for a package whose program has another name than it.
func InstallPackage(ctx context.Context, k Kind, program string) (string, error) {
	home := os.Getenv("PEERS_DIR")
	if home == "" {
		cache, err := os.UserCacheDir()
		if err != nil {
			return "", fmt.Errorf("no directory to install %s in, set PEERS_DIR: %w", k.Name, err)
		}
		home = filepath.Join(cache, "redstart-peers")
	}
	prefix := filepath.Join(home, k.Name+k.directorySuffix)
	bin := filepath.Join(prefix, "bin")
	if _, err := os.Stat(filepath.Join(bin, program)); err == nil {
		return bin, nil
	}
	out, err := exec.CommandContext(ctx, "micromamba", "create", "-y", "-q", "-p", prefix,
		"-c", "conda-forge", k.program()+"="+k.Version).CombinedOutput()
	if errors.Is(err, exec.ErrNotFound) {
		return "", fmt.Errorf("%s %s is not in %s, and micromamba, which installs it, is not on PATH: "+
			"install micromamba, or set PEERS_DIR to a directory that holds %s/bin/%s",
			k.Name, k.Version, home, filepath.Base(prefix), program)
	}
	if err != nil {
		return "", fmt.Errorf("install %s %s: %w\n%s", k.Name, k.Version, err, out)
	}
	return bin, nil
}

func (k Kind) program() string { return k.Name + "-server" }

// Options say how to run a server. The zero value is an empty server without
// persistence.
type Options struct {
	// Args follow the defaults on the command line, and so override them.
	Args []string
	// Prefix is a command to run the server under, such as taskset -c 0. It
	// must exec the server for PID to be the server's.
	Prefix []string
	// Dir is the working directory. If empty, a temporary one is made and Stop
	// removes it.
	Dir string
	// Port is where to listen. If zero, a free one is taken.
	Port int
}

// A Server is a running process.
type Server struct {
	Addr string // host:port
	Port int
	PID  int
	Dir  string

	process *os.Process
	exited  chan struct{}
	output  bytes.Buffer // readable once exited is closed
	ownsDir bool
}

// Start installs k if necessary, runs it on a free port and returns once it accepts connections.
// The context bounds the start, not the server's lifetime.
func Start(ctx context.Context, k Kind, opts Options) (*Server, error) {
	bin, err := Install(ctx, k)
	if err != nil {
		return nil, err
	}
	return StartProgram(ctx, filepath.Join(bin, k.program()), opts)
}

// StartProgram is Start for any program that takes redis-server's arguments.
func StartProgram(ctx context.Context, program string, opts Options) (s *Server, err error) {
	port := opts.Port
	if port == 0 {
		if port, err = FreePort(ctx); err != nil {
			return nil, err
		}
	}
	s = &Server{
		Addr: net.JoinHostPort("127.0.0.1", strconv.Itoa(port)), Port: port,
		Dir: opts.Dir, ownsDir: opts.Dir == "", exited: make(chan struct{}),
	}
	if s.ownsDir {
		if s.Dir, err = os.MkdirTemp("", "redstart-refserver-"); err != nil {
			return nil, err
		}
	}
	argv := slices.Concat(opts.Prefix, []string{
		program, "--bind", "127.0.0.1", "--port", strconv.Itoa(port), "--dir", s.Dir,
		"--save", "", "--appendonly", "no",
	}, opts.Args)
	cmd := exec.CommandContext(context.WithoutCancel(ctx), argv[0], argv[1:]...)
	cmd.Stdout, cmd.Stderr = &s.output, &s.output
	cmd.WaitDelay = time.Second // a forked child may keep the output open
	DieWithParent(cmd)
	if err := cmd.Start(); err != nil {
		return nil, errors.Join(err, s.removeDir())
	}
	s.process, s.PID = cmd.Process, cmd.Process.Pid
	go func() {
		_ = cmd.Wait() // the process is normally killed
		close(s.exited)
	}()
	if err := s.awaitListener(ctx); err != nil {
		err = errors.Join(err, s.Stop())
		return nil, fmt.Errorf("start %s: %w\n%s", program, err, &s.output)
	}
	return s, nil
}

// FreePort returns a loopback port that nothing listens on at the moment.
func FreePort(ctx context.Context) (int, error) {
	l, err := new(net.ListenConfig).Listen(ctx, "tcp", "127.0.0.1:0")
	if err != nil {
		return 0, err
	}
	return l.Addr().(*net.TCPAddr).Port, l.Close()
}

func (s *Server) awaitListener(ctx context.Context) error {
	ctx, cancel := context.WithTimeout(ctx, startTimeout)
	defer cancel()
	for {
		if c, err := s.Dial(ctx); err == nil {
			return c.Close()
		}
		select {
		case <-s.exited:
			return errors.New("it exited")
		case <-ctx.Done():
			return fmt.Errorf("waiting for %s: %w", s.Addr, ctx.Err())
		case <-time.After(pollInterval):
		}
	}
}

// Dial opens a connection to the server.
func (s *Server) Dial(ctx context.Context) (net.Conn, error) {
	return new(net.Dialer).DialContext(ctx, "tcp", s.Addr)
}

// Stop kills the server, without letting it save, and waits for it to end.
func (s *Server) Stop() error {
	if err := s.process.Kill(); err != nil && !errors.Is(err, os.ErrProcessDone) {
		return err
	}
	<-s.exited
	return s.removeDir()
}

func (s *Server) removeDir() error {
	if !s.ownsDir {
		return nil
	}
	return os.RemoveAll(s.Dir)
}
