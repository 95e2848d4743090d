package queuesync

import (
	"context"
	"errors"

	"go.opentelemetry.io/otel/attribute"
	"go.opentelemetry.io/otel/metric"
)

type metrics struct {
	meter    metric.Meter
	failures metric.Int64Counter
	backlog  metric.Int64ObservableGauge
}

func newMetrics(meter metric.Meter) (*metrics, error) {
	failures, err1 := meter.Int64Counter("usher_sync_failures_total", metric.WithDescription("Writes to Kubernetes that failed."))
	backlog, err2 := meter.Int64ObservableGauge("usher_sync_backlog", metric.WithDescription("Objects that wait for a write, or for a look at whether one is due."))
	return &metrics{meter, failures, backlog}, errors.Join(err1, err2)
}

// watch reports a lane's backlog until stop is called.
func (m *metrics) watch(ctx context.Context, lane string, backlog func() int) (stop func()) {
	label := laneLabel(lane)
	m.failures.Add(ctx, 0, label) // an alert on its increase needs the zero before it
	// Only another meter's gauge would be refused.
	callback, _ := m.meter.RegisterCallback(func(_ context.Context, o metric.Observer) error {
		o.ObserveInt64(m.backlog, int64(backlog()), label)
		return nil
	}, m.backlog)
	return func() { _ = callback.Unregister() }
}

func laneLabel(lane string) metric.MeasurementOption {
	return metric.WithAttributes(attribute.String("lane", lane))
}
