//go:build linux

package main

import (
	"context"
	"errors"
	"fmt"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"github.com/redstart-db/redstart/bench/report"
)

// lockTime measures how long a load holds Redstart's engine lock for each command: its CPU per
// command, times the share of a profile's samples that fell under the lock.
type lockTime struct{ speed }

// A stack is under the lock if it has a frame of lockHolders and none of lockWaits, which those
// functions call before they have the lock or after they have dropped it.
var (
	lockHolders = []string{"engine.(*Engine).RunBatch", "engine.(*Engine).DoNow"}
	lockWaits   = []string{"Mutex).lockSlow", "Mutex).unlockSlow", ").Flush"}
)

func (w lockTime) plan() plan {
	timed := w.speed.plan().measure
	return plan{redstartOnly: true, once: true, measure: func(ctx context.Context, s *server, duration time.Duration) ([]report.Figure, error) {
		figures, err := timed(ctx, s, 2*duration)
		if err != nil {
			return nil, err
		}
		file := filepath.Join(s.session.dir, "lock.perf")
		err = s.runProfiled(ctx, file, func() (err error) {
			for err == nil && s.profiler.sampled < enoughSamples {
				_, err = timed(ctx, s, 2*duration)
				err = errors.Join(err, ctx.Err())
			}
			return err
		})
		if err != nil {
			return nil, err
		}
		stacks, err := exec.CommandContext(ctx, "perf", "script", "-F", "ip,sym", "--no-inline", "-i", file).Output()
		if err != nil {
			return nil, fmt.Errorf("perf script: %w", err)
		}
		share, cpu := lockedShare(string(stacks)), figures[0].Value
		if share == 0 {
			return nil, errors.New("no sample was under the lock: the binary needs its symbols, and lockHolders must name its functions")
		}
		return []report.Figure{
			detailFigure(cpuPerCommand, cpu),
			detailFigure("under the lock, ns", cpu*share),
			detailFigure("serial share %", 100*share),
			detailFigure("estimated ceiling, M commands/s", 1000/(cpu*share)),
			detailFigure("cores to reach it", 1/share),
		}, nil
	}}
}

// lockedShare takes stacks as perf script prints them, with an empty line after each.
func lockedShare(stacks string) float64 {
	var locked, all float64
	for stack := range strings.SplitSeq(strings.TrimSpace(stacks), "\n\n") {
		has := func(frame string) bool { return strings.Contains(stack+"\n", frame+"\n") }
		all++
		if slices.ContainsFunc(lockHolders, has) && !slices.ContainsFunc(lockWaits, has) {
			locked++
		}
	}
	return locked / all
}
