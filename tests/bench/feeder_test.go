package bench

import (
	"context"
	"sync"
	"testing"
	"time"

	"usher.dev/usher/libs/eventlog"
	"usher.dev/usher/libs/state"
	logv1 "usher.dev/usher/proto/usher/log/v1"
	"usher.dev/usher/services/admission"
)

// feeder plays ingest and the cluster behind it: it logs a campus's facts, and carries out what is decided.
type feeder struct {
	*campus
	t     testing.TB
	log   eventlog.Journal
	batch eventlog.Batch
	// facts counts those that it has logged.
	facts int
	// running are UIDs, some of jobs that were stopped since.
	running []string

	mu sync.Mutex
	// ordered are the starts and stops that it has yet to carry out.
	ordered []order
}

type order struct {
	job   *logv1.Object
	epoch uint64
	start bool
}

func (f *feeder) attach(log eventlog.Journal) {
	f.log = log
	log.Observe(func(_ *state.State, effects state.Effects) {
		if len(effects.Decisions) == 0 {
			return
		}
		f.mu.Lock()
		defer f.mu.Unlock()
		for _, w := range effects.Workloads {
			if w.Epoch > w.Fact.StampEpoch {
				f.ordered = append(f.ordered, order{w.Object, w.Epoch, w.Stop == nil})
			}
		}
	})
}

func (f *feeder) add(event *logv1.Event) {
	f.facts++
	if f.batch.Add(event); f.batch.Full() {
		f.flush()
	}
}

func (f *feeder) observe(objects ...*logv1.Object) {
	for _, o := range objects {
		f.add(&logv1.Event{Kind: &logv1.Event_Observed{Observed: o}})
	}
}

func (f *feeder) flush() {
	if len(f.batch.Events) > 0 {
		must(f.t, f.log.Append(f.t.Context(), eventlog.Ingest, f.batch))
		f.batch = eventlog.Batch{}
	}
}

func (f *feeder) vouch() {
	f.add(&logv1.Event{Kind: &logv1.Event_Heartbeat{Heartbeat: &logv1.Heartbeat{}}})
	f.flush()
}

// fill logs a cluster in which every pool is busy, and at least that many jobs wait.
func (f *feeder) fill(workloads int) {
	f.observe(f.definitions()...)
	f.observe(f.quotas(poolCores)...)
	f.add(&logv1.Event{Kind: &logv1.Event_Synced{Synced: &logv1.Synced{}}})
	f.submit(workloads)
	f.settle(admission.NewTerm(f.log))
	f.obey()
	f.submit(len(f.running))
}

func (f *feeder) submit(jobs int) {
	for range jobs {
		f.observe(f.submission())
	}
	f.flush()
}

// settle plays admission until it has nothing more to decide.
func (f *feeder) settle(term *admission.Term) {
	for due := true; due; f.log.Read(func(s *state.State) { due = term.Due(s) }) {
		must(f.t, term.Pass(f.t.Context()))
	}
}

// obey logs the starts and stops that have been decided.
func (f *feeder) obey() {
	f.mu.Lock()
	ordered := f.ordered
	f.ordered = nil
	f.mu.Unlock()
	for _, o := range ordered {
		f.observe(f.revised(o.job, func(fact *logv1.Workload) { fact.StampEpoch, fact.Running = o.epoch, o.start }))
		if o.start {
			f.running = append(f.running, o.job.Uid)
		}
	}
	f.flush()
}

// finish ends up to that many running jobs, chosen at random, and returns their UIDs.
func (f *feeder) finish(jobs int) (ended []string) {
	var facts []*logv1.Object
	f.log.Read(func(s *state.State) {
		for len(ended) < jobs && len(f.running) > 0 {
			i, last := f.random.IntN(len(f.running)), len(f.running)-1
			w := s.Workload(f.running[i])
			f.running[i], f.running = f.running[last], f.running[:last]
			if w != nil && w.Reservation != nil && w.Stop == nil {
				ended = append(ended, w.Object.Uid)
				facts = append(facts, f.revised(w.Object, func(fact *logv1.Workload) {
					fact.Finished = &logv1.Outcome{Reason: "Succeeded", Message: "Reached expected number of succeeded pods"}
				}))
			}
		}
	})
	f.observe(facts...)
	return ended
}

// turnOver has up to that many jobs finish and be deleted, and as many submitted. It returns how many.
func (f *feeder) turnOver(jobs int) int {
	f.obey()
	ended := f.finish(jobs)
	for _, uid := range ended {
		f.add(&logv1.Event{Kind: &logv1.Event_Gone{Gone: &logv1.Gone{Uid: uid}}})
	}
	f.submit(len(ended))
	return len(ended)
}

// tape is a log in memory.
type tape struct {
	*eventlog.Fold
	records [][]byte
	// appending is the time that went into encoding and folding.
	appending time.Duration
}

func (t *tape) Append(_ context.Context, _ eventlog.Role, batch eventlog.Batch) error {
	defer func(began time.Duration) { t.appending += stopwatch() - began }(stopwatch())
	record, err := batch.Encode("")
	if err != nil {
		return err
	}
	t.records = append(t.records, record)
	return t.Apply(uint64(len(t.records)), record)
}
