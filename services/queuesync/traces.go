package queuesync

import (
	"context"

	"go.opentelemetry.io/otel/attribute"
	"go.opentelemetry.io/otel/trace"
	"go.opentelemetry.io/otel/trace/noop"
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
