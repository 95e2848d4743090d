package frameworks

// Kueue's labels and annotations. Its API module does not export most of them.
const (
	QueueLabel            = "kueue.x-k8s.io/queue-name"
	PriorityClassLabel    = "kueue.x-k8s.io/priority-class"
	MaxExecTimeLabel      = "kueue.x-k8s.io/max-exec-time-seconds"
	PrebuiltWorkloadLabel = "kueue.x-k8s.io/prebuilt-workload-name"
	JobUIDLabel           = "kueue.x-k8s.io/job-uid"
	PodSetLabel           = "kueue.x-k8s.io/podset"
	LocalQueueLabel       = "kueue.x-k8s.io/local-queue-name"
	ClusterQueueLabel     = "kueue.x-k8s.io/cluster-queue-name"

	WorkloadAnnotation       = "kueue.x-k8s.io/workload"
	GatedByAnnotation        = "kueue.x-k8s.io/admission-gated-by"
	MinParallelismAnnotation = "kueue.x-k8s.io/job-min-parallelism"
	GroupWorkloadAnnotation  = "kueue.x-k8s.io/is-group-workload"
	ElasticAnnotation        = "kueue.x-k8s.io/elastic-job"
	// CompletionsFollowAnnotation lets a partial admission lower completions with parallelism.
	CompletionsFollowAnnotation = "kueue.x-k8s.io/job-completions-equal-parallelism"
)

// Usher's own. The webhooks let nobody else write the first four.
const (
	// StampAnnotation holds the last start or stop; see Stamp.
	StampAnnotation = "usher.dev/stamp"
	// StampCondition holds the last start of a Workload that stands alone. That start is a write
	// to its status, which cannot change an annotation.
	StampCondition = "usher.dev/Stamped"
	// ProjectedAnnotation marks a Workload object that mirrors a job; see Projected.
	ProjectedAnnotation = "usher.dev/projected"
	// PartOfAnnotation is the webhook's verdict on a job that has an owner of a managed kind: that
	// owner's UID if the owner's quota covers the job, and otherwise PartOfNothing.
	PartOfAnnotation = "usher.dev/part-of"
	// TraceAnnotation holds the W3C traceparent of the review at which a job was created.
	TraceAnnotation = "usher.dev/traceparent"
	// PodStampAnnotation holds the start that made a pod, so that the pod can be counted
	// when both its job and the log are gone.
	PodStampAnnotation = "usher.dev/job-stamp"
	// PodOwnerLabel ties pods to their job even after the job is deleted.
	PodOwnerLabel = "usher.dev/job-uid"
)

// PartOfNothing marks a job that counts by itself, whichever owner it names.
const PartOfNothing = "nothing"

// DefaultQueue is the LocalQueue that takes its namespace's unlabelled jobs.
const DefaultQueue = "default"
