package ingest

import (
	"context"

	batchv1 "k8s.io/api/batch/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	kueue "sigs.k8s.io/kueue/apis/kueue/v1beta2"

	"usher.dev/usher/libs/frameworks"
	"usher.dev/usher/libs/state"
	logv1 "usher.dev/usher/proto/usher/log/v1"
)

// leftover is a workload that the log does not know, and that may have been deleted with
// its pods still running. That happens after a lost log, and in a takeover from Kueue.
type leftover struct {
	object  *logv1.Object
	adopted *logv1.Adopted
}

// addLeftovers counts such pods by the stamp that they carry or, failing that, by their
// Workload object. All else that the log lacks must have been appended.
func (t *Term) addLeftovers(ctx context.Context) error {
	var found []leftover
	seen := map[string]bool{}
	unknown := func(uid string) bool { return !seen[uid] && t.logged(uid).fact == nil }
	note := func(l leftover) {
		if l.adopted.GetAdmission() != nil {
			found, seen[l.object.Uid] = append(found, l), true
		}
	}
	for _, pod := range t.cluster.Pods.List() {
		if uid := jobOf(pod); uid != "" && unknown(uid) {
			note(t.leftoverOfPod(pod))
		}
	}
	for _, w := range t.cluster.Workloads.List() {
		projected, mirrorsJob := frameworks.ProjectionOf(w)
		job := &logv1.Object{Namespace: w.Namespace, Uid: projected.JobUID}
		if mirrorsJob && unknown(job.Uid) && t.cluster.cachedPod(job) != nil {
			note(leftoverOfWorkload(w, job.Uid, frameworks.BatchJob))
		} else if !mirrorsJob && w.DeletionTimestamp != nil && ownerRunsPods(w) && unknown(string(w.UID)) {
			note(leftoverOfWorkload(w, string(w.UID), ""))
		}
	}
	for _, l := range found {
		deleted, err := t.isDeleted(ctx, l.object)
		if deleted {
			t.logger.Warn("counting the pods of a deleted workload that the log lacked", "namespace", l.object.Namespace, "name", l.object.Name,
				"uid", l.object.Uid, "cluster_queue", l.adopted.Admission.ClusterQueue)
			err = t.add(ctx, append([]*logv1.Event{observed(l.object), adoptionEvent(l.adopted)}, gone(&logv1.Gone{Uid: l.object.Uid, PodsRemain: true})...)...)
		}
		if err != nil {
			return err
		}
	}
	return nil
}

func (t *Term) leftoverOfPod(pod *corev1.Pod) leftover {
	uid, name, start := jobOf(pod), pod.Labels[batchv1.JobNameLabel], t.lostStart(pod)
	if name == "" {
		return leftover{}
	}
	fact := &logv1.Workload{
		Framework: frameworks.BatchJob, WorkloadName: frameworks.Shorten(pod.Annotations[frameworks.WorkloadAnnotation]),
		CreatedUnix: pod.CreationTimestamp.Unix(), Demand: &logv1.Demand{Queue: start.LocalQueue},
	}
	return leftover{&logv1.Object{Uid: uid, Namespace: pod.Namespace, Name: name, Kind: &logv1.Object_Workload{Workload: fact}}, adoptionOf(uid, start)}
}

func leftoverOfWorkload(w *kueue.Workload, uid, framework string) leftover {
	fact, name := frameworks.DescribeWorkload(w), w.Name
	fact.Framework = framework
	if owner := metav1.GetControllerOfNoCopy(w); owner != nil && framework != "" {
		name = owner.Name
	}
	adopted := bounded(&logv1.Adopted{Uid: uid, Epoch: 1, Admission: frameworks.AdmissionInStatus(w)})
	return leftover{&logv1.Object{Uid: uid, Namespace: w.Namespace, Name: name, Kind: &logv1.Object_Workload{Workload: fact}}, adopted}
}

func (t *Term) isDeleted(ctx context.Context, o *logv1.Object) (bool, error) {
	if cached, _ := t.cluster.sources[state.KindOf(o)].look(o.Uid); cached != nil {
		return cached.GetDeletionTimestamp() != nil, nil
	}
	exists, err := t.exists(ctx, o)
	return err == nil && !exists, err
}
