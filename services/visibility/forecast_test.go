package visibility_test

import (
	"fmt"
	"net/http"
	"testing"
	"time"

	"usher.dev/usher/libs/eventlog/logtest"
	logv1 "usher.dev/usher/proto/usher/log/v1"
	visibilityv1 "usher.dev/usher/proto/usher/visibility/v1"
)

func limited(job *logv1.Object, limit time.Duration) *logv1.Object {
	job.GetWorkload().MaxExecutionSeconds = int32(limit.Seconds())
	return job
}

func TestEstimateStart(t *testing.T) {
	f := newFixture(t)
	f.Observe(logtest.ClusterQueue("main", 4), logtest.LocalQueue("a", "default", "main", 1),
		limited(logtest.Job("a", "first", 4), time.Hour), limited(logtest.Job("a", "second", 4), time.Hour), logtest.Job("a", "huge", 6))
	f.Admit()
	f.Start("a", "first")
	began := f.Now
	expect := func(path, basis string, after time.Duration) {
		t.Helper()
		got := &visibilityv1.EstimateStartResponse{}
		f.decode("/api/v1/namespaces/a/workloads/"+path, got)
		if start := got.Estimate.StartTime; got.Estimate.Basis != basis || got.Log.Sequence != f.Sequence() ||
			(start == nil) != (after < 0) || start != nil && start.AsTime().Sub(began) != after {
			t.Errorf("%s: got %v, want %s after %s at record %d", path, got, basis, after, f.Sequence())
		}
	}
	expect("first/estimate", "Started", 0)
	expect("job-second/estimate", "TimeLimits", time.Hour)
	expect("huge/estimate", "Never", -1)

	// Neither a workload nor a sequence that is newer than the last forecast is answered from it.
	f.Observe(logtest.Job("a", "third", 4))
	expect("third/estimate", "TimeLimits", 2*time.Hour)
	f.Wait(10 * time.Minute)
	f.Finish("a", "first")
	expect(fmt.Sprint("second/estimate?minSequence=", f.Sequence()), "Now", 10*time.Minute)

	if got := f.get("/api/v1/namespaces/a/workloads/nothing/estimate"); got.code != http.StatusNotFound {
		t.Errorf("for a job that does not exist: %d %s", got.code, got.body)
	}
}
