package whatif_test

import (
	"slices"
	"strconv"
	"testing"
	"time"

	"google.golang.org/protobuf/proto"

	"usher.dev/usher/libs/scheduler"
	"usher.dev/usher/libs/state"
	"usher.dev/usher/libs/whatif"
	logv1 "usher.dev/usher/proto/usher/log/v1"
)

// world writes a log with the real scheduler, and a cluster that owes nothing to package forecast.
type world struct {
	*state.State
	t       *testing.T
	now     time.Time
	version int
	records [][]byte
	// runtimes is by UID. A job that has none runs on.
	runtimes map[string]time.Duration
}

func newWorld(t *testing.T, objects ...*logv1.Object) *world {
	w := &world{State: state.New(), t: t, now: time.Date(2030, 1, 1, 0, 0, 0, 0, time.UTC), runtimes: map[string]time.Duration{}}
	w.observe(append(objects, &logv1.Object{Name: "standard", Kind: &logv1.Object_Flavor{Flavor: &logv1.Flavor{}}})...)
	w.write(&logv1.Event{Kind: &logv1.Event_Synced{Synced: &logv1.Synced{}}})
	w.configure(time.Hour)
	return w
}

func (w *world) configure(halfLife time.Duration) {
	settings := &logv1.Policy{FairSharing: &logv1.FairSharing{HalfLifeNanos: int64(halfLife), SamplingIntervalNanos: int64(time.Minute)}}
	w.write(&logv1.Event{Kind: &logv1.Event_TermStarted{TermStarted: &logv1.TermStarted{Role: "admission", Policy: settings}}})
}

func (w *world) write(events ...*logv1.Event) {
	record, err := proto.Marshal(&logv1.Record{Format: state.Format, TimeUnixNano: w.now.UnixNano(), Basis: w.Basis(), Events: events})
	check(w.t, err)
	_, err = w.Apply(w.Sequence+1, record)
	check(w.t, err)
	w.records = append(w.records, record)
}

// observe gives an object that has no UID that of its kind and name.
func (w *world) observe(objects ...*logv1.Object) {
	var events []*logv1.Event
	for _, o := range objects {
		w.version++
		if o.Version = strconv.Itoa(w.version); o.Uid == "" {
			o.Uid = string(state.KindOf(o)) + "/" + o.Namespace + "/" + o.Name
		}
		events = append(events, &logv1.Event{Kind: &logv1.Event_Observed{Observed: o}})
	}
	w.write(events...)
	w.settle()
}

// submit takes a runtime of zero for a job that runs on.
func (w *world) submit(uid, namespace string, cpus int32, runtime time.Duration, edits ...func(*logv1.Workload)) {
	fact := &logv1.Workload{Framework: "batch/job", CreatedUnix: w.now.Unix(), Demand: &logv1.Demand{Queue: "q", PodSets: []*logv1.PodSet{{
		Name: "main", Count: cpus, Requests: []*logv1.Request{{Resource: "cpu", Amount: 1000}},
	}}}}
	for _, edit := range edits {
		edit(fact)
	}
	w.runtimes[uid] = runtime
	w.observe(&logv1.Object{Uid: uid, Namespace: namespace, Name: uid, Kind: &logv1.Object_Workload{Workload: fact}})
}

func (w *world) change(uid string, edit func(*logv1.Workload)) {
	o := proto.CloneOf(w.Object(uid))
	edit(o.GetWorkload())
	w.observe(o)
}

func (w *world) delete(uid string) {
	w.write(&logv1.Event{Kind: &logv1.Event_Gone{Gone: &logv1.Gone{Uid: uid}}})
	w.settle()
}

func (w *world) settle() {
	for {
		decisions := slices.Collect(scheduler.Decide(w.State, w.now, 0))
		if len(decisions) == 0 {
			break
		}
		w.write(decisions...)
	}
	var behind []*logv1.Object
	for it := range w.WorkloadsFrom("", "", "") {
		if it.Fact.StampEpoch < it.Epoch {
			o := proto.CloneOf(it.Object)
			fact := o.GetWorkload()
			fact.StampEpoch, fact.Running, fact.Ready = it.Epoch, it.Stop == nil, it.Stop == nil
			behind = append(behind, o)
		}
	}
	if len(behind) > 0 {
		w.observe(behind...)
	}
}

// wait ends each job and passes each deadline on time.
func (w *world) wait(d time.Duration) {
	for until := w.now.Add(d); ; {
		next, ending := until, ""
		if at, found := w.NextDeadline(); found && at.Before(next) {
			next = at
		}
		for it := range w.WorkloadsFrom("", "", "") {
			if runtime := w.runtimes[it.Object.Uid]; it.Reservation != nil && runtime > 0 && !it.Reservation.Since.Add(runtime).After(next) {
				next, ending = it.Reservation.Since.Add(runtime), it.Object.Uid
			}
		}
		if w.now = next; ending != "" {
			w.change(ending, func(fact *logv1.Workload) { fact.Finished = &logv1.Outcome{Reason: "Succeeded"} })
			continue
		}
		w.write(&logv1.Event{Kind: &logv1.Event_Heartbeat{Heartbeat: &logv1.Heartbeat{}}})
		if w.settle(); next.Equal(until) {
			return
		}
	}
}

// read gives a builder the log after that many records.
func (w *world) read(after int, resource string) (*whatif.Demand, error) {
	b, s := whatif.NewLogBuilder(resource), state.New()
	for i, record := range w.records {
		if i == after {
			b.Add(s, state.Effects{})
		}
		effects, err := s.Apply(s.Sequence+1, record)
		if check(w.t, err); i >= after {
			b.Add(s, effects)
		}
	}
	return b.Demand()
}

func (w *world) demand(after int) *whatif.Demand {
	w.t.Helper()
	d, err := w.read(after, "cpu")
	check(w.t, err)
	return d
}

func clusterQueue(name string, cpus int64, edits ...func(*logv1.ClusterQueue)) *logv1.Object {
	spec := &logv1.ClusterQueue{NamespaceSelector: &logv1.Selector{}, ResourceGroups: []*logv1.ResourceGroup{{
		Resources: []string{"cpu"}, Flavors: []*logv1.FlavorQuota{{Flavor: "standard", Nominal: []int64{cpus * 1000}}},
	}}}
	for _, edit := range edits {
		edit(spec)
	}
	return &logv1.Object{Name: name, Kind: &logv1.Object_ClusterQueue{ClusterQueue: spec}}
}

func localQueue(namespace, clusterQueue string) *logv1.Object {
	return &logv1.Object{Namespace: namespace, Name: "q", Kind: &logv1.Object_LocalQueue{LocalQueue: &logv1.LocalQueue{ClusterQueue: clusterQueue, Weight: 1}}}
}
