package state

import (
	"fmt"

	logv1 "usher.dev/usher/proto/usher/log/v1"
)

// Kueue returns why the cluster is Kueue's to schedule, or nil if it is Usher's.
func (s *State) Kueue() *logv1.Kueue { return s.named.get(Name{Kind: KindKueue}).GetKueue() }

// Defers reports whether Usher leaves every decision to Kueue.
func (s *State) Defers() bool { return s.Kueue() != nil }

// Deference says in a sentence why it does, and is empty if it does not.
func (s *State) Deference() string { return Deference(s.Kueue()) }

// Deference is that sentence for one fact, which may be nil.
func Deference(k *logv1.Kueue) string {
	switch {
	case k == nil:
		return ""
	case !k.Observed:
		return fmt.Sprintf("Usher starts and stops nothing while Kueue is running: its Lease %s is live", k.LiveLease)
	case k.LiveLease == "":
		return "Usher is observing, and starts and stops nothing. No Lease shows that Kueue is running"
	}
	return "Usher is observing: Kueue starts and stops the jobs"
}

// ByKueue reports whether its latest start or stop was Kueue's, and so needs no stamp.
func (w *Workload) ByKueue() bool { return w.Epoch > 0 && w.Epoch == w.KueueEpoch }

// redefineKueue calls for a pass over every tree, since one that deferred looked at none.
func (s *State) redefineKueue() {
	for cq := range s.ClusterQueues() {
		s.reviseClusterQueue(cq)
	}
}

// followKueue counts a decision of Kueue's as one of Usher's would count. It must be called within an update.
func (s *State) followKueue(w *Workload, e *logv1.Adopted) {
	w.KueueEpoch = e.Epoch
	if e.StopReason == "" {
		// What the first sync finds has paid its penalty into the usage that is adopted with it.
		if s.takeUp(w, e); s.Synced > 0 && w.Reservation != nil && w.Reservation.ClusterQueue.FairSharing {
			s.ChargeEntry(&w.Reservation.LocalQueue.Account, e.Admission)
		}
		return
	}
	cause := Cause{e.StopReason, "Kueue stopped it"}
	if preemptor, grounds := s.workloads[e.Preemptor], preemptionGrounds[e.PreemptionReason]; preemptor != nil && grounds != "" {
		cause.Message = fmt.Sprintf("Kueue preempted it for %s, %s", preemptor.NamedTo(w), grounds)
	}
	if w.Reservation == nil {
		s.takeUp(w, e)
	}
	s.stop(w, e.Epoch, cause)
	w.Timeouts = max(w.Timeouts, e.Timeouts)
	// If this deactivates it, Kueue has already said so in its Workload.
	w.Stop.Deactivating, w.Stop.PreemptionReason, w.Stop.Preemptor = false, e.PreemptionReason, e.Preemptor
}
