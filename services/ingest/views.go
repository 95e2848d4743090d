package ingest

import (
	"cmp"
	"maps"

	appsv1 "k8s.io/api/apps/v1"
	batchv1 "k8s.io/api/batch/v1"
	corev1 "k8s.io/api/core/v1"
	nodev1 "k8s.io/api/node/v1"
	schedulingv1 "k8s.io/api/scheduling/v1"
	kueue "sigs.k8s.io/kueue/apis/kueue/v1beta2"

	"usher.dev/usher/libs/catalog"
	"usher.dev/usher/libs/config"
	"usher.dev/usher/libs/frameworks"
	"usher.dev/usher/libs/kube"
	"usher.dev/usher/libs/podgroup"
)

// Views are the caches that ingest reads.
type Views struct {
	Namespaces              kube.View[*corev1.Namespace]
	PodPriorityClasses      kube.View[*schedulingv1.PriorityClass]
	WorkloadPriorityClasses kube.View[*kueue.WorkloadPriorityClass]
	Flavors                 kube.View[*kueue.ResourceFlavor]
	AdmissionChecks         kube.View[*kueue.AdmissionCheck]
	Cohorts                 kube.View[*kueue.Cohort]
	ClusterQueues           kube.View[*kueue.ClusterQueue]
	LocalQueues             kube.View[*kueue.LocalQueue]
	Workloads               kube.View[*kueue.Workload]
	Jobs                    *catalog.Catalog
	RuntimeClasses          kube.View[*nodev1.RuntimeClass]
	// LimitRanges finds them by LimitRangeKey.
	LimitRanges kube.View[*corev1.LimitRange]
	// Pods has the unfinished pods of started jobs, and finds them by PodKey.
	Pods kube.View[*corev1.Pod]
	// Each of these may be nil.
	StatefulSets     kube.View[*appsv1.StatefulSet]
	LeaderWorkerSets *catalog.Follower
	ArmadaQueues     *catalog.Follower
	// Check says why the caches may be out of date, or returns nil.
	Check func() error
}

func watchViews(w *kube.Watches) Views {
	client := w.Client
	return Views{
		Namespaces:              kube.Watch[*corev1.Namespace](w, client.CoreV1().Namespaces()),
		PodPriorityClasses:      kube.Watch[*schedulingv1.PriorityClass](w, client.SchedulingV1().PriorityClasses()),
		WorkloadPriorityClasses: kube.Watch[*kueue.WorkloadPriorityClass](w, client.WorkloadPriorityClasses()),
		Flavors:                 kube.Watch[*kueue.ResourceFlavor](w, client.Flavors()),
		AdmissionChecks:         kube.Watch[*kueue.AdmissionCheck](w, client.AdmissionChecks()),
		Cohorts:                 kube.Watch[*kueue.Cohort](w, client.Cohorts()),
		ClusterQueues:           kube.Watch[*kueue.ClusterQueue](w, client.ClusterQueues()),
		LocalQueues:             kube.Watch[*kueue.LocalQueue](w, client.LocalQueues("")),
		Workloads:               kube.WatchWorkloads(w),
		Jobs:                    catalog.New(client, kube.Watch[*batchv1.Job](w, client.BatchV1().Jobs(""))),
		RuntimeClasses:          kube.Watch[*nodev1.RuntimeClass](w, client.NodeV1().RuntimeClasses()),
		LimitRanges:             kube.WatchSome(w, client.CoreV1().LimitRanges(""), kube.CacheOptions[*corev1.LimitRange]{Key: LimitRangeKey}),
		Pods: kube.WatchSome(w, client.CoreV1().Pods(""), kube.CacheOptions[*corev1.Pod]{
			LabelSelector: frameworks.PodSetLabel,
			FieldSelector: unfinishedPods,
			Key:           PodKey,
			Trim: func(pod *corev1.Pod) {
				pod.Spec, pod.Status = corev1.PodSpec{}, corev1.PodStatus{}
				maps.DeleteFunc(pod.Annotations, func(key, _ string) bool {
					return key != frameworks.PodStampAnnotation && key != frameworks.WorkloadAnnotation
				})
			},
		}),
		Check: w.Check,
	}
}

// watchGated adds the managed pods, and the objects that make groups of them, as far as the settings call for it.
func (v *Views) watchGated(w *kube.Watches, c Config) (err error) {
	if len(c.Kueue.Gated) == 0 {
		return nil
	}
	if c.Kueue.Gates(config.StatefulSets) {
		v.StatefulSets = kube.WatchSome(w, w.Client.AppsV1().StatefulSets(""), kube.CacheOptions[*appsv1.StatefulSet]{LabelSelector: frameworks.QueueLabel})
	}
	followers := map[string]*catalog.Follower{}
	if name := config.LeaderWorkerSets; c.Kueue.Gates(name) {
		v.LeaderWorkerSets, err = catalog.Follow(c.Service.Name, c.Cluster, w.Client, catalog.Kind{Name: podgroup.Kinds[name].Kind, Resource: podgroup.Resource(name)})
		followers[name] = v.LeaderWorkerSets
	}
	v.Jobs.EnableGated(catalog.WatchPods(w), c.Kueue.Gated, followers)
	return err
}

const unfinishedPods = "status.phase!=Succeeded,status.phase!=Failed"

// PodKey is the pod's namespace and its job's UID.
func PodKey(pod *corev1.Pod) string { return pod.Namespace + "/" + jobOf(pod) }

// jobOf falls back on the Job controller's label, for a Job that Kueue started.
func jobOf(pod *corev1.Pod) string {
	return cmp.Or(pod.Labels[frameworks.PodOwnerLabel], pod.Labels[batchv1.ControllerUidLabel])
}
