package audit

import (
	"cmp"
	"context"
	"encoding/json"
	"fmt"
	"time"

	"usher.dev/usher/libs/replay"
	"usher.dev/usher/libs/state"
	"usher.dev/usher/libs/timeline"
	logv1 "usher.dev/usher/proto/usher/log/v1"
)

// The types of Moment besides the timeline's.
const (
	// Found takes the place of Submitted if that was before the span.
	Found   timeline.Type = "Found"
	Waiting timeline.Type = "Waiting"
	Passed  timeline.Type = "Passed"
)

// Ref names a workload.
type Ref struct {
	UID        string `json:"uid"`
	Kind       string `json:"kind"`
	Namespace  string `json:"namespace"`
	Name       string `json:"name"`
	LocalQueue string `json:"localQueue"`
	Priority   int32  `json:"priority"`
}

func refOf(s *state.State, w *state.Workload) Ref {
	return Ref{w.Object.Uid, s.KindOfJob(w), w.Object.Namespace, w.Object.Name, w.Fact.Demand.GetQueue(), w.Priority}
}

func (r Ref) String() string { return r.Kind + " " + r.Namespace + "/" + r.Name }

// Seconds is a duration, which JSON shows as a number of seconds.
type Seconds time.Duration

// MarshalJSON implements json.Marshaler.
func (s Seconds) MarshalJSON() ([]byte, error) { return json.Marshal(time.Duration(s).Seconds()) }

// Story is all that the log has of one workload.
type Story struct {
	Ref
	Created  time.Time `json:"created"`
	Requests string    `json:"requests"`
	// Waited and Held are its time without quota and with it, within the span.
	Waited Seconds `json:"waitedSeconds"`
	Held   Seconds `json:"heldSeconds"`
	// PassedBy counts all that passed it, by NAMESPACE/LOCALQUEUE.
	PassedBy map[string]int `json:"passedBy"`
	Moments  []Moment       `json:"events"`
	// Omitted counts, by type, the moments that were beyond the limit.
	Omitted map[timeline.Type]int `json:"omitted"`
}

// Moment is one thing that happened to it.
type Moment struct {
	Sequence uint64        `json:"sequence"`
	Time     time.Time     `json:"time"`
	Type     timeline.Type `json:"type"`
	Reason   string        `json:"reason,omitempty"`
	Message  string        `json:"message"`
	// Lasted is how long it was Waiting or Held for this reason.
	Lasted *Seconds `json:"seconds,omitempty"`
	// Others are who passed it, who preempted it, or its victims.
	Others []Ref `json:"others,omitempty"`
	// Score is its own queue's, and OtherScore that of whoever passed it.
	Score      *Score `json:"score,omitempty"`
	OtherScore *Score `json:"otherScore,omitempty"`
}

// Stories tells of each job that has had a name, or whose Workload has, the oldest first. Each
// keeps at most limit moments of one type.
func Stories(ctx context.Context, source replay.Source, span replay.Span, namespace, name string, limit int) (stories []*Story, err error) {
	tellers := map[string]*teller{}
	meet := func(w *state.Workload) {
		if o := w.Object; tellers[o.Uid] == nil && o.Namespace == namespace && (o.Name == name || w.Fact.WorkloadName == name) {
			story := &Story{PassedBy: map[string]int{}, Omitted: map[timeline.Type]int{}}
			tellers[o.Uid], stories = &teller{Story: story, workload: w, limit: limit, told: map[timeline.Type]int{}, open: -1}, append(stories, story)
		}
	}
	until, err := replay.Fold(ctx, source, span, func(step replay.Step) error {
		if step.First() {
			for w := range step.State.WorkloadsFrom(namespace, "", "") {
				meet(w)
			}
		}
		for _, w := range step.Effects.Workloads {
			meet(w)
		}
		for uid, t := range tellers {
			if t.follow(step); step.State.Workload(uid) == nil {
				delete(tellers, uid)
			}
		}
		return nil
	})
	for _, t := range tellers {
		t.passTime(until)
	}
	return stories, err
}

// teller follows one workload.
type teller struct {
	*Story
	workload *state.Workload
	limit    int
	told     map[timeline.Type]int
	mark     timeline.Mark

	// As of the last step.
	now          time.Time
	waits, holds bool
	// open is the moment whose wait goes on, or -1, and why is its reason and message.
	open int
	why  state.Cause
	spot *spot
}

func (t *teller) follow(step replay.Step) {
	s := step.State
	t.passTime(step.Time)
	t.tellPasses(step)
	if step.First() {
		t.tell(step, t.workload, nil)
	}
	for w, decision := range timeline.Changed(s, step.Effects) {
		if w.Object.Uid == t.workload.Object.Uid {
			t.tell(step, w, decision)
		}
	}
	w := t.workload
	t.holds = w.Reservation != nil
	t.waits = !t.holds && !t.mark.Finished && !t.mark.Deleted
	t.tellWait(step)
}

func (t *teller) passTime(now time.Time) {
	elapsed := Seconds(now.Sub(t.now))
	switch t.now = now; {
	case t.holds:
		t.Held += elapsed
	case t.waits:
		if t.Waited += elapsed; t.open >= 0 {
			*t.Moments[t.open].Lasted += elapsed
		}
	}
}

func (t *teller) tell(step replay.Step, w *state.Workload, decision *logv1.Event) {
	s := step.State
	events, mark := timeline.Tell(s, w, t.mark, decision)
	if !t.mark.Known {
		t.Created, t.Requests = time.Unix(w.Fact.CreatedUnix, 0).UTC(), describeRequests(w)
	}
	t.workload, t.mark, t.Ref = w, mark, refOf(s, w)
	if step.First() {
		t.add(step, found(w))
	}
	for _, e := range events {
		m := Moment{Type: e.Type, Reason: e.Reason, Message: e.Message}
		if e.Type == timeline.Held {
			t.beginWait(step, m)
			continue
		} else if step.First() {
			continue // these happened earlier
		}
		switch e.Type {
		case timeline.Queued:
			t.open, t.why = -1, state.Cause{}
		case timeline.Admitted, timeline.Reserved, timeline.Adopted:
			if admitted := decision.GetAdmitted(); admitted != nil {
				m.Score = (*Score)(admitted.Score)
			}
			m.Message += ". It holds " + cmp.Or(describeAmounts(e.Reservation.Amounts()), "nothing")
		case timeline.Evicted:
			if by := s.Workload(w.Stop.Preemptor); by != nil && w.Stop.Preemptor != "" {
				m.Others = []Ref{refOf(s, by)}
				m.Message = fmt.Sprintf("It was preempted by %s (%s; priority %d against %d)", m.Others[0], w.Stop.PreemptionReason, by.Priority, w.Priority)
			}
		case timeline.Preempting:
			notice := directory{state: s}.notice(decision)
			m.Message = "It preempted " + listSome(notice.Subjects[1:]) + ", and waits for the quota"
			for _, victim := range decision.GetPreempted().Victims {
				if v := s.Workload(victim.Uid); v != nil {
					m.Others = append(m.Others, refOf(s, v))
				}
			}
		}
		t.add(step, m)
	}
}

func found(w *state.Workload) Moment {
	m := Moment{Type: Found, Message: "It was submitted before the first record that was read"}
	if r := w.Reservation; r != nil {
		m.Message += fmt.Sprintf(", and holds %s of %s", cmp.Or(describeAmounts(r.Amounts()), "nothing"), r.ClusterQueue.Name)
	} else if w.Fact.Finished != nil {
		m.Message += ", and has finished (" + timeline.OutcomeOf(w) + ")"
	}
	return m
}

// add reports whether there was room.
func (t *teller) add(step replay.Step, m Moment) bool {
	if t.told[m.Type]++; t.told[m.Type] > t.limit {
		t.Omitted[m.Type]++
		return false
	}
	m.Sequence, m.Time = step.State.Sequence, step.Time
	t.Moments = append(t.Moments, m)
	return true
}
