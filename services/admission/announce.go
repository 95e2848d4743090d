package admission

import (
	"context"
	"log/slog"
	"time"

	"go.opentelemetry.io/otel/attribute"
	"go.opentelemetry.io/otel/trace"

	"usher.dev/usher/libs/host"
	"usher.dev/usher/libs/state"
	"usher.dev/usher/libs/telemetry"
	logv1 "usher.dev/usher/proto/usher/log/v1"
)

// verb is what was decided, as a span and a log line say it.
type verb struct{ span, done string }

var (
	reserve = verb{"reserve", "gave quota to a workload that awaits checks"}
	admit   = verb{"admit", "admitted a workload"}
	preempt = verb{"preempt", "made room for a workload"}
	evict   = verb{"evict", "evicted a workload"}
)

// decision is what happened to one workload, copied out so that writing it down does not hold up the fold.
type decision struct {
	verb
	workload     *logv1.Object
	record       *logv1.Record
	sequence     uint64
	clusterQueue string

	waited    time.Duration // for reserve and admit
	reason    string        // for evict
	preemptor *logv1.Object
}

func newDecision(v verb, s *state.State, record *logv1.Record, w *state.Workload) decision {
	d := decision{verb: v, workload: w.Object, record: record, sequence: s.Sequence}
	if w.Reservation != nil {
		d.clusterQueue = w.Reservation.ClusterQueue.Name
	}
	return d
}

// announce gives the decision a log line, and a span for the pass that made and stored it.
func (d *decision) announce(ctx context.Context, service *host.Service, began, stored time.Time) {
	if service.Tracer.On() {
		var span trace.Span
		ctx, span = service.Tracer.Follow(ctx, d.span, d.workload, trace.WithTimestamp(began), trace.WithAttributes(d.attributes()...),
			telemetry.LinkTo(d.record.TraceParent), telemetry.LinkTo(d.preemptor.GetTraceParent()))
		span.End(trace.WithTimestamp(stored))
	}
	detail := slog.Duration("waited", d.waited.Round(time.Millisecond))
	switch d.verb {
	case evict:
		detail = slog.String("reason", d.reason)
	case preempt:
		detail = slog.Attr{}
	}
	service.Logger.LogAttrs(ctx, slog.LevelInfo, d.done, slog.String("namespace", d.workload.Namespace), slog.String("name", d.workload.Name),
		slog.String("uid", d.workload.Uid), slog.String("cluster_queue", d.clusterQueue), slog.Uint64("sequence", d.sequence), detail)
}

func (d *decision) attributes() []attribute.KeyValue {
	attributes := []attribute.KeyValue{
		attribute.String("usher.cluster_queue", d.clusterQueue),
		attribute.String("usher.local_queue", d.workload.GetWorkload().GetDemand().GetQueue()),
		attribute.Int64("usher.log.sequence", int64(d.sequence)),
	}
	switch d.verb {
	case reserve, admit:
		return append(attributes, attribute.Float64("usher.waited_seconds", d.waited.Seconds()))
	case evict:
		return append(attributes, attribute.String("usher.reason", d.reason))
	}
	return attributes
}
