package logtest

import (
	"fmt"
	"strconv"
	"testing"
	"time"

	"google.golang.org/protobuf/proto"

	"usher.dev/usher/libs/eventlog"
	"usher.dev/usher/libs/scheduler"
	"usher.dev/usher/libs/state"
	logv1 "usher.dev/usher/proto/usher/log/v1"
)

// Script writes a log, wherever that is kept.
type Script struct {
	// Now is the time of the next record. It moves only when a test moves it.
	Now time.Time
	// Appended, if set, is called with each new record's sequence, to wait for a reader.
	Appended func(sequence uint64)

	t       testing.TB
	read    func(func(*state.State))
	store   func(eventlog.Batch) error
	version int
}

// Policy has fair sharing by cpu alone, with a half-life of an hour.
func Policy() *logv1.Policy {
	return &logv1.Policy{SchedulerVersion: scheduler.Version, FairSharing: &logv1.FairSharing{
		HalfLifeNanos:         int64(time.Hour),
		SamplingIntervalNanos: int64(5 * time.Minute),
		ResourceWeights:       map[string]float64{"cpu": 1, "memory": 0},
	}}
}

func (l *Script) begin() {
	l.t.Helper()
	l.Sync()
	l.Observe(&logv1.Object{Name: "standard", Kind: &logv1.Object_Flavor{Flavor: &logv1.Flavor{}}})
}

// Sync marks the log as having all that the cluster shows.
func (l *Script) Sync() {
	l.t.Helper()
	l.Append(&logv1.Event{Kind: &logv1.Event_Synced{Synced: &logv1.Synced{}}})
}

// Sequence is that of the last record.
func (l *Script) Sequence() (sequence uint64) {
	l.read(func(s *state.State) { sequence = s.Sequence })
	return sequence
}

// Append writes one record.
func (l *Script) Append(events ...*logv1.Event) {
	l.t.Helper()
	batch := eventlog.Batch{Time: l.Now, Events: events}
	l.read(func(s *state.State) { batch.Basis = s.Basis() })
	check(l.t, l.store(batch))
	if l.Appended != nil {
		l.Appended(batch.Basis.Sequence + 1)
	}
}

// Observe logs new versions of objects. One with no UID gets KIND:NAMESPACE:NAME.
func (l *Script) Observe(objects ...*logv1.Object) {
	l.t.Helper()
	var events []*logv1.Event
	for _, o := range objects {
		l.version++
		if o.Version = strconv.Itoa(l.version); o.Uid == "" {
			o.Uid = fmt.Sprintf("%s:%s:%s", state.KindOf(o), o.Namespace, o.Name)
		}
		events = append(events, &logv1.Event{Kind: &logv1.Event_Observed{Observed: o}})
	}
	l.Append(events...)
}

// Change logs a new version of a Job, whose stamp shows the latest decision about it.
func (l *Script) Change(namespace, name string, change func(*logv1.Workload)) {
	l.t.Helper()
	var o *logv1.Object
	l.read(func(s *state.State) {
		w := s.Workload(jobUID(namespace, name))
		o = proto.CloneOf(w.Object)
		o.GetWorkload().StampEpoch = w.Epoch
	})
	change(o.GetWorkload())
	l.Observe(o)
}

// Start shows an admitted Job running, with its pods ready.
func (l *Script) Start(namespace, name string) {
	l.t.Helper()
	l.Change(namespace, name, func(w *logv1.Workload) { w.Running, w.Ready = true, true })
}

// Finish shows a Job succeeded.
func (l *Script) Finish(namespace, name string) {
	l.t.Helper()
	l.Change(namespace, name, func(w *logv1.Workload) { w.Finished = &logv1.Outcome{Reason: "Succeeded", Message: "The job finished"} })
}

// Delete shows a Job gone.
func (l *Script) Delete(namespace, name string) {
	l.t.Helper()
	l.Append(&logv1.Event{Kind: &logv1.Event_Gone{Gone: &logv1.Gone{Uid: jobUID(namespace, name)}}})
}

func jobUID(namespace, name string) string { return "Job:" + namespace + ":" + name }

// Wait moves log time on, with a heartbeat.
func (l *Script) Wait(d time.Duration) {
	l.t.Helper()
	l.Now = l.Now.Add(d)
	l.Append(&logv1.Event{Kind: &logv1.Event_Heartbeat{Heartbeat: &logv1.Heartbeat{}}})
}

// Admit runs one pass of the scheduler, and returns the names that it admitted, in order.
func (l *Script) Admit() (names []string) {
	l.t.Helper()
	var events []*logv1.Event
	l.read(func(s *state.State) {
		for event := range scheduler.Decide(s, l.Now, 0) {
			if events = append(events, event); event.GetAdmitted() != nil {
				names = append(names, s.Object(event.GetAdmitted().Uid).Name)
			}
		}
	})
	l.Append(events...)
	return names
}
