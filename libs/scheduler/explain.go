package scheduler

import (
	"fmt"
	"slices"
	"strings"

	"usher.dev/usher/libs/state"
)

// Explain says why a workload holds no quota. It returns nil for one that does,
// has finished, or fits and is about to be admitted. Under StrictFIFO it does not
// look at the line, so it says of any workload that fits that it waits its turn.
//
// Messages leave out amounts that move with every admission: they are written to
// each waiting Workload's status, and rewritten whenever they change.
func Explain(s *state.State, w *state.Workload) *state.Cause {
	if !w.Waiting() {
		return w.Held
	}
	lq := w.Queue()
	cq := lq.ClusterQueue
	switch {
	case lq.Name == "":
		return inadmissible("The workload names no LocalQueue")
	case lq.Spec == nil:
		return inadmissible("LocalQueue %s doesn't exist", lq.Name)
	case lq.Stopped():
		return inadmissible("LocalQueue %s is stopped", lq.Name)
	case cq.Spec == nil:
		return inadmissible("ClusterQueue %s doesn't exist", cq.Name)
	case cq.Inactive != nil:
		return inadmissible("ClusterQueue %s is inactive: %s", cq.Name, cq.Inactive.Message)
	case cq.Spec.NamespaceSelector == nil:
		return pending("ClusterQueue %s has no namespaceSelector and so admits from no namespace; {} selects them all", cq.Name)
	case !lq.Selected:
		return pending("The workload's namespace doesn't match the namespaceSelector of ClusterQueue %s", cq.Name)
	}
	if cause := newPass(s, cq.Tree, s.Time).explain(w); cause != nil {
		return cause
	}
	switch {
	case s.Blocker() != nil:
		return &state.Cause{Reason: "Waiting", Message: "The workload fits, and waits for the pods of every admitted workload to be ready (blockAdmission)"}
	case cq.Spec.StrictFifo:
		return pending("The workload fits, and waits for those ahead of it because ClusterQueue %s is StrictFIFO", cq.Name)
	}
	return nil
}

// explain says what keeps w from its quota, or returns nil if nothing does.
func (p *pass) explain(w *state.Workload) *state.Cause {
	if n := p.claimOf(w); n != nil {
		if p.held.Fits(n.queue.Node, n.amounts) {
			return nil
		}
		return pending("Quota is held for the workload, which waits for those that it preempted to stop")
	}
	var why obstacles
	a := p.placer(w, p.held)
	a.why = &why
	n := a.assign()
	if n.grade != fits {
		return pending("couldn't assign flavors to pod set %s: %s%s", why.podSet, strings.Join(why.found, ", "), p.whyNoVictims(w))
	}
	if keepers := p.keepers(n); len(keepers) > 0 {
		return pending("The unused quota that the workload needs is held for %s", strings.Join(keepers, "; and for "))
	}
	return nil
}

// whyNoVictims returns a sentence if one of Usher's own rules keeps w from preempting.
func (p *pass) whyNoVictims(w *state.Workload) string {
	shielded := slices.ContainsFunc(p.tree.Queues, func(cq *state.ClusterQueue) bool { return cq.Spec.MinRuntimeNanos > 0 })
	switch {
	case !preempts(w.Queue().ClusterQueue):
	case p.spent(w):
		return ". It has preempted once already, and may again when another workload of its cohort arrives or ends"
	case shielded && !p.nominate(w, nil).viable():
		p.unshielded, p.holders = true, nil
		if p.nominate(w, nil).viable() {
			return ". It can preempt once its victims have had their minimum runtime"
		}
	}
	return ""
}

// keepers names those for whom the quota that n would take is held, unless it can have other quota.
func (p *pass) keepers(n *nominee) (names []string) {
	note := func(keeper *nominee, why string) {
		for key := range n.amounts {
			if keeper.amounts[key] > 0 && keeper.Workload != n.Workload {
				names = append(names, fmt.Sprintf("%s/%s in ClusterQueue %s, which %s", keeper.Object.Namespace, keeper.Object.Name, keeper.queue.Name, why))
				return
			}
		}
	}
	for _, claim := range p.claims {
		note(claim, "has preempted others")
	}
	for _, cq := range p.tree.Queues {
		if cq.Inactive != nil || cq.Spec.ReserveAfterNanos == 0 && (!cq.Spec.StrictFifo || cq == n.queue) {
			continue
		}
		l := p.newLane(cq)
		l.advance()
		if head := l.nominate(); head != nil && cq != n.queue && head.grade == noVictims && p.keep(head) {
			note(head, "heads that StrictFIFO queue and could not take it back")
		}
	}
	for _, r := range p.reserves {
		note(r.nominee, "has waited for longer than usher.dev/reserve-after")
	}
	a := p.placer(n.Workload, nil)
	if a.judge = p.judgeFit; a.assign().grade == fits {
		return nil
	}
	if len(names) == 0 {
		return []string{"other workloads of its cohort"}
	}
	return names[:min(len(names), 3)]
}

func inadmissible(format string, args ...any) *state.Cause {
	return &state.Cause{Reason: state.ReasonInadmissible, Message: fmt.Sprintf(format, args...)}
}

func pending(format string, args ...any) *state.Cause {
	return &state.Cause{Reason: state.ReasonPending, Message: fmt.Sprintf(format, args...)}
}
