//go:build linux

package main

import (
	"bufio"
	"bytes"
	"context"
	"errors"
	"fmt"
	"log"
	"os"
	"os/exec"
	"path/filepath"
	"strconv"
	"strings"
	"time"
)

// A profiler is perf, attached to a server. It samples stacks, in the kernel too, but only
// while it is told to, and needs nothing of the server.
type profiler struct {
	controlPipe *os.File
	ackPipe     *bufio.Reader
	sampled     time.Duration // the CPU time that measureCPU has seen so far
}

// enoughSamples is the CPU time that gives 3,000 of them, and so a share to within two points.
const enoughSamples = 600 * time.Millisecond

// runProfiled runs work, and leaves in file a profile of what measureCPU timed meanwhile.
func (s *server) runProfiled(ctx context.Context, file string, work func() error) error {
	perfControl, controlPipe, err := os.Pipe()
	if err != nil {
		return err
	}
	defer func() { _ = controlPipe.Close() }()
	ackPipe, perfAck, err := os.Pipe()
	if err != nil {
		return errors.Join(err, perfControl.Close())
	}
	defer func() { _ = ackPipe.Close() }()
	var output bytes.Buffer
	perf := exec.CommandContext(ctx, "perf", "record", "-q", "-B", "-N", "-g", "-e", "cpu-clock", "-F", "4999",
		"-D", "-1", "--control", "fd:3,4", "-o", file, "-p", strconv.Itoa(s.process.PID))
	perf.ExtraFiles, perf.Stderr = []*os.File{perfControl, perfAck}, &output
	if err := errors.Join(perf.Start(), perfControl.Close(), perfAck.Close()); err != nil {
		return fmt.Errorf("a profile needs perf: %w", err)
	}
	s.profiler = &profiler{controlPipe: controlPipe, ackPipe: bufio.NewReader(ackPipe)}
	defer func() { s.profiler = nil }()
	err = errors.Join(work(), s.profiler.sendControl("stop"))
	if ended := perf.Wait(); ended != nil {
		err = errors.Join(err, fmt.Errorf("perf record: %w\n%s", ended, &output))
	}
	return err
}

func (p *profiler) sendControl(word string) error {
	if _, err := fmt.Fprintln(p.controlPipe, word); err != nil {
		return err
	}
	_, err := p.ackPipe.ReadString('\n')
	return err
}

// sampleDuring runs work, and samples it unless p is nil.
func (p *profiler) sampleDuring(work func() error) error {
	if p == nil {
		return work()
	}
	if err := p.sendControl("enable"); err != nil {
		return err
	}
	return errors.Join(work(), p.sendControl("disable"))
}

// profileRow runs further rounds under the profiler, whose cost thus stays out of the figures.
func (s *session) profileRow(ctx context.Context, plan plan, server *server) error {
	const timeout, topLines = 10 * time.Second, 25
	if err := os.MkdirAll(s.profiles, 0o755); err != nil {
		return err
	}
	file := filepath.Join(s.profiles, strings.ReplaceAll(server.row.name, "/", "_")+".perf")
	err := server.runProfiled(ctx, file, func() (err error) {
		for start := time.Now(); err == nil && server.profiler.sampled < enoughSamples && time.Since(start) < timeout; {
			_, err = plan.measure(ctx, server, s.duration)
		}
		return err
	})
	if err != nil {
		return err
	}
	top, err := exec.CommandContext(ctx, "perf", "report", "-q", "--stdio", "--no-children", "-g", "none",
		"--sort", "symbol", "-i", file).Output()
	if err != nil {
		return fmt.Errorf("perf report: %w", err)
	}
	log.Printf("%s:", file)
	lines := strings.FieldsFunc(string(top), func(r rune) bool { return r == '\n' })
	for _, line := range lines[:min(len(lines), topLines)] {
		log.Print(strings.TrimRight(line, " -"))
	}
	return nil
}
