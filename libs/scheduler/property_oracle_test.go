package scheduler_test

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"strings"

	"usher.dev/usher/libs/fairshare"
	"usher.dev/usher/libs/quota"
	"usher.dev/usher/libs/state"
	logv1 "usher.dev/usher/proto/usher/log/v1"
)

// expectedPass is the slow and obvious scheduler, in the words of describeEvents.
func (m *model) expectedPass() []string {
	if !m.synced {
		return nil
	}
	var pass []string
	for _, j := range m.where(m.mustStop) {
		pass = append(pass, fmt.Sprint("evict ", j.uid, " at ", j.epoch+1))
	}
	for _, name := range clusterQueueNames {
		pass = append(pass, m.expectedAdmissions(name)...)
	}
	return pass
}

// expectedAdmissions sorts all that waits afresh before each pick.
func (m *model) expectedAdmissions(clusterQueue string) (pass []string) {
	waiting, usage := m.where(func(j *job) bool { return m.eligible(j, clusterQueue) }), m.usage()
	// Ties must be exact, so the sort reads the fold's accounts. checkState has
	// compared those with the model's.
	s, accounts := m.world.state, map[string]*fairshare.Account{}
	for _, j := range waiting {
		accounts[m.queueOf(j)] = new(s.LocalQueue(splitQueue(m.queueOf(j))).Account.At(m.world.now, s.Aging))
	}
	score := func(j *job) float64 {
		if !m.fair(clusterQueue) {
			return 0
		}
		return s.ClusterQueue(clusterQueue).Scale.Score(accounts[m.queueOf(j)], m.localQueue(m.queueOf(j)).Weight)
	}
	for len(waiting) > 0 {
		slices.SortFunc(waiting, func(a, b *job) int {
			return cmp.Or(cmp.Compare(score(a), score(b)), cmp.Compare(b.priority(), a.priority()),
				cmp.Compare(m.fact(a).CreatedUnix, m.fact(b).CreatedUnix), slices.Index(m.jobs, a)-slices.Index(m.jobs, b))
		})
		j := waiting[0]
		admission, after := m.place(j, clusterQueue, usage)
		if admission == nil {
			if m.clusterQueue(clusterQueue).StrictFifo {
				break
			}
			// As in Kueue, those that ask for the same are set aside with it.
			asked := m.asks(j)
			waiting = slices.DeleteFunc(waiting, func(other *job) bool { return m.asks(other) == asked })
			continue
		}
		pass = append(pass, describeAdmission(j.uid, j.epoch+1, j.priority(), score(j), admission))
		for _, podSet := range admission.PodSets {
			for _, grant := range podSet.Grants {
				accounts[m.queueOf(j)].ChargeEntry(grant.Resource, grant.PerPod*int64(podSet.Count), 1, s.Aging)
			}
		}
		waiting, usage = waiting[1:], after
	}
	return pass
}

func (m *model) asks(j *job) string {
	asked := fmt.Sprint(m.fact(j).Reclaimable)
	for _, podSet := range m.fact(j).Demand.PodSets {
		asked += fmt.Sprint(podSet.Count, perPod(podSet), podSet.NodeSelector, len(podSet.Tolerations))
	}
	return asked
}

func (m *model) mustStop(j *job) bool {
	const drain = logv1.StopPolicy_STOP_POLICY_HOLD_AND_DRAIN
	if !m.active(j) {
		return false
	}
	fact := m.fact(j)
	switch {
	case j.stopping, m.world.away(fact.Framework):
		return false
	case j.admission == nil:
		return fact.Running
	default:
		return j.edit.GetInactive() || j.outdated || fact.StampEpoch == j.epoch && !fact.Running ||
			m.clusterQueue(j.admission.ClusterQueue).GetStopPolicy() == drain ||
			m.localQueue(j.namespace+"/"+j.admission.LocalQueue).GetStopPolicy() == drain
	}
}

// eligible reports whether nothing but room and order keeps j from the ClusterQueue.
func (m *model) eligible(j *job, clusterQueue string) bool {
	if !m.active(j) || j.admission != nil || j.stopping || j.edit.GetInactive() || j.retryAt.After(m.world.now) ||
		m.world.away(m.fact(j).Framework) || m.fact(j).Running || m.fact(j).Priority != nil && j.classValue == nil {
		return false
	}
	lq, cq := m.localQueue(m.queueOf(j)), m.clusterQueue(clusterQueue)
	if lq.GetClusterQueue() != clusterQueue || cq == nil || lq.StopPolicy != 0 || cq.StopPolicy != 0 {
		return false
	}
	for _, group := range cq.ResourceGroups {
		for _, flavor := range group.Flavors {
			if m.world.get(state.KindFlavor, flavor.Flavor) == nil {
				return false
			}
		}
	}
	_, labelled := m.world.get(state.KindNamespace, j.namespace).GetCoreNamespace().GetLabels()["batch"]
	return labelled || len(cq.NamespaceSelector.Requirements) == 0
}

func perPod(podSet *logv1.PodSet) map[string]int64 {
	amounts := map[string]int64{quota.Pods: 1}
	for _, request := range podSet.Requests {
		amounts[request.Resource] = request.Amount
	}
	return amounts
}

func (m *model) suits(podSet *logv1.PodSet, name string) bool {
	flavor := m.world.get(state.KindFlavor, name).GetFlavor()
	selected, labelled := podSet.NodeSelector["pool"], flavor.NodeLabels["pool"]
	return (len(flavor.Taints) == 0 || len(podSet.Tolerations) > 0) && (selected == "" || labelled == "" || selected == labelled)
}

// place returns j's admission and the usage after it, or nil if j does not fit.
func (m *model) place(j *job, clusterQueue string, usage map[account]int64) (*logv1.Admission, map[account]int64) {
	admission := &logv1.Admission{ClusterQueue: clusterQueue, LocalQueue: m.fact(j).Demand.Queue}
	for i, podSet := range m.fact(j).Demand.PodSets {
		assignment, unplaced := &logv1.PodSetAssignment{Name: podSet.Name, Count: m.needs(j, i)}, perPod(podSet)
		for _, group := range m.clusterQueue(clusterQueue).ResourceGroups {
			if _, wanted := unplaced[group.Resources[0]]; !wanted {
				continue
			}
			chosen := slices.IndexFunc(group.Flavors, func(f *logv1.FlavorQuota) bool {
				return m.suits(podSet, f.Flavor) && !slices.ContainsFunc(group.Resources, func(resource string) bool {
					key := account{clusterQueue, quota.Key{Flavor: f.Flavor, Resource: resource}}
					return assignment.Count > 0 && usage[key]+unplaced[resource]*int64(assignment.Count) > m.nominal(key)
				})
			})
			if chosen < 0 {
				return nil, nil
			}
			usage = maps.Clone(usage)
			for _, resource := range group.Resources {
				grant := &logv1.Grant{Resource: resource, Flavor: group.Flavors[chosen].Flavor, PerPod: unplaced[resource]}
				assignment.Grants = append(assignment.Grants, grant)
				usage[account{clusterQueue, quota.Key{Flavor: grant.Flavor, Resource: resource}}] += grant.PerPod * int64(assignment.Count)
				delete(unplaced, resource)
			}
		}
		if len(unplaced) > 0 && assignment.Count > 0 {
			return nil, nil
		}
		slices.SortFunc(assignment.Grants, func(a, b *logv1.Grant) int { return strings.Compare(a.Resource, b.Resource) })
		admission.PodSets = append(admission.PodSets, assignment)
	}
	return admission, usage
}

// answers reports whether the admission pays for all that j asks for, on flavors that suit it.
func (m *model) answers(j *job, admission *logv1.Admission) bool {
	demand := m.fact(j).Demand
	if admission.LocalQueue != demand.Queue || len(admission.PodSets) != len(demand.PodSets) {
		return false
	}
	for i, assignment := range admission.PodSets {
		granted := map[string]int64{}
		for _, grant := range assignment.Grants {
			if !m.suits(demand.PodSets[i], grant.Flavor) {
				return false
			}
			granted[grant.Resource] = grant.PerPod
		}
		if assignment.Count != m.needs(j, i) || assignment.Count > 0 && !maps.Equal(granted, perPod(demand.PodSets[i])) {
			return false
		}
	}
	return true
}

func describeEvents(events []*logv1.Event) []string {
	var lines []string
	for _, event := range events {
		if a := event.GetAdmitted(); a != nil {
			lines = append(lines, describeAdmission(a.Uid, a.Epoch, a.Priority, a.GetScore(), a.Admission))
		} else {
			lines = append(lines, fmt.Sprint("evict ", event.GetEvicted().Uid, " at ", event.GetEvicted().Epoch))
		}
	}
	return lines
}

func describeAdmission(uid string, epoch uint64, priority int32, score float64, admission *logv1.Admission) string {
	line := fmt.Sprintf("admit %s at %d to %s/%s, priority %d, score %v:", uid, epoch, admission.ClusterQueue, admission.LocalQueue, priority, score)
	for _, podSet := range admission.PodSets {
		for _, grant := range podSet.Grants {
			line += fmt.Sprintf(" %s:%s/%s=%d×%d", podSet.Name, grant.Flavor, grant.Resource, podSet.Count, grant.PerPod)
		}
	}
	return line
}
