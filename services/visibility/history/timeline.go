package history

import (
	"cmp"
	"fmt"
	"slices"
	"strings"
	"time"

	"usher.dev/usher/libs/readmodel"
	"usher.dev/usher/libs/state"
	logv1 "usher.dev/usher/proto/usher/log/v1"
)

// eventType is stored, and is part of the API.
type eventType string

const (
	submitted    eventType = "Submitted"
	held         eventType = "Held"
	queued       eventType = "Queued"
	preempting   eventType = "Preempting"
	reserved     eventType = "Reserved"
	admitted     eventType = "Admitted"
	adopted      eventType = "Adopted"
	startRefused eventType = "StartRefused"
	started      eventType = "Started"
	podsReady    eventType = "PodsReady"
	podsNotReady eventType = "PodsNotReady"
	evicted      eventType = "Evicted"
	stopped      eventType = "Stopped"
	finished     eventType = "Finished"
	deleted      eventType = "Deleted"
)

// mark is where a workload's timeline has got to. The zero mark is before its first event.
type mark struct {
	known bool
	epoch uint64
	// phase is the event that it stands at. It has none once it has finished or is gone.
	phase eventType
	// detail is what is worth telling again within a phase: why it is held, or where it waits.
	detail            string
	finished, deleted bool
	waitingSince      time.Time
}

func markOf(s *state.State, w *state.Workload) mark {
	removed := s.Workload(w.Object.Uid) == nil
	m := mark{known: true, epoch: w.Epoch, finished: w.Fact.Finished != nil, deleted: removed || w.Gone, waitingSince: w.WaitingSince()}
	switch r := w.Reservation; {
	case removed, m.finished:
	case w.Stopping():
		m.phase = evicted
	case w.Held != nil:
		m.phase, m.detail = held, w.Held.Message
	case r == nil:
		m.phase, m.detail = queued, w.Fact.Demand.GetQueue()
	case r.AwaitsChecks():
		m.phase = reserved
	case r.Ready:
		m.phase = podsReady
	case !r.ReadyChanged.IsZero():
		m.phase = podsNotReady
	case !r.Started.IsZero():
		m.phase = started
	default:
		m.phase = admitted
	}
	return m
}

func (m mark) in(phases ...eventType) bool { return slices.Contains(phases, m.phase) }
func (m mark) runs() bool                  { return m.in(started, podsReady, podsNotReady) }
func (m mark) holds() bool                 { return m.runs() || m.in(reserved, admitted) }

// waited is how long it had waited, if it gets quota now. The API server's clock may be ahead of the log's.
func (m mark) waited(s *state.State) time.Duration { return max(0, s.Time.Sub(m.waitingSince)) }

// story is what one record tells of one workload.
type story struct {
	state       *state.State
	w           *state.Workload
	before, now mark
	events      []event
}

// tell adds what has become of w since before, and returns its new mark. decision is the
// one that admitted it or let it preempt, or nil.
func (e *entry) tell(s *state.State, w *state.Workload, before mark, decision *logv1.Event) mark {
	t := story{state: s, w: w, before: before, now: markOf(s, w)}
	if !before.known {
		t.add(submitted, "", fmt.Sprintf("It was submitted to LocalQueue %q", w.Fact.Demand.GetQueue()))
	}
	t.tellStop()
	t.tellStart(decision.GetAdmitted())
	t.tellWait(decision.GetPreempted())
	t.tellEnd()
	e.workloads = append(e.workloads, describe(s, w, t.now, t.now.deleted && !before.deleted))
	e.events = append(e.events, t.events...)
	return t.now
}

func (t *story) add(what eventType, reason, message string) *event {
	t.events = append(t.events, event{
		UID: t.w.Object.Uid, Time: readmodel.Time(t.state.Time), Sequence: t.state.Sequence, Type: what, Reason: readmodel.Text(reason), Message: readmodel.Text(message),
	})
	return &t.events[len(t.events)-1]
}

func (t *story) tellStop() {
	stop, stopping := t.w.Stop, t.before.in(evicted)
	if stop != nil && t.now.epoch > t.before.epoch {
		t.add(evicted, stop.Reason, stop.Message)
		stopping = true
	}
	switch refusal := t.w.Refusal; {
	case stopping && t.now.in(held, queued):
		t.add(stopped, "", "Its pods have ended, and it holds no quota")
	case refusal != nil && stop == nil && t.before.holds() && t.now.in(held, queued):
		t.add(startRefused, "FailedToStart", "The API server refused the start: "+refusal.Message)
	}
}

func (t *story) tellStart(decision *logv1.Admitted) {
	if !t.now.holds() {
		return
	}
	before := t.before
	switch {
	case decision != nil:
		message := "It got quota " + t.where() + " after waiting " + before.waited(t.state).Round(time.Second).String()
		if decision.Score != nil {
			message += fmt.Sprintf(". Its LocalQueue's score was %.4g", *decision.Score)
		}
		if decision.AwaitsChecks {
			t.grant(reserved, "AwaitingChecks", message)
		} else {
			t.grant(admitted, "", message)
		}
	case !before.holds() || t.now.epoch > before.epoch:
		t.grant(adopted, "", "It was found holding quota "+t.where())
		before = mark{}
	case before.in(reserved) && !t.now.in(reserved):
		t.grant(admitted, "ChecksPassed", "Its admission checks have passed")
	}
	if t.now.runs() && !before.runs() {
		t.add(started, "", "The cluster shows it running")
	}
	switch {
	case t.now.in(podsReady) && !before.in(podsReady):
		t.add(podsReady, "", "All its pods are ready")
	case t.now.in(podsNotReady) && before.in(podsReady):
		t.add(podsNotReady, "", "Some of its pods are no longer ready")
	}
}

func (t *story) grant(what eventType, reason, message string) {
	e, amounts := t.add(what, reason, message), t.w.Reservation.Amounts()
	e.ClusterQueue = readmodel.Text(t.w.Reservation.ClusterQueue.Name)
	for _, key := range amounts.Keys() {
		e.Grants = append(e.Grants, grant{readmodel.Text(key.Flavor), readmodel.Text(key.Resource), amounts[key]})
	}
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
	case t.now.phase == t.before.phase && t.now.detail == t.before.detail:
	case t.now.in(held):
		t.add(held, t.w.Held.Reason, t.w.Held.Message)
	case t.now.in(queued):
		t.add(queued, "", fmt.Sprintf("It is in line in LocalQueue %q", t.now.detail))
	}
	if victims := decision.GetVictims(); len(victims) > 0 {
		message := "It preempted " + t.state.Workload(victims[0].Uid).NamedTo(t.w)
		if len(victims) > 1 {
			message += fmt.Sprintf(" and %d more", len(victims)-1)
		}
		t.add(preempting, victims[0].Reason, message+", and waits for the quota")
	}
}

func (t *story) tellEnd() {
	if t.now.finished && !t.before.finished {
		t.add(finished, outcomeOf(t.w), t.w.Fact.Finished.Message)
	}
	switch lingers := t.w.Reservation != nil; {
	case !t.now.deleted:
	case !t.before.deleted && lingers:
		t.add(deleted, "PodsRemain", "It was deleted, and keeps its quota until its pods have ended")
	case !t.before.deleted:
		t.add(deleted, "", "It was deleted, or is no longer Usher's to manage")
	case !lingers:
		t.add(stopped, "", "Its pods have ended, and it holds no quota")
	}
}

// outcomeOf is empty unless w has finished.
func outcomeOf(w *state.Workload) string {
	if w.Fact.Finished == nil {
		return ""
	}
	return cmp.Or(w.Fact.Finished.Reason, string(finished))
}
