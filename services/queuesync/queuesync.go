// Package queuesync is the service that makes Kubernetes match the log. Package armadasync
// is its part that does the same for Armada.
//
// # Invariants
//
//   - Only what the log says is written, and only once ingest has vouched for it.
//   - Nothing is written while the cluster is Kueue's to schedule.
//   - Each object belongs to one shard, and each shard to one replica. Two replicas may
//     both believe that they have it, and that is safe.
//   - Writes are level-triggered: each is the next step from a cached object toward
//     the log's state. Repeating or missing a notification changes nothing.
//   - Every write tests what it was based on, and an object that shows a later epoch
//     than ours is left alone. So a stale replica cannot undo a newer decision.
//   - Starts and stops go first, Workload objects second, and queue status and
//     Events last, because the API server's write rate is what limits admission.
package queuesync

import (
	"cmp"
	"context"
	"sync"
	"time"

	"golang.org/x/sync/errgroup"
	batchv1 "k8s.io/api/batch/v1"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/client-go/rest"
	kueue "sigs.k8s.io/kueue/apis/kueue/v1beta2"

	"usher.dev/usher/libs/catalog"
	"usher.dev/usher/libs/eventlog"
	"usher.dev/usher/libs/host"
	"usher.dev/usher/libs/kinds"
	"usher.dev/usher/libs/kube"
	"usher.dev/usher/libs/leader"
	"usher.dev/usher/libs/state"
	"usher.dev/usher/services/queuesync/armadasync"
	"usher.dev/usher/services/queuesync/ledger"
)

// Config is all that the service needs.
type Config struct {
	Service     *host.Service
	Log         eventlog.Config
	PostgresURL string
	Cluster     *rest.Config
	// Frameworks are the kinds of job besides batch/v1's.
	Frameworks []*kinds.Definition
	// Gated are the frameworks whose pods a scheduling gate holds.
	Gated []string
	// LabelKeysToCopy are the labels that a Workload takes from its job.
	LabelKeysToCopy []string
	Armada          armadasync.Config
}

// Run serves until ctx ends or the log cannot be followed.
func Run(ctx context.Context, c Config) error {
	watches, err := kube.NewWatches(c.Cluster, c.Service)
	if err != nil {
		return err
	}
	metrics, err := newMetrics(c.Service.Meter)
	if err != nil {
		return err
	}
	log, err := eventlog.Open(c.Log, c.Service)
	if err != nil {
		return err
	}
	defer log.Close()
	election, err := leader.New(leader.Config{
		PostgresURL: c.PostgresURL, Role: "queue-sync", Shards: Shards, Fit: func() error { return cmp.Or(log.Check(), watches.Check()) },
	}, c.Service)
	if err != nil {
		return err
	}
	client := watches.Client
	jobs := catalog.New(client, kube.Watch[*batchv1.Job](watches, client.BatchV1().Jobs("")))
	if err := jobs.Enable(c.Service.Name, c.Cluster, c.Frameworks, "patch"); err != nil {
		return err
	}
	if len(c.Gated) > 0 {
		jobs.EnableGated(catalog.WatchPods(watches), c.Gated, nil)
	}
	armada, err := armadasync.New(c.Armada, c.Service, c.Cluster, client)
	if err != nil {
		return err
	}
	s := &service{metrics: metrics, armada: armada, Cluster: &Cluster{
		Client: client, Logger: c.Service.Logger, Tracer: c.Service.Tracer, LabelKeysToCopy: c.LabelKeysToCopy,
		Jobs:            jobs,
		Workloads:       kube.WatchWorkloads(watches),
		ClusterQueues:   kube.Watch[*kueue.ClusterQueue](watches, client.ClusterQueues()),
		LocalQueues:     kube.Watch[*kueue.LocalQueue](watches, client.LocalQueues("")),
		Flavors:         kube.Watch[*kueue.ResourceFlavor](watches, client.Flavors()),
		Cohorts:         kube.Watch[*kueue.Cohort](watches, client.Cohorts()),
		AdmissionChecks: kube.Watch[*kueue.AdmissionCheck](watches, client.AdmissionChecks()),
	}}

	group, ctx := errgroup.WithContext(ctx)
	if c.Armada.Client != nil { // otherwise its fold would be memory spent on nothing
		books, err := ledger.Open(c.PostgresURL, log, c.Service)
		if err != nil {
			return err
		}
		defer books.Close()
		group.Go(func() error { books.Run(ctx); return nil })
	}
	group.Go(func() error { return log.Follow(ctx) })
	group.Go(func() error { watches.Run(ctx); return nil })
	group.Go(func() error { jobs.Run(ctx); return nil })
	group.Go(func() error { armada.Run(ctx); return nil })
	group.Go(func() error {
		election.Run(ctx, func(ctx context.Context, shards []int) error {
			return log.Lead(ctx, nil, Roles(shards), func(ctx context.Context, journal *eventlog.Term) error { return s.lead(ctx, journal, shards) })
		})
		return nil
	})
	c.Service.Waiting("to list the cluster's objects; are Kueue's CRDs installed?")
	if watches.AwaitFilled(ctx) != nil {
		return group.Wait()
	}
	c.Service.Waiting("for the log")
	if log.AwaitCaughtUp(ctx) == nil {
		c.Service.Ready()
	}
	return group.Wait()
}

// service is what belongs to the process.
type service struct {
	*Cluster
	metrics *metrics
	armada  *armadasync.Syncer
}

func (s *service) lead(ctx context.Context, journal *eventlog.Term, shards []int) error {
	if err := journal.AwaitVouched(ctx); err != nil {
		return err
	}
	ctx, end, err := awaitTurn(ctx, journal)
	if err != nil {
		return err
	}
	defer end(nil)

	runs := newLane[string](s, "starts and stops", 32)
	statuses := newLane[WorkloadKey](s, "workloads", 8, runs)
	queues := newLane[state.Name](s, "queues", 2, runs)
	events := newLane[*corev1.Event](s, "events", 2, runs, statuses)
	term, err := NewTerm(ctx, end, journal, s.Cluster, shards, Work{runs, statuses, queues, events})
	if err != nil {
		end(err) // the lanes still run, to shut down
	}
	armadaQueues := newLane[string](s, "armada queues", 16, runs)
	armada := s.armada.NewTerm(ctx, term.armadaShards(ctx, shards, armadaQueues))

	var running sync.WaitGroup
	defer running.Wait()
	running.Go(func() { runs.run(ctx, term.SyncRun) })
	running.Go(func() { statuses.run(ctx, term.SyncWorkload) })
	running.Go(func() { queues.run(ctx, term.SyncQueue) })
	running.Go(func() { events.run(ctx, term.SendEvent) })
	running.Go(func() { armadaQueues.run(ctx, armada.Sync) })
	running.Go(func() { armada.Patrol(ctx) })
	for ticks := time.Tick(SweepPeriod); ; {
		term.Sweep()
		select {
		case <-ticks:
		case <-ctx.Done():
			return context.Cause(ctx)
		}
	}
}
