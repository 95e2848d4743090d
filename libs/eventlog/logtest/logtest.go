// Package logtest gives a test a real log with no cluster. The test plays ingest, and the
// real scheduler plays admission.
package logtest

import (
	"context"
	"fmt"
	"log/slog"
	"strconv"
	"testing"
	"time"

	"google.golang.org/protobuf/proto"

	"usher.dev/usher/libs/eventlog"
	"usher.dev/usher/libs/host"
	"usher.dev/usher/libs/localnats"
	"usher.dev/usher/libs/scheduler"
	"usher.dev/usher/libs/state"
	logv1 "usher.dev/usher/proto/usher/log/v1"
)

// Log is a synced log, with fair sharing by cpu alone, a half-life of an hour and the flavor "standard".
type Log struct {
	*eventlog.Log
	Config eventlog.Config
	// Now is the time of the next record. It is ahead of the clock, so that log time moves only when a test moves it.
	Now time.Time
	// Appended, if set, is called with each new record's sequence, to wait for a reader.
	Appended func(sequence uint64)

	t       testing.TB
	writer  *eventlog.Term
	version int
}

// New starts a NATS server, which ends with the test.
func New(t testing.TB) *Log {
	t.Helper()
	l := Open(t, StartNATS(t))
	l.Sync()
	l.Observe(&logv1.Object{Name: "standard", Kind: &logv1.Object_Flavor{Flavor: &logv1.Flavor{}}})
	return l
}

// Open takes over whatever log is there, and adds only its claim.
func Open(t testing.TB, config eventlog.Config) *Log {
	t.Helper()
	l := &Log{t: t, Config: config, Now: time.Now().Add(time.Hour).Truncate(time.Second)}
	var err error
	l.Log, err = eventlog.Open(l.Config, NewHost(t).Service("writer"))
	check(t, err)
	t.Cleanup(l.Close)
	Background(t, l.Follow)
	l.writer, err = l.Claim(t.Context(), &logv1.Policy{SchedulerVersion: scheduler.Version, FairSharing: &logv1.FairSharing{
		HalfLifeNanos:         int64(time.Hour),
		SamplingIntervalNanos: int64(5 * time.Minute),
		ResourceWeights:       map[string]float64{"cpu": 1, "memory": 0},
	}}, eventlog.Admission)
	check(t, err)
	l.version = int(l.Sequence()-1) << 20 // beyond any that the log has
	return l
}

// Sync marks the log as having all that the cluster shows.
func (l *Log) Sync() {
	l.t.Helper()
	l.Append(&logv1.Event{Kind: &logv1.Event_Synced{Synced: &logv1.Synced{}}})
}

// Sequence is that of the last record.
func (l *Log) Sequence() (sequence uint64) {
	l.Read(func(s *state.State) { sequence = s.Sequence })
	return sequence
}

// Append writes one record.
func (l *Log) Append(events ...*logv1.Event) {
	l.t.Helper()
	batch := eventlog.Batch{Time: l.Now, Events: events}
	l.Read(func(s *state.State) { batch.Basis = s.Basis() })
	check(l.t, l.writer.Append(l.t.Context(), eventlog.Admission, batch))
	if l.Appended != nil {
		l.Appended(batch.Basis.Sequence + 1)
	}
}

// Observe logs new versions of objects. One with no UID gets KIND:NAMESPACE:NAME.
func (l *Log) Observe(objects ...*logv1.Object) {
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
func (l *Log) Change(namespace, name string, change func(*logv1.Workload)) {
	l.t.Helper()
	var o *logv1.Object
	l.Read(func(s *state.State) {
		w := s.Workload(jobUID(namespace, name))
		o = proto.CloneOf(w.Object)
		o.GetWorkload().StampEpoch = w.Epoch
	})
	change(o.GetWorkload())
	l.Observe(o)
}

// Start shows an admitted Job running, with its pods ready.
func (l *Log) Start(namespace, name string) {
	l.t.Helper()
	l.Change(namespace, name, func(w *logv1.Workload) { w.Running, w.Ready = true, true })
}

// Finish shows a Job succeeded.
func (l *Log) Finish(namespace, name string) {
	l.t.Helper()
	l.Change(namespace, name, func(w *logv1.Workload) { w.Finished = &logv1.Outcome{Reason: "Succeeded", Message: "The job finished"} })
}

// Delete shows a Job gone.
func (l *Log) Delete(namespace, name string) {
	l.t.Helper()
	l.Append(&logv1.Event{Kind: &logv1.Event_Gone{Gone: &logv1.Gone{Uid: jobUID(namespace, name)}}})
}

func jobUID(namespace, name string) string { return "Job:" + namespace + ":" + name }

// Wait moves log time on, with a heartbeat.
func (l *Log) Wait(d time.Duration) {
	l.t.Helper()
	l.Now = l.Now.Add(d)
	l.Append(&logv1.Event{Kind: &logv1.Event_Heartbeat{Heartbeat: &logv1.Heartbeat{}}})
}

// Admit runs one pass of the scheduler, and returns the names that it admitted, in order.
func (l *Log) Admit() (names []string) {
	l.t.Helper()
	var events []*logv1.Event
	l.Read(func(s *state.State) {
		for event := range scheduler.Decide(s, l.Now, 0) {
			if events = append(events, event); event.GetAdmitted() != nil {
				names = append(names, s.Object(event.GetAdmitted().Uid).Name)
			}
		}
	})
	l.Append(events...)
	return names
}

// StartNATS starts a server with no log in it.
func StartNATS(t testing.TB) eventlog.Config {
	t.Helper()
	nats, err := localnats.Start(t.TempDir(), 0)
	check(t, err)
	t.Cleanup(func() { check(t, nats.Stop()) })
	return eventlog.Config{URL: nats.URL(), Replicas: 1}
}

// NewHost returns one that logs to the test.
func NewHost(t testing.TB) *host.Host {
	t.Helper()
	h, err := host.New(slog.New(slog.NewTextHandler(t.Output(), nil)))
	check(t, err)
	return h
}

// Background runs run until the test ends, when it must return nil.
func Background(t testing.TB, run func(context.Context) error) {
	done := make(chan error, 1)
	go func() { done <- run(t.Context()) }()
	t.Cleanup(func() { check(t, <-done) })
}

func check(t testing.TB, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}
