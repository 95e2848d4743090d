package queuesync

import (
	"google.golang.org/protobuf/proto"
	batchv1 "k8s.io/api/batch/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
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
	start := p.starting() && stamp.Epoch < p.epoch && proto.Equal(fact.Demand, p.fact.Demand) && !fact.Draining
	restore := p.stop != nil && p.stop.Done && stamp.Epoch == p.epoch && stamp.HasAdmission() && !fact.Running && !fact.Draining

	switch {
	case p.stopping() && (stamp.Epoch < p.epoch || fact.Running):
		// No test of the generation: an owner who kept editing could dodge the stop.
		stamp.Epoch, stamp.Stopped = p.epoch, p.stop.Reason
		patch := stamping(job, stamp)
		patch.Set("/spec/suspend", true)
		return &step{patch: patch, reason: "Stopped", message: p.stop.Message}

	case start && fact.Running:
		// It was adopted while running, and its template is not ours to change.
		return &step{patch: starting(job, frameworks.NewStartStamp(p.epoch, p.admission))}

	case (start || restore) && job.Status.StartTime != nil:
		var patch kube.Patch
		patch.Test("/metadata/uid", job.UID)
		patch.Test("/metadata/generation", job.Generation)
		patch.Set("/status/startTime", nil)
		return &step{patch: patch, subresources: []string{"status"}}

	case start:
		next, template := frameworks.NewStartStamp(p.epoch, p.admission), &frameworks.OwnSpec(job).Template
		next.PodSets[0].Injected = frameworks.Inject(template, job, fact.WorkloadName, p.epoch, p.admission, 0)
		patch := starting(job, next)
		setPlacement(&patch, template)
		patch.Set("/spec/suspend", false)
		return &step{patch: patch, reason: "Started", message: "Admitted by clusterQueue " + p.admission.ClusterQueue}

	case restore:
		patch := stamping(job, frameworks.Stamp{Epoch: stamp.Epoch, Stopped: stamp.Stopped})
		patch.Test("/metadata/generation", job.Generation)
		setPlacement(&patch, &frameworks.OwnSpec(job).Template)
		return &step{patch: patch}
	}
	return nil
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
		stamp.Epoch, stamp.Stopped = p.epoch, p.stop.Reason
		return &step{patch: stamping(w, stamp)}
	case p.starting() && proto.Equal(fact.Demand, p.fact.Demand):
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

func setPlacement(patch *kube.Patch, template *corev1.PodTemplateSpec) {
	patch.Set("/spec/template/metadata/labels", template.Labels)
	patch.Set("/spec/template/metadata/annotations", template.Annotations)
	patch.Set("/spec/template/spec/nodeSelector", template.Spec.NodeSelector)
	patch.Set("/spec/template/spec/tolerations", template.Spec.Tolerations)
}
