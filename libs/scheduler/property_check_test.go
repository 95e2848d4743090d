package scheduler_test

import (
	"fmt"
	"iter"
	"maps"
	"math"
	"slices"

	"usher.dev/usher/libs/quota"
	"usher.dev/usher/libs/scheduler"
	"usher.dev/usher/libs/state"
)

// checkState compares the fold's running totals with sums over the model's jobs.
func (h *history) checkState() {
	for cq := range h.state.ClusterQueues() {
		h.checkLedger(cq.Name, &cq.Ledger, func(j *job) bool { return j.admission.ClusterQueue == cq.Name })
	}
	for name, want := range h.consumed {
		lq := h.state.LocalQueue(splitQueue(name))
		if lq == nil {
			lq = &state.LocalQueue{}
		} else {
			h.checkLedger(name, &lq.Ledger, func(j *job) bool { return j.namespace+"/"+j.admission.LocalQueue == name })
		}
		account := lq.Account.At(h.now, h.state.Aging)
		got := maps.Collect(account.Consumed())
		for _, resource := range []string{quota.CPU, quota.Pods, "gpu"} {
			h.near(name+"'s usage of "+resource, want[resource], got[resource])
		}
		if spec := h.localQueue(name); h.clusterQueue(spec.GetClusterQueue()) != nil {
			h.near(name+"'s score", h.score(name), lq.ClusterQueue.Scale.Score(&account, lq.Spec.Weight))
		}
	}
	for _, j := range h.jobs {
		w := h.state.Workload(j.uid)
		if kept := !j.deleted || j.admission != nil; kept != (w != nil) {
			h.t.Fatalf("%s should be in the state: %v", j.uid, kept)
		}
		// Whatever cannot be admitted now has a reason to show.
		if h.active(j) && j.admission == nil && scheduler.Explain(h.state, w) == nil {
			clusterQueue := h.localQueue(h.queueOf(j)).GetClusterQueue()
			if !h.eligible(j, clusterQueue) {
				h.t.Fatalf("%s is not eligible, and no reason is given", j.uid)
			}
			if admission, _ := h.place(j, clusterQueue, h.usage()); admission == nil {
				h.t.Fatalf("%s does not fit, and no reason is given", j.uid)
			}
		}
	}
}

func (h *history) checkLedger(name string, ledger *state.Ledger, charged func(*job) bool) {
	var holders []string
	usage := quota.Amounts{}
	for _, j := range h.where(func(j *job) bool { return j.admission != nil && charged(j) }) {
		holders = append(holders, j.uid)
		for key, amount := range j.holds() {
			usage[key] += amount
		}
	}
	h.equal("the holders of "+name, holders, uids(ledger.Holders()))
	if !maps.Equal(usage, ledger.Usage) {
		h.t.Fatalf("the ledger of %s says %v, and its reservations add up to %v", name, ledger.Usage, usage)
	}
}

func (h *history) near(what string, want, got float64) {
	if want != got && !(math.Abs(want-got) < 1e-9) {
		h.t.Fatalf("%s is %v, want %v", what, got, want)
	}
}

func (m *model) score(localQueue string) (score float64) {
	lq, weights := m.localQueue(localQueue), m.policy.FairSharing.GetResourceWeights()
	if lq.Weight == 0 {
		return math.Inf(1)
	}
	for resource, consumed := range m.consumed[localQueue] {
		var whole int64
		for _, flavor := range flavorNames {
			whole += m.nominal(account{lq.ClusterQueue, quota.Key{Flavor: flavor, Resource: resource}})
		}
		switch weight, given := weights[resource]; {
		case given:
			score += consumed * weight
		case weights != nil:
			score += consumed
		case whole > 0:
			score += consumed / inUnits(resource, whole)
		}
	}
	return score / lq.Weight
}

// reserved lists what the fold says that each workload and each LocalQueue holds.
func reserved(s *state.State) map[string]int64 {
	held := map[string]int64{}
	for lq := range s.LocalQueues() {
		for key, amount := range lq.Usage {
			held[lq.Namespace+"/"+lq.Name+"'s "+key.Flavor+"/"+key.Resource] = amount
		}
		for w := range lq.Holders() {
			for i, pods := range w.Reservation.Pods {
				held[w.Object.Uid+"'s pods of "+w.Reservation.Admission.PodSets[i].Name] = int64(pods)
			}
		}
	}
	return held
}

// dump writes out all that a reader can see of a state, but for its place in the log.
// A float prints in the shortest form that gives back the same bits.
func dump(s *state.State) []string {
	var lines []string
	for o := range s.Objects() {
		lines = append(lines, o.Uid+"@"+o.Version)
		if w := s.Workload(o.Uid); w != nil {
			lines = append(lines, fmt.Sprintln(o.Uid, w.Gone, w.Priority, w.Class(), w.Epoch, w.Stop, w.Evictions, w.Refusal, w.Held, w.StopCause))
			if r := w.Reservation; r != nil {
				lines = append(lines, fmt.Sprintln(o.Uid, describeAdmission("", 0, 0, 0, r.Admission), r.Since, r.Pods))
			}
		}
	}
	slices.Sort(lines)
	lines = append(lines, fmt.Sprintln(s.Time, s.Synced, s.Aging, uids(s.Unjustified())))
	for cq := range s.ClusterQueues() {
		lines = append(lines, fmt.Sprintln(cq.Name, cq.Changed, cq.Inactive, cq.FairSharing, cq.Nominal, cq.Usage, uids(cq.Holders())))
	}
	for lq := range s.LocalQueues() {
		lines = append(lines, fmt.Sprintln(lq.Namespace, lq.Name, lq.Changed, lq.Selected, lq.Usage, maps.Collect(lq.Account.Consumed()), uids(lq.Waiting())))
	}
	return lines
}

func uids(workloads iter.Seq[*state.Workload]) []string {
	var all []string
	for w := range workloads {
		all = append(all, w.Object.Uid)
	}
	return all
}
