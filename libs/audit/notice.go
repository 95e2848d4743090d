package audit

import (
	"cmp"
	"slices"

	"usher.dev/usher/libs/replay"
	"usher.dev/usher/libs/state"
	logv1 "usher.dev/usher/proto/usher/log/v1"
)

// Noticer says of each event what it is about, which a record gives only as UIDs.
// Its zero value must be given every step of one fold.
type Noticer struct {
	// objects has those that are not workloads, since the state has lost one by the time that its Gone is read.
	objects map[string]*logv1.Object
}

// Notices returns one for each event of the step's record.
func (n *Noticer) Notices(step replay.Step) (notices []*logv1.Notice) {
	s := step.State
	if step.First() {
		n.objects = map[string]*logv1.Object{}
		for o := range s.Objects() {
			n.remember(o)
		}
		return nil
	}
	known := directory{state: s, others: map[string]*logv1.Object{}}
	for _, w := range step.Effects.Workloads {
		known.others[w.Object.Uid] = w.Object
	}
	effective := step.Effects.Decisions
	for _, event := range step.Effects.Record.Events {
		if o := event.GetObserved(); o != nil {
			known.others[o.Uid] = o
			n.remember(o)
		} else if gone := event.GetGone(); n.objects[gone.GetUid()] != nil {
			if known.others[gone.Uid] = n.objects[gone.Uid]; s.Object(gone.Uid) == nil {
				delete(n.objects, gone.Uid)
			}
		}
		notice := known.notice(event)
		notice.Sequence, notice.TimeUnixNano, notice.Writer = s.Sequence, s.Time.UnixNano(), step.Entry.Writer
		if len(effective) > 0 && effective[0] == event {
			effective = effective[1:]
		} else {
			notice.Void = isDecision(event)
		}
		notices = append(notices, notice)
	}
	return notices
}

func (n *Noticer) remember(o *logv1.Object) {
	if o.GetWorkload() == nil {
		n.objects[o.Uid] = o
	}
}

func isDecision(event *logv1.Event) bool {
	switch event.GetKind().(type) {
	case *logv1.Event_Admitted, *logv1.Event_Evicted, *logv1.Event_Preempted, *logv1.Event_Cleared, *logv1.Event_Parked, *logv1.Event_Unclaimed:
		return true
	}
	return false
}

// directory finds objects in a state, or among others that it no longer has.
type directory struct {
	state  *state.State
	others map[string]*logv1.Object
}

func (d directory) notice(event *logv1.Event) *logv1.Notice {
	n := &logv1.Notice{Event: event}
	switch e := event.Kind.(type) {
	case *logv1.Event_Observed:
		n.Subjects = append(n.Subjects, d.describe(e.Observed))
	case *logv1.Event_UsageAdopted:
		n.Subjects = append(n.Subjects, d.describe(&logv1.Object{Namespace: e.UsageAdopted.Namespace, Name: e.UsageAdopted.Name, Kind: &logv1.Object_LocalQueue{}}))
	case *logv1.Event_Parked:
		n.Subjects = append(n.Subjects, d.describe(&logv1.Object{Name: e.Parked.ClusterQueue, Kind: &logv1.Object_ClusterQueue{}}))
	default:
		if uid := cmp.Or(event.GetGone().GetUid(), event.GetAdopted().GetUid(), event.GetAdmitted().GetUid(), event.GetEvicted().GetUid(), event.GetCleared().GetUid(),
			event.GetPreempted().GetUid(), event.GetUnclaimed().GetUid(), event.GetStartRefused().GetUid()); uid != "" {
			n.Subjects = append(n.Subjects, d.find(uid))
		}
		for _, victim := range event.GetPreempted().GetVictims() {
			n.Subjects = append(n.Subjects, d.find(victim.Uid))
		}
	}
	return n
}

func (d directory) find(uid string) *logv1.Subject {
	if o := cmp.Or(d.state.Object(uid), d.others[uid]); o != nil {
		return d.describe(o)
	}
	return &logv1.Subject{Uid: uid}
}

func (d directory) describe(o *logv1.Object) *logv1.Subject {
	subject := &logv1.Subject{Uid: o.Uid, Kind: string(state.KindOf(o)), Namespace: o.Namespace, Name: o.Name}
	switch kind := o.Kind.(type) {
	case *logv1.Object_CoreNamespace:
		subject.Namespace = o.Name
	case *logv1.Object_ClusterQueue:
		subject.ClusterQueue = o.Name
	case *logv1.Object_LocalQueue:
		subject.LocalQueue, subject.ClusterQueue = o.Name, kind.LocalQueue.GetClusterQueue()
	case *logv1.Object_Workload:
		subject.Kind = d.state.KindOfJob(&state.Workload{Fact: kind.Workload})
		subject.Alias, subject.LocalQueue = kind.Workload.WorkloadName, kind.Workload.Demand.GetQueue()
	case *logv1.Object_WorkloadEdit:
		if job := d.state.Workload(kind.WorkloadEdit.JobUid); job != nil {
			subject.Alias, subject.LocalQueue = job.Object.Name, job.Fact.Demand.GetQueue()
		}
	}
	if w := d.state.Workload(o.Uid); w != nil && w.Reservation != nil {
		subject.ClusterQueue = w.Reservation.ClusterQueue.Name
	} else if lq := d.state.LocalQueue(o.Namespace, subject.LocalQueue); subject.ClusterQueue == "" && lq != nil {
		subject.ClusterQueue = lq.Spec.GetClusterQueue()
	}
	return subject
}

// Passes reports whether a notice gets through a filter. All get through one that is nil.
func Passes(n *logv1.Notice, f *logv1.Filter) bool {
	return f == nil || slices.ContainsFunc(n.Subjects, func(s *logv1.Subject) bool { return matches(f, s) })
}

func matches(f *logv1.Filter, s *logv1.Subject) bool {
	isJob := s.Alias != "" || s.Kind == string(state.KindWorkload) || s.Kind == string(state.KindJob)
	return f == nil || (f.Namespace == "" || f.Namespace == s.Namespace) &&
		(f.Queue == "" || f.Queue == s.LocalQueue || f.Queue == s.ClusterQueue) &&
		(f.Job == "" || isJob && (f.Job == s.Name || f.Job == s.Alias))
}
