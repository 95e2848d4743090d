package ingest

import (
	"fmt"
	"testing"

	batchv1 "k8s.io/api/batch/v1"
	kueue "sigs.k8s.io/kueue/apis/kueue/v1beta2"

	"usher.dev/usher/libs/frameworks"
	logv1 "usher.dev/usher/proto/usher/log/v1"
)

func TestWhatAnEmptyLogAdopts(t *testing.T) {
	const (
		waiting  = `spec: {suspend: true}`
		running  = `status: {startTime: "1970-01-01T00:01:40Z"}`
		start    = `metadata: {annotations: {usher.dev/stamp: '{"epoch":3,"clusterQueue":"gpus"}'}}, `
		stop     = `metadata: {annotations: {usher.dev/stamp: '{"epoch":2,"stopped":"%s"}'}}, `
		third    = `metadata: {annotations: {usher.dev/projected: '{"epoch":3}'}}, `
		reserved = `admission: {clusterQueue: gpus, podSetAssignments: [{name: main}]}, `
		checked  = reserved + `admissionChecks: [{name: a, state: Ready}], `
		admitted = `conditions: [{type: Admitted, status: "True", lastTransitionTime: "1970-01-01T00:00:50Z"}], `
		history  = `accumulatedPastExecutionTimeSeconds: 7, requeueState: {count: 2}`
	)
	for _, c := range []struct{ name, job, metadata, status, want string }{
		{"nothing", waiting, "", "", "<nil>"},
		{"a start", start + running, third, checked + history, "epoch 3 holds, since 100, ran 7, timeouts 2"},
		{"a reservation after a stop", fmt.Sprintf(stop, "AdmissionCheck") + waiting, third, checked, "epoch 3 awaits"},
		{"one that was cleared, for its updates", waiting, third, checked + admitted, "epoch 3 awaits"},
		{"one that its Job has outgrown", `spec: {suspend: true, parallelism: 2}`, third, checked, "epoch 3"},
		{"the epoch of a refused start", waiting, third, "", "epoch 3"},
		{"a stop that cleared the time", fmt.Sprintf(stop, "DeactivatedDueToMaximumExecutionTimeExceeded") + waiting, "", history, "epoch 2, timeouts 2"},
		{"Kueue's start", running, "", checked + admitted, "epoch 1 holds, since 100"},
		{"Kueue's reservation, for a Job that ran off", running, "", checked, "epoch 1 awaits"},
		{"Kueue's history", waiting, "", history, "epoch 1, ran 7, timeouts 2"},
		{"a Workload that is admitted", "", start, checked + admitted, "epoch 3 holds, since 50"},
		{"one that awaits checks", "", start, checked, "epoch 3 awaits"},
		{"one whose status has yet to follow", "", start, "", "epoch 3 awaits"},
	} {
		w := parse[kueue.Workload](t, "{"+c.metadata+"spec: {podSets: [{name: main, count: 1}]}, status: {"+c.status+"}}")
		adopted := adoptionIn(w, w, frameworks.DescribeWorkload(w), logged{firstSync: true})
		if c.job != "" {
			job := parse[batchv1.Job](t, "{"+c.job+"}")
			adopted = adoptionIn(frameworks.Batch{Job: job}, w, frameworks.DescribeJob(job), logged{firstSync: true})
		}
		if got := summary(adopted); got != c.want {
			t.Errorf("%s: got %q, want %q", c.name, got, c.want)
		}
	}
}

func summary(a *logv1.Adopted) string {
	if a == nil {
		return "<nil>"
	}
	text := fmt.Sprint("epoch ", a.Epoch)
	if a.Admission != nil {
		text += map[bool]string{true: " awaits", false: " holds"}[a.AwaitsChecks]
	}
	for i, n := range []int64{a.StartedUnix, int64(a.RanSeconds), int64(a.Timeouts)} {
		if n != 0 {
			text += fmt.Sprintf(", %s %d", []string{"since", "ran", "timeouts"}[i], n)
		}
	}
	return text
}
