package ingest

import (
	"cmp"
	"context"
	"slices"

	batchv1 "k8s.io/api/batch/v1"
	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	kueue "sigs.k8s.io/kueue/apis/kueue/v1beta2"

	"usher.dev/usher/libs/config"
	"usher.dev/usher/libs/frameworks"
	"usher.dev/usher/libs/kube"
	"usher.dev/usher/libs/state"
	logv1 "usher.dev/usher/proto/usher/log/v1"
)

// cluster is this process's view of Kubernetes. It outlives every term.
type cluster struct {
	client   *kube.Client
	jobRules jobRules
	watchers []kube.Watcher

	// kinds is the order of a sync: whatever a job's admission depends on comes first.
	kinds   []state.Kind
	sources map[state.Kind]source

	namespaces  *kube.Cache[*corev1.Namespace]
	localQueues *kube.Cache[*kueue.LocalQueue]
	workloads   *kube.Cache[*kueue.Workload]
	pods        *kube.Cache[*corev1.Pod]
}

// source is the cache of one kind.
type source interface {
	// uids lists the cached objects in the order in which they were last written.
	uids() []string
	// look returns the cached object and the fact about it. The fact is nil if the
	// object does not concern Usher, and both are if it is not cached.
	look(uid string) (metav1.Object, *logv1.Object)
	// exists asks the API server.
	exists(ctx context.Context, o *logv1.Object) (bool, error)
	onChange(ctx context.Context, f func(uid string, deleted bool)) error
}

func newCluster(client *kube.Client, settings config.Config) *cluster {
	c := &cluster{client: client, sources: map[state.Kind]source{}}
	c.namespaces = watch(c, state.KindNamespace, unscoped(client.CoreV1().Namespaces()), describeNamespace)
	watch(c, state.KindPodPriorityClass, unscoped(client.SchedulingV1().PriorityClasses()), describePodPriorityClass)
	watch(c, state.KindWorkloadPriorityClass, unscoped(client.WorkloadPriorityClasses()), describeWorkloadPriorityClass)
	watch(c, state.KindFlavor, unscoped(client.Flavors()), describeFlavor)
	watch(c, state.KindClusterQueue, unscoped(client.ClusterQueues()), describeClusterQueue)
	c.localQueues = watch(c, state.KindLocalQueue, client.LocalQueues, describeLocalQueue)
	c.workloads = watch(c, state.KindWorkload, client.Workloads, describeWorkload)
	watch(c, state.KindJob, client.BatchV1().Jobs, c.describeJob)

	c.pods = kube.NewCache(client.CoreV1().Pods(""), kube.CacheOptions[*corev1.Pod]{
		LabelSelector: frameworks.PodSetLabel,
		FieldSelector: unfinishedPods,
		Key:           func(pod *corev1.Pod) string { return pod.Namespace + "/" + jobOf(pod) },
		Trim: func(pod *corev1.Pod) {
			pod.Annotations, pod.Spec, pod.Status = nil, corev1.PodSpec{}, corev1.PodStatus{}
		},
	})
	c.watchers = append(c.watchers, c.pods)
	c.jobRules = jobRules{settings: settings, namespaceLabels: c.namespaceLabels, hasDefaultQueue: func(namespace string) bool {
		return c.localQueues.Get(namespace, frameworks.DefaultQueue) != nil
	}}
	return c
}

func (c *cluster) healthy() bool {
	return !slices.ContainsFunc(c.watchers, func(w kube.Watcher) bool { return !w.Healthy() })
}

// namespaceLabels falls back on the API server, since a script often creates a
// namespace and a Job in it in the same moment.
func (c *cluster) namespaceLabels(ctx context.Context, name string) (map[string]string, error) {
	if namespace := c.namespaces.Get("", name); namespace != nil {
		return namespace.Labels, nil
	}
	namespace, err := c.client.CoreV1().Namespaces().Get(ctx, name, metav1.GetOptions{})
	if err != nil {
		return nil, err
	}
	return namespace.Labels, nil
}

func (c *cluster) describeJob(job *batchv1.Job) *logv1.Object {
	var labels map[string]string
	if namespace := c.namespaces.Get("", job.Namespace); namespace != nil {
		labels = namespace.Labels
	} else if !c.jobRules.settings.ManagedJobsNamespaceSelector.Empty() && !frameworks.StampOf(job).HasAdmission() {
		return nil // the namespace's arrival brings us back
	}
	if !c.jobRules.manages(job, labels) {
		return nil
	}
	return &logv1.Object{Kind: &logv1.Object_Workload{Workload: frameworks.DescribeJob(job)}}
}

const unfinishedPods = "status.phase!=Succeeded,status.phase!=Failed"

// jobOf falls back on the Job controller's label, for a Job that Kueue started.
func jobOf(pod *corev1.Pod) string {
	return cmp.Or(pod.Labels[frameworks.PodOwnerLabel], pod.Labels[batchv1.ControllerUidLabel])
}

func (c *cluster) seesPods(job *logv1.Object) bool {
	return c.pods.Find(job.Namespace+"/"+job.Uid) != nil
}

// hasPods reports whether any pod of a deleted Job has yet to end. The cache may
// not have its newest pods, so the API server has the last word on "no".
func (c *cluster) hasPods(ctx context.Context, job *logv1.Object) (bool, error) {
	if c.seesPods(job) {
		return true, nil
	}
	pods, err := c.client.CoreV1().Pods(job.Namespace).List(ctx, metav1.ListOptions{
		LabelSelector: frameworks.PodSetLabel + "," + frameworks.PodOwnerLabel + "=" + job.Uid, FieldSelector: unfinishedPods,
	})
	return err == nil && len(pods.Items) > 0, err
}

type typedClient[T kube.Object, L runtime.Object] interface {
	kube.Watchable[L]
	Get(context.Context, string, metav1.GetOptions) (T, error)
}

type typedSource[T kube.Object] struct {
	cache    *kube.Cache[T]
	get      func(ctx context.Context, namespace, name string) (T, error)
	describe func(T) *logv1.Object
}

func unscoped[C any](client C) func(string) C { return func(string) C { return client } }

func watch[T kube.Object, L runtime.Object, C typedClient[T, L]](c *cluster, kind state.Kind, in func(namespace string) C, describe func(T) *logv1.Object) *kube.Cache[T] {
	cache := kube.NewCache(kube.Watchable[L](in("")), kube.CacheOptions[T]{})
	get := func(ctx context.Context, namespace, name string) (T, error) {
		return in(namespace).Get(ctx, name, metav1.GetOptions{})
	}
	c.kinds, c.watchers = append(c.kinds, kind), append(c.watchers, cache)
	c.sources[kind] = typedSource[T]{cache, get, describe}
	return cache
}

func (s typedSource[T]) uids() []string {
	objects := s.cache.List()
	slices.SortFunc(objects, func(a, b T) int { return state.CompareVersions(a.GetResourceVersion(), b.GetResourceVersion()) })
	uids := make([]string, len(objects))
	for i, o := range objects {
		uids[i] = string(o.GetUID())
	}
	return uids
}

func (s typedSource[T]) look(uid string) (metav1.Object, *logv1.Object) {
	object := s.cache.Find(uid)
	if object == *new(T) {
		return nil, nil
	}
	fact := s.describe(object)
	if fact != nil {
		fact.Uid, fact.Namespace, fact.Name, fact.Version = uid, object.GetNamespace(), object.GetName(), object.GetResourceVersion()
	}
	return object, fact
}

func (s typedSource[T]) exists(ctx context.Context, o *logv1.Object) (bool, error) {
	object, err := s.get(ctx, o.Namespace, o.Name)
	if apierrors.IsNotFound(err) {
		return false, nil
	}
	return err == nil && string(object.GetUID()) == o.Uid, err
}

func (s typedSource[T]) onChange(ctx context.Context, f func(uid string, deleted bool)) error {
	return s.cache.OnChange(ctx, func(object T, deleted bool) { f(string(object.GetUID()), deleted) })
}
