package scheduler

import (
	"time"

	"usher.dev/usher/libs/fairshare"
	"usher.dev/usher/libs/quota"
	"usher.dev/usher/libs/state"
	logv1 "usher.dev/usher/proto/usher/log/v1"
)

// maxVictims keeps a decision within a record. A preemptor that needs more takes the
// rest in the next pass.
const maxVictims = 4000

// pass is one tree's quota while its decisions are made. It keeps two books, and a
// workload starts only if it fits both.
type pass struct {
	state *state.State
	tree  *state.Tree
	now   time.Time

	// held is what workloads hold now.
	held *quota.Usage
	// planned is what they will hold once the leaving have left and the claimants
	// have their claims. Victims are sought in it, so two preemptors never count on one.
	planned *quota.Usage

	// The tree's marks of those names.
	stirred, freed uint64
	// shields says that one of its queues has a minimum runtime, and unshielded that
	// the question at hand is what would be so without.
	shields, unshielded bool

	// ended says that a preemption, or the caller, has cut the rounds short.
	ended bool
	// sieve saves work if only the decisions matter. It may be nil.
	sieve *sieve

	claims     []*nominee
	spoilt     []*state.Workload // those whose claims no longer fit
	reserves   []*reserve
	keepers    []*nominee                        // the blocked heads that kept quota in the last round
	holders    map[*state.ClusterQueue][]*holder // filled when first needed
	entrants   []*nominee                        // admitted in this pass
	entered    map[*state.Workload]bool          // the same, in a tree whose lanes have runners
	precedents map[*state.Shape]*nominee
	accounts   map[*state.ClusterQueue]*fairshare.Account
}

func newPass(s *state.State, tree *state.Tree, now time.Time) *pass {
	// An account cannot be read as of a time before its last change.
	if now.Before(s.Time) {
		now = s.Time
	}
	p := &pass{state: s, tree: tree, now: now, held: tree.Usage(), stirred: tree.Stirred(), freed: tree.Freed()}
	p.planned, p.entered = p.held.Clone(), map[*state.Workload]bool{}
	for _, cq := range tree.Queues {
		p.shields = p.shields || cq.Spec.MinRuntimeNanos > 0
		for w := range cq.Leaving() {
			p.planned.Remove(cq.Node, w.Reservation.Amounts())
		}
	}
	p.bookClaims()
	return p
}

// decisions yields the tree's admissions and preemptions. Claimants whose victims
// have gone get a pass to themselves.
func (p *pass) decisions(yield func(*logv1.Event) bool) {
	if p.grantClaims(yield) {
		return
	}
	var lanes []*lane
	for _, cq := range p.tree.Queues {
		if cq.Inactive == nil {
			lanes = append(lanes, p.newLane(cq))
			p.scout(cq)
		}
	}
	open, quiet := true, true
	emit := func(event *logv1.Event) bool {
		open, quiet = open && yield(event), false
		return open
	}
	for _, phase := range [][]*lane{p.firstCall(lanes), lanes} {
		for again := true; again && !p.ended && !p.sieve.full(); {
			again = p.play(phase, emit)
		}
	}
	// Only now, since a claim that has turned out too small may grow.
	if quiet && len(p.spoilt) > 0 {
		emit(unclaimed(p.spoilt[0]))
		return
	}
	for _, l := range lanes {
		if l.parks() {
			emit(&logv1.Event{Kind: &logv1.Event_Parked{Parked: &logv1.Parked{ClusterQueue: l.cq.Name}}})
		}
	}
}

func (p *pass) admit(n *nominee) *logv1.Event {
	p.held.Add(n.queue.Node, n.amounts)
	p.planned.Add(n.queue.Node, n.amounts)
	p.sieve.shrink()
	p.entrants = append(p.entrants, n)
	delete(p.holders, n.queue)
	p.lift(n)
	n.lane.take(n.admission)
	n.lane.barred = nil
	if p.tree.UsageBased {
		p.entered[n.Workload] = true
		p.state.ChargeEntry(p.account(n.queue), n.admission)
	}
	return admitted(n)
}

func admitted(n *nominee) *logv1.Event {
	return &logv1.Event{Kind: &logv1.Event_Admitted{Admitted: &logv1.Admitted{
		Uid: n.Object.Uid, Epoch: n.Epoch + 1, Admission: n.admission, AwaitsChecks: len(n.queue.Checks(n.admission)) > 0,
		Priority: n.Priority, Score: n.score, CohortScore: n.cohortScore,
	}}}
}

func preempted(n *nominee) *logv1.Event {
	decision := &logv1.Preempted{Uid: n.Object.Uid, Claim: n.admission}
	for _, v := range n.victims[:min(len(n.victims), maxVictims)] {
		decision.Victims = append(decision.Victims, &logv1.Victim{Uid: v.Object.Uid, Epoch: v.Epoch + 1, Reason: v.reason})
	}
	return &logv1.Event{Kind: &logv1.Event_Preempted{Preempted: decision}}
}

// account returns a copy of the queue's, which takes the pass's entry penalties. The
// fold charges it none: they would add up to a tax on short jobs.
func (p *pass) account(cq *state.ClusterQueue) *fairshare.Account {
	if p.accounts == nil {
		p.accounts = map[*state.ClusterQueue]*fairshare.Account{}
	}
	if p.accounts[cq] == nil {
		p.accounts[cq] = new(cq.Account.At(p.now, p.state.Aging))
	}
	return p.accounts[cq]
}

// byShare reports whether the tree is ordered, and preempts, by present share. One
// that goes by past usage does neither, since each would undo what the other did.
func (p *pass) byShare() bool {
	return len(p.state.Policy.GetShareStrategies()) > 0 && !p.tree.UsageBased
}
