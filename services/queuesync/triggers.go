package queuesync

import (
	"context"
	"errors"
	"time"

	batchv1 "k8s.io/api/batch/v1"
	"k8s.io/apimachinery/pkg/api/meta"
	kueue "sigs.k8s.io/kueue/apis/kueue/v1beta2"

	"usher.dev/usher/libs/frameworks"
	"usher.dev/usher/libs/scheduler"
	"usher.dev/usher/libs/state"
)

const (
	// mirrorDelay lets a job that fits start before its Workload is written, which
	// then needs no Pending status first.
	mirrorDelay = 100 * time.Millisecond
	// SweepPeriod is how often queue status and reasons for waiting are refreshed.
	SweepPeriod = time.Second
)

// WorkloadKey names a Workload object and the log's workload that it shows.
type WorkloadKey struct{ Namespace, Name, UID string }

func keyOf(w *state.Workload) WorkloadKey {
	return WorkloadKey{w.Object.Namespace, w.Fact.WorkloadName, w.Object.Uid}
}

func (t *Term) noteRecord(_ *state.State, effects state.Effects) {
	for _, w := range effects.Workloads {
		if w.Epoch > 0 {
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
	return errors.Join(
		t.Jobs.OnChange(ctx, func(job *batchv1.Job, _ bool) {
			t.work.Runs.Add(string(job.UID))
			t.work.Statuses.AddAfter(WorkloadKey{job.Namespace, frameworks.WorkloadName(job), string(job.UID)}, mirrorDelay)
		}),
		t.Workloads.OnChange(ctx, func(w *kueue.Workload, _ bool) {
			key := WorkloadKey{w.Namespace, w.Name, string(w.UID)}
			if projected, mirrorsJob := frameworks.ProjectionOf(w); mirrorsJob {
				key.UID = projected.JobUID
			} else {
				t.work.Runs.Add(key.UID)
			}
			t.work.Statuses.Add(key)
		}),
		t.ClusterQueues.OnChange(ctx, func(cq *kueue.ClusterQueue, _ bool) {
			t.work.Queues.AddAfter(state.Name{Kind: state.KindClusterQueue, Name: cq.Name}, SweepPeriod)
		}),
		t.LocalQueues.OnChange(ctx, func(lq *kueue.LocalQueue, _ bool) {
			t.work.Queues.AddAfter(state.Name{Kind: state.KindLocalQueue, Namespace: lq.Namespace, Name: lq.Name}, SweepPeriod)
		}),
		t.Flavors.OnChange(ctx, func(flavor *kueue.ResourceFlavor, _ bool) {
			t.work.Queues.Add(state.Name{Kind: state.KindFlavor, Name: flavor.Name})
		}),
	)
}

// Sweep finds the status that the log has outdated since the last sweep. However many
// admissions a queue saw meanwhile, it gets one write.
func (t *Term) Sweep() {
	t.log.Read(func(s *state.State) {
		for cq := range s.ClusterQueues() {
			if cq.Changed > t.swept {
				t.work.Queues.Add(state.Name{Kind: state.KindClusterQueue, Name: cq.Name})
			}
		}
		for lq := range s.LocalQueues() {
			if lq.Changed > t.swept || usageIsDue(s, lq, t.LocalQueues.Get(lq.Namespace, lq.Name)) {
				t.work.Queues.Add(state.Name{Kind: state.KindLocalQueue, Namespace: lq.Namespace, Name: lq.Name})
			}
			if lq.Changed > t.swept || lq.ClusterQueue != nil && lq.ClusterQueue.Changed > t.swept {
				t.sweepReasons(s, lq)
			}
		}
		t.swept = s.Sequence
	})
	for _, flavor := range t.Flavors.List() {
		if flavor.DeletionTimestamp != nil {
			t.work.Queues.Add(state.Name{Kind: state.KindFlavor, Name: flavor.Name})
		}
	}
}

func (t *Term) sweepReasons(s *state.State, lq *state.LocalQueue) {
	for shape := range lq.Shapes() {
		cursor := shape.Cursor()
		why := scheduler.Explain(s, cursor.Item()) // the same for the whole shape
		for more := why != nil; more; more = cursor.Next() {
			key := keyOf(cursor.Item())
			object := t.Workloads.Get(key.Namespace, key.Name)
			if object == nil {
				continue // it will have the current reason when it is created
			}
			if c := meta.FindStatusCondition(object.Status.Conditions, kueue.WorkloadQuotaReserved); c == nil || c.Message != frameworks.Shorten(why.Message) {
				t.work.Statuses.Add(key)
			}
		}
	}
}
