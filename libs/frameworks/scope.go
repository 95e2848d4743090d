package frameworks

import (
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"

	"usher.dev/usher/libs/config"
)

// OffLimits names the namespaces that the webhooks never see, and so cannot guard.
func OffLimits(settings *config.Config, namespace string) bool {
	return namespace == metav1.NamespaceSystem || namespace == settings.Namespace
}

// WhyNotQueued says why Usher leaves a job alone, supposing that it is not part of another, or nothing.
func WhyNotQueued(settings *config.Config, job Job, namespaceLabels labels.Set) string {
	switch {
	case OffLimits(settings, job.GetNamespace()):
		return "Usher manages no jobs in kube-system or in its own namespace"
	case StampOf(job).HasAdmission():
		return ""
	case job.GetLabels()[QueueLabel] == "" && !settings.ManageJobsWithoutQueueName:
		return "it has no label " + QueueLabel + ", and no LocalQueue named " + DefaultQueue + " takes it"
	}
	return whyNotSelected(settings, job, namespaceLabels)
}

// WantsDefaultQueue reports whether a new job goes to its namespace's DefaultQueue, if there is one.
func WantsDefaultQueue(settings *config.Config, job Job, namespaceLabels labels.Set) bool {
	return job.GetLabels()[QueueLabel] == "" && whyNotSelected(settings, job, namespaceLabels) == ""
}

func whyNotSelected(settings *config.Config, job Job, namespaceLabels labels.Set) string {
	switch custom, isCustom := job.(*Custom); {
	case !settings.ManagedJobsNamespaceSelector.Matches(namespaceLabels):
		return "its namespace does not match managedJobsNamespaceSelector"
	case isCustom && custom.Reading().Ignored:
		return "its framework's definition says to ignore it"
	case !isCustom && !settings.BatchJobs:
		return "Usher's configuration does not enable " + BatchJob
	}
	return ""
}
