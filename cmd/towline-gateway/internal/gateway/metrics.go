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
	hops     *prometheus.CounterVec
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
		hops: prometheus.NewCounterVec(prometheus.CounterOpts{
			Name: "towline_hops_total", Help: "Requests passed to another replica, by whether it answered.",
		}, []string{"outcome"}),
	}
	registry.MustRegister(m.requests, m.seconds, m.hops, sessionCounts{sessions}, fleetStatus{sessions},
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
	for _, record := range s.fleet.Held("") {
		counts[[2]string{record.Kind(), string(record.State)}]++
	}
	for _, kind := range []string{"hosted", "attached"} {
		for _, state := range []fleet.State{fleet.Running, fleet.Idle, fleet.Paused} {
			labels := [2]string{kind, string(state)}
			out <- prometheus.MustNewConstMetric(sessionsMetric, prometheus.GaugeValue, counts[labels], labels[:]...)
		}
	}
}

// fleetStatus reports load and readiness, and in a cluster the state of the replica.
type fleetStatus struct{ fleet *fleet.Fleet }

func (f fleetStatus) Describe(out chan<- *prometheus.Desc) { prometheus.DescribeByCollect(f, out) }

func (f fleetStatus) Collect(out chan<- prometheus.Metric) {
	report := func(kind prometheus.ValueType, name, help string, value int64, labels prometheus.Labels) {
		out <- prometheus.MustNewConstMetric(prometheus.NewDesc(name, help, nil, labels), kind, float64(value))
	}
	oneIf := map[bool]int64{true: 1}
	const gauge, counter = prometheus.GaugeValue, prometheus.CounterValue
	status, config := f.fleet.Status(), f.fleet.Config()
	report(gauge, "towline_ready", "Whether GET /ready succeeds.", oneIf[f.fleet.Ready() == nil], nil)
	report(gauge, "towline_sandboxes", "Hosted sandboxes that run, apart from the pool.", int64(status.Sandboxes), nil)
	report(gauge, "towline_max_sandboxes", "The limit on hosted sandboxes.", int64(config.MaxSandboxes), nil)
	if config.Cluster == nil {
		return
	}
	for name, down := range map[string]bool{"database": status.DatabaseDown, "blobs": status.BlobsDown} {
		report(gauge, "towline_dependency_up", "Whether a server answers.", oneIf[!down],
			prometheus.Labels{"name": name})
	}
	for outcome, count := range map[string]int64{"ok": status.Snapshots, "failed": status.FailedSnapshots} {
		report(counter, "towline_snapshots_total", "Snapshots by outcome.", count,
			prometheus.Labels{"outcome": outcome})
	}
	report(counter, "towline_rollbacks_total", "Sessions that went back to a snapshot.", status.Rollbacks, nil)
	report(counter, "towline_lease_lapses_total", "Times that the lease was not renewed in time.", status.Lapses, nil)
	report(counter, "towline_database_queries_total", "Statements sent to Postgres.", status.Queries, nil)
}
