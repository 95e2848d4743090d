package audit

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"strings"

	"usher.dev/usher/libs/quota"
	"usher.dev/usher/libs/state"
	logv1 "usher.dev/usher/proto/usher/log/v1"
)

// TypeOf returns the name of an event's message, such as Admitted.
func TypeOf(event *logv1.Event) string {
	m := event.ProtoReflect()
	switch field := m.WhichOneof(m.Descriptor().Oneofs().Get(0)); {
	case field == nil:
		return "Unknown"
	case event.GetObserved() != nil:
		return "Observed"
	default:
		return string(field.Message().Name())
	}
}

// Summarize says in a line what a notice is about and what it says, less its type.
func Summarize(n *logv1.Notice) string {
	var parts []string
	if len(n.Subjects) > 0 {
		parts = append(parts, nameOf(n.Subjects[0]))
	}
	if detail := detailOf(n); detail != "" {
		parts = append(parts, detail)
	}
	if n.Void {
		return strings.Join(parts, ": ") + " (void)"
	}
	return strings.Join(parts, ": ")
}

func nameOf(s *logv1.Subject) string {
	switch {
	case s.Kind == "":
		return "UID " + s.Uid
	case s.Kind == string(state.KindKueue):
		return s.Kind
	case s.Namespace == "", s.Kind == string(state.KindNamespace):
		return s.Kind + " " + s.Name
	}
	return s.Kind + " " + s.Namespace + "/" + s.Name
}

func detailOf(n *logv1.Notice) string {
	switch e := n.Event.GetKind().(type) {
	case *logv1.Event_TermStarted:
		return "by " + e.TermStarted.Holder
	case *logv1.Event_Observed:
		return describeFact(e.Observed)
	case *logv1.Event_Gone:
		if e.Gone.PodsRemain {
			return "its pods remain"
		}
	case *logv1.Event_Adopted:
		text := describeAdmission(e.Adopted.Admission)
		if e.Adopted.StopReason != "" {
			text = "stopped for " + e.Adopted.StopReason
		}
		if e.Adopted.ByKueue {
			text += ", by Kueue"
		}
		return text
	case *logv1.Event_Admitted:
		text := fmt.Sprintf("%s, priority %d", describeAdmission(e.Admitted.Admission), e.Admitted.Priority)
		if score := e.Admitted.Score; score != nil {
			text += fmt.Sprintf(", score %.4g", *score)
		}
		return text
	case *logv1.Event_Evicted:
		return e.Evicted.Reason + ": " + e.Evicted.Message
	case *logv1.Event_Preempted:
		return "stops " + listSome(n.Subjects[min(1, len(n.Subjects)):])
	case *logv1.Event_StartRefused:
		return e.StartRefused.Message
	case *logv1.Event_ArmadaReported:
		return "Armada's queue " + e.ArmadaReported.Standing.GetName()
	}
	return ""
}

func listSome(subjects []*logv1.Subject) string {
	const most = 3
	var names []string
	for _, s := range subjects[:min(most, len(subjects))] {
		names = append(names, nameOf(s))
	}
	if len(subjects) > most {
		names = append(names, fmt.Sprint(len(subjects)-most, " more"))
	}
	return strings.Join(names, ", ")
}

func describeFact(o *logv1.Object) string {
	switch w := o.GetWorkload(); {
	case o.GetClusterQueue() != nil:
		return describeAmounts(quota.Nominal(o.GetClusterQueue()))
	case o.GetLocalQueue() != nil:
		return fmt.Sprintf("in %s, weight %g", o.GetLocalQueue().ClusterQueue, o.GetLocalQueue().Weight)
	case o.GetKueue() != nil:
		return state.Deference(o.GetKueue())
	case w == nil:
		return ""
	case w.Finished != nil:
		return "finished (" + w.Finished.Reason + ")"
	case w.Ready:
		return "running and ready"
	case w.Running:
		return "running"
	case w.Draining:
		return "suspended, with pods left"
	default:
		return "suspended, in LocalQueue " + w.Demand.GetQueue()
	}
}

func describeAdmission(a *logv1.Admission) string {
	if a == nil {
		return ""
	}
	return cmp.Or(describeAmounts(quota.Granted(a)), "nothing") + " of " + a.ClusterQueue
}

// describeAmounts names each flavor once, as in "a100:cpu=8,memory=2Gi".
func describeAmounts(amounts quota.Amounts) string {
	byFlavor := map[string][]string{}
	for _, key := range amounts.Keys() {
		byFlavor[key.Flavor] = append(byFlavor[key.Flavor], key.Resource+"="+quota.Format(key.Resource, amounts[key]))
	}
	var parts []string
	for _, flavor := range slices.Sorted(maps.Keys(byFlavor)) {
		parts = append(parts, flavor+":"+strings.Join(byFlavor[flavor], ","))
	}
	return strings.Join(parts, ";")
}

func describeRequests(w *state.Workload) string {
	_, totals := w.TotalRequests()
	var parts []string
	for _, resource := range slices.Sorted(maps.Keys(totals)) {
		parts = append(parts, resource+"="+quota.Format(resource, totals[resource]))
	}
	return strings.Join(parts, ",")
}
