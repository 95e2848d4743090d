package frameworks

import (
	"crypto/sha1"
	"encoding/hex"
	"strings"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/validation"

	"usher.dev/usher/libs/config"
	logv1 "usher.dev/usher/proto/usher/log/v1"
)

// Runnable is what a Workload object can stand for: a Job, or a group of pods.
type Runnable interface {
	metav1.Object
	GroupVersionKind() schema.GroupVersionKind
	// Describe returns the fact about it. Starting and stopping it leave its demand as it was.
	Describe() *logv1.Workload
	// Templates returns the pods of each pod set as its owner wrote them. They may share memory with it.
	Templates() []corev1.PodTemplateSpec
}

// Job is a job of any framework that can be suspended: a Batch or a *Custom.
type Job interface {
	Runnable
	// Suspended reports whether it may not create pods.
	Suspended() bool

	// Suspend changes it in place, so it is not for a cached job. Nor is Restore.
	Suspend()
	// Restore undoes what the start in its stamp did to its pods.
	Restore()
}

// NameOf returns the name of a kind's framework.
func NameOf(kind schema.GroupKind) string { return config.IntegrationOf(kind) }

// OwnerOf returns the object's controller, or nil, and the framework that one would belong to.
func OwnerOf(object metav1.Object) (owner *metav1.OwnerReference, framework string) {
	if owner = metav1.GetControllerOfNoCopy(object); owner == nil {
		return nil, ""
	}
	return owner, NameOf(kindOf(owner))
}

func kindOf(owner *metav1.OwnerReference) schema.GroupKind {
	return schema.FromAPIVersionAndKind(owner.APIVersion, owner.Kind).GroupKind()
}

// WorkloadName returns the name that Kueue gives the job's Workload.
func WorkloadName(job Job) string {
	return WorkloadNameOf(job.GroupVersionKind().GroupKind(), job.GetName(), job.GetUID())
}

// WorkloadNameOf is WorkloadName for an object of any kind.
func WorkloadNameOf(kind schema.GroupKind, name string, uid types.UID) string {
	hash := sha1.Sum([]byte(strings.Join([]string{kind.Kind, kind.Group, name, string(uid)}, "\n")))
	name, suffix := strings.ToLower(kind.Kind)+"-"+name, "-"+hex.EncodeToString(hash[:])[:5]
	if room := validation.DNS1123SubdomainMaxLength - len(suffix); len(name) > room {
		name = strings.TrimRight(name[:room], ".")
	}
	return name + suffix
}

// PodSpecs returns the spec of each of the job's pod sets.
func PodSpecs(job Job) []*corev1.PodSpec {
	templates := job.Templates()
	specs := make([]*corev1.PodSpec, len(templates))
	for i := range templates {
		specs[i] = &templates[i].Spec
	}
	return specs
}

// newFact returns what is read alike from a job of any kind, before its pod sets.
func newFact(job Job, stamp Stamp, podPriorityClass string) *logv1.Workload {
	fact := DescribeLabels(job.GetLabels(), podPriorityClass)
	fact.Framework, fact.WorkloadName = NameOf(job.GroupVersionKind().GroupKind()), WorkloadName(job)
	fact.CreatedUnix, fact.StampEpoch, fact.Running = job.GetCreationTimestamp().Unix(), stamp.Epoch, !job.Suspended()
	return fact
}

// DescribeLabels begins a fact with the queue, priority and time limit that labels ask for.
func DescribeLabels(labels map[string]string, podPriorityClass string) *logv1.Workload {
	fact := &logv1.Workload{Demand: &logv1.Demand{Queue: labels[QueueLabel]}, MaxExecutionSeconds: positive(labels[MaxExecTimeLabel])}
	if class := labels[PriorityClassLabel]; class != "" {
		fact.Priority = &logv1.Workload_WorkloadPriorityClass{WorkloadPriorityClass: class}
	} else if podPriorityClass != "" {
		fact.Priority = &logv1.Workload_PodPriorityClass{PodPriorityClass: Shorten(podPriorityClass)}
	}
	return fact
}

// ReadMetadata blocks a job whose labels or annotations call for that.
func ReadMetadata(fact *logv1.Workload, job metav1.Object) {
	annotations := job.GetAnnotations()
	if job.GetLabels()[PrebuiltWorkloadLabel] != "" || annotations[PrebuiltWorkloadLabel] != "" {
		Block(fact, "%s: remove %s", Prebuilt, PrebuiltWorkloadLabel)
	}
	readAnnotations(fact, annotations)
}
