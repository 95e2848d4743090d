package armadasync

import (
	"context"
	"errors"
	"sync/atomic"

	"go.opentelemetry.io/otel/attribute"
	"go.opentelemetry.io/otel/metric"
)

// metrics name no queue: a series that begins with its first drift would show no increase.
type metrics struct {
	drifts, repairs metric.Int64Counter
	// byReason is the current term's, or nil.
	byReason atomic.Pointer[func() map[string]int64]
}

func newMetrics(meter metric.Meter) (*metrics, error) {
	m := &metrics{}
	var errs [3]error
	m.drifts, errs[0] = meter.Int64Counter("usher_armada_drifts_total", metric.WithDescription("Times that an Armada queue was found edited or deleted."))
	m.repairs, errs[1] = meter.Int64Counter("usher_armada_repairs_total", metric.WithDescription("Times that an Armada queue was repaired."))
	_, errs[2] = meter.Int64ObservableGauge("usher_armada_queues", metric.WithDescription("This replica's Queue resources, by the reason of their Ready condition."),
		metric.WithInt64Callback(func(_ context.Context, o metric.Int64Observer) error {
			if count := m.byReason.Load(); count != nil {
				for reason, n := range (*count)() {
					o.Observe(n, metric.WithAttributes(attribute.String("reason", reason)))
				}
			}
			return nil
		}))
	return m, errors.Join(errs[:]...)
}

// count has the gauge ask a term, until ctx ends.
func (m *metrics) count(ctx context.Context, byReason func() map[string]int64) {
	m.drifts.Add(ctx, 0)
	m.repairs.Add(ctx, 0)
	m.byReason.Store(&byReason)
	context.AfterFunc(ctx, func() { m.byReason.CompareAndSwap(&byReason, nil) })
}
