package queuesync

import (
	"context"
	"errors"
	"time"

	kueue "sigs.k8s.io/kueue/apis/kueue/v1beta2"

	"usher.dev/usher/libs/frameworks"
	"usher.dev/usher/libs/state"
)

// mirrorDelay lets a job that fits start before its Workload is written, which
// then needs no Pending status first.
const mirrorDelay = 100 * time.Millisecond

// WorkloadKey names a Workload object and the log's workload that it shows.
type WorkloadKey struct{ Namespace, Name, UID string }

func keyOf(w *state.Workload) WorkloadKey {
	return WorkloadKey{w.Object.Namespace, w.Fact.WorkloadName, w.Object.Uid}
}

func (t *Term) keyOfObject(w *kueue.Workload) WorkloadKey {
	if projected, mirrorsJob := t.Jobs.ProjectionOf(w); mirrorsJob {
		return WorkloadKey{w.Namespace, w.Name, projected.JobUID}
	}
	return WorkloadKey{w.Namespace, w.Name, string(w.UID)}
}

func (t *Term) noteRecord(_ *state.State, effects state.Effects) {
	for _, w := range effects.Workloads {
		if w.Epoch > 0 || len(w.Fact.PodGroup.GetSurplus()) > 0 {
			t.work.Runs.Add(w.Object.Uid)
		}
		if w.Standalone() {
			t.work.Statuses.Add(keyOf(w))
		} else {
			t.work.Statuses.AddAfter(keyOf(w), mirrorDelay)
		}
	}
}

// watch reacts to the cluster. Each handler is first told of every cached object,
// which is how a new term finds whatever the last one left undone.
func (t *Term) watch(ctx context.Context) error {
	t.Jobs.OnStatus(ctx, func(framework string) { t.work.Queues.Add(accessName(framework)) })
	return errors.Join(
		t.watchPods(ctx),
		t.Jobs.OnChange(ctx, func(job frameworks.Job, _ bool) {
			t.work.Runs.Add(string(job.GetUID()))
			key := WorkloadKey{job.GetNamespace(), frameworks.WorkloadName(job), string(job.GetUID())}
			if _, started := t.started.Load(key.UID); started && !job.Suspended() {
				t.work.Statuses.Add(key)
			} else {
				t.work.Statuses.AddAfter(key, mirrorDelay)
			}
		}),
		t.Workloads.OnChange(ctx, func(w *kueue.Workload, deleted bool) {
			if deleted {
				t.freeName(w)
			}
			key := t.keyOfObject(w)
			if key.UID == string(w.UID) {
				t.work.Runs.Add(key.UID)
			}
			t.work.Statuses.Add(key)
		}),
		t.ClusterQueues.OnChange(ctx, func(cq *kueue.ClusterQueue, _ bool) {
			t.work.Queues.AddAfter(state.Name{Kind: state.KindClusterQueue, Name: cq.Name}, SweepPeriod)
		}),
		t.LocalQueues.OnChange(ctx, func(lq *kueue.LocalQueue, deleted bool) {
			if deleted {
				t.forgetReasons(lq.Namespace, lq.Name)
			}
			t.work.Queues.AddAfter(localQueueName(lq.Namespace, lq.Name), SweepPeriod)
		}),
		t.Cohorts.OnChange(ctx, func(cohort *kueue.Cohort, _ bool) {
			t.work.Queues.AddAfter(state.Name{Kind: state.KindCohort, Name: cohort.Name}, SweepPeriod)
		}),
		t.AdmissionChecks.OnChange(ctx, func(check *kueue.AdmissionCheck, _ bool) {
			t.work.Queues.Add(state.Name{Kind: state.KindAdmissionCheck, Name: check.Name})
		}),
		t.Flavors.OnChange(ctx, func(flavor *kueue.ResourceFlavor, _ bool) {
			t.work.Queues.Add(state.Name{Kind: state.KindFlavor, Name: flavor.Name})
		}),
	)
}
