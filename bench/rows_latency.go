//go:build linux

package main

import (
	"context"
	"errors"
	"fmt"
	"runtime"
	"strconv"
	"time"

	"github.com/redstart-db/redstart/bench/load"
	"github.com/redstart-db/redstart/bench/report"
)

// window is how long a disturbed run and its control each last.
const window = 1500 * time.Millisecond

func init() {
	// 400,000 keys become 850,000: more than a doubling, which every table must resize for.
	const base, added, perBatch, expiring = 400_000, 450_000, 20, 500_000
	batches := func(prefix string, index load.Index) load.Request {
		request := load.Command("MSET")
		for n := range perBatch {
			request = append(request, load.Name(prefix+strconv.Itoa(n)+":", 16, index), value)
		}
		return request
	}
	rewrites, inserts := batches("old", load.Uniform(1000)), batches("new", load.InOrder)
	const batchRate = float64(added/perBatch*time.Second) / float64(window)
	const once = 0.001 // a rate at which only the first request falls within a window
	register(group{
		name: "latency",
		description: "Four GETs to a SET on 50 connections, sent on a fixed schedule at half the rate that the slower reference server reaches without " +
			"a pipeline, for 1.5 s. The control is the 1.5 s before. expiry: 500,000 other keys are due in the same millisecond. " +
			"resize: MSETs take 400,000 keys to 850,000, and in the control overwrite. eviction: the same, with `maxmemory` set to " +
			"what is in use. snapshot: BGSAVE of 2M keys.",
		rows: []row{
			{name: "expiry", workload: tailLatency{keys: base, trigger: expiryStorm(expiring), expectedCounter: "expired_keys"}},
			{name: "resize", workload: tailLatency{keys: base, controlRequest: rewrites, disturbRequest: inserts, rate: batchRate}},
			{name: "eviction", workload: tailLatency{keys: base, controlRequest: rewrites, disturbRequest: inserts, rate: batchRate, trigger: memoryLimit, expectedCounter: "evicted_keys"}},
			{name: "snapshot", workload: tailLatency{keys: 2 * million, disturbRequest: load.Command("BGSAVE"), rate: once, expectedCounter: "rdb_saves"}},
		},
	})
}

// expiryStorm loads keys with one expiration time, and returns just before it.
func expiryStorm(count int) event {
	return func(ctx context.Context, s *server) error {
		name := load.Name("due:", 16, load.InOrder)
		start := time.Now()
		if err := s.fill(ctx, fill{count, load.Command("SET", name, value, "EX", "3600")}); err != nil {
			return err
		}
		// Setting the expiration times is less work than making the keys was.
		due := time.Now().Add(time.Since(start)*3/2 + 100*time.Millisecond)
		if err := s.fill(ctx, fill{count, load.Command("PEXPIREAT", name, strconv.FormatInt(due.UnixMilli(), 10))}); err != nil {
			return err
		}
		const lead = 50 * time.Millisecond
		if time.Until(due) < lead {
			return errors.New("the keys expired before the run: the machine is too busy")
		}
		return sleep(ctx, time.Until(due)-lead)
	}
}

func memoryLimit(ctx context.Context, s *server) error {
	used, err := s.readInfoCounter(ctx, "used_memory")
	if err != nil {
		return err
	}
	return s.do(ctx, "CONFIG", "SET", "maxmemory-policy", "allkeys-lru", "maxmemory", used)
}

// tailLatency measures latency at a fixed rate of arrival, first undisturbed and then disturbed.
type tailLatency struct {
	keys int
	// controlRequest and rough are further requests, sent at rate in the control and in the disturbed run.
	controlRequest, disturbRequest load.Request
	rate                           float64
	// trigger comes just before the disturbed run.
	trigger event
	// expectedCounter is a counter of INFO that the disturbance must raise.
	expectedCounter string
}

func (w tailLatency) plan() plan {
	anyKey := key(load.Uniform(w.keys))
	get := load.Command("GET", anyKey)
	traffic := speed{mix: []load.Request{get, get, get, get, load.Command("SET", anyKey, value)}, pipeline: 1}
	recording := load.Record(traffic.source(), million/2)
	loadKeys := func(ctx context.Context, s *server) error {
		if s.dataLoaded {
			return nil
		}
		s.dataLoaded = true
		return errors.Join(s.fill(ctx, fillKeys(w.keys)), s.waitForBackgroundWork(ctx))
	}
	var rate float64
	prepare := func(ctx context.Context, servers []*server) (_ []*server, rounds int, _ error) {
		for _, s := range servers {
			rounds = s.session.rounds
			if s.name == report.Subject && len(servers) > 1 {
				continue
			}
			if err := loadKeys(ctx, s); err != nil {
				return nil, 0, err
			}
			figures, err := traffic.measure(ctx, s, new(recording), s.session.duration)
			if err != nil {
				return nil, 0, err
			}
			if half := 1000 * figures[1].Value / 2; rate == 0 || half < rate {
				rate = half
			}
		}
		return servers, rounds, nil
	}
	return plan{fresh: true, prepare: prepare, measure: func(ctx context.Context, s *server, _ time.Duration) ([]report.Figure, error) {
		if err := loadKeys(ctx, s); err != nil {
			return nil, err
		}
		return w.measure(ctx, s, load.Clients{Connections: 50, Requests: new(recording), Rate: rate, Count: int(rate * window.Seconds())})
	}}
}

func (w tailLatency) measure(ctx context.Context, s *server, traffic load.Clients) ([]report.Figure, error) {
	runtime.GC()
	control, err := w.measureWindow(ctx, s, traffic, w.controlRequest, nil)
	if err != nil {
		return nil, err
	}
	disturbed, err := w.measureWindow(ctx, s, traffic, w.disturbRequest, w.trigger)
	if err != nil {
		return nil, err
	}
	if w.expectedCounter != "" {
		// A snapshot may outlast the window, and its child must not outlive the server.
		if err := s.waitForCounter(ctx, w.expectedCounter); err != nil {
			return nil, err
		}
	}
	return []report.Figure{
		comparedFigure("p99.9 ms", milliseconds(disturbed.Quantile(0.999))),
		detailFigure("k arrivals/s", traffic.Rate/1000),
		detailFigure("p50 ms", milliseconds(disturbed.Quantile(0.5))),
		detailFigure("p99 ms", milliseconds(disturbed.Quantile(0.99))),
		detailFigure("longest ms", milliseconds(disturbed.Max)),
		detailFigure("control's p99 ms", milliseconds(control.Quantile(0.99))),
		detailFigure("control's p99.9 ms", milliseconds(control.Quantile(0.999))),
	}, nil
}

func (s *server) waitForCounter(ctx context.Context, counter string) error {
	err := waitUntil(ctx, 20*time.Millisecond, func() (bool, error) {
		count, err := s.readInfoCounter(ctx, counter)
		saving, infoErr := s.readInfoCounter(ctx, backgroundSave.running)
		return count > 0 && saving == 0, errors.Join(err, infoErr)
	})
	if err != nil {
		return fmt.Errorf("waiting for %s to rise: %w", counter, err)
	}
	return nil
}

// measureWindow returns the latencies of the traffic over one window.
func (w tailLatency) measureWindow(ctx context.Context, s *server, traffic load.Clients, more load.Request, trigger event) (*load.Histogram, error) {
	groups := []load.Clients{traffic}
	if more != nil {
		groups = append(groups, load.Clients{Connections: 4, Requests: more.Stream(requestSeed), Rate: w.rate})
	}
	generator, err := s.dial(groups...)
	if err != nil {
		return nil, err
	}
	defer generator.Close()
	if trigger != nil {
		if err := trigger(ctx, s); err != nil {
			return nil, err
		}
	}
	results, err := generator.Run(ctx)
	if err != nil {
		return nil, err
	}
	return &results[0].Latency, nil
}
