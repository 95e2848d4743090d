package ingest

import (
	"context"
	"errors"
	"log/slog"
	"slices"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"google.golang.org/protobuf/proto"
	batchv1 "k8s.io/api/batch/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	kueue "sigs.k8s.io/kueue/apis/kueue/v1beta2"

	"usher.dev/usher/libs/catalog"
	"usher.dev/usher/libs/eventlog"
	"usher.dev/usher/libs/frameworks"
	"usher.dev/usher/libs/kube"
	"usher.dev/usher/libs/state"
	"usher.dev/usher/libs/throttle"
	logv1 "usher.dev/usher/proto/usher/log/v1"
)

// memoryLog is a journal that only folds.
type memoryLog struct {
	state  *state.State
	events []*logv1.Event
	// latency is how long each append takes, on a bubble's clock.
	latency time.Duration
}

func (l *memoryLog) Read(f func(*state.State))        { f(l.state) }
func (l *memoryLog) Observe(eventlog.Observer) func() { return func() {} }

func (l *memoryLog) Append(_ context.Context, _ eventlog.Role, batch eventlog.Batch) error {
	data, err := batch.Encode("")
	time.Sleep(l.latency)
	if err == nil {
		l.events = append(l.events, batch.Events...)
		_, err = l.state.Apply(l.state.Sequence+1, data)
	}
	return err
}

// oneJob is a source that says the same of every UID.
type oneJob struct {
	source
	fact *logv1.Object
}

func (s oneJob) look(string) (metav1.Object, *logv1.Object) {
	return frameworks.Batch{Job: &batchv1.Job{}}, proto.CloneOf(s.fact)
}

func (s oneJob) uids() []string { return []string{s.fact.Uid} }

type emptyView[T kube.Object] struct{ kube.View[T] }

func (emptyView[T]) Get(string, string) (none T) { return none }
func (emptyView[T]) List() []T                   { return nil }

func runningJob() *logv1.Object {
	return &logv1.Object{Uid: "j", Version: "1", Kind: &logv1.Object_Workload{Workload: &logv1.Workload{
		Framework: "batch/job", Demand: &logv1.Demand{Queue: "q"}, Running: true, StampEpoch: 1,
	}}}
}

func termWith(log *memoryLog, job *logv1.Object) *Term {
	return &Term{
		log: log, logger: slog.Default(), vouched: time.Now(),
		backlog: newBacklog(), postponed: newBacklog(), facts: throttle.New[objectKey](burstFacts, factInterval), looks: throttle.New[objectKey](burstFacts, factInterval), recounts: newRecounts(),
		cluster: &Cluster{
			Views: Views{Jobs: &catalog.Catalog{}, Workloads: emptyView[*kueue.Workload]{}, Pods: emptyView[*corev1.Pod]{}, Check: func() error { return nil }},
			kinds: []state.Kind{state.KindJob}, sources: map[state.Kind]source{state.KindJob: oneJob{fact: job}},
		},
	}
}

func TestADeadlineBringsAHeartbeatBehindWhatIsKnown(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		job := runningJob()
		log := &memoryLog{state: state.New()}
		if err := log.Append(t.Context(), eventlog.Ingest, eventlog.Batch{Events: []*logv1.Event{
			{Kind: &logv1.Event_TermStarted{TermStarted: &logv1.TermStarted{Policy: &logv1.Policy{
				PodsReady: &logv1.PodsReady{TimeoutNanos: int64(2 * TickPeriod)},
			}}}},
			observed(job),
			adoptionEvent(&logv1.Adopted{Uid: "j", Epoch: 1, Admission: &logv1.Admission{ClusterQueue: "cq", LocalQueue: "q"}}),
		}}); err != nil {
			t.Fatal(err)
		}
		term := termWith(log, job)
		tick := func() (heartbeats []bool) {
			time.Sleep(TickPeriod)
			log.events = nil
			if err := term.Tick(t.Context()); err != nil {
				t.Fatal(err)
			}
			for _, event := range log.events {
				heartbeats = append(heartbeats, event.GetHeartbeat() != nil)
			}
			return heartbeats
		}

		if got := tick(); got != nil {
			t.Errorf("before the deadline, got %v", log.events)
		}
		job.Version, job.GetWorkload().Ready = "2", true
		term.backlog.add(change{objectKey: objectKey{state.KindJob, "j"}})
		if got := tick(); !slices.Equal(got, []bool{false, true}) {
			t.Errorf("at the deadline, got %v, want the fact and then a heartbeat", log.events)
		}
	})
}

func TestASlowComparisonVouchesForWhenItBegan(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		for name, compare := range map[string]func(*Term, context.Context) error{"a sync": (*Term).Sync, "a drain": (*Term).Drain} {
			log := &memoryLog{state: state.New(), latency: time.Minute}
			job := runningJob()
			job.Name = strings.Repeat("j", 1<<18) // fills a record, so that a drain too waits part way
			term, began := termWith(log, job), time.Now()
			term.backlog.add(change{objectKey: objectKey{state.KindJob, "j"}})
			term.awaited.Store(true)
			if err := compare(term, t.Context()); err != nil || !log.state.VouchedAt.Equal(began) {
				t.Errorf("%s that began at %s vouched for %s: %v", name, began, log.state.VouchedAt, err)
			}
		}
	})
}

func TestFailedWatchesGetNoSyncMark(t *testing.T) {
	log, failure := &memoryLog{state: state.New()}, errors.New("a watch has failed")
	term := termWith(log, runningJob())
	term.cluster.Check = func() error { return failure }
	if err := term.Sync(t.Context()); !errors.Is(err, failure) || log.state.Synced != 0 {
		t.Errorf("got %v, and %v", err, log.events)
	}
}
