package queuesync

import (
	"context"

	"go.opentelemetry.io/otel/attribute"
	"go.opentelemetry.io/otel/trace"
	"go.opentelemetry.io/otel/trace/noop"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"usher.dev/usher/libs/telemetry"
)

// action is what a step does, as a span and a log line say it. The zero value, for the writes that tidy up
// after a stop, has neither.
type action struct{ span, done string }

var (
	starts  = action{"start", "started a workload"}
	stops   = action{"stop", "stopped a workload"}
	deletes = action{span: "delete"}
)

// begin starts the span of one try at a step.
func (t *Term) begin(ctx context.Context, a action, p *plan) (context.Context, trace.Span) {
	if a == (action{}) {
		return ctx, noop.Span{}
	}
	return t.Tracer.Follow(ctx, a.span, p.object, trace.WithSpanKind(trace.SpanKindClient), trace.WithAttributes(attribute.Int64("usher.job.epoch", int64(p.epoch))))
}

// finish ends that span, and logs a step that was taken.
func (t *Term) finish(ctx context.Context, span trace.Span, a action, object metav1.Object, p *plan, err error) {
	if telemetry.End(span, err); err == nil && a.done != "" {
		t.Logger.InfoContext(ctx, a.done, "namespace", object.GetNamespace(), "name", object.GetName(), "uid", object.GetUID(), "epoch", p.epoch)
	}
}
