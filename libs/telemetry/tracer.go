package telemetry

import (
	"context"

	"go.opentelemetry.io/otel/attribute"
	"go.opentelemetry.io/otel/codes"
	"go.opentelemetry.io/otel/propagation"
	"go.opentelemetry.io/otel/trace"
	"go.opentelemetry.io/otel/trace/noop"

	logv1 "usher.dev/usher/proto/usher/log/v1"
)

// Tracer makes one service's spans. The zero value makes none.
//
// No span stays open while a job waits, and no process remembers one. The webhook leaves its
// span's context on the job, ingest puts that of its own first span in every fact, and whoever
// acts on the job finds it in the fold.
type Tracer struct{ tracer trace.Tracer }

// NewTracer returns a tracer that makes its spans with provider.
func NewTracer(provider trace.TracerProvider) Tracer {
	return Tracer{provider.Tracer("usher.dev/usher")}
}

// On reports whether it makes spans.
func (t Tracer) On() bool { return t.tracer != nil }

// Start begins a span below parent, which is a W3C traceparent. If that is empty or
// malformed, the span begins a trace.
func (t Tracer) Start(ctx context.Context, name, parent string, options ...trace.SpanStartOption) (context.Context, trace.Span) {
	if !t.On() {
		return ctx, noop.Span{}
	}
	return t.tracer.Start(trace.ContextWithRemoteSpanContext(ctx, parse(parent)), name, options...)
}

// Follow begins a span in a workload's trace, if it has one.
func (t Tracer) Follow(ctx context.Context, name string, workload *logv1.Object, options ...trace.SpanStartOption) (context.Context, trace.Span) {
	if workload.GetTraceParent() == "" {
		return ctx, noop.Span{}
	}
	return t.Start(ctx, name, workload.TraceParent, append(options, About(workload.Namespace, workload.Name), WithUID(workload.Uid))...)
}

// About names a span's job.
func About(namespace, name string) trace.SpanStartOption {
	return trace.WithAttributes(attribute.String("k8s.namespace.name", namespace), attribute.String("usher.job.name", name))
}

// WithUID completes About, for a job that has been stored.
func WithUID(uid string) trace.SpanStartOption {
	return trace.WithAttributes(attribute.String("usher.job.uid", uid))
}

// LinkTo ties a span to one of another trace, if parent names one.
func LinkTo(parent string) trace.SpanStartOption {
	return trace.WithLinks(trace.Link{SpanContext: parse(parent)})
}

// End ends a span, as a failure if there is an error.
func End(span trace.Span, err error) {
	if err != nil {
		span.SetStatus(codes.Error, err.Error())
	}
	span.End()
}

const header = "traceparent"

// TraceParent returns the W3C traceparent of the span in ctx, or "". It always has 55 bytes.
func TraceParent(ctx context.Context) string {
	carrier := propagation.MapCarrier{}
	propagation.TraceContext{}.Inject(ctx, carrier)
	return carrier[header]
}

func parse(parent string) trace.SpanContext {
	return trace.SpanContextFromContext(propagation.TraceContext{}.Extract(context.Background(), propagation.MapCarrier{header: parent}))
}
