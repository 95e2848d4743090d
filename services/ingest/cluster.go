package ingest

import (
	"context"
	"slices"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	kueue "sigs.k8s.io/kueue/apis/kueue/v1beta2"

	"usher.dev/usher/libs/config"
	"usher.dev/usher/libs/frameworks"
	"usher.dev/usher/libs/kube"
	"usher.dev/usher/libs/state"
	logv1 "usher.dev/usher/proto/usher/log/v1"
)

// Cluster is this process's view of Kubernetes. It outlives every term.
type Cluster struct {
	Views
	client   *kube.Client
	jobRules jobRules
	limits   *mergedLimits
	kueue    *kueueWatch // may be nil

	// kinds is the order of a sync: whatever a job's admission depends on comes first.
	kinds   []state.Kind
	sources map[state.Kind]source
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

// NewCluster returns the cluster as views show it. The client confirms what they lack.
func NewCluster(client *kube.Client, views Views, settings config.Config) *Cluster {
	c := &Cluster{Views: views, client: client, sources: map[state.Kind]source{}}
	c.limits = &mergedLimits{ranges: views.LimitRanges, byNamespace: map[string]*frameworks.Limits{}}
	addSource(c, state.KindNamespace, c.Namespaces, unscoped(client.CoreV1().Namespaces()), describeNamespace)
	addSource(c, state.KindPodPriorityClass, c.PodPriorityClasses, unscoped(client.SchedulingV1().PriorityClasses()), describePodPriorityClass)
	addSource(c, state.KindWorkloadPriorityClass, c.WorkloadPriorityClasses, unscoped(client.WorkloadPriorityClasses()), describeWorkloadPriorityClass)
	addSource(c, state.KindFlavor, c.Flavors, unscoped(client.Flavors()), describeFlavor)
	addSource(c, state.KindAdmissionCheck, c.AdmissionChecks, unscoped(client.AdmissionChecks()), describeAdmissionCheck)
	addSource(c, state.KindCohort, c.Cohorts, unscoped(client.Cohorts()), describeCohort)
	addSource(c, state.KindClusterQueue, c.ClusterQueues, unscoped(client.ClusterQueues()), describeClusterQueue)
	addSource(c, state.KindLocalQueue, c.LocalQueues, client.LocalQueues, c.describeLocalQueue)
	addSource(c, state.KindWorkload, c.Workloads, client.Workloads, c.describeWorkload)
	c.kinds, c.sources[state.KindJob] = append(c.kinds, state.KindJob), jobSource{c}
	if c.ArmadaQueues != nil {
		c.kinds, c.sources[state.KindArmadaQueue] = append(c.kinds, state.KindArmadaQueue), armadaSource{c.ArmadaQueues}
	}

	c.jobRules = jobRules{settings: settings, jobs: c.Jobs, tariff: c.tariff, namespaceLabels: c.namespaceLabels, podOwner: c.liveOwner, hasDefaultQueue: func(namespace string) bool {
		return c.LocalQueues.Get(namespace, frameworks.DefaultQueue) != nil
	}}
	return c
}

// namespaceLabels falls back on the API server, since a script often creates a
// namespace and a Job in it in the same moment.
func (c *Cluster) namespaceLabels(ctx context.Context, name string) (map[string]string, error) {
	if namespace := c.Namespaces.Get("", name); namespace != nil {
		return namespace.Labels, nil
	}
	namespace, err := c.client.CoreV1().Namespaces().Get(ctx, name, metav1.GetOptions{})
	if err != nil {
		return nil, err
	}
	return namespace.Labels, nil
}

func (c *Cluster) describeWorkload(w *kueue.Workload) *logv1.Object {
	projected, mirrorsJob := c.Jobs.ProjectionOf(w)
	if !mirrorsJob {
		fact := frameworks.DescribeWorkload(w)
		c.tariff(w.Namespace).Charge(fact, frameworks.WorkloadPodSpecs(w)...)
		return &logv1.Object{Kind: &logv1.Object_Workload{Workload: fact}}
	}
	if edit := frameworks.DescribeEdit(w, projected); edit != nil {
		return &logv1.Object{Kind: &logv1.Object_WorkloadEdit{WorkloadEdit: edit}}
	}
	return nil
}

type getter[T kube.Object] interface {
	Get(context.Context, string, metav1.GetOptions) (T, error)
}

type typedSource[T kube.Object] struct {
	cache    kube.View[T]
	get      func(ctx context.Context, namespace, name string) (T, error)
	describe func(T) *logv1.Object
}

func unscoped[C any](client C) func(string) C { return func(string) C { return client } }

func addSource[T kube.Object, C getter[T]](c *Cluster, kind state.Kind, cache kube.View[T], in func(namespace string) C, describe func(T) *logv1.Object) {
	get := func(ctx context.Context, namespace, name string) (T, error) {
		return in(namespace).Get(ctx, name, metav1.GetOptions{})
	}
	c.kinds, c.sources[kind] = append(c.kinds, kind), typedSource[T]{cache, get, describe}
}

func (s typedSource[T]) uids() []string { return uidsByVersion(s.cache.List()) }

func uidsByVersion[T metav1.Object](objects []T) []string {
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
	return object, identified(s.describe(object), object)
}

// identified says which object a fact, which may be nil, is about.
func identified(fact *logv1.Object, object metav1.Object) *logv1.Object {
	if fact != nil {
		fact.Uid, fact.Namespace, fact.Name, fact.Version = string(object.GetUID()), object.GetNamespace(), object.GetName(), object.GetResourceVersion()
	}
	return fact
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
