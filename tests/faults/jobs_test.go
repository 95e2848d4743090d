package faults

import (
	"encoding/json"
	"strconv"
	"time"

	batchv1 "k8s.io/api/batch/v1"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/utils/ptr"

	"usher.dev/usher/tools/controlplane"
)

// These are spelt out, and not imported, so that the checker shares no code with what it checks.
const (
	queueLabel      = "kueue.x-k8s.io/queue-name"
	jobUIDLabel     = "kueue.x-k8s.io/job-uid"
	stampAnnotation = "usher.dev/stamp"
)

// What the load tells the checker, which it does through the objects alone.
const (
	// askedAnnotation counts the stops and restarts that a Job's owner has asked for.
	askedAnnotation = "example.com/asked"
	// parallelismAnnotation repeats a Job's on its pods, which can outlast it.
	parallelismAnnotation = "example.com/parallelism"
)

const forever time.Duration = 0

// manifest is a Job as a user writes it: labelled, and not suspended.
func manifest(team, name string, pods int32, millicores int64, runFor time.Duration) *batchv1.Job {
	annotations := map[string]string{parallelismAnnotation: strconv.Itoa(int(pods))}
	if runFor != forever {
		annotations[controlplane.RunFor] = runFor.String()
	}
	return &batchv1.Job{
		ObjectMeta: metav1.ObjectMeta{Namespace: team, Name: name, Labels: map[string]string{queueLabel: localQueue}},
		Spec: batchv1.JobSpec{Parallelism: &pods, Completions: &pods, Template: corev1.PodTemplateSpec{
			ObjectMeta: metav1.ObjectMeta{Annotations: annotations},
			Spec: corev1.PodSpec{RestartPolicy: corev1.RestartPolicyNever, Containers: []corev1.Container{{
				Name: "main", Image: "worker",
				Resources: corev1.ResourceRequirements{Requests: corev1.ResourceList{"cpu": *resource.NewMilliQuantity(millicores, "")}},
			}}},
		}},
	}
}

func millicores(pod *corev1.PodSpec) int64 {
	return pod.Containers[0].Resources.Requests.Cpu().MilliValue()
}

func suspended(job *batchv1.Job) bool { return ptr.Deref(job.Spec.Suspend, false) }
func started(job *batchv1.Job) bool   { return !suspended(job) }
func complete(job *batchv1.Job) bool  { return job.Status.CompletionTime != nil }
func endless(job *batchv1.Job) bool   { return job.Spec.Template.Annotations[controlplane.RunFor] == "" }

// ready says that all the Job's pods run.
func ready(job *batchv1.Job) bool {
	return started(job) && ptr.Deref(job.Status.Ready, 0) == *job.Spec.Parallelism
}

// stopWanted relies on an owner's asking for a stop and a restart by turns.
func stopWanted(job *batchv1.Job) bool { return count(job, askedAnnotation)%2 == 1 }

// demand is what the Job may have its pods use now, in millicores.
func demand(job *batchv1.Job) int64 {
	if suspended(job) {
		return 0
	}
	return int64(*job.Spec.Completions-job.Status.Succeeded) * millicores(&job.Spec.Template.Spec)
}

// count reads an annotation that holds a number. One that is missing is 0.
func count(object metav1.Object, annotation string) int {
	n, _ := strconv.Atoi(object.GetAnnotations()[annotation])
	return n
}

type stamp struct {
	Epoch        int    `json:"epoch"`
	Stopped      string `json:"stopped"`
	ClusterQueue string `json:"clusterQueue"`
}

// stampOf returns the zero stamp, which permits nothing, for one that is missing or unreadable.
func stampOf(job *batchv1.Job) (s stamp) {
	if json.Unmarshal([]byte(job.Annotations[stampAnnotation]), &s) != nil {
		return stamp{}
	}
	return s
}

func describe(job *batchv1.Job) string {
	return "Job " + job.Namespace + "/" + job.Name + " (" + string(job.UID) + ", stamp " + job.Annotations[stampAnnotation] + ")"
}
