package queuesync

import (
	"context"

	kueue "sigs.k8s.io/kueue/apis/kueue/v1beta2"

	"usher.dev/usher/libs/frameworks"
	"usher.dev/usher/libs/state"
)

// mirrorsPods reports whether a Workload that mirrors something stands for a group of pods.
func mirrorsPods(w *kueue.Workload) bool {
	return w.Annotations[frameworks.GroupWorkloadAnnotation] == "true"
}

// retirePods deletes the Workload of a group that the log no longer has. No garbage collector
// would, and the next group of that name needs it. One of Kueue's is kept until then.
func (t *Term) retirePods(ctx context.Context, w *kueue.Workload) error {
	_, ours := w.Annotations[frameworks.ProjectedAnnotation]
	wanted := false
	t.log.Read(func(s *state.State) { wanted = s.PodGroup(w.Namespace, w.Name) != nil })
	if w.DeletionTimestamp == nil && (ours || wanted) {
		return t.deleteWorkload(ctx, w, "Its pods are gone")
	}
	_, err := setFinalizer(ctx, t.Client.Workloads(w.Namespace), w, false)
	return ignoreNotFound(err)
}

// freeName lets a group have the name of a Workload that has gone.
func (t *Term) freeName(w *kueue.Workload) {
	t.log.Read(func(s *state.State) {
		if group := s.PodGroup(w.Namespace, w.Name); group != nil {
			t.work.Statuses.Add(keyOf(group))
		}
	})
}

// sweepPodGroups finds, for a new term, the groups that have no pod to tell of them.
func (t *Term) sweepPodGroups(s *state.State) {
	for w := range s.AllPodGroups() {
		t.work.Statuses.Add(keyOf(w))
	}
}
