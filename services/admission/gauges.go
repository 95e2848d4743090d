package admission

import (
	"math"
	"slices"

	"github.com/prometheus/client_golang/prometheus"

	"usher.dev/usher/libs/quota"
	"usher.dev/usher/libs/state"
)

func gauge(name, help string, labels ...string) *prometheus.Desc {
	return prometheus.NewDesc(name, help, labels, asLeader)
}

// queueGauges are those that both kinds of queue have.
type queueGauges struct{ pending, reserving, admitted, finished *prometheus.Desc }

func newQueueGauges(prefix string, queue []string) queueGauges {
	return queueGauges{
		pending:   gauge(prefix+"pending_workloads", "Workloads in line.", slices.Concat(queue, []string{"status"})...),
		reserving: gauge(prefix+"reserving_active_workloads", "Workloads that hold quota.", queue...),
		admitted:  gauge(prefix+"admitted_active_workloads", "Workloads that hold quota and await no check.", queue...),
		finished:  gauge(prefix+"finished_workloads", "Workloads that have finished and still exist.", queue...),
	}
}

var (
	clusterGauges = newQueueGauges("kueue_", ofClusterQueue)
	localGauges   = newQueueGauges("kueue_local_queue_", ofLocalQueue)

	clusterStatus   = gauge("kueue_cluster_queue_status", "1 for the ClusterQueue's status.", "cluster_queue", "status")
	clusterShare    = gauge("kueue_cluster_queue_weighted_share", "What it borrows, in thousandths and over its weight.", "cluster_queue", "cohort")
	clusterAsked    = gauge("kueue_cluster_queue_resource_pending", "What the workloads in line request.", "cluster_queue", "resource")
	preemptionSkips = gauge("kueue_admission_cycle_preemption_skips", "Always 0: a pass tries a skipped preemptor again before it ends.", "cluster_queue")

	ofQuota         = []string{"cohort", "cluster_queue", "flavor", "resource"}
	clusterUsage    = gauge("kueue_cluster_queue_resource_usage", "What admitted workloads hold.", ofQuota...)
	clusterReserved = gauge("kueue_cluster_queue_resource_reservation", "What all workloads hold.", ofQuota...)
	nominalQuota    = gauge("kueue_cluster_queue_nominal_quota", "The ClusterQueue's own quota.", ofQuota...)
	borrowingLimit  = gauge("kueue_cluster_queue_borrowing_limit", "The most that it may borrow, or +Inf.", ofQuota...)
	lendingLimit    = gauge("kueue_cluster_queue_lending_limit", "The most that it lends, or +Inf.", ofQuota...)

	localStatus   = gauge("kueue_local_queue_status", "1 for the status of the LocalQueue's Active condition.", "namespace", "name", "active")
	localUsage    = gauge("kueue_local_queue_resource_usage", "What admitted workloads hold.", "namespace", "name", "flavor", "resource")
	localReserved = gauge("kueue_local_queue_resource_reservation", "What all workloads hold.", "namespace", "name", "flavor", "resource")
	localScore    = gauge("kueue_local_queue_admission_fair_sharing_usage", "The LocalQueue's score. The lowest goes first.", "namespace", "name", "cluster_queue")

	cohortShare    = gauge("kueue_cohort_weighted_share", "What it borrows, in thousandths and over its weight.", "cohort")
	cohortQuota    = gauge("kueue_cohort_subtree_quota", "The cohort's own quota, with what its children lend it.", "cohort", "flavor", "resource")
	cohortReserved = gauge("kueue_cohort_subtree_resource_reservations", "What the workloads below the cohort hold.", "cohort", "flavor", "resource")
)

type reading struct {
	gauge  *prometheus.Desc
	value  float64
	labels []string
}

type readings []reading

func (r *readings) add(gauge *prometheus.Desc, value float64, labels ...string) {
	*r = append(*r, reading{gauge, value, labels})
}

// oneOf gives 1 to the present state and 0 to the rest. It is the last label.
func (r *readings) oneOf(gauge *prometheus.Desc, present string, states []string, labels ...string) {
	for _, name := range states {
		var value float64
		if name == present {
			value = 1
		}
		r.add(gauge, value, slices.Concat(labels, []string{name})...)
	}
}

// census counts a queue's workloads.
type census struct{ active, inadmissible, reserving, admitted, finished int }

func (r *readings) census(g queueGauges, c census, queue ...string) {
	r.add(g.pending, float64(c.active), slices.Concat(queue, []string{"active"})...)
	r.add(g.pending, float64(c.inadmissible), slices.Concat(queue, []string{"inadmissible"})...)
	r.add(g.reserving, float64(c.reserving), queue...)
	r.add(g.admitted, float64(c.admitted), queue...)
	r.add(g.finished, float64(c.finished), queue...)
}

// gauges costs as much as there are queues, shapes and holders of quota, however many workloads wait.
func (m *metrics) gauges(s *state.State, finished map[queueName]int) (r readings) {
	for tree := range s.Trees() {
		usage := tree.Usage()
		for _, cq := range tree.Queues {
			r.clusterQueue(cq, finished, m.settings.ClusterQueueResources)
			r.add(clusterShare, share(usage, cq.Node), cq.Name, cq.Spec.Cohort)
		}
	}
	for lq := range s.LocalQueues() {
		if m.covers(lq) {
			r.localQueue(s, lq, finished)
		}
	}
	r.cohorts(s)
	return r
}

// lineOf leaves out the holders. After a pass all that is in line was tried and did not fit,
// but Kueue keeps a StrictFIFO line active behind its head.
func lineOf(lq *state.LocalQueue, finished map[queueName]int) census {
	c := census{inadmissible: lq.Pending(), finished: finished[queueName{lq.Namespace, lq.Name}]}
	if cq := lq.ClusterQueue; cq.Inactive == nil && cq.Spec.StrictFifo && lq.Selected {
		c.active, c.inadmissible = c.inadmissible, 0
	}
	return c
}

func (r *readings) clusterQueue(cq *state.ClusterQueue, finished map[queueName]int, withResources bool) {
	admitted, used := cq.Admitted()
	total, asked := census{reserving: cq.Reserving(), admitted: admitted}, map[string]float64{}
	for key := range cq.Nominal {
		asked[key.Resource] = 0
	}
	for lq := range cq.LocalQueues() {
		line := lineOf(lq, finished)
		total.active, total.inadmissible, total.finished = total.active+line.active, total.inadmissible+line.inadmissible, total.finished+line.finished
		if !lq.Stopped() {
			addRequests(asked, lq)
		}
	}
	r.census(clusterGauges, total, cq.Name)
	r.add(preemptionSkips, 0, cq.Name)
	for resource, amount := range asked {
		r.add(clusterAsked, inUnits(resource, amount), cq.Name, resource)
	}

	status := "active"
	if cq.Spec.Deleting {
		status = "terminating"
	} else if cq.Inactive != nil {
		status = "pending"
	}
	r.oneOf(clusterStatus, status, []string{"pending", "active", "terminating"}, cq.Name)
	if withResources {
		r.resources(cq, used)
	}
}

// addRequests adds only to the resources that asked has. Any other's name is a tenant's to choose, and would be a series.
func addRequests(asked map[string]float64, lq *state.LocalQueue) {
	for shape := range lq.Shapes() {
		w := shape.First()
		for i := range w.Fact.Demand.GetPodSets() {
			pods := float64(w.Pods(i)) * float64(shape.Len())
			for _, request := range w.Requests(i) {
				if sum, covered := asked[request.Resource]; covered {
					asked[request.Resource] = sum + pods*float64(request.Amount)
				}
			}
			if _, covered := asked[quota.Pods]; covered {
				asked[quota.Pods] += pods
			}
		}
	}
}

func (r *readings) resources(cq *state.ClusterQueue, used quota.Amounts) {
	limit := func(limits map[string]int64, resource string) float64 {
		if amount, set := limits[resource]; set {
			return inUnits(resource, amount)
		}
		return math.Inf(1)
	}
	// A definition that names a flavor twice must not give a series twice, which would fail the scrape.
	seen := map[quota.Key]bool{}
	for _, group := range cq.Spec.ResourceGroups {
		for _, flavor := range group.Flavors {
			for _, resource := range group.Resources {
				key := quota.Key{Flavor: flavor.Flavor, Resource: resource}
				if seen[key] {
					continue
				}
				seen[key] = true
				labels := []string{cq.Spec.Cohort, cq.Name, key.Flavor, resource}
				r.add(clusterUsage, inUnits(resource, used[key]), labels...)
				r.add(clusterReserved, inUnits(resource, cq.Usage[key]), labels...)
				r.add(nominalQuota, inUnits(resource, cq.Nominal[key]), labels...)
				r.add(borrowingLimit, limit(flavor.BorrowingLimits, resource), labels...)
				r.add(lendingLimit, limit(flavor.LendingLimits, resource), labels...)
			}
		}
	}
}

func (r *readings) localQueue(s *state.State, lq *state.LocalQueue, finished map[queueName]int) {
	cq, c := lq.ClusterQueue, lineOf(lq, finished)
	admitted, used := lq.Admitted()
	c.reserving, c.admitted = lq.Reserving(), admitted
	r.census(localGauges, c, lq.Namespace, lq.Name)

	active := "True"
	if lq.Stopped() || cq.Inactive != nil {
		active = "False"
	}
	r.oneOf(localStatus, active, []string{"True", "False", "Unknown"}, lq.Namespace, lq.Name)
	for key := range cq.Nominal {
		labels := []string{lq.Namespace, lq.Name, key.Flavor, key.Resource}
		r.add(localUsage, inUnits(key.Resource, used[key]), labels...)
		r.add(localReserved, inUnits(key.Resource, lq.Usage[key]), labels...)
	}
	if cq.FairSharing {
		account := lq.Account.At(s.Time, s.Aging)
		r.add(localScore, cq.Scale.Score(&account, lq.Spec.Weight), lq.Namespace, lq.Name, cq.Name)
	}
}

func (r *readings) cohorts(s *state.State) {
	type place struct {
		cohort *quota.Node
		quota.Key
	}
	reserved := map[place]int64{}
	for cq := range s.ClusterQueues() {
		for cohort := cq.Node.Parent; cohort != nil; cohort = cohort.Parent {
			for key, amount := range cq.Usage {
				reserved[place{cohort, key}] += amount
			}
		}
	}
	usages := map[*state.Tree]*quota.Usage{}
	for _, name := range s.Cohorts() {
		tree, node := s.Cohort(name)
		if usages[tree] == nil {
			usages[tree] = tree.Usage()
		}
		r.add(cohortShare, share(usages[tree], node), name)
		for _, key := range node.Keys() {
			r.add(cohortQuota, inUnits(key.Resource, node.Quota(key)), name, key.Flavor, key.Resource)
			r.add(cohortReserved, inUnits(key.Resource, reserved[place{node, key}]), name, key.Flavor, key.Resource)
		}
	}
}

// share is NaN for a borrower of weight zero, as in Kueue.
func share(usage *quota.Usage, node *quota.Node) float64 {
	if weighted := usage.Share(node).Weighted(); !math.IsInf(weighted, 1) {
		return weighted
	}
	return math.NaN()
}

// inUnits turns an amount into cores, bytes or devices.
func inUnits[N int64 | float64](resource string, amount N) float64 {
	if resource == quota.CPU {
		return float64(amount) / 1000
	}
	return float64(amount)
}
