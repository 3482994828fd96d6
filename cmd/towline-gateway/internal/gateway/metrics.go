package gateway

import (
	"net/http"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/collectors"
	"github.com/prometheus/client_golang/prometheus/promhttp"

	"github.com/towline-dev/towline/cmd/towline-gateway/internal/fleet"
)

// metrics are labelled only from fixed sets, so they stay few and name no user or session.
type metrics struct {
	handler  http.Handler
	requests *prometheus.CounterVec
	seconds  *prometheus.HistogramVec
}

func newMetrics(sessions *fleet.Fleet) *metrics {
	registry := prometheus.NewRegistry()
	m := &metrics{
		handler: promhttp.HandlerFor(registry, promhttp.HandlerOpts{}),
		requests: prometheus.NewCounterVec(prometheus.CounterOpts{
			Name: "towline_requests_total", Help: "Requests by route and HTTP status.",
		}, []string{"route", "code"}),
		seconds: prometheus.NewHistogramVec(prometheus.HistogramOpts{
			Name: "towline_request_seconds", Help: "Time to answer, by route.",
			Buckets: prometheus.ExponentialBuckets(0.001, 4, 10),
		}, []string{"route"}),
	}
	registry.MustRegister(m.requests, m.seconds, sessionCounts{sessions},
		collectors.NewGoCollector(), collectors.NewProcessCollector(collectors.ProcessCollectorOpts{}),
		prometheus.NewGaugeFunc(
			prometheus.GaugeOpts{Name: "towline_warm_sandboxes", Help: "Sandboxes ready in the pool."},
			func() float64 { return float64(sessions.Warm()) }))
	return m
}

func (m *metrics) instrument(route string, next http.Handler) http.Handler {
	label := prometheus.Labels{"route": route}
	timed := promhttp.InstrumentHandlerDuration(m.seconds.MustCurryWith(label), next)
	return promhttp.InstrumentHandlerCounter(m.requests.MustCurryWith(label), timed)
}

func (m *metrics) serve(w http.ResponseWriter, r *http.Request) error {
	m.handler.ServeHTTP(w, r)
	return nil
}

type sessionCounts struct{ fleet *fleet.Fleet }

var sessionsMetric = prometheus.NewDesc("towline_sessions", "Sessions by kind and state.",
	[]string{"kind", "state"}, nil)

func (sessionCounts) Describe(out chan<- *prometheus.Desc) { out <- sessionsMetric }

func (s sessionCounts) Collect(out chan<- prometheus.Metric) {
	counts := map[[2]string]float64{}
	for _, record := range s.fleet.Sessions(func(string) bool { return true }) {
		counts[[2]string{record.Kind(), string(record.State)}]++
	}
	for _, kind := range []string{"hosted", "attached"} {
		for _, state := range []fleet.State{fleet.Running, fleet.Idle, fleet.Paused} {
			labels := [2]string{kind, string(state)}
			out <- prometheus.MustNewConstMetric(sessionsMetric, prometheus.GaugeValue, counts[labels], labels[:]...)
		}
	}
}
