//go:build linux

package main

import (
	"cmp"
	"context"
	"fmt"
	"runtime"
	"time"

	"github.com/redstart-db/redstart/bench/load"
	"github.com/redstart-db/redstart/bench/report"
)

// speed measures throughput, CPU per command and latency under pre-rendered requests.
type speed struct {
	// The load is one request, or else a mix of several that take turns.
	request     load.Request
	mix         []load.Request
	pipeline    int
	connections int // 50 if zero
	// count, unless zero, makes a round that many commands rather than a length of time, on an
	// emptied server. It is for commands that add to the data.
	count int
	// misses lets replies be null, and reports how many are.
	misses bool
	// floor is what the floor answers; without it the row has no floor.
	floor load.Floor
	// byThroughput compares commands a second, for rows in which CPU is not the limit.
	byThroughput bool
}

// recordingLength is how many requests are rendered before they repeat.
const recordingLength = 2 * million

func (w speed) source() load.Source {
	if w.mix == nil {
		return w.request.Stream(requestSeed)
	}
	var sources []load.Source
	for n, request := range w.mix {
		sources = append(sources, request.Stream(requestSeed+uint64(n)))
	}
	return load.Rotation(sources...)
}

func (w speed) plan() plan {
	// Without a pipeline the rounds do not get far into the recording.
	length := cmp.Or(w.count, min(recordingLength/4*w.pipeline, recordingLength))
	recordings := map[bool]load.Recording{} // by whether they are for memcached
	// Each server continues from where it stopped, so that a round does not rewrite what the
	// last one wrote.
	cursors := map[*server]*load.Recording{}
	p := plan{measure: func(ctx context.Context, s *server, duration time.Duration) ([]report.Figure, error) {
		if _, made := recordings[s.name == memcached]; !made {
			recordings[s.name == memcached] = load.Record(s.translateRequests(w.source()), length)
		}
		if cursors[s] == nil || w.count > 0 {
			cursors[s] = new(recordings[s.name == memcached])
		}
		return w.measure(ctx, s, cursors[s], duration)
	}}
	if w.floor.Reply != "" {
		p.floor = &w.floor
	}
	return p
}

func (w speed) measure(ctx context.Context, s *server, recording *load.Recording, duration time.Duration) ([]report.Figure, error) {
	generator, err := s.dial(load.Clients{Connections: cmp.Or(w.connections, 50), Pipeline: w.pipeline, Requests: recording, Count: w.count})
	if err != nil {
		return nil, err
	}
	defer generator.Close()
	runtime.GC() // now, rather than during the round
	if err := w.warmUp(ctx, s, generator, duration/5); err != nil {
		return nil, err
	}
	if w.count == 0 {
		var cancel context.CancelFunc
		ctx, cancel = context.WithTimeout(ctx, duration)
		defer cancel()
	}
	var results []load.Result
	cpu, elapsed, err := s.measureCPU(func() (err error) {
		results, err = generator.Run(ctx)
		return err
	})
	if err != nil {
		return nil, err
	}
	if results[0].Nulls > 0 && !w.misses {
		return nil, fmt.Errorf("%d replies were null: the row misses its data", results[0].Nulls)
	}
	commands, latency := float64(results[0].Replies), &results[0].Latency
	figures := []report.Figure{
		{Measure: report.Measure{Name: cpuPerCommand, Compared: !w.byThroughput}, Value: float64(cpu) / commands},
		{
			Measure: report.Measure{Name: "k commands/s", MoreIsBetter: true, Compared: w.byThroughput},
			Value:   commands / elapsed.Seconds() / 1000,
		},
		detailFigure("server busy %", 100*cpu.Seconds()/elapsed.Seconds()),
		detailFigure("p50 ms", milliseconds(latency.Quantile(0.5))),
		detailFigure("p99 ms", milliseconds(latency.Quantile(0.99))),
		detailFigure("p99.9 ms", milliseconds(latency.Quantile(0.999))),
	}
	if w.misses {
		figures = append(figures, detailFigure("null replies %", 100*float64(results[0].Nulls)/commands))
	}
	return figures, nil
}

// warmUp brings the server to the state in which a round starts.
func (w speed) warmUp(ctx context.Context, s *server, generator *load.Generator, duration time.Duration) error {
	if w.count == 0 {
		ctx, cancel := context.WithTimeout(ctx, duration)
		defer cancel()
		_, err := generator.Run(ctx)
		return err
	}
	if s.name == report.Floor {
		return nil
	}
	if err := s.do(ctx, "FLUSHALL", "SYNC"); err != nil {
		return err
	}
	return s.waitForBackgroundWork(ctx)
}

// measureCPU returns the server's CPU time and the wall time that pass during work.
func (s *server) measureCPU(work func() error) (cpu, elapsed time.Duration, err error) {
	before, err := cpuTime(s.process.PID)
	if err != nil {
		return 0, 0, err
	}
	err = s.profiler.sampleDuring(func() error {
		start := time.Now()
		defer func() { elapsed = time.Since(start) }()
		return work()
	})
	if err != nil {
		return 0, 0, err
	}
	after, err := cpuTime(s.process.PID)
	if s.profiler != nil {
		s.profiler.sampled += after - before
	}
	return after - before, elapsed, err
}

// idle measures the CPU that a server uses when nothing is asked of it.
type idle struct{}

func (idle) plan() plan {
	return plan{once: true, fresh: true, measure: func(ctx context.Context, s *server, duration time.Duration) ([]report.Figure, error) {
		if err := s.waitForBackgroundWork(ctx); err != nil {
			return nil, err
		}
		cpu, elapsed, err := s.measureCPU(func() error { return sleep(ctx, 4*duration) })
		return []report.Figure{comparedFigure("% of a core", 100*cpu.Seconds()/elapsed.Seconds())}, err
	}}
}

// restart measures the time from starting a process on saved data to its first answer from them.
type restart struct{ save backgroundJob }

func (w restart) plan() plan { return plan{fresh: true, measure: w.measure} }

func (w restart) measure(ctx context.Context, s *server, _ time.Duration) ([]report.Figure, error) {
	saved, err := s.control.DBSize(ctx).Result()
	if err != nil {
		return nil, err
	}
	if err := s.persist(ctx, w.save); err != nil {
		return nil, err
	}
	if err := s.stop(); err != nil {
		return nil, err
	}
	start := time.Now()
	if err := s.start(ctx); err != nil {
		return nil, err
	}
	elapsed := time.Since(start)
	loaded, err := s.control.DBSize(ctx).Result()
	if err == nil && loaded != saved {
		err = fmt.Errorf("%d keys were saved and %d came back", saved, loaded)
	}
	return []report.Figure{comparedFigure("restart ms", milliseconds(elapsed))}, err
}

const cpuPerCommand = "CPU ns/command"

// comparedFigure is a figure for the table of ratios, of which less is better.
func comparedFigure(name string, value float64) report.Figure {
	return report.Figure{Measure: report.Measure{Name: name, Compared: true}, Value: value}
}

// detailFigure is a figure for the table of details.
func detailFigure(name string, value float64) report.Figure {
	return report.Figure{Measure: report.Measure{Name: name}, Value: value}
}

func milliseconds(d time.Duration) float64 { return d.Seconds() * 1000 }
