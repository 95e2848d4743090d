package forecast

import (
	"cmp"
	"slices"
	"time"

	"github.com/tidwall/btree"
	"google.golang.org/protobuf/proto"

	"usher.dev/usher/libs/quota"
	"usher.dev/usher/libs/state"
	logv1 "usher.dev/usher/proto/usher/log/v1"
)

// cluster plays a cluster in which nothing fails or takes time but the work itself: checks
// pass, pods get ready and victims stop at once. It speaks in the facts that ingest would log.
type cluster struct {
	state   *state.State
	runtime Runtime
	// lived says that the runtimes are true ones, and no guesses. Its owners also delete
	// a job that Usher has deactivated.
	lived bool
	// touched are the workloads that have changed since its last answer.
	touched []*state.Workload
	// ends has the runs whose Runtime is known, also those that were cut short since.
	ends  *btree.BTreeG[end]
	asked map[string]uint64 // the last epoch whose Runtime was asked for, by UID
}

type end struct {
	at    time.Time
	uid   string
	epoch uint64
}

func newCluster(s *state.State, runtime Runtime) *cluster {
	before := func(a, b end) bool { return cmp.Or(a.at.Compare(b.at), cmp.Compare(a.uid, b.uid)) < 0 }
	return &cluster{state: s, runtime: runtime, ends: btree.NewBTreeGOptions(before, btree.Options{NoLocks: true}), asked: map[string]uint64{}}
}

// answer carries out what has been decided.
func (c *cluster) answer() (facts []*logv1.Event) {
	slices.SortFunc(c.touched, func(a, b *state.Workload) int { return cmp.Compare(a.Rank().Arrival, b.Rank().Arrival) })
	for _, w := range slices.Compact(c.touched) {
		if c.state.Workload(w.Object.Uid) != w {
			delete(c.asked, w.Object.Uid)
			continue
		}
		if fact := c.follow(w); fact != nil {
			facts = append(facts, fact)
		} else if w.Reservation != nil {
			c.foresee(w)
		}
	}
	c.touched = c.touched[:0]
	return facts
}

// follow returns the next fact about w, or nil if it shows all that was decided.
func (c *cluster) follow(w *state.Workload) *logv1.Event {
	switch r := w.Reservation; {
	case w.Gone && w.Leaving(), c.lived && w.Stop != nil && w.Stop.Deactivating:
		return gone(w.Object.Uid)
	case w.Gone, w.Unreachable:
	case w.Stopping():
		return changed(w, func(fact *logv1.Workload) {
			fact.StampEpoch, fact.Running, fact.Ready, fact.Draining = w.Epoch, false, false, false
			fact.Inactive, fact.Charges = fact.Inactive || w.Stop.Deactivating, chargesOf(w)
		})
	case r == nil:
	case r.AwaitsChecks():
		verdicts := &logv1.Verdicts{Epoch: w.Epoch}
		for _, check := range r.ClusterQueue.Checks(r.Admission) {
			verdicts.Checks = append(verdicts.Checks, &logv1.Verdict{Check: check, State: logv1.CheckState_CHECK_STATE_READY})
		}
		return changed(w, func(fact *logv1.Workload) { fact.Verdicts = verdicts })
	case !r.Ready || r.Started.IsZero():
		return changed(w, func(fact *logv1.Workload) {
			fact.StampEpoch, fact.Running, fact.Ready, fact.OnlyReserved = w.Epoch, true, true, false
		})
	}
	return nil
}

// chargesOf recovers, from what a workload was granted, the charges that its fact lacks while it runs.
func chargesOf(w *state.Workload) []*logv1.Charge {
	podSets := w.Fact.Demand.GetPodSets()
	if w.Fact.Charges != nil || w.Reservation == nil || len(w.Reservation.Admission.PodSets) != len(podSets) {
		return w.Fact.Charges
	}
	charges, differ := make([]*logv1.Charge, len(podSets)), false
	for i, given := range w.Reservation.Admission.PodSets {
		charges[i] = &logv1.Charge{}
		for _, grant := range given.Grants {
			if grant.Resource != quota.Pods {
				charges[i].Requests = append(charges[i].Requests, &logv1.Request{Resource: grant.Resource, Amount: grant.PerPod})
			}
		}
		differ = differ || !proto.Equal(charges[i], &logv1.Charge{Requests: podSets[i].Requests})
	}
	if !differ {
		return nil
	}
	return charges
}

func (c *cluster) foresee(w *state.Workload) {
	uid := w.Object.Uid
	if c.asked[uid] == w.Epoch {
		return
	}
	c.asked[uid] = w.Epoch
	started := cmp.Or(w.Reservation.Started, c.state.Time)
	if total, known := c.runtime(w, c.state.Time.Sub(started)); known {
		c.ends.Set(end{started.Add(total), uid, w.Epoch})
	}
}

// nextFinish is when the next run ends by itself.
func (c *cluster) nextFinish() (at time.Time, found bool) {
	for first, found := c.ends.Min(); found; first, found = c.ends.Min() {
		if w := c.state.Workload(first.uid); w != nil && w.Epoch == first.epoch {
			return first.at, true
		}
		c.ends.PopMin()
	}
	return time.Time{}, false
}

// finish ends the runs that are due. It shows a guess only deleted, and not finished, or that
// would become one of its queue's past runtimes.
func (c *cluster) finish(now time.Time) (facts []*logv1.Event) {
	for at, found := c.nextFinish(); found && !at.After(now); at, found = c.nextFinish() {
		first, _ := c.ends.PopMin()
		if c.lived {
			facts = append(facts, changed(c.state.Workload(first.uid), func(fact *logv1.Workload) { fact.Finished = &logv1.Outcome{} }))
		}
		facts = append(facts, gone(first.uid))
	}
	return facts
}

func changed(w *state.Workload, change func(*logv1.Workload)) *logv1.Event {
	o := proto.CloneOf(w.Object)
	o.Turn++
	change(o.GetWorkload())
	return &logv1.Event{Kind: &logv1.Event_Observed{Observed: o}}
}

func gone(uid string) *logv1.Event {
	return &logv1.Event{Kind: &logv1.Event_Gone{Gone: &logv1.Gone{Uid: uid}}}
}
