package queuesync

import (
	"google.golang.org/protobuf/proto"
	batchv1 "k8s.io/api/batch/v1"
	"k8s.io/utils/ptr"

	"usher.dev/usher/libs/frameworks"
	"usher.dev/usher/libs/kube"
)

// batchStep starts a Job in one write. A stop is up to three, because Kubernetes lets a
// template change only while the Job is suspended and has no start time: suspend, clear the
// start time once the pods are gone, and restore the template.
func batchStep(job *batchv1.Job, p *plan) (s *step) {
	fact := frameworks.DescribeJob(job)
	switch next := nextMove(frameworks.Batch{Job: job}, fact, p); {
	case next == stay:

	case next == stop:
		s = stopStep(job, p)
		s.patch.Set("/spec/suspend", true)

	case next == adopt:
		if proto.Equal(fact.Demand, p.fact.Demand) {
			s = &step{patch: starting(job, frameworks.NewStartStamp(p.epoch, p.admission))}
		}

	case job.Status.StartTime != nil:
		var patch kube.Patch
		patch.Test("/metadata/uid", job.UID)
		patch.Test("/metadata/generation", job.Generation)
		patch.Set("/status/startTime", nil)
		s = &step{patch: patch, subresources: []string{"status"}}

	// Completions can change only together with parallelism, so not from one shrunk size to any other.
	case next == restore, frameworks.StampOf(job).Shrunk():
		s = restoreStep(job)
		setSpecOf(&s.patch, job, frameworks.OwnSpec(job))

	default:
		s = batchStart(job, p)
	}
	return s
}

func batchStart(job *batchv1.Job, p *plan) *step {
	stamp, spec := frameworks.NewStartStamp(p.epoch, p.admission), frameworks.OwnSpec(job)
	podSet := &stamp.PodSets[0]
	podSet.Original = frameworks.Shrink(job, spec, podSet.Count)
	var err error
	if podSet.Injected, err = frameworks.Inject(&spec.Template, frameworks.Batch{Job: job}, p.epoch, p.admission, 0, p.updates); err != nil {
		return &step{action: starts, refusal: err}
	}
	s := startStep(job, stamp)
	setSpecOf(&s.patch, job, spec)
	s.patch.Set("/spec/suspend", false)
	return s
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
