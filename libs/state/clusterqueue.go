package state

import (
	"fmt"
	"iter"
	"slices"
	"strings"

	"github.com/tidwall/btree"

	"usher.dev/usher/libs/fairshare"
	"usher.dev/usher/libs/quota"
	logv1 "usher.dev/usher/proto/usher/log/v1"
)

// Cause is why something is so, as a condition's reason and message.
type Cause struct{ Reason, Message string }

// ClusterQueue is a pool of quota and the LocalQueues that feed it.
type ClusterQueue struct {
	Name string
	// Spec is nil in a placeholder, which only LocalQueues and reservations refer to.
	Spec    *logv1.ClusterQueue
	Nominal quota.Amounts
	// Tree and Node are its place among the quota. A placeholder has none.
	Tree *Tree
	Node *quota.Node
	Ledger
	// Inactive is why it admits nothing, or nil.
	Inactive *Cause
	// FairSharing says that its LocalQueues are ordered by their scores on Scale.
	FairSharing bool
	Scale       fairshare.Scale
	// Changed is the last record that could alter what it admits or reports.
	Changed uint64

	revision    uint64 // of its definition, its flavors and its reservations
	stirred     uint64 // see Tree.Stirred
	freed       uint64 // see Tree.Freed
	parked      uint64 // the basis of its last Parked
	leaving     roster
	unreachable roster
	localQueues btree.Map[string, *LocalQueue]
}

// LocalQueues yields the LocalQueues that feed it, by namespace/name.
func (cq *ClusterQueue) LocalQueues() iter.Seq[*LocalQueue] { return values(&cq.localQueues) }

// Leaving yields, by arrival, the holders that are about to give their quota back.
func (cq *ClusterQueue) Leaving() iter.Seq[*Workload] { return cq.leaving.all }

// Unreachable yields, by arrival, the holders whose frameworks are not available.
func (cq *ClusterQueue) Unreachable() iter.Seq[*Workload] { return cq.unreachable.all }

// Pending counts the workloads in line.
func (cq *ClusterQueue) Pending() int {
	var n int
	for lq := range cq.LocalQueues() {
		n += lq.Pending()
	}
	return n
}

// Uses reports whether its definition names the flavor.
func (cq *ClusterQueue) Uses(flavor string) bool {
	return slices.Contains(cq.flavors(), flavor)
}

// Ignored lists, as sentences, what its definition asks for and does not get.
func (cq *ClusterQueue) Ignored() []string {
	var ignored []string
	if cq.Spec.GetUsageBased() && !cq.FairSharing {
		ignored = append(ignored, "Usage plays no part in the order, because Usher's configuration has no admissionFairSharing block.")
	}
	if resource, found := cq.Scale.Swamping(); found && (cq.FairSharing || cq.Tree.UsageBased) {
		ignored = append(ignored, fmt.Sprintf(
			"With these resourceWeights %s swamps the other resources in the score; a weight is per core, byte or device.", resource))
	}
	return ignored
}

// Reserves reports whether its settings can have quota in its tree set aside for a blocked
// workload. Who that binds changes with time alone.
func (cq *ClusterQueue) Reserves() bool {
	return cq.Spec.GetReserveAfterNanos() > 0 || cq.Spec.GetMinRuntimeNanos() > 0
}

func (cq *ClusterQueue) flavors() []string {
	var names []string
	for _, group := range cq.Spec.GetResourceGroups() {
		for _, flavor := range group.Flavors {
			names = append(names, flavor.Flavor)
		}
	}
	return names
}

func (s *State) ensureClusterQueue(name string) *ClusterQueue {
	cq, found := s.clusterQueues.Get(name)
	if !found {
		cq = &ClusterQueue{Name: name, Ledger: newLedger(), revision: s.Sequence}
		cq.Inactive = s.whyInactive(cq)
		s.clusterQueues.Set(name, cq)
	}
	return cq
}

func (s *State) pruneClusterQueue(cq *ClusterQueue) {
	if cq.Spec == nil && cq.localQueues.Len() == 0 && cq.Reserving() == 0 {
		s.clusterQueues.Delete(cq.Name)
	}
}

func (s *State) defineClusterQueue(name string, spec *logv1.ClusterQueue) {
	cq := s.ensureClusterQueue(name)
	cq.Spec, cq.Nominal = spec, quota.Nominal(spec)
	cq.Tree, cq.Node, s.uprooted = nil, nil, true
	s.reviseClusterQueue(cq)
	s.reviewHolders(&cq.Ledger)
	s.pruneClusterQueue(cq)
}

func (cq *ClusterQueue) revise(sequence uint64) {
	if cq.revision = sequence; cq.Tree != nil {
		cq.Tree.revision = sequence
	}
}

// reviseClusterQueue derives anew all that follows from its definition.
func (s *State) reviseClusterQueue(cq *ClusterQueue) {
	cq.revise(s.Sequence)
	cq.Changed, cq.stirred, cq.freed = s.Sequence, s.Sequence, s.Sequence
	cq.Inactive = s.whyInactive(cq)
	cq.FairSharing = cq.Spec.GetUsageBased() && s.Policy.GetFairSharing() != nil
	if cq.Scale = (fairshare.Scale{}); cq.Tree != nil {
		cq.Scale = s.Aging.Scale(cq.Tree.Total)
	}
	for lq := range cq.LocalQueues() {
		s.reviseLocalQueue(lq)
	}
}

// whyInactive gives the first of Kueue's reasons that applies.
func (s *State) whyInactive(cq *ClusterQueue) *Cause {
	var missing, topological, missingChecks, idleChecks []string
	for _, name := range cq.flavors() {
		switch flavor := s.Flavor(name); {
		case flavor == nil:
			missing = append(missing, name)
		case flavor.Topology != "" && !s.Policy.GetTopologyOnQuotaAlone():
			topological = append(topological, name)
		}
	}
	for _, rule := range cq.Spec.GetAdmissionChecks() {
		switch check := s.AdmissionCheck(rule.Name); {
		case check == nil:
			missingChecks = append(missingChecks, rule.Name)
		case !check.Active:
			idleChecks = append(idleChecks, rule.Name)
		}
	}
	switch spec, cohorts := cq.Spec, s.whyCohortsFail(cq.Spec.GetCohort()); {
	case spec == nil:
		return &Cause{"ClusterQueueDoesNotExist", "it does not exist"}
	case spec.Deleting:
		return &Cause{"Terminating", "it is being deleted"}
	case spec.StopPolicy != logv1.StopPolicy_STOP_POLICY_UNSPECIFIED:
		return &Cause{"Stopped", "it is stopped"}
	case spec.Defect != "":
		return &Cause{"Invalid", spec.Defect}
	case cohorts != nil:
		return cohorts
	case len(missing) > 0:
		return &Cause{"FlavorNotFound", "it names missing ResourceFlavors: " + strings.Join(missing, ", ")}
	case len(missingChecks) > 0:
		return &Cause{"AdmissionCheckNotFound", "it names missing AdmissionChecks: " + strings.Join(missingChecks, ", ")}
	case len(idleChecks) > 0:
		return &Cause{"AdmissionCheckInactive", "it names AdmissionChecks that their controllers have not made Active: " + strings.Join(idleChecks, ", ")}
	case len(topological) > 0:
		return &Cause{"TopologyNotFound", "its flavors ask for topology-aware placement, which is not supported (see --topology-on-quota-alone): " +
			strings.Join(topological, ", ")}
	}
	return nil
}
