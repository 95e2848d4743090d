package admission

import (
	"context"
	"fmt"
	"log/slog"
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/promhttp"

	"usher.dev/usher/libs/config"
	"usher.dev/usher/libs/eventlog"
	"usher.dev/usher/libs/eventlog/logtest"
	"usher.dev/usher/libs/host"
	"usher.dev/usher/libs/state"
	logv1 "usher.dev/usher/proto/usher/log/v1"
)

// scene is one replica on a log in memory.
type scene struct {
	*logtest.Tape
	t       testing.TB
	fold    *eventlog.Fold
	folded  int
	metrics *metrics
	handler http.Handler

	term     *Term
	reporter *reporter
	resign   func()
}

// journal lets a term write to the scene's tape.
type journal struct {
	*eventlog.Fold
	scene *scene
}

func (j journal) Append(_ context.Context, _ eventlog.Role, batch eventlog.Batch) error {
	defer j.scene.catchUp()
	return j.scene.Store(batch)
}

func newScene(t testing.TB, settings config.Metrics) *scene {
	s := &scene{Tape: logtest.NewTape(t), t: t, fold: eventlog.NewFold(state.New())}
	s.Appended = func(uint64) { s.catchUp() }
	s.metrics = newMetrics(settings, s.fold.Read)
	registry := prometheus.NewRegistry()
	registry.MustRegister(s.metrics)
	s.handler = promhttp.HandlerFor(registry, promhttp.HandlerOpts{})
	s.catchUp()
	s.lead()
	return s
}

func (s *scene) catchUp() {
	for ; s.folded < len(s.Records); s.folded++ {
		if err := s.fold.Apply(uint64(s.folded+1), s.Records[s.folded]); err != nil {
			s.t.Fatal(err)
		}
	}
}

func (s *scene) lead() {
	log := journal{s.fold, s}
	s.term = NewTerm(log)
	s.reporter, s.resign = s.metrics.report(log, &host.Service{Logger: slog.New(slog.DiscardHandler)})
}

// decide runs passes until the term is at rest. They take their time from the log, which is in the future.
func (s *scene) decide() {
	for s.term.Due(s.State) {
		if err := s.reporter.pass(s.t.Context(), s.term); err != nil {
			s.t.Fatal(err)
		}
	}
}

// job was created just now, in the LocalQueue team/default.
func (s *scene) job(name string, cpus int64, priority int32) *logv1.Object {
	job := logtest.Job("team", name, cpus)
	job.GetWorkload().CreatedUnix, job.GetWorkload().Priority = s.Now.Unix(), &logv1.Workload_PriorityValue{PriorityValue: priority}
	return job
}

func (s *scene) scrape() string {
	answer := httptest.NewRecorder()
	s.handler.ServeHTTP(answer, httptest.NewRequestWithContext(s.t.Context(), http.MethodGet, "/", nil))
	if answer.Code != http.StatusOK {
		s.t.Fatalf("the scrape failed: %s", answer.Body)
	}
	return answer.Body.String()
}

// brief leaves out what every series here has, so that an expectation fits a line.
var brief = strings.NewReplacer(`kueue_`, ``, `,replica_role="leader"`, ``, `replica_role="leader",`, ``, `,priority_class=""`, ``, `"`, ``)

func (s *scene) want(lines string) {
	s.t.Helper()
	got := brief.Replace(s.scrape())
	for line := range strings.Lines(strings.TrimSpace(lines)) {
		if line = strings.TrimSpace(line); !strings.Contains(got, "\n"+line+"\n") {
			series, _, _ := strings.Cut(line, " ")
			_, rest, _ := strings.Cut(got, "\n"+series+" ")
			value, _, _ := strings.Cut(rest, "\n")
			s.t.Errorf("want %s, got %q", line, value)
		}
	}
}

func (s *scene) wantNone(text string) {
	s.t.Helper()
	for line := range strings.Lines(s.scrape()) {
		if strings.Contains(line, text) {
			s.t.Fatalf("want nothing with %s, got %s", text, line)
		}
	}
}

func preempting(cq *logv1.Object) *logv1.Object {
	cq.GetClusterQueue().UsageBased = false
	cq.GetClusterQueue().Preemption = &logv1.Preemption{WithinClusterQueue: logv1.PreemptionPolicy_PREEMPTION_POLICY_LOWER_PRIORITY}
	return cq
}

func TestAJobIsCountedThroughItsLife(t *testing.T) {
	s := newScene(t, config.Metrics{})
	s.Observe(logtest.ClusterQueue("pool", 2), logtest.LocalQueue("team", "default", "pool", 1), s.job("a", 2, 0), s.job("b", 2, 0), s.job("c", 2, 0))
	s.Wait(3 * time.Second)
	s.decide()
	s.Wait(4 * time.Second)
	s.Start("team", "a")
	s.Change("team", "a", func(w *logv1.Workload) { w.Ready = false })
	s.Start("team", "a")
	s.decide()
	s.want(`
		admission_attempts_total{result=success} 1
		admission_attempt_duration_seconds_count{result=success} 1
		pending_workloads{cluster_queue=pool,status=inadmissible} 2
		pending_workloads{cluster_queue=pool,status=active} 0
		cluster_queue_resource_pending{cluster_queue=pool,resource=cpu} 4
		cluster_queue_status{cluster_queue=pool,status=active} 1
		cluster_queue_status{cluster_queue=pool,status=pending} 0
		reserving_active_workloads{cluster_queue=pool} 1
		admitted_active_workloads{cluster_queue=pool} 1
		quota_reserved_workloads_total{cluster_queue=pool} 1
		quota_reserved_wait_time_seconds_sum{cluster_queue=pool} 3
		admission_wait_time_seconds_bucket{cluster_queue=pool,le=2.5} 0
		admission_wait_time_seconds_bucket{cluster_queue=pool,le=5} 1
		admission_wait_time_seconds_bucket{cluster_queue=pool,le=40960} 1
		ready_wait_time_seconds_sum{cluster_queue=pool} 7
		local_queue_ready_wait_time_seconds_count{name=default,namespace=team} 1
		local_queue_pending_workloads{name=default,namespace=team,status=inadmissible} 2
		local_queue_resource_usage{flavor=standard,name=default,namespace=team,resource=cpu} 2
		local_queue_status{active=True,name=default,namespace=team} 1`)
	s.wantNone("kueue_cluster_queue_nominal_quota")

	before := s.scrape()
	s.Wait(0)
	if s.decide(); s.scrape() != before {
		t.Error("a heartbeat changed the metrics")
	}

	s.Finish("team", "a")
	s.Finish("team", "a")
	s.decide()
	s.want(`
		finished_workloads_total{cluster_queue=pool} 1
		finished_workloads{cluster_queue=pool} 1
		local_queue_finished_workloads{name=default,namespace=team} 1
		admitted_workloads_total{cluster_queue=pool} 2`)
	s.Delete("team", "a")
	s.want(`
		finished_workloads_total{cluster_queue=pool} 1
		finished_workloads{cluster_queue=pool} 0`)
}

func TestAVictimsWaitCountsFromItsEvictionAcrossTerms(t *testing.T) {
	s := newScene(t, config.Metrics{})
	s.Observe(preempting(logtest.ClusterQueue("pool", 2)), logtest.LocalQueue("team", "default", "pool", 1), s.job("low", 2, 0))
	s.decide()
	for _, name := range []string{"high", "higher"} {
		s.Start("team", "low")
		s.Wait(time.Hour)
		s.Observe(s.job(name, 2, 1))
		s.decide()
		s.Change("team", "low", func(w *logv1.Workload) { w.Running, w.Ready = false, false })
		s.decide()
		s.resign()
		s.lead()
		s.Wait(10 * time.Second)
		s.Finish("team", name)
		s.decide()
	}
	s.want(`
		preempted_workloads_total{preempting_cluster_queue=pool,reason=InClusterQueue} 2
		evicted_workloads_total{cluster_queue=pool,reason=Preempted,underlying_cause=} 2
		evicted_workloads_once_total{cluster_queue=pool,reason=Preempted,underlying_cause=} 1
		local_queue_evicted_workloads_total{name=default,namespace=team,reason=Preempted,underlying_cause=} 2
		admitted_workloads_total{cluster_queue=pool} 5
		admission_wait_time_seconds_sum{cluster_queue=pool} 20
		finished_workloads_total{cluster_queue=pool} 2
		finished_workloads{cluster_queue=pool} 2`)

	// Another replica reports the gauges now, and what this one counted stays counted.
	s.resign()
	s.wantNone("gauge")
	s.want(`admitted_workloads_total{cluster_queue=pool} 5`)
}

func TestChecksComeBetweenQuotaAndAdmission(t *testing.T) {
	s := newScene(t, config.Metrics{ClusterQueueResources: true})
	cq := logtest.ClusterQueue("pool", 2)
	cq.GetClusterQueue().AdmissionChecks = []*logv1.CheckRule{{Name: "budget"}}
	s.Observe(cq, logtest.LocalQueue("team", "default", "pool", 1), s.job("a", 2, 0))
	s.want(`
		cluster_queue_status{cluster_queue=pool,status=pending} 1
		local_queue_status{active=False,name=default,namespace=team} 1`)
	s.Observe(&logv1.Object{Name: "budget", Kind: &logv1.Object_AdmissionCheck{AdmissionCheck: &logv1.AdmissionCheck{Active: true}}})
	s.decide()
	s.wantNone("kueue_admitted_workloads_total")
	s.want(`
		quota_reserved_workloads_total{cluster_queue=pool} 1
		reserving_active_workloads{cluster_queue=pool} 1
		admitted_active_workloads{cluster_queue=pool} 0
		cluster_queue_resource_reservation{cluster_queue=pool,cohort=,flavor=standard,resource=cpu} 2
		cluster_queue_resource_usage{cluster_queue=pool,cohort=,flavor=standard,resource=cpu} 0`)

	s.Wait(time.Minute)
	s.Observe(&logv1.Object{Namespace: "team", Name: "job-a", Kind: &logv1.Object_WorkloadEdit{WorkloadEdit: &logv1.WorkloadEdit{
		JobUid: "Job:team:a", Verdicts: &logv1.Verdicts{Epoch: 1, Checks: []*logv1.Verdict{{Check: "budget", State: logv1.CheckState_CHECK_STATE_READY}}},
	}}})
	s.decide()
	s.want(`
		quota_reserved_workloads_total{cluster_queue=pool} 1
		admitted_workloads_total{cluster_queue=pool} 1
		admission_checks_wait_time_seconds_sum{cluster_queue=pool} 60
		cluster_queue_resource_usage{cluster_queue=pool,cohort=,flavor=standard,resource=cpu} 2`)
}

func TestCohortsShowQuotaAndShares(t *testing.T) {
	s := newScene(t, config.Metrics{ClusterQueueResources: true})
	borrower, lender := logtest.ClusterQueue("borrower", 2), logtest.ClusterQueue("lender", 10)
	borrower.GetClusterQueue().Cohort, lender.GetClusterQueue().Cohort = "lab", "all"
	borrower.GetClusterQueue().StrictFifo = true
	lender.GetClusterQueue().ResourceGroups[0].Flavors[0].LendingLimits = map[string]int64{"cpu": 6000}
	s.Observe(borrower, lender, &logv1.Object{Name: "lab", Kind: &logv1.Object_Cohort{Cohort: &logv1.Cohort{Parent: "all"}}},
		logtest.LocalQueue("team", "default", "borrower", 1), s.job("a", 4, 1), s.job("b", 6, 0))
	s.decide()
	s.want(`
		pending_workloads{cluster_queue=borrower,status=active} 1
		cluster_queue_nominal_quota{cluster_queue=lender,cohort=all,flavor=standard,resource=cpu} 10
		cluster_queue_lending_limit{cluster_queue=lender,cohort=all,flavor=standard,resource=cpu} 6
		cluster_queue_borrowing_limit{cluster_queue=lender,cohort=all,flavor=standard,resource=cpu} +Inf
		cluster_queue_weighted_share{cluster_queue=borrower,cohort=lab} 250
		cluster_queue_weighted_share{cluster_queue=lender,cohort=all} 0
		cohort_weighted_share{cohort=lab} 250
		cohort_subtree_quota{cohort=all,flavor=standard,resource=cpu} 8
		cohort_subtree_resource_reservations{cohort=all,flavor=standard,resource=cpu} 4
		admission_cycle_preemption_skips{cluster_queue=borrower} 0`)
}

func TestSeriesGoWithTheirQueues(t *testing.T) {
	s := newScene(t, config.Metrics{ClusterQueueResources: true})
	cq, lq := preempting(logtest.ClusterQueue("pool", 2)), logtest.LocalQueue("team", "default", "pool", 1)
	s.Observe(cq, lq, s.job("low", 2, 0))
	s.decide()
	s.Observe(s.job("high", 2, 1))
	s.decide()
	s.want(`local_queue_evicted_workloads_total{name=default,namespace=team,reason=Preempted,underlying_cause=} 1`)

	s.Append(&logv1.Event{Kind: &logv1.Event_Gone{Gone: &logv1.Gone{Uid: lq.Uid}}})
	s.wantNone("kueue_local_queue")
	s.want(`admitted_workloads_total{cluster_queue=pool} 1`)
	s.Append(&logv1.Event{Kind: &logv1.Event_Gone{Gone: &logv1.Gone{Uid: cq.Uid}}})
	s.wantNone("pool")
}

func TestLocalQueuesCanBeLeftOut(t *testing.T) {
	for _, all := range []bool{true, false} {
		s := newScene(t, config.Metrics{NoLocalQueues: all})
		lq := logtest.LocalQueue("team", "default", "pool", 1)
		lq.GetLocalQueue().WithoutMetrics = !all
		s.Observe(logtest.ClusterQueue("pool", 2), lq, s.job("a", 2, 0), s.job("b", 2, 0))
		s.decide()
		s.wantNone("kueue_local_queue")
		s.want(`pending_workloads{cluster_queue=pool,status=inadmissible} 1`)
	}
}

func TestATenantsRequestsMakeNoSeries(t *testing.T) {
	s := newScene(t, config.Metrics{})
	job := s.job("a", 2, 0)
	job.GetWorkload().Demand.PodSets[0].Requests[1].Resource = "example.com/made-up"
	s.Observe(logtest.ClusterQueue("pool", 2), logtest.LocalQueue("team", "default", "pool", 1), job)
	s.wantNone("made-up")
}

// BenchmarkScrape has 100,000 jobs waiting in 100 LocalQueues. "held-ms" is the part that holds up the fold.
func BenchmarkScrape(b *testing.B) {
	for _, shapes := range []int{10, 1000} {
		b.Run(fmt.Sprint(shapes, " shapes a queue"), func(b *testing.B) {
			s := newScene(b, config.Metrics{ClusterQueueResources: true})
			s.Observe(logtest.ClusterQueue("pool", 0))
			for i := range 100 {
				namespace := fmt.Sprint("team-", i)
				jobs := logtest.Jobs(namespace, "job", 1000, 1)
				for j, job := range jobs {
					job.GetWorkload().Demand.PodSets[0].Requests[0].Amount += int64(j % shapes)
				}
				s.Observe(append(jobs, logtest.LocalQueue(namespace, "default", "pool", 1))...)
			}
			s.resign()
			began := time.Now()
			s.lead()
			termStart := time.Since(began)

			var held time.Duration
			s.metrics.read = func(read func(*state.State)) {
				began := time.Now()
				s.fold.Read(read)
				held += time.Since(began)
			}
			for b.Loop() {
				s.scrape()
			}
			b.ReportMetric(held.Seconds()*1000/float64(b.N), "held-ms")
			b.ReportMetric(termStart.Seconds()*1000, "term-start-ms")
		})
	}
}
