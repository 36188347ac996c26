//go:build linux

package main

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/redstart-db/redstart/bench/load"
	"github.com/redstart-db/redstart/bench/report"
)

// footprint measures the resident memory that count items add to an empty server, and the CPU
// that adding them takes.
type footprint struct {
	unit  string // such as "key" or "member"
	count int
	// The items are those of a data set, or of a fill, or else connections.
	data *dataSet
	fill fill
	// settleTime is how long resizing may take to end and buffers to be given back; a second if zero.
	settleTime time.Duration
}

func (w footprint) plan() plan {
	empty, spent := map[*server]int{}, map[*server]time.Duration{}
	var open []*load.Generator
	add := func(ctx context.Context, s *server) error {
		if w.data != nil {
			return w.data.load(ctx, s)
		} else if w.fill.count > 0 {
			return s.fill(ctx, w.fill)
		}
		generator, err := s.dial(load.Clients{Connections: w.count, Pipeline: 1, Requests: getAny.Stream(requestSeed), Count: 2 * w.count})
		if err == nil {
			open = append(open, generator)
			_, err = generator.Run(ctx)
		}
		return err
	}
	prepare := func(ctx context.Context, servers []*server) (_ []*server, _ int, err error) {
		for _, s := range servers {
			if empty[s], err = residentBytes(s.process.PID); err == nil {
				spent[s], _, err = s.measureCPU(func() error { return add(ctx, s) })
			}
			if err != nil {
				return nil, 0, fmt.Errorf("%s: %w", s.name, err)
			}
		}
		return servers, 1, sleep(ctx, cmp.Or(w.settleTime, time.Second))
	}
	measure := func(ctx context.Context, s *server, _ time.Duration) ([]report.Figure, error) {
		if _, prepared := empty[s]; !prepared { // another workload has wrapped this one
			if _, _, err := prepare(ctx, []*server{s}); err != nil {
				return nil, err
			}
		}
		if err := s.waitForBackgroundWork(ctx); err != nil {
			return nil, err
		}
		full, err := residentBytes(s.process.PID)
		return []report.Figure{
			comparedFigure("bytes/"+w.unit, float64(full-empty[s])/float64(w.count)),
			detailFigure("CPU ns to add one", float64(spent[s])/float64(w.count)),
			detailFigure("empty MB", megabytes(empty[s])),
			detailFigure("full MB", megabytes(full)),
		}, err
	}
	return plan{once: true, prepare: prepare, measure: measure, finish: func() {
		for _, generator := range open {
			generator.Close()
		}
	}}
}

// growth measures the peak resident memory that an event adds while traffic continues.
type growth struct {
	traffic []load.Request
	event   event
}

func (w growth) plan() plan { return plan{fresh: true, measure: w.measure} }

func (w growth) measure(ctx context.Context, s *server, duration time.Duration) ([]report.Figure, error) {
	var before, peak int
	_, err := s.runDuring(ctx, trafficClients(w.traffic), func(ctx context.Context) (err error) {
		if err := sleep(ctx, duration); err != nil {
			return err
		}
		if before, err = residentBytes(s.process.PID); err != nil {
			return err
		}
		peak, err = s.peakResident(ctx, func() error { return w.event(ctx, s) })
		return err
	})
	return []report.Figure{
		comparedFigure("added memory %", 100*float64(peak-before)/float64(before)),
		detailFigure("before MB", megabytes(before)),
		detailFigure("peak MB", megabytes(peak)),
	}, err
}

// churn measures resident memory against a limit while the fills run one after another.
type churn struct {
	limit  int
	phases []fill
}

func (w churn) plan() plan { return plan{once: true, fresh: true, measure: w.measure} }

func (w churn) measure(ctx context.Context, s *server, _ time.Duration) ([]report.Figure, error) {
	peak, err := s.peakResident(ctx, func() error { return s.fill(ctx, w.phases...) })
	if err != nil {
		return nil, err
	}
	last, err := residentBytes(s.process.PID)
	return []report.Figure{
		comparedFigure("peak resident/maxmemory", float64(peak)/float64(w.limit)),
		detailFigure("peak MB", megabytes(peak)),
		detailFigure("final MB", megabytes(last)),
	}, err
}

// hitRate measures the share of replies that are not null, after as many requests again to warm up.
type hitRate struct{ fill }

func (w hitRate) plan() plan { return plan{once: true, fresh: true, measure: w.measure} }

func (w hitRate) measure(ctx context.Context, s *server, _ time.Duration) ([]report.Figure, error) {
	clients := w.clients()
	if _, err := s.run(ctx, clients); err != nil {
		return nil, err
	}
	results, err := s.run(ctx, clients)
	if err != nil {
		return nil, err
	}
	last, err := residentBytes(s.process.PID)
	return []report.Figure{
		{
			Measure: report.Measure{Name: "hits per 1,000", MoreIsBetter: true, Compared: true},
			Value:   1000 - 1000*float64(results[0].Nulls)/float64(results[0].Replies),
		},
		detailFigure("final MB", megabytes(last)),
	}, err
}

// peakResident samples resident memory for as long as work runs.
func (s *server) peakResident(ctx context.Context, work func() error) (int, error) {
	done := make(chan error, 1)
	go func() { done <- work() }()
	peak := 0
	err := waitUntil(ctx, 50*time.Millisecond, func() (bool, error) {
		now, err := residentBytes(s.process.PID)
		peak = max(peak, now)
		return len(done) > 0, err
	})
	return peak, errors.Join(err, <-done)
}

func megabytes(bytes int) float64 { return float64(bytes) / (1 << 20) }
