package forecast

import (
	"cmp"
	"time"

	"usher.dev/usher/libs/scheduler"
	"usher.dev/usher/libs/state"
)

// Basis is what an estimate rests on. The API publishes these names.
type Basis string

// The bases.
const (
	// Started has its quota already.
	Started Basis = "Started"
	// Now waits for nothing to run to its end.
	Now Basis = "Now"
	// TimeLimits waits only for times that are set: time limits, backoffs and minimum runtimes.
	TimeLimits Basis = "TimeLimits"
	// PastRuntimes would start at another time, or not at all, but for guesses at runtimes.
	PastRuntimes Basis = "PastRuntimes"
	// Never cannot start unless it, or a definition, changes.
	Never Basis = "Never"
	// Unknown has a message that says why.
	Unknown Basis = "Unknown"
)

// Estimate is when a workload will get its quota, if nothing else is submitted.
type Estimate struct {
	Basis Basis
	// Start is zero for Never and Unknown, and for a workload that has finished.
	Start   time.Time
	Message string
}

const tooFarBack = "It is too far back in line for an estimate"

func unknown(message string) Estimate { return Estimate{Basis: Unknown, Message: message} }

// Evident returns w's estimate if that takes no simulation. Otherwise TreeOf has one for w.
func Evident(s *state.State, explainer *scheduler.Explainer, w *state.Workload) (estimate Estimate, evident bool) {
	switch r := w.Reservation; {
	case w.Fact.Finished != nil && w.Epoch == 0:
		return Estimate{Basis: Never, Message: "It finished without having been started"}, true
	case w.Fact.Finished != nil:
		return Estimate{Basis: Started, Message: "It has finished"}, true
	case r != nil && (w.Gone || !w.Leaving()):
		if r.AwaitsChecks() {
			return Estimate{Started, r.Since, "It has its quota, and starts when its admission checks have passed"}, true
		}
		return Estimate{Started, cmp.Or(r.Started, r.Admitted), "It has been admitted"}, true
	case s.Synced == 0:
		return unknown("Usher has not read the whole cluster yet"), true
	case r == nil && w.Fact.Blocked.GetReason() == state.ReasonInadmissible:
		return Estimate{Basis: Never, Message: w.Fact.Blocked.Message}, true
	case r != nil, s.Returning(w):
		return unknown("Its queue does not exist"), TreeOf(s, w) == nil
	}
	switch d := explainer.Diagnose(w); d.Obstacle {
	case scheduler.NeverFits:
		return Estimate{Basis: Never, Message: "It would not fit even if nothing else ran"}, true
	case scheduler.NamespaceNotSelected:
		return Estimate{Basis: Never, Message: d.Message}, true
	case scheduler.Held, scheduler.LocalQueueMissing, scheduler.LocalQueueStopped, scheduler.ClusterQueueMissing, scheduler.ClusterQueueInactive:
		return unknown("It is held back: " + d.Message), true
	}
	return Estimate{}, false
}

// explainStart says what a start rests on, and what may delay it. s is the state before the simulation.
func (e *Excerpt) explainStart(s *state.State, w *state.Workload, basis Basis, first start) (message string) {
	switch {
	case basis == PastRuntimes:
		message = "This is a guess: some of those that it waits for have no time limit, and are taken to run as long as their queue's jobs usually do"
	case basis == TimeLimits && s.Returning(w):
		message = "It starts then if its backoff and the time limits of others run out in full"
	case basis == TimeLimits:
		message = "It starts then if those that it waits for use all the time that they are allowed, and may start sooner if they end early"
	case first.preempted, w.Claim != nil:
		message = "It starts as soon as those that it preempts have stopped"
	case anyLeaving(TreeOf(s, w)):
		message = "It starts now, or as soon as those that are stopping have stopped"
	default:
		message = "It can start now"
	}
	if s.Policy.GetPodsReady().GetBlockAdmission() {
		message += ". The pods of those admitted before it must be ready first (blockAdmission), which is taken to need no time"
	}
	if first.awaitsChecks {
		message += ". Its admission checks come on top of that"
	}
	if len(e.shortened) > 0 && basis != Now {
		message += ". Workloads far back in line were left out, and may pass it"
	}
	return message
}

func anyLeaving(tree *state.Tree) bool {
	for _, cq := range tree.Queues {
		for range cq.Leaving() {
			return true
		}
	}
	return false
}

// whyNoStart goes by where the workload stands at the end of the run.
func whyNoStart(r *run, explainer *scheduler.Explainer, uid string) Estimate {
	w := r.State.Workload(uid)
	if w == nil {
		return unknown("It is about to end")
	}
	if estimate, evident := Evident(r.State, explainer, w); evident {
		return estimate
	}
	switch {
	case r.Work >= maxWork:
		return unknown(tooFarBack + ": more must happen before it starts than Usher plays through")
	case explainer.Diagnose(w).Obstacle == scheduler.InsufficientQuota:
		return unknown("Those that it waits for have no time limit, and their queues have no past runtimes that tell when they will end")
	}
	return unknown("It waits behind a workload whose own start cannot be foreseen")
}
