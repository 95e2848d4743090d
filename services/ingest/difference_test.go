package ingest

import (
	"context"
	"errors"
	"testing"

	batchv1 "k8s.io/api/batch/v1"
	corev1 "k8s.io/api/core/v1"

	"usher.dev/usher/libs/frameworks"
	"usher.dev/usher/libs/state"
	logv1 "usher.dev/usher/proto/usher/log/v1"
)

func TestAJobOutOfScopeKeepsItsQuotaWhileItsStartCanLand(t *testing.T) {
	const labelled = `metadata: {resourceVersion: "5", labels: {kueue.x-k8s.io/queue-name: main}`
	fact := frameworks.DescribeJob(parse[batchv1.Job](t, labelled+"}"))
	admitted := logged{fact: &logv1.Object{Version: "5", Kind: &logv1.Object_Workload{Workload: fact}}, epoch: 1, holdsQuota: true}

	for manifest, withdrawn := range map[string]bool{
		labelled + "}":                         false,
		labelled + "}\nspec: {parallelism: 2}": true,
		labelled + "}\nstatus: {conditions: [{type: Failed, status: 'True'}]}":          true,
		labelled + `, annotations: {usher.dev/stamp: '{"epoch":1,"stopped":"Early"}'}}`: true,
		`metadata: {resourceVersion: "6"}`:                                              true,
		`metadata: {resourceVersion: "4"}`:                                              false, // the cache is behind the log
	} {
		if got := withdrawal(frameworks.Batch{Job: parse[batchv1.Job](t, manifest)}, admitted); (got != nil) != withdrawn {
			t.Errorf("%s: got %v", manifest, got)
		}
	}
}

type noCachedPods struct{ emptyView[*corev1.Pod] }

func (noCachedPods) Find(string) *corev1.Pod { return nil }

func TestADeletedJobKeepsQuotaThatIngestHasNotSeenItGet(t *testing.T) {
	waiting := &logv1.Object{Uid: "j", Kind: &logv1.Object_Workload{Workload: &logv1.Workload{Framework: frameworks.BatchJob}}}
	term := termWith(&memoryLog{state: state.New()}, waiting)
	term.cluster.Pods = noCachedPods{}
	deletion := func() ([]*logv1.Event, error) {
		return term.deletion(t.Context(), change{objectKey{state.KindJob, "j"}, true}, nil, logged{fact: waiting})
	}

	if events, err := deletion(); !errors.Is(err, unlisted("")) {
		t.Fatalf("without asking the API server for pods, got %v, %v", events, err)
	}
	term.listed = map[string]*corev1.Pod{"j": {}}
	if events, err := deletion(); len(events) != 1 || !events[0].GetGone().GetPodsRemain() {
		t.Errorf("with a pod, got %v, %v", events, err)
	}
}

// failingJobs is a source that caches nothing, and whose requests fail.
type failingJobs struct{ source }

func (failingJobs) exists(context.Context, *logv1.Object) (bool, error) {
	return false, errors.New("it is forbidden")
}

func TestAFrameworkThatCannotBeAskedFailsNoSync(t *testing.T) {
	job := runningJob()
	job.GetWorkload().Framework = "example.com/simulation"
	term := termWith(&memoryLog{state: state.New()}, job)
	term.cluster.sources[state.KindJob] = failingJobs{}
	events, err := term.deletion(t.Context(), change{objectKey: objectKey{state.KindJob, "j"}}, nil, logged{fact: job})
	if events != nil || err != nil || len(term.postponed.take()) != 1 {
		t.Errorf("got %v, %v, and want it put off", events, err)
	}
}

func TestAnOwnerThatAFinalizerHoldsKeepsItsQuotaBetweenPods(t *testing.T) {
	job, _ := shelf{}.Read(jobSet(t, "", 1))
	term := termWith(&memoryLog{state: state.New()}, runningJob())
	term.cluster.Pods, term.listed = noCachedPods{}, map[string]*corev1.Pod{"j": nil}
	for _, remain := range []bool{true, false} {
		events, err := term.deletion(t.Context(), change{objectKey: objectKey{state.KindJob, "j"}}, job, logged{fact: runningJob(), holdsQuota: true})
		if len(events) != 1 || events[0].GetGone().GetPodsRemain() != remain {
			t.Errorf("suspended %t: got %v, %v", job.Suspended(), events, err)
		}
		job.Suspend()
	}
}
