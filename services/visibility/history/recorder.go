package history

import (
	"usher.dev/usher/libs/eventlog"
	"usher.dev/usher/libs/readmodel"
	"usher.dev/usher/libs/state"
	"usher.dev/usher/libs/timeline"
)

// recorder turns each record into an entry, by comparing the state with the one before.
// All that it remembers follows from that state, so it can begin at any.
type recorder struct {
	at    cursor
	marks map[string]timeline.Mark // by UID
	meter *meter
}

func newRecorder(at cursor, s *state.State) *recorder {
	r := &recorder{at: at, marks: map[string]timeline.Mark{}, meter: newMeter(s)}
	for w := range s.Workloads() {
		r.marks[w.Object.Uid] = timeline.MarkOf(s, w)
	}
	r.meter.read(s) // history has these levels already
	return r
}

func (r *recorder) record(step eventlog.Step) entry {
	r.at.Cursor = readmodel.CursorAt(step)
	s, e := step.State, entry{cursor: r.at}
	for w, decision := range timeline.Changed(s, step.Effects) {
		uid := w.Object.Uid
		before, current := r.marks[uid], s.Workload(uid)
		if r.marks[uid] = e.tell(s, w, before, decision); current == nil {
			delete(r.marks, uid)
		}
		r.meter.follow(uid, current)
		if decision.GetAdmitted() != nil {
			r.meter.admit(w, before.Waited(s))
		} else if waited, admitted := before.AdmittedByKueue(s, w); admitted {
			r.meter.admit(w, waited)
		}
	}
	for _, event := range step.Effects.Record.Events {
		r.meter.notice(s, event)
	}
	e.samples = r.meter.read(s)
	return e
}
