package admission

import (
	"context"
	"errors"

	"go.opentelemetry.io/otel/attribute"
	"go.opentelemetry.io/otel/metric"

	"usher.dev/usher/libs/eventlog"
	"usher.dev/usher/libs/state"
	logv1 "usher.dev/usher/proto/usher/log/v1"
)

// metrics have Kueue's names and labels. Every replica reports the gauges, and
// only a leader counts, so that a sum over replicas counts each decision once.
type metrics struct {
	admitted, evicted, preempted metric.Int64Counter
}

func newMetrics(meter metric.Meter, log *eventlog.Log) (*metrics, error) {
	admitted, err1 := meter.Int64Counter("kueue_admitted_workloads_total", metric.WithDescription("Admissions."))
	evicted, err2 := meter.Int64Counter("kueue_evicted_workloads_total", metric.WithDescription("Evictions."))
	preempted, err7 := meter.Int64Counter("kueue_preempted_workloads_total", metric.WithDescription("Evictions that made room for another workload."))
	pending, err3 := meter.Int64ObservableGauge("kueue_pending_workloads", metric.WithDescription("Workloads in line."))
	running, err4 := meter.Int64ObservableGauge("kueue_admitted_active_workloads", metric.WithDescription("Workloads that hold quota and await no check."))
	score, err5 := meter.Float64ObservableGauge("kueue_local_queue_admission_fair_sharing_usage",
		metric.WithDescription("The LocalQueue's score. The lowest goes first."))

	observe := func(o metric.Observer, s *state.State, cq *state.ClusterQueue) {
		queue := attribute.String("cluster_queue", cq.Name)
		// Whatever is still in line after a pass was tried and found not to fit.
		o.ObserveInt64(pending, int64(cq.Pending()), metric.WithAttributes(queue, attribute.String("status", "inadmissible")))
		admitted, _ := cq.Admitted()
		o.ObserveInt64(running, int64(admitted), metric.WithAttributes(queue))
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
	return &metrics{admitted, evicted, preempted}, errors.Join(err1, err2, err3, err4, err5, err6, err7)
}

func (m *metrics) count(ctx context.Context, s *state.State, effects state.Effects) {
	for _, decision := range effects.Decisions {
		switch d := decision.Kind.(type) {
		case *logv1.Event_Admitted:
			if !d.Admitted.AwaitsChecks {
				m.admitted.Add(ctx, 1, labels(s.Workload(d.Admitted.Uid)))
			}
		case *logv1.Event_Cleared:
			m.admitted.Add(ctx, 1, labels(s.Workload(d.Cleared.Uid)))
		case *logv1.Event_Evicted:
			m.countEviction(ctx, s.Workload(d.Evicted.Uid))
		case *logv1.Event_Preempted:
			for _, victim := range d.Preempted.Victims {
				m.countEviction(ctx, s.Workload(victim.Uid))
				m.preempted.Add(ctx, 1, metric.WithAttributes(
					attribute.String("preempting_cluster_queue", d.Preempted.Claim.ClusterQueue), attribute.String("reason", victim.Reason)))
			}
		}
	}
}

func (m *metrics) countEviction(ctx context.Context, w *state.Workload) {
	if w.Reservation != nil {
		reason, cause := state.SplitStopReason(w.Stop.Reason)
		m.evicted.Add(ctx, 1, labels(w, attribute.String("reason", reason), attribute.String("underlying_cause", cause)))
	}
}

func labels(w *state.Workload, more ...attribute.KeyValue) metric.AddOption {
	return metric.WithAttributes(append(more,
		attribute.String("cluster_queue", w.Reservation.ClusterQueue.Name), attribute.String("priority_class", w.Class.Name))...)
}
