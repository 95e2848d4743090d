package handback

import (
	"context"
	"fmt"

	batchv1 "k8s.io/api/batch/v1"
	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/client-go/discovery/cached/memory"
	"k8s.io/client-go/dynamic"
	"k8s.io/client-go/restmapper"
	"k8s.io/client-go/tools/pager"
	kueue "sigs.k8s.io/kueue/apis/kueue/v1beta2"

	"usher.dev/usher/libs/frameworks"
	"usher.dev/usher/libs/kinds"
	"usher.dev/usher/libs/kube"
	"usher.dev/usher/libs/podgroup"
)

// Workloads lists them all, with their managed fields.
func Workloads(ctx context.Context, client *kube.Client) (workloads []*kueue.Workload, err error) {
	err = each(ctx, "Workloads", client.Workloads("").List, func(w *kueue.Workload) { workloads = append(workloads, w) })
	return workloads, err
}

// Pods lists the managed ones.
func Pods(ctx context.Context, client *kube.Client) (pods []*corev1.Pod, err error) {
	list := func(ctx context.Context, page metav1.ListOptions) (*corev1.PodList, error) {
		page.LabelSelector = podgroup.Selector
		return client.CoreV1().Pods("").List(ctx, page)
	}
	err = each(ctx, "Pods", list, func(pod *corev1.Pod) { pods = append(pods, pod) })
	return pods, err
}

// Jobs lists the batch/v1 Jobs, and the jobs of those kinds that the cluster serves.
func Jobs(ctx context.Context, client *kube.Client, custom dynamic.Interface, definitions []*kinds.Definition) (jobs []frameworks.Job, err error) {
	if err := each(ctx, "Jobs", client.BatchV1().Jobs("").List, func(job *batchv1.Job) { jobs = append(jobs, frameworks.Batch{Job: job}) }); err != nil {
		return nil, err
	}
	mapper := restmapper.NewDeferredDiscoveryRESTMapper(memory.NewMemCacheClient(client.Discovery()))
	noRuntimes := func(_, _, _ string) *unstructured.Unstructured { return nil } // a job's pods are not looked at
	for _, definition := range definitions {
		mapping, err := mapper.RESTMapping(schema.GroupKind{Group: definition.Group, Kind: definition.Kind})
		if meta.IsNoMatchError(err) {
			continue
		} else if err != nil {
			return nil, fmt.Errorf("look for %s: %w", definition.Name(), err)
		}
		if err := each(ctx, definition.Plural, custom.Resource(mapping.Resource).List, func(object *unstructured.Unstructured) {
			jobs = append(jobs, frameworks.NewCustom(object, definition, noRuntimes))
		}); err != nil && !apierrors.IsNotFound(err) {
			return nil, err
		}
	}
	return jobs, nil
}

func each[L, T runtime.Object](ctx context.Context, what string, list func(context.Context, metav1.ListOptions) (L, error), f func(T)) error {
	pages := pager.New(func(ctx context.Context, o metav1.ListOptions) (runtime.Object, error) { return list(ctx, o) })
	if err := pages.EachListItem(ctx, metav1.ListOptions{}, func(o runtime.Object) error { f(o.(T)); return nil }); err != nil {
		return fmt.Errorf("list %s: %w", what, err)
	}
	return nil
}
