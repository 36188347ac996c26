//go:build linux

package main

import (
	"context"
	"errors"
	"runtime"
	"time"

	"github.com/redstart-db/redstart/bench/load"
	"github.com/redstart-db/redstart/bench/report"
)

// An event is something done to a server. It returns when the server has finished processing it.
type event func(context.Context, *server) error

// pause measures the longest wait of a probing client during a disturbance, and then for as long
// again without it. That control shows what the machine and the traffic cause by themselves.
type pause struct {
	// traffic runs throughout both.
	traffic []load.Request
	// The disturbance is either an event, or a fill that replaces the traffic.
	event event
	fill  fill
}

func (w pause) plan() plan { return plan{fresh: true, measure: w.measure} }

func (w pause) measure(ctx context.Context, s *server, _ time.Duration) ([]report.Figure, error) {
	if err := s.waitForBackgroundWork(ctx); err != nil {
		return nil, err
	}
	runtime.GC()
	probe := load.Clients{
		Connections: 1, Pipeline: 1, Pause: 200 * time.Microsecond,
		Requests: load.Command("GET", "probe").Stream(requestSeed),
	}
	clients := append([]load.Clients{probe}, trafficClients(w.traffic)...)

	var disturbed []load.Result
	var err error
	start := time.Now()
	if w.event == nil {
		disturbed, err = s.run(ctx, probe, w.fill.clients())
	} else {
		disturbed, err = s.runDuring(ctx, clients, func(ctx context.Context) error { return w.event(ctx, s) })
	}
	elapsed := time.Since(start)
	if err := errors.Join(err, s.waitForBackgroundWork(ctx)); err != nil {
		return nil, err
	}
	control, err := s.runDuring(ctx, clients, func(ctx context.Context) error { return sleep(ctx, elapsed) })
	if err != nil {
		return nil, err
	}
	return []report.Figure{
		comparedFigure("longest pause ms", milliseconds(disturbed[0].Latency.Max)),
		detailFigure("control's longest ms", milliseconds(control[0].Latency.Max)),
		detailFigure("p99.9 ms", milliseconds(disturbed[0].Latency.Quantile(0.999))),
		detailFigure("control's p99.9 ms", milliseconds(control[0].Latency.Quantile(0.999))),
		detailFigure("watched s", elapsed.Seconds()),
	}, nil
}

// trafficClients sends each request continuously, as a fill would.
func trafficClients(requests []load.Request) []load.Clients {
	var groups []load.Clients
	for _, request := range requests {
		clients := fill{request: request}.clients()
		clients.Requests = request.Stream(requestSeed)
		groups = append(groups, clients)
	}
	return groups
}

// runDuring drives the clients from shortly before work starts until it ends.
func (s *server) runDuring(ctx context.Context, clients []load.Clients, work func(context.Context) error) ([]load.Result, error) {
	generator, err := s.dial(clients...)
	if err != nil {
		return nil, err
	}
	defer generator.Close()
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	done := make(chan error, 1)
	go func() {
		defer cancel()
		done <- errors.Join(sleep(ctx, 50*time.Millisecond), work(ctx))
	}()
	results, err := generator.Run(ctx)
	cancel()
	workErr := <-done
	if err == nil {
		err = workErr
	}
	return results, err
}

// newFreeingEvent is the event of a command after which keysLeft keys remain. It lasts until the server
// is idle again, so that it covers freeing in the background.
func newFreeingEvent(keysLeft int64, command ...any) event {
	return func(ctx context.Context, s *server) error {
		if err := s.do(ctx, command...); err != nil {
			return err
		}
		err := waitUntil(ctx, 20*time.Millisecond, func() (bool, error) {
			keys, err := s.control.DBSize(ctx).Result()
			return keys == keysLeft, err
		})
		return errors.Join(err, sleep(ctx, time.Second), s.waitForBackgroundWork(ctx))
	}
}
