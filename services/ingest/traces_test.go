package ingest

import (
	"fmt"
	"slices"
	"strings"
	"testing"

	sdktrace "go.opentelemetry.io/otel/sdk/trace"
	"go.opentelemetry.io/otel/sdk/trace/tracetest"
	"google.golang.org/protobuf/proto"
	batchv1 "k8s.io/api/batch/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"usher.dev/usher/libs/catalog"
	"usher.dev/usher/libs/frameworks"
	"usher.dev/usher/libs/kube"
	"usher.dev/usher/libs/state"
	"usher.dev/usher/libs/telemetry"
	logv1 "usher.dev/usher/proto/usher/log/v1"
)

const reviewedTrace = "0af7651916cd43dd8448eb211c80319c"

// annotatedJobs has a job with that trace annotation for every UID.
type annotatedJobs struct {
	kube.View[*batchv1.Job]
	value string
}

func (v annotatedJobs) Find(string) *batchv1.Job {
	return &batchv1.Job{ObjectMeta: metav1.ObjectMeta{Annotations: map[string]string{frameworks.TraceAnnotation: v.value}}}
}

func tracedTerm(annotation string) (*Term, *tracetest.SpanRecorder) {
	term, spans := termWith(&memoryLog{state: state.New()}, nil), tracetest.NewSpanRecorder()
	term.cluster.Jobs = catalog.New(nil, annotatedJobs{value: annotation})
	term.cluster.jobRules.tracer = telemetry.NewTracer(sdktrace.NewTracerProvider(sdktrace.WithSpanProcessor(spans)))
	return term, spans
}

// logFact returns the trace context that the log then has for it.
func logFact(t *testing.T, term *Term, fact *logv1.Object) string {
	t.Helper()
	if err := term.add(t.Context(), observed(proto.CloneOf(fact))); err != nil {
		t.Fatal(err)
	}
	if err := term.flush(t.Context()); err != nil {
		t.Fatal(err)
	}
	return term.logged(fact.Uid).fact.TraceParent
}

func TestOnlyTheIDsOfAnAnnotationReachTheLog(t *testing.T) {
	reviewed := "-" + reviewedTrace + "-b7ad6b7169203331-"
	for _, c := range []struct {
		annotation     string
		joins, sampled bool
	}{
		{"00" + reviewed + "01", true, true},
		{"00" + reviewed + "00", true, false},
		{"01" + reviewed + "01-" + strings.Repeat("x", 100_000), true, true},
		{strings.Repeat("x", 100_000), false, true},
		{"", false, true},
	} {
		term, spans := tracedTerm(c.annotation)
		got := logFact(t, term, runningJob())
		if len(got) != 55 || strings.Contains(got, reviewedTrace) != c.joins || (len(spans.Ended()) == 1) != c.sampled {
			t.Errorf("%.60q: the log has %.60q, after %d spans", c.annotation, got, len(spans.Ended()))
		}
	}

	term, _ := tracedTerm("00" + reviewed + "01")
	term.cluster.jobRules.tracer = telemetry.Tracer{}
	if got := logFact(t, term, runningJob()); got != "" {
		t.Errorf("with tracing off the log has %q", got)
	}
}

func TestOnlyANewStageEarnsASpan(t *testing.T) {
	term, spans := tracedTerm("")
	job := runningJob()
	first := logFact(t, term, job)
	for i := range 5 {
		job.Version, job.GetWorkload().Ready = fmt.Sprint(2+i), i%2 == 0
		if i == 4 {
			job.GetWorkload().Finished = &logv1.Outcome{}
		}
		if got := logFact(t, term, job); got != first {
			t.Errorf("version %s has the context %s, and the first had %s", job.Version, got, first)
		}
	}
	var names []string
	for _, span := range spans.Ended() {
		names = append(names, span.Name())
	}
	if !slices.Equal(names, []string{"log running", "log finished"}) {
		t.Errorf("got %q", names)
	}
}
