package forecast_test

import (
	"fmt"
	"slices"
	"strconv"
	"testing"
	"time"

	"google.golang.org/protobuf/proto"

	"usher.dev/usher/libs/forecast"
	"usher.dev/usher/libs/scheduler"
	"usher.dev/usher/libs/state"
	logv1 "usher.dev/usher/proto/usher/log/v1"
)

var epoch = time.Date(2030, 1, 1, 0, 0, 0, 0, time.UTC)

// world is a whole state, with an admission and a cluster that owe nothing to package
// forecast: it looks at every workload, and sends a heartbeat every minute.
type world struct {
	*state.State
	t       testing.TB
	now     time.Time
	version int
	// decided is all that admission has done, and when.
	decided []decision
}

type decision struct {
	*logv1.Event
	at time.Time
}

func newWorld(t testing.TB, policy *logv1.Policy) *world {
	w := &world{State: state.New(), t: t, now: epoch}
	w.write(&logv1.Event{Kind: &logv1.Event_TermStarted{TermStarted: &logv1.TermStarted{Role: "admission", Policy: policy}}},
		&logv1.Event{Kind: &logv1.Event_Synced{Synced: &logv1.Synced{}}})
	for _, name := range []string{"standard", "spot"} {
		w.observe(&logv1.Object{Uid: name, Name: name, Kind: &logv1.Object_Flavor{Flavor: &logv1.Flavor{}}})
	}
	w.observe(&logv1.Object{Uid: "check", Name: "check", Kind: &logv1.Object_AdmissionCheck{AdmissionCheck: &logv1.AdmissionCheck{Active: true}}})
	return w
}

func (w *world) write(events ...*logv1.Event) {
	record, err := proto.Marshal(&logv1.Record{Format: state.Format, TimeUnixNano: w.now.UnixNano(), Basis: w.Basis(), Events: events})
	check(w.t, err)
	effects, err := w.Apply(w.Sequence+1, record)
	check(w.t, err)
	for _, event := range effects.Decisions {
		w.decided = append(w.decided, decision{event, w.now})
	}
}

func (w *world) observed(o *logv1.Object) *logv1.Event {
	w.version++
	o.Version = strconv.Itoa(w.version)
	return &logv1.Event{Kind: &logv1.Event_Observed{Observed: o}}
}

func (w *world) observe(objects ...*logv1.Object) {
	var events []*logv1.Event
	for _, o := range objects {
		events = append(events, w.observed(o))
	}
	w.write(events...)
}

// queue defines a ClusterQueue, and a LocalQueue of the same name in each of the namespaces a and b.
func (w *world) queue(name string, cpus int64, edit func(*logv1.ClusterQueue)) {
	spec := &logv1.ClusterQueue{NamespaceSelector: &logv1.Selector{}, ResourceGroups: []*logv1.ResourceGroup{{
		Resources: []string{"cpu"}, Flavors: []*logv1.FlavorQuota{{Flavor: "standard", Nominal: []int64{cpus * 1000}}},
	}}}
	if edit != nil {
		edit(spec)
	}
	w.observe(&logv1.Object{Uid: "cq/" + name, Name: name, Kind: &logv1.Object_ClusterQueue{ClusterQueue: spec}})
	for _, namespace := range []string{"a", "b"} {
		w.observe(&logv1.Object{Uid: fmt.Sprint("lq/", namespace, "/", name), Namespace: namespace, Name: name,
			Kind: &logv1.Object_LocalQueue{LocalQueue: &logv1.LocalQueue{ClusterQueue: name, Weight: 1}}})
	}
}

// job has one CPU in each pod. Its name is its UID, and a limit of zero is none.
type job struct {
	name, namespace, queue string
	pods, least, priority  int32
	limit                  time.Duration
}

func (w *world) fact(j job) *logv1.Object {
	if j.namespace == "" {
		j.namespace = "a"
	}
	if j.queue == "" {
		j.queue = "q"
	}
	return &logv1.Object{Uid: j.name, Namespace: j.namespace, Name: j.name, Kind: &logv1.Object_Workload{Workload: &logv1.Workload{
		Framework: "batch/job", WorkloadName: "job-" + j.name, CreatedUnix: w.now.Unix(),
		Priority: &logv1.Workload_PriorityValue{PriorityValue: j.priority}, MaxExecutionSeconds: int32(j.limit.Seconds()),
		Demand: &logv1.Demand{Queue: j.queue, PodSets: []*logv1.PodSet{{
			Name: "main", Count: j.pods, MinCount: j.least, Requests: []*logv1.Request{{Resource: "cpu", Amount: 1000}},
		}}},
	}}}
}

// submit lets all that follows at once happen, after each job.
func (w *world) submit(jobs ...job) {
	for _, j := range jobs {
		w.observe(w.fact(j))
		w.settle()
	}
}

func (w *world) changed(uid string, change func(*logv1.Workload)) *logv1.Event {
	o := proto.CloneOf(w.Object(uid))
	change(o.GetWorkload())
	return w.observed(o)
}

// ran adds to a queue's past runtimes.
func (w *world) ran(namespace string, minutes ...int) {
	for _, m := range minutes {
		name := fmt.Sprint("past", w.version)
		w.submit(job{name: name, namespace: namespace, pods: 1})
		w.wait(m)
		w.write(w.changed(name, func(fact *logv1.Workload) { fact.Finished = &logv1.Outcome{Reason: "Succeeded"} }))
	}
}

// decide runs admission to rest.
func (w *world) decide() {
	for {
		events := slices.Collect(scheduler.Decide(w.State, w.now, 0))
		if len(events) == 0 {
			return
		}
		w.write(events...)
	}
}

// settle runs admission and the cluster to rest.
func (w *world) settle() {
	for {
		w.decide()
		var facts []*logv1.Event
		for it := range w.WorkloadsFrom("", "", "") {
			starts := it.Reservation != nil && it.Stop == nil
			switch {
			case starts && it.Reservation.AwaitsChecks():
				facts = append(facts, w.changed(it.Object.Uid, func(fact *logv1.Workload) {
					fact.Verdicts = &logv1.Verdicts{Epoch: it.Epoch, Checks: []*logv1.Verdict{{Check: "check", State: logv1.CheckState_CHECK_STATE_READY}}}
				}))
			case it.Fact.StampEpoch < it.Epoch:
				facts = append(facts, w.changed(it.Object.Uid, func(fact *logv1.Workload) { fact.StampEpoch, fact.Running, fact.Ready = it.Epoch, starts, starts }))
			}
		}
		if len(facts) == 0 {
			return
		}
		w.write(facts...)
	}
}

func (w *world) wait(minutes int) {
	for range minutes {
		w.now = w.now.Add(time.Minute)
		w.write(&logv1.Event{Kind: &logv1.Event_Heartbeat{Heartbeat: &logv1.Heartbeat{}}})
		w.settle()
	}
}

// estimate asks as the API does.
func (w *world) estimate(uid string) forecast.Estimate {
	it := w.Workload(uid)
	if estimate, evident := forecast.Evident(w.State, scheduler.NewExplainer(w.State), it); evident {
		return estimate
	}
	return w.forecast(forecast.TreeOf(w.State, it).Queues[0].Name).Of(uid)
}

func (w *world) forecast(clusterQueue string) *forecast.Forecast {
	f, err := forecast.Cut(w.State, clusterQueue).Forecast(w.t.Context())
	check(w.t, err)
	return f
}

func (w *world) try(j job) *forecast.Trial {
	o := w.fact(j)
	trial, err := forecast.CutFor(w.State, o.Namespace, o.GetWorkload().Demand.Queue).Try(w.t.Context(), o)
	check(w.t, err)
	return trial
}

func check(t testing.TB, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}
