// Package host is what a process gives the services that it runs: a logger,
// telemetry, and one HTTP server with /healthz, /readyz and /metrics.
package host

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"net"
	"net/http"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/collectors"
	"github.com/prometheus/client_golang/prometheus/promhttp"
	exporter "go.opentelemetry.io/otel/exporters/prometheus"
	"go.opentelemetry.io/otel/metric"
	sdkmetric "go.opentelemetry.io/otel/sdk/metric"

	"usher.dev/usher/libs/telemetry"
)

// Host is one process.
type Host struct {
	logger   *slog.Logger
	meters   metric.MeterProvider
	registry *prometheus.Registry
	traces   *telemetry.Exporter
	mux      *http.ServeMux

	mu       sync.Mutex
	services []*Service
}

// New returns a host with no services.
func New(logger *slog.Logger) (*Host, error) {
	registry := prometheus.NewRegistry()
	registry.MustRegister(collectors.NewGoCollector(), collectors.NewProcessCollector(collectors.ProcessCollectorOpts{}))
	reader, err := exporter.New(exporter.WithRegisterer(registry), exporter.WithoutScopeInfo(), exporter.WithoutTargetInfo())
	if err != nil {
		return nil, fmt.Errorf("set up metrics: %w", err)
	}
	h := &Host{
		logger: logger,
		// Series are per queue, so their number is bounded by the cluster and not by us.
		meters:   sdkmetric.NewMeterProvider(sdkmetric.WithReader(reader), sdkmetric.WithCardinalityLimit(0)),
		registry: registry,
		mux:      http.NewServeMux(),
	}
	h.mux.HandleFunc("GET /healthz", func(w http.ResponseWriter, _ *http.Request) { _, _ = fmt.Fprintln(w, "ok") })
	h.mux.HandleFunc("GET /readyz", h.serveReady)
	h.mux.Handle("GET /metrics", promhttp.HandlerFor(registry, promhttp.HandlerOpts{}))
	return h, nil
}

// ExportTraces gives tracers to the services that are added after it, if the environment asks for
// traces. shared says that there will be several. Call flush once they have ended.
func (h *Host) ExportTraces(ctx context.Context, shared bool) (flush func(), err error) {
	h.traces, err = telemetry.NewExporter(ctx, shared, h.logger)
	return func() { h.traces.Close(ctx) }, err
}

// Service is one service's share of the host.
type Service struct {
	Name   string
	Logger *slog.Logger
	Meter  metric.Meter
	// Registry is for series that must be able to go away again, which a Meter's counters cannot.
	Registry prometheus.Registerer
	Tracer   telemetry.Tracer
	// Mux takes the service's own routes, also while the host is serving.
	Mux *http.ServeMux

	waiting atomic.Pointer[string]
}

// Service adds a service. The host is not ready until that has called Ready.
func (h *Host) Service(name string) *Service {
	s := &Service{
		Name:     name,
		Logger:   h.logger.With("service", name),
		Meter:    h.meters.Meter(name),
		Registry: h.registry,
		Tracer:   h.traces.Tracer(name),
		Mux:      h.mux,
	}
	s.Waiting("to start")
	h.mu.Lock()
	defer h.mu.Unlock()
	h.services = append(h.services, s)
	return s
}

// Waiting tells /readyz what the service waits for, as in "for the log".
func (s *Service) Waiting(what string) { s.waiting.Store(&what) }

// Ready ends the wait. A service stays ready through outages of its stores, which
// restarting it or taking it out of rotation would not mend.
func (s *Service) Ready() { s.waiting.Store(nil) }

// Waits lists what the services wait for. The host is ready when it is empty.
func (h *Host) Waits() []string {
	h.mu.Lock()
	defer h.mu.Unlock()
	var waits []string
	for _, s := range h.services {
		if what := s.waiting.Load(); what != nil {
			waits = append(waits, s.Name+" is waiting "+*what)
		}
	}
	return waits
}

func (h *Host) serveReady(w http.ResponseWriter, _ *http.Request) {
	if waits := h.Waits(); len(waits) > 0 {
		http.Error(w, strings.Join(waits, "\n"), http.StatusServiceUnavailable)
		return
	}
	_, _ = fmt.Fprintln(w, "ok")
}

// Serve answers on listener until ctx ends.
func (h *Host) Serve(ctx context.Context, listener net.Listener) error {
	return ServeHTTP(ctx, listener, h.mux, h.logger)
}

// ServeHTTP serves handler until ctx ends, and then lets open requests finish.
func ServeHTTP(ctx context.Context, listener net.Listener, handler http.Handler, logger *slog.Logger) error {
	server := &http.Server{
		Handler:           handler,
		ReadHeaderTimeout: 10 * time.Second,
		IdleTimeout:       2 * time.Minute,
		ErrorLog:          slog.NewLogLogger(logger.Handler(), slog.LevelWarn),
		Protocols:         new(http.Protocols),
	}
	server.Protocols.SetHTTP1(true)
	server.Protocols.SetHTTP2(true)
	server.Protocols.SetUnencryptedHTTP2(true) // for gRPC
	failed := make(chan error, 1)
	go func() { failed <- server.Serve(listener) }()
	select {
	case err := <-failed:
		return fmt.Errorf("serve on %s: %w", listener.Addr(), err)
	case <-ctx.Done():
	}
	grace, cancel := context.WithTimeout(context.WithoutCancel(ctx), 2*time.Second)
	defer cancel()
	if err := server.Shutdown(grace); !errors.Is(err, context.DeadlineExceeded) {
		return err
	}
	return server.Close()
}
