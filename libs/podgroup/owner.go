package podgroup

import (
	"cmp"
	"fmt"
	"strconv"
	"strings"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/utils/ptr"

	"usher.dev/usher/libs/config"
	"usher.dev/usher/libs/frameworks"
	"usher.dev/usher/libs/kinds"
	logv1 "usher.dev/usher/proto/usher/log/v1"
)

// Kinds has the kind of each framework.
var Kinds = map[string]schema.GroupVersionKind{
	config.Pods:             corev1.SchemeGroupVersion.WithKind("Pod"),
	config.Deployments:      appsv1.SchemeGroupVersion.WithKind("Deployment"),
	config.StatefulSets:     appsv1.SchemeGroupVersion.WithKind("StatefulSet"),
	config.LeaderWorkerSets: {Group: "leaderworkerset.x-k8s.io", Version: "v1", Kind: "LeaderWorkerSet"},
}

// Resource returns the resource of one of those frameworks.
func Resource(framework string) schema.GroupVersionResource {
	return Kinds[framework].GroupVersion().WithResource(strings.ToLower(Kinds[framework].Kind) + "s")
}

// The pod sets of a group that has an owner, and of a lone pod.
const (
	mainRole   = "main"
	leaderRole = "leader"
	workerRole = "worker"
)

// Origin is what makes a group's pods.
type Origin struct {
	Framework string
	// Name is the StatefulSet's, or the leader pod's, which is its LeaderWorkerSet's and an index.
	Name string
}

// OriginOf goes by a pod's name, which unlike its owner references cannot change.
func OriginOf(pod *corev1.Pod) Origin {
	switch framework := pod.Annotations[ParentAnnotation]; framework {
	case config.StatefulSets:
		set, _ := splitOrdinal(pod.Name)
		return Origin{framework, set}
	case config.LeaderWorkerSets:
		return Origin{framework, cmp.Or(pod.Annotations[leaderAnnotation], pod.Name)}
	}
	return Origin{config.Pods, cmp.Or(groupOf(pod), pod.Name)}
}

// HasOwner reports whether an object says what the group's pods should be.
func (o Origin) HasOwner() bool { return o.Framework != config.Pods }

// OwnerName returns the name of that object.
func (o Origin) OwnerName() string {
	if o.Framework == config.LeaderWorkerSets {
		set, _ := splitOrdinal(o.Name)
		return set
	}
	return o.Name
}

func splitOrdinal(name string) (set string, ordinal int) {
	dash := max(0, strings.LastIndexByte(name, '-'))
	ordinal, _ = strconv.Atoi(strings.TrimPrefix(name[dash:], "-"))
	return name[:dash], ordinal
}

// Owner is what a StatefulSet, or a LeaderWorkerSet, asks for one group.
type Owner struct {
	metav1.Object
	origin Origin
	// wanted says that it will make the group's pods again if they are gone.
	wanted         bool
	size           int32
	leader, worker *corev1.PodTemplateSpec // the first may be nil
	// outdates reports whether a pod would be made differently now, and condemns whether it is scaled away.
	outdates, condemns func(*corev1.Pod) bool
}

// StatefulSet returns the owner of a StatefulSet's one group.
func StatefulSet(set *appsv1.StatefulSet) *Owner {
	size := ptr.Deref(set.Spec.Replicas, 1)
	index := func(pod *corev1.Pod) int {
		_, ordinal := splitOrdinal(pod.Name)
		return ordinal - int(ptr.Deref(set.Spec.Ordinals, appsv1.StatefulSetOrdinals{}).Start)
	}
	return &Owner{
		Object: set, origin: Origin{config.StatefulSets, set.Name}, wanted: size > 0 && set.DeletionTimestamp == nil, size: size, worker: &set.Spec.Template,
		condemns: func(pod *corev1.Pod) bool { return index(pod) < 0 || index(pod) >= int(size) },
		outdates: func(pod *corev1.Pod) bool {
			rolling := set.Spec.UpdateStrategy.RollingUpdate
			return rolling != nil && set.Status.ObservedGeneration == set.Generation && index(pod) >= int(ptr.Deref(rolling.Partition, 0)) &&
				pod.Labels[appsv1.ControllerRevisionHashLabelKey] != set.Status.UpdateRevision
		},
	}
}

func never(*corev1.Pod) bool { return false }

// LeaderWorkerSet returns the owner of one replica's group.
func LeaderWorkerSet(set *unstructured.Unstructured, origin Origin) (*Owner, error) {
	var spec struct {
		Replicas *int32 `json:"replicas"`
		Group    struct {
			Size   *int32                  `json:"size"`
			Leader *corev1.PodTemplateSpec `json:"leaderTemplate"`
			Worker corev1.PodTemplateSpec  `json:"workerTemplate"`
		} `json:"leaderWorkerTemplate"`
	}
	if err := kinds.Convert(set.Object["spec"], &spec); err != nil {
		return nil, fmt.Errorf("LeaderWorkerSet %s cannot be read: %w", set.GetName(), err)
	}
	_, index := splitOrdinal(origin.Name)
	return &Owner{
		Object: set, origin: origin, wanted: index < int(ptr.Deref(spec.Replicas, 1)) && set.GetDeletionTimestamp() == nil,
		size: ptr.Deref(spec.Group.Size, 1), leader: spec.Group.Leader, worker: &spec.Group.Worker, outdates: never, condemns: never,
	}, nil
}

// group returns the name that Kueue gives the group and its Workload.
func (o *Owner) group() string {
	return frameworks.WorkloadNameOf(Kinds[o.origin.Framework].GroupKind(), o.origin.Name, o.GetUID())
}

// GroupPrefix begins the names of an owner's groups, however Kueue's way shortens them.
func GroupPrefix(framework, owner string) string {
	const kept = 200
	return strings.ToLower(Kinds[framework].Kind) + "-" + owner[:min(len(owner), kept)]
}

func (o *Owner) describe() *logv1.PodOwner {
	version, kind := Kinds[o.origin.Framework].ToAPIVersionAndKind()
	return &logv1.PodOwner{ApiVersion: version, Kind: kind, Name: o.GetName(), Uid: string(o.GetUID()), Generation: o.GetGeneration()}
}

// role is a pod set that an owner asks for.
type role struct {
	name     string
	count    int32
	template *corev1.PodTemplateSpec
}

func (o *Owner) roles(size int32) []role {
	switch {
	case size <= 0:
		return nil
	case o.leader == nil:
		return []role{{mainRole, size, o.worker}}
	case size == 1:
		return []role{{leaderRole, 1, o.leader}}
	}
	return []role{{leaderRole, 1, o.leader}, {workerRole, size - 1, o.worker}}
}

// plays reports whether a pod of a group that has an owner belongs to that pod set.
func plays(pod *corev1.Pod, role string) bool {
	return role == mainRole || (role == workerRole) == (pod.Annotations[leaderAnnotation] != "")
}
