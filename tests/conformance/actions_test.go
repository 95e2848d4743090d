package conformance_test

import (
	"cmp"
	"context"
	"encoding/json"
	"fmt"
	"maps"
	"strings"

	batchv1 "k8s.io/api/batch/v1"
	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	kueue "sigs.k8s.io/kueue/apis/kueue/v1beta2"

	"usher.dev/usher/libs/kube"
)

// These are spelt out, and not taken from Usher's code, because they are part of what is tested.
const (
	queueLabel    = "kueue.x-k8s.io/queue-name"
	priorityLabel = "kueue.x-k8s.io/priority-class"
)

// flavorLabel and a flavor's name make the node label by which a started Job shows that flavor.
const flavorLabel = "flavor.example.com/"

// tenant acts on the cluster for one scenario.
type tenant struct {
	client    *kube.Client
	namespace string
}

// prefix is what "~" stands for.
func (t tenant) prefix() string { return t.namespace + "-" }

func (t tenant) setUp(ctx context.Context, o objects) error {
	namespace := &corev1.Namespace{ObjectMeta: named(t.namespace)}
	if _, err := t.client.CoreV1().Namespaces().Create(ctx, namespace, metav1.CreateOptions{}); err != nil {
		return err
	}
	return t.create(ctx, o)
}

func (t tenant) act(ctx context.Context, s step) error {
	switch {
	case s.Submit != nil:
		return t.submit(ctx, *s.Submit)
	case s.Finish != "":
		return t.finish(ctx, s.Finish)
	case s.Delete != "":
		return t.client.BatchV1().Jobs(t.namespace).Delete(ctx, s.Delete, metav1.DeleteOptions{PropagationPolicy: new(metav1.DeletePropagationBackground)})
	case s.PatchJob != nil:
		return t.patchJobs(ctx, s.PatchJob)
	case s.Create != nil:
		return t.create(ctx, *s.Create)
	case s.Patch != nil:
		return cmp.Or(
			patchSpecs(ctx, t.client.Flavors(), s.Patch.Flavors),
			patchSpecs(ctx, t.client.ClusterQueues(), s.Patch.ClusterQueues),
			patchSpecs(ctx, t.client.LocalQueues(t.namespace), s.Patch.LocalQueues))
	}
	return nil
}

func (t tenant) create(ctx context.Context, o objects) error {
	for name, spec := range o.Flavors {
		labels := map[string]string{flavorLabel + strings.TrimPrefix(name, t.prefix()): "true"}
		maps.Copy(labels, spec.NodeLabels)
		spec.NodeLabels = labels
		if _, err := t.client.Flavors().Create(ctx, &kueue.ResourceFlavor{ObjectMeta: named(name), Spec: spec}, metav1.CreateOptions{}); err != nil {
			return err
		}
	}
	for name, spec := range o.Cohorts {
		if _, err := t.client.Cohorts().Create(ctx, &kueue.Cohort{ObjectMeta: named(name), Spec: spec}, metav1.CreateOptions{}); err != nil {
			return err
		}
	}
	for name, spec := range o.ClusterQueues {
		if _, err := t.client.ClusterQueues().Create(ctx, &kueue.ClusterQueue{ObjectMeta: named(name), Spec: spec}, metav1.CreateOptions{}); err != nil {
			return err
		}
	}
	for name, spec := range o.LocalQueues {
		if _, err := t.client.LocalQueues(t.namespace).Create(ctx, &kueue.LocalQueue{ObjectMeta: named(name), Spec: spec}, metav1.CreateOptions{}); err != nil {
			return err
		}
	}
	return nil
}

// submit creates the Job as a user would: not suspended, which is left to the webhook.
func (t tenant) submit(ctx context.Context, s submission) error {
	pods := cmp.Or(s.Pods, new(int32(1)))
	pod := s.PodSpec
	pod.RestartPolicy = cmp.Or(pod.RestartPolicy, corev1.RestartPolicyNever)
	if pod.Containers == nil {
		pod.Containers = []corev1.Container{{Name: "main", Image: "worker", Resources: corev1.ResourceRequirements{Requests: s.Requests, Limits: s.Requests}}}
	}
	job := &batchv1.Job{
		ObjectMeta: metav1.ObjectMeta{Name: s.Name, Labels: s.Labels, Annotations: s.Annotations},
		Spec:       batchv1.JobSpec{Parallelism: pods, Completions: pods, Template: corev1.PodTemplateSpec{Spec: pod}},
	}
	if s.Queue != "" {
		metav1.SetMetaDataLabel(&job.ObjectMeta, queueLabel, s.Queue)
	}
	if s.Priority != nil {
		class := &kueue.WorkloadPriorityClass{ObjectMeta: named(fmt.Sprint(t.prefix(), "p", *s.Priority)), Value: *s.Priority}
		if _, err := t.client.WorkloadPriorityClasses().Create(ctx, class, metav1.CreateOptions{}); err != nil && !apierrors.IsAlreadyExists(err) {
			return err
		}
		metav1.SetMetaDataLabel(&job.ObjectMeta, priorityLabel, class.Name)
	}
	_, err := t.client.BatchV1().Jobs(t.namespace).Create(ctx, job, metav1.CreateOptions{})
	return err
}

// finish writes the status that the Job controller would.
func (t tenant) finish(ctx context.Context, name string) error {
	job, err := t.client.BatchV1().Jobs(t.namespace).Get(ctx, name, metav1.GetOptions{})
	if err != nil {
		return err
	}
	now := metav1.Now()
	status, err := json.Marshal(batchv1.JobStatus{
		StartTime: &now, CompletionTime: &now, Succeeded: *job.Spec.Completions,
		Conditions: []batchv1.JobCondition{
			{Type: batchv1.JobSuccessCriteriaMet, Status: corev1.ConditionTrue, LastTransitionTime: now},
			{Type: batchv1.JobComplete, Status: corev1.ConditionTrue, LastTransitionTime: now},
		},
	})
	if err != nil {
		return err
	}
	return t.patchJobs(ctx, map[string]jobPatch{name: {Status: status}})
}

func (t tenant) patchJobs(ctx context.Context, patches map[string]jobPatch) error {
	for name, patch := range patches {
		data, err := json.Marshal(patch)
		if err != nil {
			return err
		}
		var subresources []string
		if patch.Status != nil {
			subresources = []string{"status"}
		}
		if _, err := t.client.BatchV1().Jobs(t.namespace).Patch(ctx, name, types.MergePatchType, data, metav1.PatchOptions{}, subresources...); err != nil {
			return err
		}
	}
	return nil
}

type patcher[T any] interface {
	Patch(context.Context, string, types.PatchType, []byte, metav1.PatchOptions, ...string) (T, error)
}

func patchSpecs[T, Spec any](ctx context.Context, client patcher[T], patches map[string]mergePatch[Spec]) error {
	for name, spec := range patches {
		if _, err := client.Patch(ctx, name, types.MergePatchType, fmt.Appendf(nil, `{"spec": %s}`, []byte(spec)), metav1.PatchOptions{}); err != nil {
			return err
		}
	}
	return nil
}

func named(name string) metav1.ObjectMeta { return metav1.ObjectMeta{Name: name} }
