package scheduler

import (
	"slices"
	"sort"

	"usher.dev/usher/libs/quota"
	"usher.dev/usher/libs/state"
	logv1 "usher.dev/usher/proto/usher/log/v1"
)

// grade is what it takes to get quota, from worst to best.
type grade int

const (
	noFit     grade = iota // out of reach of its queue's policies
	noVictims              // within reach, but nobody can be preempted for it
	displaces              // with victims in its own ClusterQueue
	reclaims               // with victims in others only
	fits
)

// prospect is a grade, and the height of the cohort that would have to lend.
type prospect struct {
	grade grade
	level int
}

// nominee is a workload with the flavors that it would get, and who would have to go.
type nominee struct {
	*state.Workload
	queue *state.ClusterQueue
	prospect
	// admission and amounts are complete unless its grade is noFit.
	admission *logv1.Admission
	amounts   quota.Amounts
	victims   []victim
	// fellBack says that a flavor which suits it was passed over, or taken only for want of a better.
	fellBack bool
	// sifted says that it is only known not to be viable. Its true grade may be noVictims.
	sifted bool

	lane               *lane
	score, cohortScore *float64
	lacks              []quota.Key // what the round gave to others after it was put up
}

func (n *nominee) viable() bool { return n.grade > noVictims }

// nominate finds the best that w can do: at its full size, or failing that at the
// largest that it allows. It does without what is barred.
func (p *pass) nominate(w *state.Workload, barred []quota.Key) *nominee {
	if n := p.byPrecedent(w); n != nil && len(barred) == 0 {
		return n
	}
	full := p.nominateAt(w, nil, barred)
	p.setPrecedent(full)
	i, least := shrinkable(w)
	if full.viable() || i < 0 {
		return full
	}
	best, sizes := full, counts(w)
	sort.Search(int(w.Pods(i)-least)+1, func(fewer int) bool {
		sizes[i] = w.Pods(i) - int32(fewer)
		n := p.nominateAt(w, sizes, barred)
		if n.viable() {
			best = n
		}
		return n.viable()
	})
	return best
}

func (p *pass) nominateAt(w *state.Workload, counts []int32, barred []quota.Key) *nominee {
	a := assigner{pass: p, workload: w, counts: counts, judge: func(w *state.Workload, key quota.Key, need int64) prospect {
		if slices.Contains(barred, key) {
			return prospect{}
		}
		return p.judge(w, key, need)
	}}
	n := a.assign()
	if n.grade == noFit || n.grade == fits {
		return n
	}
	// Each resource was judged alone, and the victims must make room for all at once.
	hopeful := n.viable()
	n.victims, n.grade = p.findVictims(w, n.amounts)
	if hopeful && !n.viable() && prefersPreempting(n.queue) {
		// The hope of preempting may have hidden a flavor that has room.
		if other := p.nominateAt(w, counts, slices.Concat(barred, p.contested(n.queue, p.withReserves(w, n.amounts)))); other.viable() {
			return other
		}
	}
	return n
}

// prefersPreempting reports whether the queue may preempt in one flavor while another has room.
func prefersPreempting(cq *state.ClusterQueue) bool {
	return cq.Spec.Fungibility.GetSettleForPreemption() || cq.Spec.Fungibility.GetPreferPreemption()
}

// shrinkable returns the pod set that may be admitted in part and its least size, or -1.
func shrinkable(w *state.Workload) (podSet int, least int32) {
	for i, podSet := range w.Fact.Demand.GetPodSets() {
		if podSet.MinCount > 0 && podSet.MinCount < w.Pods(i) {
			return i, podSet.MinCount
		}
	}
	return -1, 0
}

func counts(w *state.Workload) []int32 {
	all := make([]int32, len(w.Fact.Demand.GetPodSets()))
	for i := range all {
		all[i] = w.Pods(i)
	}
	return all
}

// place fits w into a usage without preempting. A claim, if given, fixes its flavors
// and sizes; otherwise it takes the least size that it allows.
func (p *pass) place(w *state.Workload, usage *quota.Usage, claim *logv1.Admission) *nominee {
	a := p.placer(w, usage)
	if a.claim = claim; claim != nil {
		for i, podSet := range claim.PodSets[:min(len(claim.PodSets), len(a.counts))] {
			a.counts[i] = max(a.counts[i], min(w.Pods(i), podSet.Count))
		}
	}
	return a.assign()
}

func (p *pass) placer(w *state.Workload, usage *quota.Usage) *assigner {
	a := &assigner{pass: p, workload: w, counts: counts(w)}
	if i, least := shrinkable(w); i >= 0 {
		a.counts[i] = least
	}
	a.judge = func(w *state.Workload, key quota.Key, need int64) prospect {
		if need > usage.Available(w.Queue().ClusterQueue.Node, key) {
			return prospect{}
		}
		return prospect{grade: fits}
	}
	return a
}

// judge grades w's need for one resource of one flavor.
func (p *pass) judge(w *state.Workload, key quota.Key, need int64) prospect {
	cq := w.Queue().ClusterQueue
	if need > cq.Node.Potential(key) {
		return prospect{}
	}
	source := p.planned.SourceOf(cq.Node, key, need)
	switch {
	case need <= p.room(w, key, need):
		return prospect{fits, p.level(source)}
	case p.behindReserve(w, key, need), need > cq.Nominal[key] && (source == nil || source.Parent == nil) && !p.preemptsWhileBorrowing(cq):
		return prospect{}
	}
	victims, grade := p.findVictims(w, quota.Amounts{key: need})
	defer p.restore(victims)
	p.remove(victims)
	return prospect{grade, p.level(p.planned.SourceOf(cq.Node, key, need))}
}

// judgeFit is judge for a workload that preempts nobody.
func (p *pass) judgeFit(w *state.Workload, key quota.Key, need int64) prospect {
	if need > p.room(w, key, need) {
		return prospect{}
	}
	return prospect{grade: fits}
}

func (p *pass) level(source *quota.Node) int {
	if source == nil {
		return p.tree.Root.Height
	}
	return source.Height
}

func (p *pass) preemptsWhileBorrowing(cq *state.ClusterQueue) bool {
	policy := cq.Spec.Preemption
	return policy.GetWhileBorrowing() || p.byShare() && policy.GetReclaimWithinCohort() != never
}
