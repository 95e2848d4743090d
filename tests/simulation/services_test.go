package simulation

import (
	"context"
	"log/slog"
	"slices"
	"time"

	appsv1 "k8s.io/api/apps/v1"
	batchv1 "k8s.io/api/batch/v1"
	corev1 "k8s.io/api/core/v1"
	nodev1 "k8s.io/api/node/v1"
	schedulingv1 "k8s.io/api/scheduling/v1"
	"k8s.io/apimachinery/pkg/labels"
	kueue "sigs.k8s.io/kueue/apis/kueue/v1beta2"

	"usher.dev/usher/libs/catalog"
	"usher.dev/usher/libs/config"
	"usher.dev/usher/libs/state"
	"usher.dev/usher/services/admission"
	"usher.dev/usher/services/ingest"
	"usher.dev/usher/services/queuesync"
)

// Each function here stands in for the loop in a service's Run.

var quiet = slog.New(slog.DiscardHandler)

func (p *process) gated() []string {
	if !p.uses.gangs {
		return nil
	}
	return []string{config.Pods, config.StatefulSets}
}

func (p *process) newCatalog() *catalog.Catalog {
	c := catalog.New(p.client, newCache[*batchv1.Job](p, jobs, nil))
	if p.uses.gangs {
		c.EnableGated(newCache(p, gatedPods, catalog.PodKey), p.gated(), nil)
	}
	return c
}

func (p *process) newIngest() func(context.Context, *term) error {
	settings := config.Config{Namespace: "usher-system", BatchJobs: true, ManagedJobsNamespaceSelector: labels.Everything(), Gated: p.gated()}
	cluster := ingest.NewCluster(p.client, ingest.Views{
		StatefulSets:            newCache[*appsv1.StatefulSet](p, statefulSets, nil),
		Namespaces:              newCache[*corev1.Namespace](p, namespaces, nil),
		PodPriorityClasses:      newCache[*schedulingv1.PriorityClass](p, "priorityclasses", nil),
		WorkloadPriorityClasses: newCache[*kueue.WorkloadPriorityClass](p, workloadPriorities, nil),
		Flavors:                 newCache[*kueue.ResourceFlavor](p, flavors, nil),
		AdmissionChecks:         newCache[*kueue.AdmissionCheck](p, admissionChecks, nil),
		Cohorts:                 newCache[*kueue.Cohort](p, cohorts, nil),
		ClusterQueues:           newCache[*kueue.ClusterQueue](p, clusterQueues, nil),
		LocalQueues:             newCache[*kueue.LocalQueue](p, localQueues, nil),
		Workloads:               newCache[*kueue.Workload](p, workloads, nil),
		Jobs:                    p.newCatalog(),
		LimitRanges:             newCache(p, "limitranges", ingest.LimitRangeKey),
		RuntimeClasses:          newCache[*nodev1.RuntimeClass](p, "runtimeclasses", nil),
		Pods:                    newCache(p, pods, ingest.PodKey),
		Check:                   p.checkWatches,
	}, settings)

	return func(ctx context.Context, m *term) error {
		journal, err := m.claim(ctx, nil)
		if err != nil {
			return err
		}
		term, err := ingest.NewTerm(ctx, journal, cluster, quiet)
		if err == nil {
			err = term.Sync(ctx)
		}
		for tick := newTicker(ingest.TickPeriod); err == nil; {
			switch err = await(ctx, func() bool { return len(term.Changed()) > 0 || tick.due() }); {
			case err != nil:
			case tick.take():
				err = term.Tick(ctx)
			default:
				<-term.Changed()
				err = term.Drain(ctx)
			}
		}
		return err
	}
}

func leadAdmission(ctx context.Context, m *term) error {
	journal, err := m.claim(ctx, m.uses.policy)
	if err != nil {
		return err
	}
	term := admission.NewTerm(journal)
	for err = journal.awaitVouched(ctx); err == nil; {
		if err = term.Pass(ctx); err == nil {
			err = await(ctx, m.holds(term.Due))
		}
	}
	return err
}

func (p *process) newQueueSync() func(context.Context, *term) error {
	cluster := &queuesync.Cluster{
		Client: p.client, Logger: quiet,
		Jobs:            p.newCatalog(),
		Workloads:       newCache[*kueue.Workload](p, workloads, nil),
		ClusterQueues:   newCache[*kueue.ClusterQueue](p, clusterQueues, nil),
		LocalQueues:     newCache[*kueue.LocalQueue](p, localQueues, nil),
		Flavors:         newCache[*kueue.ResourceFlavor](p, flavors, nil),
		AdmissionChecks: newCache[*kueue.AdmissionCheck](p, admissionChecks, nil),
		Cohorts:         newCache[*kueue.Cohort](p, cohorts, nil),
	}
	return func(ctx context.Context, m *term) error {
		journal, err := m.claim(ctx, nil)
		if err == nil {
			err = journal.awaitVouched(ctx)
		}
		if err != nil {
			return err
		}
		runs, statuses, queues := &backlog[string]{}, &backlog[queuesync.WorkloadKey]{}, &backlog[state.Name]{}
		term, err := queuesync.NewTerm(ctx, m.cancel, journal, cluster, m.shards, queuesync.Work{
			Runs: runs, Statuses: statuses, Queues: queues, Events: nowhere{},
		})
		if err != nil {
			return err
		}
		runs.work(m, 3, 3, term.SyncRun)
		statuses.work(m, 1, 0.7, term.SyncWorkload)
		queues.work(m, 1, 0.1, term.SyncQueue)
		for tick := newTicker(queuesync.SweepPeriod); err == nil; tick.take() {
			term.Sweep()
			err = await(ctx, tick.due)
		}
		return err
	}
}

// backlog is client-go's work queue: a key waits once, and has one worker at a time.
type backlog[K comparable] struct {
	waiting []delayed[K]
	busy    []K
}

type delayed[K comparable] struct {
	key K
	due time.Time
}

func (b *backlog[K]) Len() int  { return len(b.waiting) }
func (b *backlog[K]) Add(key K) { b.AddAfter(key, 0) }

func (b *backlog[K]) AddAfter(key K, delay time.Duration) {
	due := time.Now().Add(delay)
	if i := slices.IndexFunc(b.waiting, func(d delayed[K]) bool { return d.key == key }); i < 0 {
		b.waiting = append(b.waiting, delayed[K]{key, due})
	} else if due.Before(b.waiting[i].due) {
		b.waiting[i].due = due
	}
}

func (b *backlog[K]) next() int {
	now := time.Now()
	return slices.IndexFunc(b.waiting, func(d delayed[K]) bool { return !d.due.After(now) && !slices.Contains(b.busy, d.key) })
}

func (b *backlog[K]) work(m *term, workers int, pace float64, do func(context.Context, K) error) {
	for range workers {
		m.spawn(pace, func(ctx context.Context) error {
			for await(ctx, func() bool { return b.next() >= 0 }) == nil {
				i := b.next()
				key := b.waiting[i].key
				b.waiting, b.busy = slices.Delete(b.waiting, i, i+1), append(b.busy, key)
				if do(ctx, key) != nil {
					b.AddAfter(key, 100*time.Millisecond)
				}
				b.busy = slices.DeleteFunc(b.busy, func(k K) bool { return k == key })
			}
			return nil
		})
	}
}

// nowhere takes Events, which nothing reads.
type nowhere struct{}

func (nowhere) Len() int                              { return 0 }
func (nowhere) Add(*corev1.Event)                     {}
func (nowhere) AddAfter(*corev1.Event, time.Duration) {}

type ticker struct {
	period time.Duration
	last   time.Time
}

func newTicker(period time.Duration) *ticker { return &ticker{period, time.Now()} }

func (t *ticker) due() bool { return time.Since(t.last) >= t.period }

func (t *ticker) take() bool {
	due := t.due()
	if due {
		t.last = time.Now()
	}
	return due
}
