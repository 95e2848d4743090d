package admission

import (
	"context"
	"errors"

	"go.opentelemetry.io/otel/attribute"
	"go.opentelemetry.io/otel/metric"

	"usher.dev/usher/libs/eventlog"
	"usher.dev/usher/libs/state"
)

// metrics have Kueue's names and labels. Every replica reports the gauges, and
// only a leader counts, so that a sum over replicas counts each decision once.
type metrics struct {
	admitted, evicted metric.Int64Counter
}

func newMetrics(meter metric.Meter, log *eventlog.Log) (*metrics, error) {
	admitted, err1 := meter.Int64Counter("kueue_admitted_workloads_total", metric.WithDescription("Admissions."))
	evicted, err2 := meter.Int64Counter("kueue_evicted_workloads_total", metric.WithDescription("Evictions."))
	pending, err3 := meter.Int64ObservableGauge("kueue_pending_workloads", metric.WithDescription("Workloads in line."))
	running, err4 := meter.Int64ObservableGauge("kueue_admitted_active_workloads", metric.WithDescription("Workloads that hold quota."))
	score, err5 := meter.Float64ObservableGauge("kueue_local_queue_admission_fair_sharing_usage",
		metric.WithDescription("The LocalQueue's score. The lowest goes first."))

	observe := func(o metric.Observer, s *state.State, cq *state.ClusterQueue) {
		queue := attribute.String("cluster_queue", cq.Name)
		// Whatever is still in line after a pass was tried and found not to fit.
		o.ObserveInt64(pending, int64(cq.Pending()), metric.WithAttributes(queue, attribute.String("status", "inadmissible")))
		o.ObserveInt64(running, int64(cq.Reserving()), metric.WithAttributes(queue))
		if !cq.FairSharing {
			return
		}
		for lq := range cq.LocalQueues() {
			account := lq.Account.At(s.Time, s.Aging)
			o.ObserveFloat64(score, cq.Scale.Score(&account, lq.Spec.Weight),
				metric.WithAttributes(queue, attribute.String("namespace", lq.Namespace), attribute.String("name", lq.Name)))
		}
	}
	_, err6 := meter.RegisterCallback(func(_ context.Context, o metric.Observer) error {
		log.Read(func(s *state.State) {
			for cq := range s.ClusterQueues() {
				observe(o, s, cq)
			}
		})
		return nil
	}, pending, running, score)
	return &metrics{admitted, evicted}, errors.Join(err1, err2, err3, err4, err5, err6)
}

func (m *metrics) count(ctx context.Context, s *state.State, effects state.Effects) {
	for _, decision := range effects.Decisions {
		if d := decision.GetAdmitted(); d != nil {
			m.admitted.Add(ctx, 1, labels(s.Workload(d.Uid)))
		} else if d := decision.GetEvicted(); s.Workload(d.Uid).Reservation != nil {
			m.evicted.Add(ctx, 1, labels(s.Workload(d.Uid), attribute.String("reason", d.Reason)))
		}
	}
}

func labels(w *state.Workload, more ...attribute.KeyValue) metric.AddOption {
	return metric.WithAttributes(append(more,
		attribute.String("cluster_queue", w.Reservation.ClusterQueue.Name), attribute.String("priority_class", w.Class.Name))...)
}
