// Package queuesync is the service that makes Kubernetes match the log.
//
// # Invariants
//
//   - Only what the log says is written, and nothing before the first sync mark.
//   - Writes are level-triggered: each is the next step from a cached object toward
//     the log's state. Repeating or missing a notification changes nothing.
//   - Every write tests what it was based on, and an object that shows a later epoch
//     than ours is left alone. So a stale replica cannot undo a newer decision.
//   - Starts and stops go first, Workload objects second, and queue status and
//     Events last, because the API server's write rate is what limits admission.
package queuesync

import (
	"context"
	"log/slog"
	"sync"

	"go.opentelemetry.io/otel/metric"
	"golang.org/x/sync/errgroup"
	batchv1 "k8s.io/api/batch/v1"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/client-go/rest"
	kueue "sigs.k8s.io/kueue/apis/kueue/v1beta2"

	"usher.dev/usher/libs/eventlog"
	"usher.dev/usher/libs/host"
	"usher.dev/usher/libs/kube"
	"usher.dev/usher/libs/leader"
	"usher.dev/usher/libs/state"
)

// Config is all that the service needs.
type Config struct {
	Service     *host.Service
	Log         eventlog.Config
	PostgresURL string
	Cluster     *rest.Config
	// LabelKeysToCopy are the labels that a Workload takes from its job.
	LabelKeysToCopy []string
}

// service is what belongs to the process.
type service struct {
	log             *eventlog.Log
	client          *kube.Client
	logger          *slog.Logger
	failures        metric.Int64Counter
	labelKeysToCopy []string

	jobs          *kube.Cache[*batchv1.Job]
	workloads     *kube.Cache[*kueue.Workload]
	clusterQueues *kube.Cache[*kueue.ClusterQueue]
	localQueues   *kube.Cache[*kueue.LocalQueue]
	flavors       *kube.Cache[*kueue.ResourceFlavor]
}

// Run serves until ctx ends or the log cannot be followed.
func Run(ctx context.Context, c Config) error {
	client, err := kube.NewClient(c.Cluster)
	if err != nil {
		return err
	}
	election, err := leader.New(c.PostgresURL, string(eventlog.QueueSync), c.Service)
	if err != nil {
		return err
	}
	failures, err := c.Service.Meter.Int64Counter("usher_sync_failures_total", metric.WithDescription("Writes to Kubernetes that failed."))
	if err != nil {
		return err
	}
	log, err := eventlog.Open(c.Log, c.Service)
	if err != nil {
		return err
	}
	defer log.Close()
	s := &service{
		log: log, client: client, logger: c.Service.Logger, failures: failures, labelKeysToCopy: c.LabelKeysToCopy,
		jobs:          kube.NewCache(client.BatchV1().Jobs(""), kube.CacheOptions[*batchv1.Job]{}),
		workloads:     kube.NewCache(client.Workloads(""), kube.CacheOptions[*kueue.Workload]{}),
		clusterQueues: kube.NewCache(client.ClusterQueues(), kube.CacheOptions[*kueue.ClusterQueue]{}),
		localQueues:   kube.NewCache(client.LocalQueues(""), kube.CacheOptions[*kueue.LocalQueue]{}),
		flavors:       kube.NewCache(client.Flavors(), kube.CacheOptions[*kueue.ResourceFlavor]{}),
	}

	group, ctx := errgroup.WithContext(ctx)
	group.Go(func() error { return log.Follow(ctx) })
	watchers := []kube.Watcher{s.jobs, s.workloads, s.clusterQueues, s.localQueues, s.flavors}
	for _, watcher := range watchers {
		group.Go(func() error { watcher.Run(ctx); return nil })
	}
	c.Service.Waiting("to list the cluster's objects; are Kueue's CRDs installed?")
	if kube.AwaitFilled(ctx, watchers...) != nil {
		return group.Wait()
	}
	c.Service.Waiting("for the log")
	if log.AwaitCaughtUp(ctx) == nil {
		c.Service.Ready()
		election.Run(ctx, s.lead)
	}
	return group.Wait()
}

// term is what belongs to one spell as leader.
type term struct {
	*service
	writer *eventlog.Writer
	// end ends the term, when the log has refused one of its appends.
	end context.CancelCauseFunc

	runs     *lane[string] // starts and stops, by UID
	statuses *lane[workloadKey]
	queues   *lane[state.Name]
	events   *lane[*corev1.Event]

	// started holds the UIDs of jobs that were started and have no Workload yet.
	// They are owed one even if they finish first.
	started sync.Map
}

func (s *service) lead(ctx context.Context) error {
	writer, err := s.log.Claim(ctx, eventlog.QueueSync, nil)
	if err != nil {
		return err
	}
	if err := s.log.Await(ctx, func(s *state.State) bool { return s.Synced > 0 }); err != nil {
		return err
	}
	ctx, end := context.WithCancelCause(ctx) // takes the handlers with it
	defer end(nil)

	t := &term{service: s, writer: writer, end: end}
	t.runs = newLane(s, "starts and stops", 32, t.syncRun)
	t.statuses = newLane(s, "workloads", 8, t.syncWorkload, t.runs)
	t.queues = newLane(s, "queues", 2, t.syncQueue, t.runs)
	t.events = newLane(s, "events", 2, t.sendEvent, t.runs, t.statuses)

	var running sync.WaitGroup
	defer running.Wait()
	for _, run := range []func(context.Context){t.runs.run, t.statuses.run, t.queues.run, t.events.run, t.sweep} {
		running.Go(func() { run(ctx) })
	}
	defer s.log.Observe(t.noteRecord)()
	if err := t.watch(ctx); err != nil {
		end(err)
	}
	<-ctx.Done()
	return context.Cause(ctx)
}
