package queuesync

import (
	"context"
	"hash/crc32"
	"log/slog"
	"slices"
	"sync"
	"time"

	corev1 "k8s.io/api/core/v1"
	kueue "sigs.k8s.io/kueue/apis/kueue/v1beta2"

	"usher.dev/usher/libs/catalog"
	"usher.dev/usher/libs/eventlog"
	"usher.dev/usher/libs/kube"
	"usher.dev/usher/libs/state"
	"usher.dev/usher/libs/telemetry"
	"usher.dev/usher/libs/throttle"
)

// Shards is how many parts the work is cut into, and so the most replicas that can be
// busy. Like shardOf it must never change, since old and new versions share the locks.
const Shards = 8

// shardOf places a workload by its UID, and anything else by its name.
func shardOf(key string) int { return int(crc32.ChecksumIEEE([]byte(key)) % Shards) }

func placeOf(name state.Name) string { return name.Namespace + "/" + name.Name }

// Cluster is this process's view of Kubernetes. It outlives every term.
type Cluster struct {
	Client *kube.Client
	Logger *slog.Logger
	Tracer telemetry.Tracer
	// LabelKeysToCopy are the labels that a Workload takes from its job.
	LabelKeysToCopy []string

	Jobs            *catalog.Catalog
	Workloads       kube.View[*kueue.Workload]
	ClusterQueues   kube.View[*kueue.ClusterQueue]
	LocalQueues     kube.View[*kueue.LocalQueue]
	Flavors         kube.View[*kueue.ResourceFlavor]
	Cohorts         kube.View[*kueue.Cohort]
	AdmissionChecks kube.View[*kueue.AdmissionCheck]
}

// Backlog takes keys to be worked on, each by one worker at a time.
type Backlog[K comparable] interface {
	Add(K)
	AddAfter(K, time.Duration)
	Len() int
}

// Work is where a Term puts what is due.
type Work struct {
	Runs     Backlog[string]        // for SyncRun
	Statuses Backlog[WorkloadKey]   // for SyncWorkload
	Queues   Backlog[state.Name]    // for SyncQueue
	Events   Backlog[*corev1.Event] // for SendEvent
}

// Term is one spell in charge of some shards. It starts no goroutine: its owner calls
// Sweep every SweepPeriod, and a method for each key in Work until that succeeds.
type Term struct {
	*Cluster
	log  eventlog.Journal
	work Work
	// end ends the term, when one of its appends has failed.
	end context.CancelCauseFunc

	swept swept
	// reasons holds, by state.Name, the messages that a LocalQueue's shapes had at the last sweep.
	reasons sync.Map
	// started holds the UIDs of jobs that were started and have no Workload yet.
	// They are owed one even if they finish first.
	started sync.Map
	// routineEvents is by namespace.
	routineEvents *throttle.Throttle[string]
}

// NewTerm returns a term that fills work until ctx ends. The log must have been
// claimed for the shards' Roles.
func NewTerm(ctx context.Context, end context.CancelCauseFunc, log eventlog.Journal, cluster *Cluster, shards []int, work Work) (*Term, error) {
	t := &Term{Cluster: cluster, log: log, end: end, routineEvents: throttle.New[string](burstRoutine, routineInterval), work: Work{
		Runs:     share[string]{work.Runs, shards, workloadOfRun},
		Statuses: share[WorkloadKey]{work.Statuses, shards, func(key WorkloadKey) string { return key.UID }},
		Queues:   share[state.Name]{work.Queues, shards, placeOf},
		Events:   work.Events,
	}}
	context.AfterFunc(ctx, log.Observe(t.noteRecord))
	return t, t.watch(ctx)
}

// Roles returns the log's writer role for each shard.
func Roles(shards []int) (roles []eventlog.Role) {
	for _, shard := range shards {
		roles = append(roles, eventlog.QueueSync(shard))
	}
	return roles
}

// share is a Backlog that drops the keys of other replicas' shards.
type share[K comparable] struct {
	Backlog[K]
	shards []int
	place  func(K) string
}

func (s share[K]) Add(key K) { s.AddAfter(key, 0) }

func (s share[K]) AddAfter(key K, delay time.Duration) {
	if slices.Contains(s.shards, shardOf(s.place(key))) {
		s.Backlog.AddAfter(key, delay)
	}
}
