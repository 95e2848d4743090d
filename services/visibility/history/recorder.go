package history

import (
	"iter"

	"usher.dev/usher/libs/eventlog"
	"usher.dev/usher/libs/readmodel"
	"usher.dev/usher/libs/state"
	logv1 "usher.dev/usher/proto/usher/log/v1"
)

// recorder turns each record into an entry, by comparing the state with the one before.
// All that it remembers follows from that state, so it can begin at any.
type recorder struct {
	at    cursor
	marks map[string]mark // by UID
	meter *meter
}

func newRecorder(at cursor, s *state.State) *recorder {
	r := &recorder{at: at, marks: map[string]mark{}, meter: newMeter(s)}
	for w := range allWorkloads(s) {
		r.marks[w.Object.Uid] = markOf(s, w)
	}
	r.meter.read(s) // history has these levels already
	return r
}

func allWorkloads(s *state.State) iter.Seq[*state.Workload] { return s.WorkloadsFrom("", "", "") }

func (r *recorder) record(step eventlog.Step) entry {
	r.at.Cursor = readmodel.CursorAt(step)
	s, e := step.State, entry{cursor: r.at}
	// A decision revises its workload, which voids any other about it in the record.
	decisions := map[string]*logv1.Event{}
	for _, d := range step.Effects.Decisions {
		if admitted := d.GetAdmitted(); admitted != nil {
			decisions[admitted.Uid] = d
		} else if preempted := d.GetPreempted(); preempted != nil {
			decisions[preempted.Uid] = d
		}
	}
	seen := map[string]bool{}
	for _, w := range step.Effects.Workloads {
		uid := w.Object.Uid
		if seen[uid] {
			continue
		}
		seen[uid] = true
		current := s.Workload(uid)
		if current != nil {
			w = current // it may have left and come back
		}
		before := r.marks[uid]
		if r.marks[uid] = e.tell(s, w, before, decisions[uid]); current == nil {
			delete(r.marks, uid)
		}
		r.meter.follow(uid, current)
		if decisions[uid].GetAdmitted() != nil {
			r.meter.admit(w, before.waited(s))
		}
	}
	for _, event := range step.Effects.Record.Events {
		r.meter.notice(s, event)
	}
	e.samples = r.meter.read(s)
	return e
}
