package binlog

import (
	"net/http"
	"sync/atomic"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/collectors"
	"github.com/prometheus/client_golang/prometheus/promauto"
	"github.com/prometheus/client_golang/prometheus/promhttp"
)

type metrics struct {
	registry                   *prometheus.Registry
	active, following          atomic.Bool
	asOf                       atomic.Int64 // the millisecond up to which the target is known to be current
	effects, repairs, restarts prometheus.Counter
	stored                     prometheus.Gauge
}

func newMetrics() *metrics {
	m := &metrics{registry: prometheus.NewRegistry()}
	m.registry.MustRegister(collectors.NewProcessCollector(collectors.ProcessCollectorOpts{}))
	with := promauto.With(prometheus.WrapRegistererWithPrefix("redstart_sync_", m.registry))
	counter := func(name, help string) prometheus.Counter {
		return with.NewCounter(prometheus.CounterOpts{Name: name, Help: help})
	}
	gauge := func(name, help string, when *atomic.Bool, value func() float64) {
		with.NewGaugeFunc(prometheus.GaugeOpts{Name: name, Help: help}, func() float64 {
			if !when.Load() {
				return 0
			}
			return value()
		})
	}
	one := func() float64 { return 1 }
	gauge("active", "Whether this process holds the lease.", &m.active, one)
	gauge("following", "Whether it is reading the binlog.", &m.following, one)
	gauge("lag_seconds", "How far the target may be behind the database.", &m.active, func() float64 {
		return max(0, time.Since(time.UnixMilli(m.asOf.Load())).Seconds())
	})
	m.effects = counter("effects_total", "Keys that changes have dropped, written or appended to.")
	m.repairs = counter("repairs_total", "Times that all keys of a rule were repaired.")
	m.restarts = counter("restarts_total", "Restarts from the stored position after a failure.")
	m.stored = with.NewGauge(prometheus.GaugeOpts{Name: "position_stored_timestamp_seconds", Help: "When the position last advanced."})
	return m
}

// Handler serves /metrics, and /ready, which answers 200 while the sync follows.
func (y *Sync) Handler() http.Handler {
	mux := http.NewServeMux()
	mux.Handle("GET /metrics", promhttp.HandlerFor(y.metrics.registry, promhttp.HandlerOpts{}))
	mux.HandleFunc("GET /ready", func(w http.ResponseWriter, _ *http.Request) {
		if !y.metrics.following.Load() {
			http.Error(w, "not following", http.StatusServiceUnavailable)
		}
	})
	return mux
}
