package queuesync

import (
	"google.golang.org/protobuf/proto"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"usher.dev/usher/libs/frameworks"
	"usher.dev/usher/libs/kube"
	logv1 "usher.dev/usher/proto/usher/log/v1"
)

// step is one write on the way to a start or a stop.
type step struct {
	patch        kube.Patch
	subresources []string
	action       action
	// reason and message are the Event that it earns, if any.
	reason, message string
	// refusal is set instead, for a start that cannot be written.
	refusal error
}

// move is what a job needs next, of whichever kind it is.
type move int

const (
	stay move = iota
	stop
	// adopt is a start for one that already runs, and whose spec is not ours to change.
	adopt
	restore
	start
)

func nextMove(job frameworks.Job, fact *logv1.Workload, p *plan) move {
	stamp := frameworks.StampOf(job)
	due := p.starting() && stamp.Epoch < p.epoch && !fact.Draining
	switch {
	case job.GetDeletionTimestamp() != nil || fact.Finished != nil || stamp.Epoch > p.epoch:
	case p.stopping() && (stamp.Epoch < p.epoch || fact.Running):
		return stop
	case due && fact.Running:
		return adopt
	case p.isPast(stamp) && stamp.HasAdmission() && !fact.Running && !fact.Draining:
		return restore
	case due && proto.Equal(fact.Demand, p.fact.Demand):
		return start
	}
	return stay
}

// jobStep returns the next write that a job needs, or nil.
func jobStep(job frameworks.Job, p *plan) *step {
	if batch, ok := job.(frameworks.Batch); ok {
		return batchStep(batch.Job, p)
	}
	return customStep(job.(*frameworks.Custom), p)
}

// customStep starts a job in one write, and stops it in two: operators let the templates
// change only once it is suspended, and some only once its pods are gone.
func customStep(job *frameworks.Custom, p *plan) (s *step) {
	fact := job.Describe()
	next := nextMove(job, fact, p)
	if next == stay || next == adopt && !proto.Equal(fact.Demand, p.fact.Demand) {
		return nil
	}
	edited := job.Copy()
	switch next {
	case stop:
		edited.Suspend()
		s = stopStep(job, p)
	case adopt:
		s = &step{patch: starting(job, frameworks.NewStartStamp(p.epoch, p.admission))}
	case restore:
		edited.Restore()
		s = restoreStep(job)
	default:
		stamp, err := edited.Start(p.epoch, p.admission, p.updates)
		if err != nil {
			return &step{action: starts, refusal: err}
		}
		s = startStep(job, stamp)
	}
	s.patch.Diff("/spec", job.Object["spec"], edited.Object["spec"])
	return s
}

// startStep, stopStep and restoreStep are the part of each write that is the same for every kind.
func startStep(job metav1.Object, stamp frameworks.Stamp) *step {
	return &step{patch: starting(job, stamp), action: starts, reason: "Started", message: "Admitted by clusterQueue " + stamp.ClusterQueue}
}

// stopStep has no test of the generation: an owner who kept editing could dodge the stop.
func stopStep(job metav1.Object, p *plan) *step {
	stamp := frameworks.StampOf(job)
	stamp.Epoch, stamp.Stopped = p.epoch, p.stop.Reason
	return &step{patch: stamping(job, stamp), action: stops, reason: "Stopped", message: p.stop.Message}
}

func restoreStep(job metav1.Object) *step {
	stamp := frameworks.StampOf(job)
	patch := stamping(job, frameworks.Stamp{Epoch: stamp.Epoch, Stopped: stamp.Stopped})
	patch.Test("/metadata/generation", job.GetGeneration())
	return &step{patch: patch}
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
