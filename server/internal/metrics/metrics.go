// Package metrics tells Prometheus of the network and of the server. Series grow with nodes and
// findings, never with pairs.
package metrics

import (
	"net/http"
	"runtime"
	"strings"
	"time"

	grpcprom "github.com/grpc-ecosystem/go-grpc-middleware/providers/prometheus"
	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/collectors"
	"github.com/prometheus/client_golang/prometheus/promauto"
	"github.com/prometheus/client_golang/prometheus/promhttp"
	"google.golang.org/grpc"

	pb "github.com/probemesh/probemesh/gen/probemesh/v1"
	"github.com/probemesh/probemesh/internal/base/version"
	"github.com/probemesh/probemesh/server/internal/history"
)

// resultError is the result of a run that could not be carried out, or not be stored.
const resultError = "error"

var results = []string{"pass", "fail", "inconclusive", resultError}

// Metrics is safe for concurrent use.
type Metrics struct {
	registry *prometheus.Registry
	calls    *grpcprom.ServerMetrics
	runs     *prometheus.CounterVec
	reloads  *prometheus.GaugeVec
	network  network
}

// New returns the metrics of a server whose history holds what usage says.
func New(usage func() history.Usage) *Metrics {
	registry := prometheus.NewRegistry()
	add := promauto.With(registry)
	m := &Metrics{
		registry: registry,
		calls: grpcprom.NewServerMetrics(grpcprom.WithServerHandlingTimeHistogram(
			grpcprom.WithHistogramBuckets(prometheus.ExponentialBuckets(0.01, 4, 8)))), // A call may be a whole run.
		runs: add.NewCounterVec(prometheus.CounterOpts{
			Name: "probemesh_runs_total", Help: "Runs, scheduled or ordered, by how they ended.",
		}, []string{"origin", "result"}),
		reloads: add.NewGaugeVec(prometheus.GaugeOpts{
			Name: "probemesh_last_reload_successful", Help: "1 if the files (tokens, spec or http) were good when last read, 0 if older ones are in use.",
		}, []string{"config"}),
	}
	for _, origin := range []pb.RunOrigin{pb.RunOrigin_RUN_ORIGIN_SCHEDULED, pb.RunOrigin_RUN_ORIGIN_ORDERED} {
		for _, result := range results { // A counter that is born at 1 shows no increase.
			m.runs.WithLabelValues(word(origin), result)
		}
	}
	add.NewGauge(prometheus.GaugeOpts{
		Name: "probemesh_build_info", Help: "1, with the server's release as labels.",
		ConstLabels: prometheus.Labels{"version": version.String(), "goversion": runtime.Version()},
	}).Set(1)
	add.NewGaugeFunc(prometheus.GaugeOpts{Name: "probemesh_history_runs", Help: "Runs in the history."},
		func() float64 { return float64(usage().Runs) })
	add.NewGaugeFunc(prometheus.GaugeOpts{Name: "probemesh_history_bytes", Help: "Size of the runs in the history."},
		func() float64 { return float64(usage().Bytes) })
	add.NewCounterFunc(prometheus.CounterOpts{Name: "probemesh_history_write_errors_total", Help: "Reports that could not be stored."},
		func() float64 { return float64(usage().Failures) })
	add.NewGaugeFunc(prometheus.GaugeOpts{Name: "probemesh_history_last_write_successful", Help: "0 if the last report could not be stored, else 1."},
		func() float64 { return oneIf(!usage().Behind) })
	add.NewGaugeFunc(prometheus.GaugeOpts{
		Name: "probemesh_history_set_aside_timestamp_seconds", Help: "When a damaged or replaced history file was last set aside, or 0 if none is there.",
	}, func() float64 { return float64(max(usage().SetAside.Unix(), 0)) })
	registry.MustRegister(m.calls, &m.network, collectors.NewGoCollector(), collectors.NewProcessCollector(collectors.ProcessCollectorOpts{}))
	return m
}

// Handler serves the metrics.
func (m *Metrics) Handler() http.Handler {
	return promhttp.HandlerFor(m.registry, promhttp.HandlerOpts{})
}

// Interceptors count and time a gRPC server's calls.
func (m *Metrics) Interceptors() []grpc.ServerOption {
	return []grpc.ServerOption{
		grpc.ChainUnaryInterceptor(m.calls.UnaryServerInterceptor()),
		grpc.ChainStreamInterceptor(m.calls.StreamServerInterceptor()),
	}
}

// Scheduled publishes the schedule, by which an alert can tell how old a result may be. Call it once.
func (m *Metrics) Scheduled(every, timeout time.Duration) {
	add := promauto.With(m.registry)
	add.NewGauge(prometheus.GaugeOpts{
		Name: "probemesh_check_interval_seconds", Help: "Time from the start of one scheduled run to the next.",
	}).Set(every.Seconds())
	add.NewGauge(prometheus.GaugeOpts{
		Name: "probemesh_check_timeout_seconds", Help: "Bound on a scheduled run.",
	}).Set(timeout.Seconds())
}

// Loaded notes whether the files of a part of the configuration were good.
func (m *Metrics) Loaded(config string, ok bool) { m.reloads.WithLabelValues(config).Set(oneIf(ok)) }

// Observe takes in a run. With no report, err is why there was no run. With one, it is why that
// was not stored.
//
// Only scheduled runs tell the state of the network: an operator's narrow probe must not clear an alert.
func (m *Metrics) Observe(report *pb.Report, origin pb.RunOrigin, err error) {
	result := word(report.GetSummary().GetResult())
	if err != nil {
		result = resultError
	}
	if origin == pb.RunOrigin_RUN_ORIGIN_SCHEDULED {
		m.network.update(report, result)
	}
	m.runs.WithLabelValues(word(origin), result).Inc()
}

// word is the last word of an enum's name, in lower case, or nothing if it is unspecified.
func word(value interface{ String() string }) string {
	name := value.String()
	return strings.TrimSuffix(strings.ToLower(name[strings.LastIndex(name, "_")+1:]), "unspecified")
}

func oneIf(condition bool) float64 {
	if condition {
		return 1
	}
	return 0
}
