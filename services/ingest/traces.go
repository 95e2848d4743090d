package ingest

import (
	"cmp"
	"context"
	"time"

	"go.opentelemetry.io/otel/attribute"
	"go.opentelemetry.io/otel/trace"
	"k8s.io/apimachinery/pkg/labels"

	"usher.dev/usher/libs/frameworks"
	"usher.dev/usher/libs/telemetry"
	logv1 "usher.dev/usher/proto/usher/log/v1"
)

// beginTrace makes the review of a new job the first span of its trace, and leaves that on the
// job. What the job came with is dropped, since a copied manifest has the original's. A trace
// that is not sampled is left there too, or the job's first fact would draw lots again.
func (r jobRules) beginTrace(ctx context.Context, began time.Time, job frameworks.Job, namespaceLabels labels.Set, verdict error) {
	var parent string
	if r.tracer.On() && r.manages(job, namespaceLabels) {
		ctx, span := r.tracer.Start(ctx, "webhook", "", trace.WithSpanKind(trace.SpanKindServer), trace.WithTimestamp(began),
			telemetry.About(job.GetNamespace(), frameworks.Shorten(cmp.Or(job.GetName(), job.GetGenerateName()))),
			trace.WithAttributes(attribute.String("usher.job.kind", job.GroupVersionKind().Kind)))
		defer telemetry.End(span, verdict)
		parent = telemetry.TraceParent(ctx)
	}
	setAnnotation(job, frameworks.TraceAnnotation, parent)
}

// keepTrace carries a job's trace over an update.
func keepTrace(old, job frameworks.Job) {
	setAnnotation(job, frameworks.TraceAnnotation, old.GetAnnotations()[frameworks.TraceAnnotation])
}

// trace gives a workload's fact its trace context. If the workload has reached another stage it
// also begins a span, which flush ends.
func (t *Term) trace(ctx context.Context, event *logv1.Event) {
	tracer := t.cluster.jobRules.tracer
	if !tracer.On() {
		return
	}
	var span trace.Span
	switch fact := event.GetObserved(); {
	case event.GetGone() != nil && !event.GetGone().PodsRemain:
		_, span = tracer.Follow(ctx, "log gone", t.logged(event.GetGone().Uid).fact)
	case fact.GetWorkload() == nil:
		return
	default:
		was := t.logged(fact.Uid).fact
		switch fact.TraceParent = was.GetTraceParent(); {
		case fact.TraceParent == "":
			ctx, span = tracer.Start(ctx, "log "+stageOf(fact), t.reviewOf(fact.Uid), telemetry.About(fact.Namespace, fact.Name), telemetry.WithUID(fact.Uid))
			fact.TraceParent = telemetry.TraceParent(ctx)
		case stageOf(fact) != stageOf(was):
			_, span = tracer.Follow(ctx, "log "+stageOf(fact), fact)
		default:
			return
		}
	}
	t.spans = append(t.spans, span)
}

// reviewOf returns what the webhook left on a job. Only the ids that are parsed from it reach the log.
func (t *Term) reviewOf(uid string) string {
	if job := t.cluster.Jobs.Find(uid); job != nil {
		return job.GetAnnotations()[frameworks.TraceAnnotation]
	}
	return ""
}

func stageOf(workload *logv1.Object) string {
	switch fact := workload.GetWorkload(); {
	case fact.GetFinished() != nil:
		return "finished"
	case fact.GetRunning():
		return "running"
	default:
		return "waiting"
	}
}

// endSpans is for when the batch has been appended, or could not be.
func (t *Term) endSpans(err error) {
	for _, span := range t.spans {
		telemetry.End(span, err)
	}
	t.spans = nil
}
