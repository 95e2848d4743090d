// Package timeline tells what each record did to a workload, by comparing it with where it stood
// before. Its messages name no workload of another namespace.
package timeline

import (
	"cmp"
	"fmt"
	"slices"
	"strings"
	"time"

	"usher.dev/usher/libs/state"
	logv1 "usher.dev/usher/proto/usher/log/v1"
)

// Type is a kind of event. History stores it, and the API publishes it.
type Type string

// The types, as docs/history.md describes them.
const (
	Submitted    Type = "Submitted"
	Held         Type = "Held"
	Queued       Type = "Queued"
	Preempting   Type = "Preempting"
	Reserved     Type = "Reserved"
	Admitted     Type = "Admitted"
	Adopted      Type = "Adopted"
	StartRefused Type = "StartRefused"
	Started      Type = "Started"
	PodsReady    Type = "PodsReady"
	PodsNotReady Type = "PodsNotReady"
	Evicted      Type = "Evicted"
	Stopped      Type = "Stopped"
	Finished     Type = "Finished"
	Deleted      Type = "Deleted"
)

// ByKueue is the reason of an admission that was Kueue's.
const ByKueue = "ByKueue"

// Event is one line of a timeline.
type Event struct {
	Type            Type
	Reason, Message string
	// Reservation is set if the event is about getting quota. It is valid until the next record.
	Reservation *state.Reservation
}

// Mark is where a workload's timeline has got to. The zero Mark is before its first event.
type Mark struct {
	Known bool
	Epoch uint64
	// Phase is the event that it stands at. It has none once it has finished or is gone.
	Phase Type
	// Detail is what is worth telling again within a phase: why it is held, or where it waits.
	Detail            string
	Finished, Deleted bool
	waitingSince      time.Time
}

// MarkOf returns where w stands. It may have just been removed from s.
func MarkOf(s *state.State, w *state.Workload) Mark {
	removed := s.Workload(w.Object.Uid) == nil
	m := Mark{Known: true, Epoch: w.Epoch, Finished: w.Fact.Finished != nil, Deleted: removed || w.Gone, waitingSince: w.WaitingSince()}
	switch r := w.Reservation; {
	case removed, m.Finished:
	case w.Stopping():
		m.Phase = Evicted
	case w.Held != nil:
		m.Phase, m.Detail = Held, w.Held.Message
	case r == nil:
		m.Phase, m.Detail = Queued, w.Fact.Demand.GetQueue()
	case r.AwaitsChecks():
		m.Phase = Reserved
	case r.Ready:
		m.Phase = PodsReady
	case !r.ReadyChanged.IsZero():
		m.Phase = PodsNotReady
	case !r.Started.IsZero():
		m.Phase = Started
	default:
		m.Phase = Admitted
	}
	return m
}

func (m Mark) in(phases ...Type) bool { return slices.Contains(phases, m.Phase) }
func (m Mark) runs() bool             { return m.in(Started, PodsReady, PodsNotReady) }
func (m Mark) holds() bool            { return m.runs() || m.in(Reserved, Admitted) }

// Waited is how long it had waited, if it gets quota now. The API server's clock may be ahead of the log's.
func (m Mark) Waited(s *state.State) time.Duration { return max(0, s.Time.Sub(m.waitingSince)) }

// AdmittedByKueue reports whether Kueue has given w quota since the mark, and after how long a wait.
// What the first sync finds was admitted at some earlier time.
func (m Mark) AdmittedByKueue(s *state.State, w *state.Workload) (waited time.Duration, admitted bool) {
	if !m.Known {
		m.waitingSince = w.WaitingSince() // it came and got its quota in one record
	}
	return m.Waited(s), w.ByKueue() && w.Epoch > m.Epoch && w.Reservation != nil && w.Stop == nil && s.Synced > 0
}

// story is what one record tells of one workload.
type story struct {
	state       *state.State
	w           *state.Workload
	before, now Mark
	events      []Event
}

// Tell returns what has become of w since before, and its new mark. decision is the
// one that admitted it or let it preempt, or nil.
func Tell(s *state.State, w *state.Workload, before Mark, decision *logv1.Event) ([]Event, Mark) {
	t := story{state: s, w: w, before: before, now: MarkOf(s, w)}
	if !before.Known {
		t.add(Submitted, "", fmt.Sprintf("It was submitted to LocalQueue %q", w.Fact.Demand.GetQueue()))
	}
	t.tellStop()
	t.tellStart(decision.GetAdmitted())
	t.tellWait(decision.GetPreempted())
	t.tellEnd()
	return t.events, t.now
}

func (t *story) add(what Type, reason, message string) *Event {
	t.events = append(t.events, Event{Type: what, Reason: reason, Message: message})
	return &t.events[len(t.events)-1]
}

func (t *story) tellStop() {
	stop, stopping := t.w.Stop, t.before.in(Evicted)
	if stop != nil && t.now.Epoch > t.before.Epoch {
		t.add(Evicted, stop.Reason, stop.Message)
		stopping = true
	}
	switch refusal := t.w.Refusal; {
	case stopping && t.now.in(Held, Queued):
		t.add(Stopped, "", "Its pods have ended, and it holds no quota")
	case refusal != nil && stop == nil && t.before.holds() && t.now.in(Held, Queued):
		t.add(StartRefused, "FailedToStart", "The API server refused the start: "+refusal.Message)
	}
}

func (t *story) tellStart(decision *logv1.Admitted) {
	if !t.now.holds() {
		return
	}
	before := t.before
	waited, byKueue := before.AdmittedByKueue(t.state, t.w)
	switch {
	case decision != nil:
		message := "It got quota " + t.where() + " after waiting " + before.Waited(t.state).Round(time.Second).String()
		if decision.Score != nil {
			message += fmt.Sprintf(". Its LocalQueue's score was %.4g", *decision.Score)
		}
		if decision.AwaitsChecks {
			t.grant(Reserved, "AwaitingChecks", message)
		} else {
			t.grant(Admitted, "", message)
		}
	case byKueue:
		message := "Kueue gave it quota " + t.where() + " after waiting " + waited.Round(time.Second).String()
		if t.now.in(Reserved) {
			t.grant(Reserved, "AwaitingChecks", message)
		} else {
			t.grant(Admitted, ByKueue, message)
		}
		before = Mark{}
	case !before.holds() || t.now.Epoch > before.Epoch:
		t.grant(Adopted, "", "It was found holding quota "+t.where())
		before = Mark{}
	case before.in(Reserved) && !t.now.in(Reserved):
		t.grant(Admitted, "ChecksPassed", "Its admission checks have passed")
	}
	if t.now.runs() && !before.runs() {
		t.add(Started, "", "The cluster shows it running")
	}
	switch {
	case t.now.in(PodsReady) && !before.in(PodsReady):
		t.add(PodsReady, "", "All its pods are ready")
	case t.now.in(PodsNotReady) && before.in(PodsReady):
		t.add(PodsNotReady, "", "Some of its pods are no longer ready")
	}
}

func (t *story) grant(what Type, reason, message string) {
	t.add(what, reason, message).Reservation = t.w.Reservation
}

func (t *story) where() string {
	var flavors []string
	for _, key := range t.w.Reservation.Amounts().Keys() {
		flavors = append(flavors, key.Flavor)
	}
	where := "in ClusterQueue " + t.w.Reservation.ClusterQueue.Name
	switch flavors = slices.Compact(flavors); len(flavors) {
	case 0:
		return where
	case 1:
		return where + " on flavor " + flavors[0]
	}
	return where + " on flavors " + strings.Join(flavors, ", ")
}

func (t *story) tellWait(decision *logv1.Preempted) {
	switch {
	case t.now.Phase == t.before.Phase && t.now.Detail == t.before.Detail:
	case t.now.in(Held):
		t.add(Held, t.w.Held.Reason, t.w.Held.Message)
	case t.now.in(Queued):
		t.add(Queued, "", fmt.Sprintf("It is in line in LocalQueue %q", t.now.Detail))
	}
	if victims := decision.GetVictims(); len(victims) > 0 {
		message := "It preempted a workload"
		if first := t.state.Workload(victims[0].Uid); first != nil {
			message = "It preempted " + first.NamedTo(t.w)
		}
		if len(victims) > 1 {
			message += fmt.Sprintf(" and %d more", len(victims)-1)
		}
		t.add(Preempting, victims[0].Reason, message+", and waits for the quota")
	}
}

func (t *story) tellEnd() {
	if t.now.Finished && !t.before.Finished {
		t.add(Finished, OutcomeOf(t.w), t.w.Fact.Finished.Message)
	}
	switch lingers := t.w.Reservation != nil; {
	case !t.now.Deleted:
	case !t.before.Deleted && lingers:
		t.add(Deleted, "PodsRemain", "It was deleted, and keeps its quota until its pods have ended")
	case !t.before.Deleted:
		t.add(Deleted, "", "It was deleted, or is no longer Usher's to manage")
	case !lingers:
		t.add(Stopped, "", "Its pods have ended, and it holds no quota")
	}
}

// OutcomeOf is empty unless w has finished.
func OutcomeOf(w *state.Workload) string {
	if w.Fact.Finished == nil {
		return ""
	}
	return cmp.Or(w.Fact.Finished.Reason, string(Finished))
}
