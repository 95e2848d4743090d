package ingest

import (
	"context"
	"errors"

	corev1 "k8s.io/api/core/v1"
	kueue "sigs.k8s.io/kueue/apis/kueue/v1beta2"

	"k8s.io/apimachinery/pkg/api/meta"
	"k8s.io/apimachinery/pkg/util/validation"

	"usher.dev/usher/libs/catalog"
	"usher.dev/usher/libs/frameworks"
	"usher.dev/usher/libs/podgroup"
	"usher.dev/usher/libs/state"
	logv1 "usher.dev/usher/proto/usher/log/v1"
)

// leftover is a workload that the log does not know, and that may have been deleted with
// its pods still running, or be out of sight. That happens after a lost log, and in a takeover from Kueue.
type leftover struct {
	object  *logv1.Object
	adopted *logv1.Adopted
}

// standInVersion marks a fact that stands for a job that is out of sight. Any about the job itself follows it.
const standInVersion = "1"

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
	workloads := t.cluster.Workloads.List()
	for _, w := range workloads {
		if projected, mirrorsJob := t.cluster.Jobs.ProjectionOf(w); mirrorsJob && unknown(projected.JobUID) && t.hidesRunningJob(w, projected.JobUID) {
			note(leftoverOfMirror(w, projected.JobUID))
		}
	}
	for _, pod := range t.cluster.Pods.List() {
		if uid := jobOf(pod); uid != "" && unknown(uid) {
			note(t.leftoverOfPod(pod))
		}
	}
	for _, w := range workloads {
		projected, mirrorsJob := t.cluster.Jobs.ProjectionOf(w)
		job := &logv1.Object{Namespace: w.Namespace, Uid: projected.JobUID}
		// Gated pods carry their own stamps, and are counted by those or not at all.
		if pod := t.cluster.cachedPod(job); mirrorsJob && unknown(job.Uid) && pod != nil && !podgroup.IsManaged(pod) {
			note(leftoverOfMirror(w, job.Uid))
		} else if !mirrorsJob && w.DeletionTimestamp != nil && ownerRunsPods(w) && unknown(string(w.UID)) {
			note(leftoverOfWorkload(w, string(w.UID)))
		}
	}
	for _, l := range found {
		if err := t.addLeftover(ctx, l); err != nil {
			return err
		}
	}
	return nil
}

// hidesRunningJob reports whether a new log can learn of a job's admission from its Workload
// alone, because its framework is not available.
func (t *Term) hidesRunningJob(w *kueue.Workload, uid string) bool {
	_, framework := frameworks.OwnerOf(w)
	status := t.cluster.Jobs.Status(framework)
	return status != nil && status.State != logv1.FrameworkState_FRAMEWORK_STATE_AVAILABLE && t.logged(uid).firstSync &&
		!meta.IsStatusConditionTrue(w.Status.Conditions, kueue.WorkloadFinished)
}

func (t *Term) addLeftover(ctx context.Context, l leftover) error {
	o := l.object
	events := []*logv1.Event{observed(o), adoptionEvent(l.adopted), gone(&logv1.Gone{Uid: o.Uid, PodsRemain: true})[0]}
	switch deleted, err := t.isDeleted(ctx, o); {
	case errors.Is(err, catalog.ErrUnseen):
		o.Version = standInVersion
		events = events[:2]
	case !deleted:
		return err
	}
	t.logger.Warn("counting the pods of a workload that the log lacked, and that is deleted or cannot be seen",
		"namespace", o.Namespace, "name", o.Name, "uid", o.Uid, "cluster_queue", l.adopted.Admission.ClusterQueue)
	return t.add(ctx, events...)
}

func (t *Term) leftoverOfPod(pod *corev1.Pod) leftover {
	uid, start := jobOf(pod), t.lostStart(pod)
	// Whoever can create pods can forge these. Names that no job can have would fail every sync.
	if start.Framework == "" || len(validation.IsDNS1123Subdomain(start.Job)) > 0 {
		return leftover{}
	}
	fact := &logv1.Workload{
		Framework: frameworks.Shorten(start.Framework), WorkloadName: frameworks.Shorten(pod.Annotations[frameworks.WorkloadAnnotation]),
		CreatedUnix: pod.CreationTimestamp.Unix(), Demand: &logv1.Demand{Queue: start.LocalQueue},
	}
	return leftover{&logv1.Object{Uid: uid, Namespace: pod.Namespace, Name: start.Job, Kind: &logv1.Object_Workload{Workload: fact}}, adoptionOf(uid, start)}
}

func leftoverOfWorkload(w *kueue.Workload, uid string) leftover {
	adopted := bounded(&logv1.Adopted{Uid: uid, Epoch: 1, Admission: frameworks.AdmissionInStatus(w)})
	return leftover{&logv1.Object{Uid: uid, Namespace: w.Namespace, Name: w.Name, Kind: &logv1.Object_Workload{Workload: frameworks.DescribeWorkload(w)}}, adopted}
}

// leftoverOfMirror takes one that has lost its owner for a Job's, which is then found to be deleted.
func leftoverOfMirror(w *kueue.Workload, jobUID string) leftover {
	l := leftoverOfWorkload(w, jobUID)
	l.object.GetWorkload().Framework = frameworks.BatchJob
	if owner, framework := frameworks.OwnerOf(w); owner != nil && len(validation.IsDNS1123Subdomain(owner.Name)) == 0 {
		l.object.Name, l.object.GetWorkload().Framework = owner.Name, frameworks.Shorten(framework)
	}
	return l
}

func (t *Term) isDeleted(ctx context.Context, o *logv1.Object) (bool, error) {
	if cached, _ := t.cluster.sources[state.KindOf(o)].look(o.Uid); cached != nil {
		return cached.GetDeletionTimestamp() != nil, nil
	}
	exists, err := t.exists(ctx, o)
	return err == nil && !exists, err
}
