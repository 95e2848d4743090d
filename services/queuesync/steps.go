package queuesync

import (
	"google.golang.org/protobuf/proto"
	batchv1 "k8s.io/api/batch/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/utils/ptr"
	kueue "sigs.k8s.io/kueue/apis/kueue/v1beta2"

	"usher.dev/usher/libs/frameworks"
	"usher.dev/usher/libs/kube"
)

// step is one write on the way to a start or a stop.
type step struct {
	patch        kube.Patch
	subresources []string
	// reason and message are the Event that it earns, if any.
	reason, message string
	// refusal is set instead, for a start that cannot be written.
	refusal error
}

// jobStep returns the next write that a Job needs, or nil.
//
// A start is one write. A stop is up to three, because Kubernetes lets a template
// change only while the Job is suspended and has no start time: suspend, clear the
// start time once the pods are gone, and restore the template.
func jobStep(job *batchv1.Job, p *plan) *step {
	stamp, fact := frameworks.StampOf(job), frameworks.DescribeJob(job)
	if job.DeletionTimestamp != nil || fact.Finished != nil || stamp.Epoch > p.epoch {
		return nil
	}
	due := p.starting() && stamp.Epoch < p.epoch && !fact.Draining
	start := due && proto.Equal(fact.Demand, p.fact.Demand)
	restore := p.isPast(stamp) && stamp.HasAdmission() && !fact.Running && !fact.Draining

	switch {
	case p.stopping() && (stamp.Epoch < p.epoch || fact.Running):
		// No test of the generation: an owner who kept editing could dodge the stop.
		stamp.Epoch, stamp.Stopped = p.epoch, p.stop.Reason
		patch := stamping(job, stamp)
		patch.Set("/spec/suspend", true)
		return &step{patch: patch, reason: "Stopped", message: p.stop.Message}

	case due && fact.Running:
		// It was adopted while running, and its spec is not ours to change.
		next := frameworks.InheritedStamp(job, p.epoch, p.admission, p.fact.Demand.PodSets[0].Count)
		if start || next.Shrunk() && proto.Equal(frameworks.DescribeStamped(job, next).Demand, p.fact.Demand) {
			return &step{patch: starting(job, next)}
		}

	case (start || restore) && job.Status.StartTime != nil:
		var patch kube.Patch
		patch.Test("/metadata/uid", job.UID)
		patch.Test("/metadata/generation", job.Generation)
		patch.Set("/status/startTime", nil)
		return &step{patch: patch, subresources: []string{"status"}}

	// Completions can change only together with parallelism, so not from one shrunk size to any other.
	case restore, start && stamp.Shrunk():
		patch := stamping(job, frameworks.Stamp{Epoch: stamp.Epoch, Stopped: stamp.Stopped})
		patch.Test("/metadata/generation", job.Generation)
		setSpecOf(&patch, job, frameworks.OwnSpec(job))
		return &step{patch: patch}

	case start:
		return startStep(job, p)
	}
	return nil
}

func startStep(job *batchv1.Job, p *plan) *step {
	next, spec := frameworks.NewStartStamp(p.epoch, p.admission), frameworks.OwnSpec(job)
	podSet := &next.PodSets[0]
	podSet.Original = frameworks.Shrink(job, spec, podSet.Count)
	podSet.Injected = frameworks.Inject(&spec.Template, job, p.fact.WorkloadName, p.epoch, p.admission, 0)
	if err := podSet.Injected.Update(&spec.Template, podSet.Name, p.updates); err != nil {
		return &step{refusal: err}
	}
	patch := starting(job, next)
	setSpecOf(&patch, job, spec)
	patch.Set("/spec/suspend", false)
	return &step{patch: patch, reason: "Started", message: "Admitted by clusterQueue " + p.admission.ClusterQueue}
}

// standaloneStep returns the stamp that a Workload with no job needs, or nil. Its
// status cannot share that write, and follows once the stamp is there.
func standaloneStep(w *kueue.Workload, p *plan) *step {
	fact := frameworks.DescribeWorkload(w)
	switch {
	case w.DeletionTimestamp != nil || fact.Finished != nil || fact.StampEpoch >= p.epoch:
		return nil
	case p.stopping():
		stamp := frameworks.StampOf(w)
		stamp.Epoch, stamp.Stopped, stamp.DeactivatedGeneration = p.epoch, p.stop.Reason, 0
		if !p.stop.Deactivating {
			return &step{patch: stamping(w, stamp)}
		}
		if !fact.Inactive {
			stamp.DeactivatedGeneration = w.Generation + 1
		}
		// The stamp is written once, so this is too, and whoever reactivates it has the last word.
		patch := stamping(w, stamp)
		patch.Set("/spec/active", false)
		return &step{patch: patch}
	case p.reserved() && proto.Equal(fact.Demand, p.fact.Demand):
		return &step{patch: starting(w, frameworks.NewStartStamp(p.epoch, p.admission))}
	}
	return nil
}

// stamping begins a patch that applies only to this object with its present stamp.
func stamping(object metav1.Object, stamp frameworks.Stamp) (patch kube.Patch) {
	patch.Test("/metadata/uid", object.GetUID())
	patch.SwapEntry("/metadata/annotations", object.GetAnnotations(), frameworks.StampAnnotation, stamp.String())
	return patch
}

// starting also tests that the object still asks for what was admitted.
func starting(object metav1.Object, stamp frameworks.Stamp) kube.Patch {
	patch := stamping(object, stamp)
	patch.Test("/metadata/generation", object.GetGeneration())
	patch.TestEntry("/metadata/labels", object.GetLabels(), frameworks.QueueLabel) // labels do not count in the generation
	return patch
}

// setSpecOf writes those parts of spec that a start may change.
func setSpecOf(patch *kube.Patch, job *batchv1.Job, spec *batchv1.JobSpec) {
	if !ptr.Equal(job.Spec.Parallelism, spec.Parallelism) {
		patch.Set("/spec/parallelism", spec.Parallelism)
	}
	if !ptr.Equal(job.Spec.Completions, spec.Completions) {
		patch.Set("/spec/completions", spec.Completions)
	}
	template := &spec.Template
	patch.Set("/spec/template/metadata/labels", template.Labels)
	patch.Set("/spec/template/metadata/annotations", template.Annotations)
	patch.Set("/spec/template/spec/nodeSelector", template.Spec.NodeSelector)
	patch.Set("/spec/template/spec/tolerations", template.Spec.Tolerations)
}
