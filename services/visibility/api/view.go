package api

import (
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"

	"usher.dev/usher/libs/quota"
	"usher.dev/usher/libs/scheduler"
	"usher.dev/usher/libs/state"
	visibilityv1 "usher.dev/usher/proto/usher/visibility/v1"
	"usher.dev/usher/services/visibility/access"
	"usher.dev/usher/services/visibility/turns"
)

// view is a state as one caller may see it, for the length of one read.
type view struct {
	state     *state.State
	scope     access.Scope
	budget    *turns.Budget
	paid      map[*state.Tree]bool
	position  *visibilityv1.LogPosition
	explainer *scheduler.Explainer
	sizes     map[string]size
	lacks     map[need]wording
	lines     map[*state.ClusterQueue]*line
	scores    map[*state.ClusterQueue][]float64 // sorted, and filled when first needed
}

func newView(s *state.State, scope access.Scope, budget *turns.Budget) *view {
	return &view{
		state: s, scope: scope, budget: budget, paid: map[*state.Tree]bool{}, position: positionOf(s),
		explainer: scheduler.NewExplainer(s), sizes: map[string]size{}, lacks: map[need]wording{},
		lines: map[*state.ClusterQueue]*line{}, scores: map[*state.ClusterQueue][]float64{},
	}
}

// diagnose pays once for each tree, since it may have to play a pass of it.
func (v *view) diagnose(w *state.Workload) scheduler.Diagnosis {
	if inLine(w) {
		if tree := w.Queue().ClusterQueue.Tree; tree != nil && !v.paid[tree] {
			if !v.budget.Order(tree.Queues...) {
				return scheduler.Diagnosis{}
			}
			v.paid[tree] = true
		}
	}
	return v.explainer.Diagnose(w)
}

// seesQueue asks that the ClusterQueue selects the caller's namespace, since anyone can
// point a LocalQueue at it.
func (v *view) seesQueue(cq *state.ClusterQueue) bool {
	if v.scope.Everything || v.scope.AllQueues {
		return true
	}
	for lq := range cq.LocalQueues() {
		if lq.Selected && v.scope.Sees(lq.Namespace) {
			return true
		}
	}
	return false
}

// findClusterQueue does not tell a tenant which other ClusterQueues exist.
func (v *view) findClusterQueue(name string) (*state.ClusterQueue, error) {
	switch cq := v.state.ClusterQueue(name); {
	case name == "":
		return nil, invalid(`parameter "name" is required`)
	case cq != nil && v.seesQueue(cq):
		return cq, nil
	case v.scope.Everything || v.scope.AllQueues:
		return nil, notFound("ClusterQueue %q does not exist", name)
	}
	return nil, status.Errorf(codes.PermissionDenied, "no ClusterQueue %q admits from a namespace that %s may see", name, v.scope.User)
}

// findLocalQueue also finds one that is only named by workloads, so that a mistyped name does not hide them.
func (v *view) findLocalQueue(namespace, name string) (*state.LocalQueue, error) {
	if err := requireName(namespace, name); err != nil {
		return nil, err
	}
	if lq := v.state.LocalQueue(namespace, name); lq != nil && inUse(lq) && v.scope.Sees(namespace) {
		return lq, nil
	}
	return nil, notFound("LocalQueue %q does not exist in namespace %q", name, namespace)
}

// inUse is false for a deleted LocalQueue of which only past usage is left.
func inUse(lq *state.LocalQueue) bool { return lq.Spec != nil || lq.Pending()+lq.Reserving() > 0 }

func requireName(namespace, name string) error {
	switch {
	case namespace == "":
		return invalid(`parameter "namespace" is required`)
	case name == "":
		return invalid(`parameter "name" is required`)
	}
	return nil
}

func describeUsage(amounts quota.Amounts) (usage []*visibilityv1.Usage) {
	for _, key := range amounts.Keys() {
		usage = append(usage, &visibilityv1.Usage{Flavor: key.Flavor, Resource: key.Resource, Usage: quota.Format(key.Resource, amounts[key])})
	}
	return usage
}

func describeTotals(totals map[string]int64) map[string]string {
	described := make(map[string]string, len(totals))
	for resource, amount := range totals {
		described[resource] = quota.Format(resource, amount)
	}
	return described
}
