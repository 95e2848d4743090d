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
	// sweepPeriod is how often queue status and reasons for waiting are refreshed.
	sweepPeriod = time.Second
)

// workloadKey names a Workload object and the log's workload that it shows.
type workloadKey struct{ Namespace, Name, UID string }

func keyOf(w *state.Workload) workloadKey {
	return workloadKey{w.Object.Namespace, w.Fact.WorkloadName, w.Object.Uid}
}

func (t *term) noteRecord(_ *state.State, effects state.Effects) {
	for _, w := range effects.Workloads {
		if w.Epoch > 0 {
			t.runs.Add(w.Object.Uid)
		}
		if w.Standalone() {
			t.statuses.Add(keyOf(w))
		} else {
			t.statuses.AddAfter(keyOf(w), mirrorDelay)
		}
	}
}

// watch reacts to the cluster. Each handler is first told of every cached object,
// which is how a new term finds whatever the last one left undone.
func (t *term) watch(ctx context.Context) error {
	return errors.Join(
		t.jobs.OnChange(ctx, func(job *batchv1.Job, _ bool) {
			t.runs.Add(string(job.UID))
			t.statuses.AddAfter(workloadKey{job.Namespace, frameworks.WorkloadName(job), string(job.UID)}, mirrorDelay)
		}),
		t.workloads.OnChange(ctx, func(w *kueue.Workload, _ bool) {
			key := workloadKey{w.Namespace, w.Name, string(w.UID)}
			if projected, mirrorsJob := frameworks.ProjectionOf(w); mirrorsJob {
				key.UID = projected.JobUID
			} else {
				t.runs.Add(key.UID)
			}
			t.statuses.Add(key)
		}),
		t.clusterQueues.OnChange(ctx, func(cq *kueue.ClusterQueue, _ bool) {
			t.queues.AddAfter(state.Name{Kind: state.KindClusterQueue, Name: cq.Name}, sweepPeriod)
		}),
		t.localQueues.OnChange(ctx, func(lq *kueue.LocalQueue, _ bool) {
			t.queues.AddAfter(state.Name{Kind: state.KindLocalQueue, Namespace: lq.Namespace, Name: lq.Name}, sweepPeriod)
		}),
		t.flavors.OnChange(ctx, func(flavor *kueue.ResourceFlavor, _ bool) {
			t.queues.Add(state.Name{Kind: state.KindFlavor, Name: flavor.Name})
		}),
	)
}

// sweep finds, once a period, the status that the log has outdated. However many
// admissions a queue saw meanwhile, it gets one write.
func (t *term) sweep(ctx context.Context) {
	var swept uint64
	for ticks := time.Tick(sweepPeriod); ; {
		t.log.Read(func(s *state.State) {
			for cq := range s.ClusterQueues() {
				if cq.Changed > swept {
					t.queues.Add(state.Name{Kind: state.KindClusterQueue, Name: cq.Name})
				}
			}
			for lq := range s.LocalQueues() {
				if lq.Changed > swept || usageIsDue(s, lq, t.localQueues.Get(lq.Namespace, lq.Name)) {
					t.queues.Add(state.Name{Kind: state.KindLocalQueue, Namespace: lq.Namespace, Name: lq.Name})
				}
				if lq.Changed > swept || lq.ClusterQueue != nil && lq.ClusterQueue.Changed > swept {
					t.sweepReasons(s, lq)
				}
			}
			swept = s.Sequence
		})
		for _, flavor := range t.flavors.List() {
			if flavor.DeletionTimestamp != nil {
				t.queues.Add(state.Name{Kind: state.KindFlavor, Name: flavor.Name})
			}
		}
		select {
		case <-ticks:
		case <-ctx.Done():
			return
		}
	}
}

func (t *term) sweepReasons(s *state.State, lq *state.LocalQueue) {
	for shape := range lq.Shapes() {
		cursor := shape.Cursor()
		why := scheduler.Explain(s, cursor.Item()) // the same for the whole shape
		for more := why != nil; more; more = cursor.Next() {
			key := keyOf(cursor.Item())
			object := t.workloads.Get(key.Namespace, key.Name)
			if object == nil {
				continue // it will have the current reason when it is created
			}
			if c := meta.FindStatusCondition(object.Status.Conditions, kueue.WorkloadQuotaReserved); c == nil || c.Message != frameworks.Shorten(why.Message) {
				t.statuses.Add(key)
			}
		}
	}
}
