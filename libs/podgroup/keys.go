package podgroup

// Kueue's names, on pods.
const (
	// Gate is the scheduling gate that holds a pod until it is admitted.
	Gate = "kueue.x-k8s.io/admission"
	// ManagedLabel marks the pods that are gated, or once were. Usher watches no others.
	ManagedLabel = "kueue.x-k8s.io/managed"
	// KueueFinalizer is on the pods that Kueue gated. Usher takes it off, and never adds it.
	KueueFinalizer = ManagedLabel

	// GroupLabel names a pod's group, and so its Workload. It may also be an annotation.
	GroupLabel = "kueue.x-k8s.io/pod-group-name"
	// TotalAnnotation is how many pods the group has.
	TotalAnnotation = "kueue.x-k8s.io/pod-group-total-count"
	// ParentAnnotation, on a pod and its template, names the framework of the object that makes it.
	ParentAnnotation = "kueue.x-k8s.io/pod-suspending-parent"

	fastAnnotation      = "kueue.x-k8s.io/pod-group-fast-admission"
	servingAnnotation   = "kueue.x-k8s.io/pod-group-serving"
	retriableAnnotation = "kueue.x-k8s.io/retriable-in-group"
	roleAnnotation      = "kueue.x-k8s.io/role-hash"
	topologyGate        = "kueue.x-k8s.io/topology"
	stopCondition       = "TerminationTarget"
)

// LeaderWorkerSet's own.
const (
	setLabel         = "leaderworkerset.sigs.k8s.io/name"
	leaderAnnotation = "leaderworkerset.sigs.k8s.io/leader-name"
	sizeAnnotation   = "leaderworkerset.sigs.k8s.io/size"
)

// Selector picks the managed pods.
const Selector = ManagedLabel + "=true"

// MaxPods is the size of the largest group. Naming its pods takes 80 KB of a fact.
const MaxPods = 10_000
