package eventlog

import (
	"context"
	"errors"
	"sync/atomic"
	"time"

	"go.opentelemetry.io/otel/attribute"
	"go.opentelemetry.io/otel/metric"

	"usher.dev/usher/libs/state"
)

type metrics struct {
	labels                    metric.MeasurementOption
	reloads, snapshotFailures metric.Int64Counter
	snapshot                  metric.Int64Gauge
	lag                       atomic.Pointer[lag] // nil while it is unknown
}

func newMetrics(l *Log) (*metrics, error) {
	meter, m := l.service.Meter, &metrics{labels: metric.WithAttributes(attribute.String("service", l.service.Name))}
	var errs [9]error
	var sequence, start, behind metric.Int64ObservableGauge
	var age, delay metric.Float64ObservableGauge
	sequence, errs[0] = meter.Int64ObservableGauge("usher_log_sequence", metric.WithDescription("The last record that the service has folded."))
	age, errs[1] = meter.Float64ObservableGauge("usher_log_age_seconds", metric.WithDescription("How long ago that record was written."))
	start, errs[2] = meter.Int64ObservableGauge("usher_log_start_sequence", metric.WithDescription("The snapshot that the fold began from, or 0."))
	m.reloads, errs[3] = meter.Int64Counter("usher_log_reloads_total", metric.WithDescription("Times that the log did not continue what the service had read."))
	m.snapshot, errs[4] = meter.Int64Gauge("usher_snapshot_sequence", metric.WithDescription("The last snapshot that the service wrote."))
	m.snapshotFailures, errs[5] = meter.Int64Counter("usher_snapshot_failures_total", metric.WithDescription("Snapshots found damaged, and failed tries to write or trim."))
	behind, errs[6] = meter.Int64ObservableGauge("usher_log_lag_records", metric.WithDescription("Records that the service has yet to fold."))
	delay, errs[7] = meter.Float64ObservableGauge("usher_log_lag_seconds", metric.WithDescription("How long the oldest of them has been in the log."))
	_, errs[8] = meter.RegisterCallback(func(_ context.Context, o metric.Observer) error {
		if lag := m.lag.Load(); lag != nil {
			o.ObserveInt64(behind, int64(lag.records), m.labels)
			o.ObserveFloat64(delay, lag.oldest.Seconds(), m.labels)
		}
		h := l.served()
		o.ObserveInt64(start, int64(h.start), m.labels)
		h.Read(func(s *state.State) {
			o.ObserveInt64(sequence, int64(s.Sequence), m.labels)
			if !s.Time.IsZero() {
				o.ObserveFloat64(age, time.Since(s.Time).Seconds(), m.labels)
			}
		})
		return nil
	}, sequence, age, start, behind, delay)

	// An alert on a counter's increase needs the zero before it.
	m.reloads.Add(context.Background(), 0, m.labels)
	m.snapshotFailures.Add(context.Background(), 0, m.labels)
	return m, errors.Join(errs[:]...)
}
