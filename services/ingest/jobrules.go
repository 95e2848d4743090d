package ingest

import (
	"context"
	"fmt"
	"strconv"

	batchv1 "k8s.io/api/batch/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/util/validation"
	"k8s.io/apimachinery/pkg/util/validation/field"

	"usher.dev/usher/libs/config"
	"usher.dev/usher/libs/frameworks"
	"usher.dev/usher/libs/state"
)

// jobRules says which Jobs Usher manages, and is the webhook that keeps their
// owners from getting round quota. Usher's own writes never reach it.
type jobRules struct {
	settings        config.Config
	namespaceLabels func(ctx context.Context, namespace string) (map[string]string, error)
	hasDefaultQueue func(namespace string) bool
}

var (
	labelsPath      = field.NewPath("metadata", "labels")
	annotationsPath = field.NewPath("metadata", "annotations")
)

// manages pays no heed to a Job's owner: anyone can name one.
func (r jobRules) manages(job *batchv1.Job, namespaceLabels labels.Set) bool {
	if r.offLimits(job.Namespace) {
		return false
	}
	// One that was started stays managed until its quota is back, whatever else changes.
	return frameworks.StampOf(job).HasAdmission() ||
		r.selects(namespaceLabels) && (job.Labels[frameworks.QueueLabel] != "" || r.settings.ManageJobsWithoutQueueName)
}

// offLimits names the namespaces that the webhooks never see, and so cannot guard.
func (r jobRules) offLimits(namespace string) bool {
	return namespace == metav1.NamespaceSystem || namespace == r.settings.Namespace
}

func (r jobRules) selects(namespaceLabels labels.Set) bool {
	return r.settings.BatchJobs && r.settings.ManagedJobsNamespaceSelector.Matches(namespaceLabels)
}

// review implements webhook.JobReviewer.
func (r jobRules) review(ctx context.Context, old, job *batchv1.Job) (warnings []string, err error) {
	if r.offLimits(job.Namespace) {
		return nil, nil
	}
	var namespaceLabels labels.Set
	if !r.settings.ManagedJobsNamespaceSelector.Empty() {
		if namespaceLabels, err = r.namespaceLabels(ctx, job.Namespace); err != nil {
			return nil, fmt.Errorf("read the labels of namespace %s: %w", job.Namespace, err)
		}
	}
	// Unmanaged Jobs too, or a stamp could be planted first and the label added later.
	warnings = guardStamp(old, job)
	hasDefault := r.selects(namespaceLabels) && r.hasDefaultQueue(job.Namespace)

	if old == nil {
		if hasDefault && job.Labels[frameworks.QueueLabel] == "" {
			metav1.SetMetaDataLabel(&job.ObjectMeta, frameworks.QueueLabel, frameworks.DefaultQueue)
		}
		if !r.manages(job, namespaceLabels) {
			return warnings, nil
		}
		job.Spec.Suspend = new(true)
		return append(warnings, unsupported(job)...), valueFaults(&batchv1.Job{}, job).ToAggregate()
	}

	managed := r.manages(job, namespaceLabels)
	if !managed && !r.manages(old, namespaceLabels) {
		return warnings, nil
	}
	if faults := append(valueFaults(old, job), changeFaults(old, job, hasDefault)...); len(faults) > 0 {
		return warnings, faults.ToAggregate()
	}
	switch {
	case !managed || frameworks.Suspended(job):
	case frameworks.Suspended(old):
		job.Spec.Suspend = new(true)
		warnings = append(warnings, "spec.suspend: the Job stays suspended; Usher starts it when it is admitted")
	case frameworks.PodCount(&job.Spec) > frameworks.PodCount(&old.Spec):
		job.Spec.Suspend = new(true)
		warnings = append(warnings, "spec.parallelism: the Job has outgrown its admission, so it is suspended and queued again")
	}
	return warnings, nil
}

// guardStamp undoes any change to the stamp, and does not refuse it: a copy of a
// Job, or a manifest that replaces one, differs there through no fault of its author.
func guardStamp(old, job *batchv1.Job) (warnings []string) {
	var want string
	var stamped bool
	if old != nil {
		want, stamped = old.Annotations[frameworks.StampAnnotation]
	} else {
		frameworks.StampOf(job).Restore(&job.Spec)
	}
	got, found := job.Annotations[frameworks.StampAnnotation]
	if found && (!stamped || got != want) {
		warnings = []string{annotationsPath.Key(frameworks.StampAnnotation).String() + ": only Usher writes this; the value given was ignored"}
	}
	if stamped {
		metav1.SetMetaDataAnnotation(&job.ObjectMeta, frameworks.StampAnnotation, want)
	} else {
		delete(job.Annotations, frameworks.StampAnnotation)
	}
	return warnings
}

// valueFaults checks only values that are new, so that a Job from before the
// webhook can still be updated and deleted.
func valueFaults(old, job *batchv1.Job) (faults field.ErrorList) {
	if queue := job.Labels[frameworks.QueueLabel]; queue != "" && queue != old.Labels[frameworks.QueueLabel] {
		for _, problem := range validation.IsDNS1123Subdomain(queue) {
			faults = append(faults, field.Invalid(labelsPath.Key(frameworks.QueueLabel), queue, problem))
		}
	}
	if limit, found := job.Labels[frameworks.MaxExecTimeLabel]; found && limit != old.Labels[frameworks.MaxExecTimeLabel] {
		if seconds, err := strconv.ParseInt(limit, 10, 32); err != nil || seconds <= 0 {
			faults = append(faults, field.Invalid(labelsPath.Key(frameworks.MaxExecTimeLabel), limit, "must be a positive whole number of seconds"))
		}
	}
	return append(faults, sizeFaults(old, job)...)
}

func changeFaults(old, job *batchv1.Job, hasDefaultQueue bool) (faults field.ErrorList) {
	forbid := func(label, why string) { faults = append(faults, field.Forbidden(labelsPath.Key(label), why)) }
	changed := func(label string) bool { return old.Labels[label] != job.Labels[label] }
	removed := func(label string) bool { return changed(label) && job.Labels[label] == "" }
	running := !frameworks.Suspended(job)

	switch queue := frameworks.QueueLabel; {
	case changed(queue) && running:
		forbid(queue, "can change only while the Job is suspended")
	case removed(queue) && hasDefaultQueue:
		forbid(queue, "cannot be removed in a namespace that has a LocalQueue named default")
	case removed(queue) && frameworks.StampOf(old).HasAdmission():
		forbid(queue, "cannot be removed until the Job has stopped and given back its quota")
	}
	if changed(frameworks.MaxExecTimeLabel) && running {
		forbid(frameworks.MaxExecTimeLabel, "can change only while the Job is suspended")
	}
	switch class := frameworks.PriorityClassLabel; {
	case removed(class):
		forbid(class, "cannot be removed")
	case changed(class) && old.Labels[class] == "" && running:
		forbid(class, "cannot be added to a running Job")
	}
	return append(faults, resizeFaults(old, job)...)
}

// unsupported warns the submitter of what the Job asks for and will not get.
func unsupported(job *batchv1.Job) (warnings []string) {
	fact := frameworks.DescribeJob(job)
	if fact.Blocked.GetReason() == state.ReasonInadmissible {
		warnings = append(warnings, "This Job cannot be admitted. "+fact.Blocked.Message)
	}
	if fact.WantsTopology {
		warnings = append(warnings, "Usher does not place pods by topology yet; this Job waits unless Usher runs with --topology-on-quota-alone")
	}
	return warnings
}
