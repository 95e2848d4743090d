package frameworks

import (
	"maps"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	kueue "sigs.k8s.io/kueue/apis/kueue/v1beta2"

	logv1 "usher.dev/usher/proto/usher/log/v1"
)

// Kueue leaves no stamp. What its start did to a job is how the job differs from its Workload,
// which keeps the pods as their owner wrote them.

// StartedByKueue reports whether the job runs with templates that Kueue labelled, and Usher did not.
func StartedByKueue(job Job) bool {
	return !job.Suspended() && hasLabel(job, PodSetLabel) && !StartedByUsher(job)
}

// StartedByUsher reports whether it runs with templates that Usher labelled. Kueue takes those labels out when it evicts.
func StartedByUsher(job Job) bool {
	if custom, ok := job.(*Custom); ok && custom.Rendered() {
		return !job.Suspended() && StampOf(job).Started() // its templates never show a placement
	}
	return !job.Suspended() && hasLabel(job, PodOwnerLabel)
}

func hasLabel(job Job, label string) bool {
	return slices.ContainsFunc(Restamped(job, Stamp{}).Templates(), func(t corev1.PodTemplateSpec) bool { return t.Labels[label] != "" })
}

// IsInherited reports whether a job is as Kueue left it, so that any stamp it has is of an earlier run.
// kueueEpoch is the last that the log knows to be Kueue's doing.
func IsInherited(job Job, w *kueue.Workload, kueueEpoch uint64) bool {
	epoch := StampOf(job).Epoch
	return epoch < kueueEpoch || epoch == 0 && !job.Suspended() && w.Status.Admission != nil
}

// InheritedStamp returns the stamp that would undo what Kueue has done to the job. It keeps the
// job's epoch, and is a start only if the job has been started and has an admission.
func InheritedStamp(job Job, w *kueue.Workload, admission *logv1.Admission) Stamp {
	stamp := Stamp{Epoch: StampOf(job).Epoch}
	// While it waits, a difference is an edit of its owner's, which Kueue does not copy.
	if job.Suspended() && !hasLabel(job, PodSetLabel) {
		return stamp
	}
	if admission != nil {
		stamp = NewStartStamp(stamp.Epoch, admission)
	}
	bare := Restamped(job, Stamp{})
	podSets := bare.Describe().Demand.PodSets
	for i, template := range bare.Templates() {
		name := podSets[i].Name
		own := slices.IndexFunc(w.Spec.PodSets, func(p kueue.PodSet) bool { return string(p.Name) == name })
		if own < 0 {
			continue
		}
		if !slices.ContainsFunc(stamp.PodSets, func(p StampedPodSet) bool { return p.Name == name }) {
			stamp.PodSets = append(stamp.PodSets, StampedPodSet{Name: name, Count: podSets[i].Count})
		}
		podSet := stamp.podSet(name)
		podSet.Injected = injectionIn(&template, &w.Spec.PodSets[own].Template, w.Status.AdmissionChecks)
		if batch, ok := job.(Batch); ok {
			podSet.Original = sizeBefore(batch.Job, podSet.Count, w.Spec.PodSets[own].Count)
		}
	}
	return stamp
}

func injectionIn(template, own *corev1.PodTemplateSpec, checks []kueue.AdmissionCheckState) Injection {
	fromChecks := map[string]string{}
	for _, check := range checks {
		for _, update := range check.PodSetUpdates {
			maps.Copy(fromChecks, update.Labels)
			maps.Copy(fromChecks, update.Annotations)
		}
	}
	// A Workload also lacks the labels that the Job controller selects its pods by, and those must stay.
	added := func(entries, own map[string]string) []string {
		return slices.DeleteFunc(slices.Sorted(maps.Keys(entries)), func(key string) bool {
			_, owners := own[key]
			_, checked := fromChecks[key]
			return owners || !checked && !strings.HasPrefix(key, "kueue.x-k8s.io/") && key != PodOwnerLabel && key != PodStampAnnotation
		})
	}
	return Injection{
		NodeSelector: without(template.Spec.NodeSelector, slices.Collect(maps.Keys(own.Spec.NodeSelector))),
		Tolerations:  slices.DeleteFunc(slices.Clone(template.Spec.Tolerations), func(t corev1.Toleration) bool { return contains(own.Spec.Tolerations, t) }),
		Labels:       added(template.Labels, own.Labels),
		Annotations:  added(template.Annotations, own.Annotations),
	}
}

// Restamped returns the job as it would be with that stamp. It shares memory with the job, so it is for reading.
func Restamped(job Job, stamp Stamp) (restamped Job) {
	switch job := job.(type) {
	case Batch:
		restamped = Batch{new(*job.Job)}
	case *Custom:
		custom := job.Copy()
		custom.reading, restamped = nil, custom
	}
	restamped.SetAnnotations(with(job.GetAnnotations(), map[string]string{StampAnnotation: stamp.String()}))
	return restamped
}
