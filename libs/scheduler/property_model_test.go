package scheduler_test

import (
	"maps"
	"math"
	"slices"
	"time"

	"usher.dev/usher/libs/quota"
	"usher.dev/usher/libs/state"
	logv1 "usher.dev/usher/proto/usher/log/v1"
)

// model says what should be so, in the plainest way: it has no indexes, no running
// totals and no revisions, and reads definitions straight from the cluster.
type model struct {
	world    *cluster
	policy   *logv1.Policy
	synced   bool
	jobs     []*job                        // by arrival
	consumed map[string]map[string]float64 // by LocalQueue, then resource
}

type job struct {
	name, uid, namespace string
	deleted              bool
	edit                 *logv1.WorkloadEdit
	classValue           *int32 // the last value that its class had

	epoch     uint64
	admission *logv1.Admission
	pods      []int32 // that it holds quota for
	outdated  bool
	stopping  bool
	refusals  int
	retryAt   time.Time
}

// account is one resource of one flavor in one queue.
type account struct {
	queue string
	quota.Key
}

func newModel(world *cluster) model {
	m := model{world: world, consumed: map[string]map[string]float64{}}
	for _, name := range append([]string{"west/b"}, localQueueNames...) { // a job can name one that is never defined
		m.consumed[name] = map[string]float64{}
	}
	return m
}

func (m *model) fact(j *job) *logv1.Workload { return m.world.get(state.KindJob, j.name).GetWorkload() }

func (m *model) clusterQueue(name string) *logv1.ClusterQueue {
	return m.world.get(state.KindClusterQueue, name).GetClusterQueue()
}

func (m *model) localQueue(name string) *logv1.LocalQueue {
	return m.world.get(state.KindLocalQueue, name).GetLocalQueue()
}

func (m *model) queueOf(j *job) string { return j.namespace + "/" + m.fact(j).Demand.Queue }

func (m *model) where(keep func(*job) bool) []*job {
	return slices.DeleteFunc(slices.Clone(m.jobs), func(j *job) bool { return !keep(j) })
}

func (m *model) active(j *job) bool { return !j.deleted && m.fact(j).Finished == nil }

// behind reports whether the cluster has yet to carry out a decision on j.
func (m *model) behind(j *job) bool {
	return m.active(j) && (j.stopping || m.fact(j).StampEpoch < j.epoch && j.admission != nil || m.fact(j).Draining)
}

func (m *model) needs(j *job, podSet int) int32 {
	fact := m.fact(j)
	if podSet < len(fact.Reclaimable) {
		return max(0, fact.Demand.PodSets[podSet].Count-fact.Reclaimable[podSet])
	}
	return fact.Demand.PodSets[podSet].Count
}

func (m *model) resolveClasses() {
	for _, j := range m.where(m.active) {
		if class := m.world.get(state.KindWorkloadPriorityClass, m.fact(j).GetWorkloadPriorityClass()); class != nil {
			j.classValue = &class.GetWorkloadPriorityClass().Value
		}
	}
}

func (j *job) priority() int32 {
	switch {
	case j.edit != nil && j.edit.Priority != nil:
		return *j.edit.Priority
	case j.classValue != nil:
		return *j.classValue
	}
	return 0
}

func (j *job) reserve(epoch uint64, admission *logv1.Admission) {
	j.epoch, j.admission, j.outdated, j.pods = epoch, admission, false, nil
	for _, podSet := range admission.PodSets {
		j.pods = append(j.pods, podSet.Count)
	}
}

// observe follows a change to a job.
func (m *model) observe(j *job, demandChanged bool) {
	fact := m.fact(j)
	if demandChanged || fact.Running {
		j.refusals, j.retryAt = 0, time.Time{}
	}
	if j.stopping && fact.StampEpoch == j.epoch && !fact.Running && !fact.Draining {
		j.stopping, j.admission = false, nil
	}
	if j.admission != nil {
		// Only the first pod set ever has reclaimable pods here.
		if j.outdated = j.outdated || demandChanged || m.needs(j, 0) > j.pods[0]; !j.outdated {
			j.pods[0] = m.needs(j, 0)
		}
	}
}

// follow takes in a decision that the fold accepted. However old its basis, it must
// be right for the cluster as it is now.
func (m *model) follow(event *logv1.Event) {
	admitted := event.GetAdmitted()
	j := m.where(func(j *job) bool { return j.uid == admitted.GetUid()+event.GetEvicted().GetUid() })[0]
	if admitted == nil {
		if !m.mustStop(j) {
			m.world.t.Fatalf("%s was evicted for no cause", j.uid)
		}
		j.epoch, j.stopping = j.epoch+1, true
		return
	}
	if !m.eligible(j, admitted.Admission.ClusterQueue) || !m.answers(j, admitted.Admission) {
		m.world.t.Fatalf("%s may not have the admission %v", j.uid, admitted.Admission)
	}
	j.reserve(j.epoch+1, admitted.Admission)
	if m.fair(j.admission.ClusterQueue) {
		penalty := 1 - m.kept(time.Duration(m.policy.FairSharing.SamplingIntervalNanos))
		for key, amount := range j.holds() {
			m.consumed[m.queueOf(j)][key.Resource] += penalty * inUnits(key.Resource, amount)
		}
	}
}

func (j *job) holds() map[quota.Key]int64 {
	held := map[quota.Key]int64{}
	for i, podSet := range j.admission.GetPodSets() {
		for _, grant := range podSet.Grants {
			held[quota.Key{Flavor: grant.Flavor, Resource: grant.Resource}] += grant.PerPod * int64(j.pods[i])
		}
	}
	maps.DeleteFunc(held, func(_ quota.Key, amount int64) bool { return amount == 0 })
	return held
}

// usage sums the reservations by ClusterQueue.
func (m *model) usage() map[account]int64 {
	usage := map[account]int64{}
	for _, j := range m.jobs {
		for key, amount := range j.holds() {
			usage[account{j.admission.ClusterQueue, key}] += amount
		}
	}
	return usage
}

func (m *model) nominal(a account) int64 {
	for _, group := range m.clusterQueue(a.queue).GetResourceGroups() {
		for _, flavor := range group.Flavors {
			if i := slices.Index(group.Resources, a.Resource); i >= 0 && flavor.Flavor == a.Flavor {
				return flavor.Nominal[i]
			}
		}
	}
	return 0
}

func (m *model) fair(clusterQueue string) bool {
	return m.clusterQueue(clusterQueue).GetUsageBased() && m.policy.FairSharing != nil
}

func (m *model) kept(elapsed time.Duration) float64 {
	halfLife := 168 * time.Hour
	if m.policy.FairSharing != nil {
		halfLife = time.Duration(m.policy.FairSharing.HalfLifeNanos)
	}
	return math.Exp2(-elapsed.Seconds() / halfLife.Seconds())
}

// passTime ages all usage, at every step of the clock rather than when it changes.
func (m *model) passTime(elapsed time.Duration) {
	kept := m.kept(elapsed)
	for _, consumed := range m.consumed {
		for resource := range consumed {
			consumed[resource] *= kept
		}
	}
	for _, j := range m.jobs {
		for key, amount := range j.holds() {
			m.consumed[j.namespace+"/"+j.admission.LocalQueue][key.Resource] += (1 - kept) * inUnits(key.Resource, amount)
		}
	}
	m.world.wait(elapsed)
}

func inUnits(resource string, amount int64) float64 {
	if resource == quota.CPU {
		return float64(amount) / 1000
	}
	return float64(amount)
}
