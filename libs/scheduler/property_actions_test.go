package scheduler_test

import (
	"fmt"
	"slices"
	"strconv"
	"time"

	"google.golang.org/protobuf/proto"
	"pgregory.net/rapid"

	"usher.dev/usher/libs/quota"
	"usher.dev/usher/libs/state"
	logv1 "usher.dev/usher/proto/usher/log/v1"
)

// actions are the steps of a history. Rapid runs the one named "" after each.
func (h *history) actions() map[string]func(*rapid.T) {
	actions := map[string]func(*rapid.T){"": func(*rapid.T) { h.checkState() }}
	add := func(name string, weight int, action func()) {
		for i := range weight {
			actions[fmt.Sprint(i, " ", name)] = func(*rapid.T) { action() }
		}
	}
	// Only a decision or an adoption may add to what is reserved.
	fact := func(action func()) func() {
		return func() {
			before := reserved(h.state)
			action()
			for key, amount := range reserved(h.state) {
				if amount > before[key] {
					h.t.Fatalf("a fact grew %s from %d to %d", key, before[key], amount)
				}
			}
		}
	}
	add("submit", 4, fact(func() { h.submit() }))
	add("change", 2, fact(h.change))
	add("edit", 1, fact(h.edit))
	add("obey", 4, fact(func() { h.withJob(h.behind, func(j *job) { h.obey(j, h.maybe("pods remain")) }) }))
	add("refuse", 1, fact(h.refuse))
	add("end", 2, fact(h.end))
	add("redefine", 3, fact(h.redefine))
	add("framework", 2, fact(func() { h.flipJobSet(pick(h, "change", 0, 0, 1, 1, 2, 3)) }))
	add("term", 1, fact(h.newTerm))
	add("sync", 1, fact(func() { h.sync(); h.synced = true }))
	add("wait", 2, fact(func() { h.passTime(pick(h, "time", time.Second, 10*time.Second, 7*time.Minute, 3*time.Hour)) }))
	add("late facts", 1, h.lateFacts)
	add("adopt", 1, h.adopt)
	add("decide", 4, func() { h.decide() })
	add("decide and hold", 3, func() {
		if d := h.pass(); len(d.events) > 0 {
			h.pending = append(h.pending, d)
		}
	})
	add("land", 3, func() {
		if len(h.pending) > 0 {
			i := len(h.pending) - 1 - rapid.IntRange(0, len(h.pending)-1).Draw(h.t, "age")
			h.land(h.pending[i])
			h.pending = slices.Delete(h.pending, i, i+1)
		}
	})
	add("land again", 1, func() {
		if len(h.landed) > 0 {
			if d := pick(h, "decision", h.landed...); h.land(d) < len(d.events) {
				h.t.Fatalf("a decision took effect when its record was repeated")
			}
		}
	})
	return actions
}

func (h *history) withJob(suitable func(*job) bool, action func(*job)) {
	if jobs := h.where(suitable); len(jobs) > 0 {
		action(jobs[rapid.IntRange(0, len(jobs)-1).Draw(h.t, "job")])
	}
}

func (h *history) podSets() []*logv1.PodSet {
	podSets := []*logv1.PodSet{{Name: "main"}}
	if h.rarely("two pod sets") {
		podSets = append(podSets, &logv1.PodSet{Name: "workers"})
	}
	for _, podSet := range podSets {
		podSet.Count = pick[int32](h, "count", 1, 1, 2, 3)
		podSet.Requests = []*logv1.Request{{Resource: quota.CPU, Amount: pick[int64](h, "cpu", 1000, 1000, 2500)}}
		if h.rarely("gpu") {
			podSet.Requests = append(podSet.Requests, &logv1.Request{Resource: "gpu", Amount: 1})
		}
		if h.rarely("selects") {
			podSet.NodeSelector = map[string]string{"pool": pick(h, "pool", "spot", "reserved")}
		}
		if h.rarely("tolerates") {
			podSet.Tolerations = []*logv1.Toleration{{Key: "special", Operator: "Exists"}}
		}
	}
	return podSets
}

// submit creates a few like jobs, under names that deleted ones may have had.
func (h *history) submit() (last *job) {
	namespace, queue := splitQueue(pick(h, "queue", localQueueNames...))
	fact := &logv1.Workload{
		Framework: pick(h, "framework", "batch/job", "jobset"), CreatedUnix: h.now.Unix() - pick[int64](h, "age", 0, 0, 5),
		Demand: &logv1.Demand{Queue: queue, PodSets: h.podSets()},
	}
	if h.maybe("has a class") {
		fact.Priority = &logv1.Workload_WorkloadPriorityClass{WorkloadPriorityClass: pick(h, "class", classNames...)}
	}
	for n, left := 0, pick(h, "jobs", 1, 2, 3); left > 0; n++ {
		if name := "job" + strconv.Itoa(n); h.get(state.KindJob, name) == nil {
			h.put(state.KindJob, name, func(o *logv1.Object) {
				own := proto.CloneOf(fact)
				o.Namespace, o.Kind, own.WorkloadName = namespace, &logv1.Object_Workload{Workload: own}, o.Uid
				last = &job{name: name, uid: o.Uid, namespace: namespace}
			})
			h.jobs = append(h.jobs, last)
			left--
		}
	}
	h.resolveClasses()
	return last
}

// change is what a job's owner or controller can do to it, webhook or no webhook.
func (h *history) change() {
	h.withJob(h.active, func(j *job) {
		before := h.fact(j)
		h.changeJob(j.name, func(fact *logv1.Workload) {
			switch pick(h, "change", "reclaim", "pods", "suspend", "queue") {
			case "reclaim":
				fact.Reclaimable = []int32{rapid.Int32Range(0, fact.Demand.PodSets[0].Count).Draw(h.t, "pods")}
			case "pods":
				fact.Demand.PodSets = h.podSets()
			case "suspend":
				fact.Running, fact.Draining = !fact.Running, fact.Running && h.maybe("pods remain")
			case "queue":
				fact.Demand.Queue = pick(h, "queue", "a", "b")
			}
		})
		h.observe(j, !proto.Equal(before.Demand, h.fact(j).Demand))
	})
}

func (h *history) edit() {
	h.withJob(h.active, func(j *job) {
		if j.edit != nil && h.maybe("undo") {
			j.edit = nil
		} else if j.edit = (&logv1.WorkloadEdit{Inactive: h.maybe("inactive")}); !j.edit.Inactive {
			j.edit.Priority = new(pick[int32](h, "priority", 3, -3))
		}
		h.editWorkload(j.name, j.edit)
	})
}

// obey carries out the latest decision on a job, as queue-sync and Kubernetes would.
func (h *history) obey(j *job, podsRemain bool) {
	h.changeJob(j.name, func(fact *logv1.Workload) {
		if fact.StampEpoch < j.epoch || j.stopping {
			fact.StampEpoch, fact.Running = j.epoch, !j.stopping
		}
		fact.Draining = !fact.Running && podsRemain
	})
	h.observe(j, false)
}

func (h *history) refuse() {
	starting := func(j *job) bool {
		return h.behind(j) && j.admission != nil && !j.stopping && !h.fact(j).Running && !h.fact(j).Draining
	}
	h.withJob(starting, func(j *job) {
		h.report(&logv1.Event{Kind: &logv1.Event_StartRefused{StartRefused: &logv1.StartRefused{Uid: j.uid, Epoch: j.epoch}}})
		j.admission, j.retryAt = nil, h.now.Add(min(10*time.Second<<min(j.refusals, 10), 10*time.Minute))
		j.refusals++
	})
}

// end finishes or deletes a job, or ends the pods of a deleted one.
func (h *history) end() {
	h.withJob(func(j *job) bool { return !j.deleted || j.admission != nil }, func(j *job) {
		if h.active(j) && h.maybe("finish") {
			h.changeJob(j.name, func(fact *logv1.Workload) { fact.Finished = &logv1.Outcome{Reason: "Succeeded"} })
			j.admission = nil
			return
		}
		if !j.deleted {
			h.forget(state.KindJob, j.name)
			if h.get(state.KindWorkload, j.name) != nil {
				h.gone(&logv1.Gone{Uid: h.forget(state.KindWorkload, j.name)})
			}
		}
		podsRemain := !j.deleted && h.maybe("pods remain")
		h.gone(&logv1.Gone{Uid: j.uid, PodsRemain: podsRemain})
		if j.deleted = true; !podsRemain {
			j.admission = nil
		}
	})
}

// adopt finds a job running under a stamp that the log lacks, whatever the quota.
func (h *history) adopt() {
	j := h.submit()
	h.changeJob(j.name, func(fact *logv1.Workload) { fact.StampEpoch, fact.Running = 3, true })
	admission := grantAll(h.fact(j).Demand, pick(h, "queue", clusterQueueNames...), "spot")
	h.report(&logv1.Event{Kind: &logv1.Event_Adopted{Adopted: &logv1.Adopted{Uid: j.uid, Epoch: 3, Admission: admission}}})
	j.reserve(3, admission)
}

// lateFacts sends old facts again, some under a version that the log never saw. They
// must leave the state as it is, and not void a decision that they overtake.
func (h *history) lateFacts() {
	// The fold remembers a deletion for an hour.
	recent := slices.DeleteFunc(slices.Clone(h.facts), func(f loggedFact) bool { return h.now.Sub(f.time) > time.Hour })
	if len(recent) == 0 {
		return
	}
	d, before := h.pass(), dump(h.state)
	for range 8 {
		event := proto.CloneOf(recent[len(recent)-1-rapid.IntRange(0, len(recent)-1).Draw(h.t, "age")].event)
		if o := event.GetObserved(); o != nil && h.superseded(o) && h.maybe("unseen version") {
			version, _ := strconv.Atoi(o.Version)
			o.Version = strconv.Itoa(version + 1)
		}
		h.append(nil, event)
	}
	h.equal("the state after late facts", before, dump(h.state))
	if h.land(d) > 0 {
		h.t.Fatalf("late facts voided a decision")
	}
}

func (h *history) superseded(o *logv1.Object) bool {
	for _, current := range h.objects {
		if current.Uid == o.Uid && current.Version == o.Version {
			return false
		}
	}
	return true
}
