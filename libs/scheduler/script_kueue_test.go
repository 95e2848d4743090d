package scheduler_test

import (
	"usher.dev/usher/libs/state"
	logv1 "usher.dev/usher/proto/usher/log/v1"
)

// kueue [observed] [live] | gone says whether the cluster is Kueue's to schedule.
func (s *script) kueue(a *args) {
	if a.has("gone") {
		s.gone(&logv1.Gone{Uid: s.forget(state.KindKueue, "")})
		return
	}
	fact := &logv1.Kueue{Observed: a.has("observed")}
	if a.has("live") {
		fact.LiveLease = "kueue-system/leader"
	}
	s.put(state.KindKueue, "", func(o *logv1.Object) { o.Kind = &logv1.Object_Kueue{Kueue: fact} })
}

// kueue-admits NAME [awaits-checks] grants the job's requests from the flavor any of the ClusterQueue main.
func (s *script) kueueAdmits(a *args) {
	w := s.workload(a.name())
	s.reportKueue(w, &logv1.Adopted{Admission: grantAll(w.Fact.Demand, "main", "any"), AwaitsChecks: a.has("awaits-checks")})
}

// kueue-evicts NAME REASON [for=NAME]
func (s *script) kueueEvicts(a *args) {
	w := s.workload(a.name())
	adopted := &logv1.Adopted{StopReason: a.name()}
	if preemptor, found := a.value("for"); found {
		adopted.PreemptionReason, adopted.Preemptor = state.PreemptedInQueue, s.uids[preemptor]
	}
	s.reportKueue(w, adopted)
}

func (s *script) reportKueue(w *state.Workload, adopted *logv1.Adopted) {
	adopted.Uid, adopted.Epoch, adopted.ByKueue = w.Object.Uid, w.Epoch+1, true
	s.report(&logv1.Event{Kind: &logv1.Event_Adopted{Adopted: adopted}})
}
