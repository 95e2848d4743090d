package state

import (
	"cmp"
	"fmt"
	"slices"

	logv1 "usher.dev/usher/proto/usher/log/v1"
)

// Checks names the admission checks that apply to an admission, in the queue's order.
func (cq *ClusterQueue) Checks(admission *logv1.Admission) (names []string) {
	for _, rule := range cq.Spec.GetAdmissionChecks() {
		if len(rule.OnFlavors) == 0 || usesAny(admission, rule.OnFlavors) {
			names = append(names, rule.Name)
		}
	}
	return names
}

// Needs reports whether its definition names the admission check.
func (cq *ClusterQueue) Needs(check string) bool {
	return slices.ContainsFunc(cq.Spec.GetAdmissionChecks(), func(rule *logv1.CheckRule) bool { return rule.Name == check })
}

func usesAny(admission *logv1.Admission, flavors []string) bool {
	return slices.ContainsFunc(admission.PodSets, func(podSet *logv1.PodSetAssignment) bool {
		return slices.ContainsFunc(podSet.Grants, func(grant *logv1.Grant) bool { return slices.Contains(flavors, grant.Flavor) })
	})
}

// Verdicts returns one for each check that applies to w's reservation. Its state is
// unspecified if the check is pending: what was said of an earlier one does not count.
func (s *State) Verdicts(w *Workload) (verdicts []*logv1.Verdict) {
	r := w.Reservation
	if r == nil {
		return nil
	}
	for _, check := range r.ClusterQueue.Checks(r.Admission) {
		verdict := &logv1.Verdict{Check: check}
		if given := cmp.Or(w.Fact.Verdicts, s.editOf(w).GetVerdicts()); given.GetEpoch() == w.Epoch {
			if i := slices.IndexFunc(given.GetChecks(), func(v *logv1.Verdict) bool { return v.Check == check }); i >= 0 {
				verdict = given.Checks[i]
			}
		}
		verdicts = append(verdicts, verdict)
	}
	return verdicts
}

// whyChecksFail puts a rejection before a retry.
func whyChecksFail(verdicts []*logv1.Verdict) (cause *Cause) {
	for _, v := range verdicts {
		switch {
		case v.State == logv1.CheckState_CHECK_STATE_REJECTED:
			return &Cause{StopRejected, quoting(fmt.Sprintf("Admission check %s rejected it", v.Check), v.Message)}
		case v.State == logv1.CheckState_CHECK_STATE_RETRY && cause == nil:
			cause = &Cause{StopCheckRetry, quoting(fmt.Sprintf("Admission check %s asked for a retry", v.Check), v.Message)}
		}
	}
	return cause
}

func quoting(sentence, message string) string {
	if message == "" {
		return sentence
	}
	return sentence + ": " + message
}

func allReady(verdicts []*logv1.Verdict) bool {
	return !slices.ContainsFunc(verdicts, func(v *logv1.Verdict) bool { return v.State != logv1.CheckState_CHECK_STATE_READY })
}

func (s *State) clear(d *logv1.Cleared, basis uint64) bool {
	w := s.workloads[d.Uid]
	if w == nil || w.revision > basis || d.Epoch != w.Epoch {
		return false
	}
	if !s.checked.has(w) {
		return false
	}
	s.update(w, func() { w.Reservation.Admitted, w.Reservation.Updates = s.Time, d.Updates })
	s.touchQueues(w.Reservation)
	return true
}
