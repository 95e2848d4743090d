package scheduler

import (
	"usher.dev/usher/libs/quota"
	"usher.dev/usher/libs/state"
)

// lane is one ClusterQueue's way through the rounds of a pass.
type lane struct {
	*line
	pass   *pass
	closed bool
	// barred is what the head must do without, because a blocked StrictFIFO head keeps it.
	barred []quota.Key
	// failed holds the first of each shape that could not start, so that one try serves every tenant.
	failed map[string]*state.Workload
	// searched says that a workload looked for victims in vain. hindered says that one
	// failed for a reason which can end while no quota is freed.
	searched, hindered bool
	// runner looks past the head for work that needs no loan.
	runner *lane
}

func (p *pass) newLane(cq *state.ClusterQueue) *lane {
	return &lane{line: newLine(p.state, cq, p.now), pass: p, failed: map[string]*state.Workload{}}
}

// nominate puts up the next workload that is worth a try, or returns nil.
func (l *lane) nominate() *nominee {
	for !l.closed && !l.empty() {
		tenant, shape, w := l.head()
		reserved := l.pass.reach(w)
		switch failed := l.failed[shape.Key]; {
		case !tenant.queue.Selected:
			l.tenants = nil // these come last, and never block others
		case l.pass.entered[w]:
			l.barred = nil
			l.skip() // the runner took it, or the lane that this one runs for
		case l.pass.claimOf(w) != nil:
			if n := l.pass.elsewhere(w, l.barred); n != nil {
				return l.present(n)
			}
			l.closed, l.barred = l.cq.Spec.StrictFifo, nil
			l.skip()
		// An older look-alike may preempt or reserve where a newer one could not.
		case failed != nil && !reserved && (state.Precedes(failed, w) || !preempts(l.cq) && l.cq.Spec.ReserveAfterNanos == 0):
			l.skipShape()
		case !l.cq.Spec.StrictFifo && l.pass.sieve.excludes(l.cq, shape):
			return &nominee{Workload: w, queue: l.cq, lane: l, sifted: true}
		default:
			return l.present(l.pass.nominate(w, l.barred))
		}
	}
	return nil
}

// present makes a nominee the lane's head.
func (l *lane) present(n *nominee) *nominee {
	if n.lane = l; l.cq.FairSharing {
		n.score = new(l.tenants[0].score)
	}
	return n
}

// passOver moves past a head that cannot start, unless the queue is StrictFIFO.
func (l *lane) passOver(n *nominee) (moved bool) {
	if l.cq.Spec.StrictFifo {
		return false
	}
	p, w := l.pass, n.Workload
	l.hindered = l.hindered || p.spent(w) || len(l.barred) > 0 || len(p.reserves) > 0
	l.searched, l.barred = l.searched || preempts(l.cq) && !p.parked(w), nil
	if _, shape, _ := l.head(); p.spent(w) {
		l.skip() // a look-alike may still preempt
	} else {
		l.failed[shape.Key] = w
		l.skipShape()
	}
	return true
}

// advance goes on to the head that matters before any other lane can take the quota:
// one that can start. The first on the way that has grounds makes a reserve.
func (l *lane) advance() {
	for n := l.nominate(); n != nil; n = l.nominate() {
		if l.pass.reserveFor(n, true); n.viable() || !l.passOver(n) {
			return
		}
	}
}

// ownWork returns the first in line that fits its queue's own quota, or nil.
func (l *lane) ownWork() *nominee {
	if l.runner == nil {
		l.runner = l.pass.newLane(l.cq)
	}
	for n := l.runner.nominate(); n != nil; n = l.runner.nominate() {
		if n.grade == fits && n.level == 0 {
			return n
		}
		l.runner.skipShape()
	}
	return nil
}

// parks reports whether all in the lane have been tried, and some searched in vain.
// Only in a cohort can a later admission give them victims.
func (l *lane) parks() bool {
	return l.searched && !l.hindered && l.cq.Node.Parent != nil && l.empty()
}
