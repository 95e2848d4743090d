package audit

import (
	"fmt"
	"slices"

	"usher.dev/usher/libs/fairshare"
	"usher.dev/usher/libs/quota"
	"usher.dev/usher/libs/replay"
	"usher.dev/usher/libs/scheduler"
	"usher.dev/usher/libs/state"
	logv1 "usher.dev/usher/proto/usher/log/v1"
)

// spot is where a workload stood in line after the last record. A decision gives only the
// score of the one that it admits, and the fold has moved on by the time that it is read.
type spot struct {
	queue   *state.LocalQueue
	rank    state.Rank
	account fairshare.Account
	// cohortScore is its ClusterQueue's, if the tree is ordered by one.
	cohortScore *Score
}

func (t *teller) beginWait(step replay.Step, m Moment) {
	t.open, t.why, m.Lasted = -1, state.Cause{Reason: m.Reason, Message: m.Message}, new(Seconds)
	if t.add(step, m) {
		t.open = len(t.Moments) - 1
	}
}

// tellWait adds a moment when what keeps the workload in line changes.
func (t *teller) tellWait(step replay.Step) {
	s, w := step.State, t.workload
	if t.spot = nil; !w.Waiting() {
		return
	}
	explainer := scheduler.NewExplainer(s)
	// Nothing is in its way between a fact and the pass that follows, which is no news.
	if d := explainer.Diagnose(w); d.Obstacle != "" && t.why != (state.Cause{Reason: string(d.Obstacle), Message: d.Message}) {
		t.beginWait(step, Moment{Type: Waiting, Reason: string(d.Obstacle), Message: d.Message})
		if t.open >= 0 {
			t.Moments[t.open].Message += describeLacks(d.Lacks)
		}
	}
	if lq := w.Queue(); lq.ClusterQueue != nil && lq.ClusterQueue.Inactive == nil && !lq.Stopped() && lq.Selected {
		t.spot = &spot{queue: lq, rank: w.Rank(), account: lq.Account.At(s.Time, s.Aging)}
		if score, ranked := explainer.Standing(lq.ClusterQueue.Tree, lq.ClusterQueue.Node); ranked {
			t.spot.cohortScore = new(Score(score))
		}
	}
}

func describeLacks(lacks []scheduler.Lack) (text string) {
	for _, lack := range lacks {
		text += fmt.Sprintf("; it needed %s:%s=%s and %s was free", lack.Flavor, lack.Resource, quota.Format(lack.Resource, lack.Need), quota.Format(lack.Resource, lack.Available))
	}
	return text
}

// tellPasses adds a moment for each workload that came later and was admitted before it.
func (t *teller) tellPasses(step replay.Step) {
	s, at := step.State, t.spot
	if at == nil || at.queue.ClusterQueue == nil {
		return
	}
	for _, d := range step.Effects.Decisions {
		admitted := d.GetAdmitted()
		other := s.Workload(admitted.GetUid())
		if other == t.workload {
			return
		} else if admitted == nil || other == nil || other.Reservation == nil {
			continue
		}
		if m, competes := t.compare(other, admitted); competes && cameLater(other.Rank(), at.rank) {
			t.PassedBy[other.Object.Namespace+"/"+admitted.Admission.LocalQueue]++
			m.Type, m.Others = Passed, []Ref{refOf(s, other)}
			m.Message = fmt.Sprintf("%s came later and went first: %s", m.Others[0], m.Message)
			t.add(step, m)
		}
		if other.Reservation.LocalQueue == at.queue { // as the pass did
			s.ChargeEntry(&at.account, admitted.Admission)
		}
	}
}

func cameLater(a, b state.Rank) bool {
	a.Priority = b.Priority
	return b.Before(a)
}

// compare says what put another workload first, if it took quota that this one could have used.
func (t *teller) compare(other *state.Workload, admitted *logv1.Admitted) (m Moment, competes bool) {
	at, cq, theirs := t.spot, t.spot.queue.ClusterQueue, other.Reservation.ClusterQueue
	if theirs != cq {
		if theirs.Tree != cq.Tree || !t.borrowsOurs(other.Reservation) {
			return m, false
		}
		m.Reason, m.Message = "Borrowed", "ClusterQueue "+theirs.Name+" borrowed for it"
		if admitted.CohortScore != nil && at.cohortScore != nil {
			m.Score, m.OtherScore = at.cohortScore, (*Score)(admitted.CohortScore)
			m.Message += fmt.Sprintf(", at a score of %.4g against %.4g for %s", *m.OtherScore, *m.Score, cq.Name)
		}
		return m, true
	}
	var scores string
	if admitted.Score != nil {
		m.Score, m.OtherScore = new(Score(cq.Scale.Score(&at.account, at.queue.Spec.GetWeight()))), (*Score)(admitted.Score)
		if other.Reservation.LocalQueue == at.queue {
			m.Score = m.OtherScore
		}
		scores = fmt.Sprintf("its LocalQueue's score was %.4g against %.4g", *m.OtherScore, *m.Score)
	}
	switch {
	case other.Claimed > 0 && admitted.Score == nil && (cq.FairSharing || admitted.Priority <= at.rank.Priority):
		m.Reason, m.Message = "Claim", "it had preempted others for its quota"
	case m.Score != nil && *m.OtherScore < *m.Score:
		m.Reason, m.Message = "LowerScore", scores
		return m, true
	case admitted.Priority > at.rank.Priority && (m.Score == nil || *m.OtherScore == *m.Score):
		m.Reason, m.Message = "HigherPriority", fmt.Sprintf("its priority was %d against %d", admitted.Priority, at.rank.Priority)
	default:
		m.Reason, m.Message = "Fitted", "it could start, and this job, which was ahead of it, could not"
	}
	if scores != "" {
		m.Message += " (" + scores + ")"
	}
	return m, true
}

// borrowsOurs reports whether a reservation leaves its queue borrowing something that the workload asks for.
func (t *teller) borrowsOurs(r *state.Reservation) bool {
	_, asked := t.workload.TotalRequests()
	return slices.ContainsFunc(r.Amounts().Keys(), func(key quota.Key) bool {
		_, usable := t.spot.queue.ClusterQueue.Nominal[key]
		return usable && asked[key.Resource] > 0 && r.ClusterQueue.Usage[key] > r.ClusterQueue.Nominal[key]
	})
}
