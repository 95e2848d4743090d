package api

import (
	"context"
	"iter"
	"maps"
	"slices"
	"strings"
	"time"

	"usher.dev/usher/libs/armada/queues"
	"usher.dev/usher/libs/frameworks"
	"usher.dev/usher/libs/state"
	logv1 "usher.dev/usher/proto/usher/log/v1"
	visibilityv1 "usher.dev/usher/proto/usher/visibility/v1"
	"usher.dev/usher/services/visibility/access"
)

const (
	// reasonPending stands in for a verdict that is missing, or is about an earlier spec.
	reasonPending = "Pending"
	// NotReady selects the Queue resources whose reason is any but Synced.
	NotReady = "NotReady"
)

var armadaReasons = []string{
	queues.ReasonSynced, queues.ReasonDrifted, queues.ReasonNotStored, queues.ReasonInvalidSpec, queues.ReasonNotOwned, queues.ReasonNameTaken,
	queues.ReasonNamespaceNotListed, queues.ReasonNotConfigured, queues.ReasonArmadaError, queues.ReasonDeleting, reasonPending, NotReady,
}

// armadaResource is one namespace's Queue resource. Other namespaces share its queue, so its
// methods give out only the part of that which is its own.
type armadaResource struct {
	*logv1.Object
	situation queues.Situation
	scope     *access.Scope
}

// armadaResources yields those that the caller may see, by name and namespace. An empty namespace is any.
func (v *view) armadaResources(namespace string) iter.Seq[armadaResource] {
	return func(yield func(armadaResource) bool) {
		for q := range v.state.ArmadaQueues() {
			for _, r := range v.resourcesOf(q) {
				if (namespace == "" || r.Namespace == namespace) && !yield(r) {
					return
				}
			}
		}
	}
}

// resourcesOf returns those that the caller may see, by namespace.
func (v *view) resourcesOf(q state.ArmadaQueue) (seen []armadaResource) {
	for _, o := range q.Resources {
		if v.scope.Sees(o.Namespace) {
			seen = append(seen, armadaResource{o, queues.Situation{ArmadaQueue: q, Link: v.state.ArmadaLink()}, &v.scope})
		}
	}
	slices.SortFunc(seen, func(a, b armadaResource) int { return strings.Compare(a.Namespace, b.Namespace) })
	return seen
}

// ListArmadaQueues implements the API.
func (s *Service) ListArmadaQueues(ctx context.Context, r *visibilityv1.ListArmadaQueuesRequest) (*visibilityv1.ListArmadaQueuesResponse, error) {
	return ask(ctx, s, r, func(v *view) (*visibilityv1.ListArmadaQueuesResponse, error) {
		p, err := newPager(r)
		if err != nil {
			return nil, err
		}
		reasons, text := map[string]int32{}, strings.ToLower(r.Text)
		wanted := filter(v.armadaResources(r.Namespace), func(resource armadaResource) bool {
			if !pathContains(resource.Namespace, resource.Name, text) {
				return false
			}
			reason, _ := resource.verdict()
			reasons[reason]++
			return r.Reason == "" || r.Reason == reason || r.Reason == NotReady && reason != queues.ReasonSynced
		})
		page, total, next := cut(p, wanted, func(resource armadaResource) key { return key{names: []string{resource.Name, resource.Namespace}} })
		// A newer queue-sync may give reasons that we do not know.
		if r.Reason != "" && total == 0 && !slices.Contains(armadaReasons, r.Reason) {
			return nil, invalid(`parameter "reason" must be one of %s, not %.50q`, strings.Join(armadaReasons, ", "), r.Reason)
		}
		return &visibilityv1.ListArmadaQueuesResponse{
			Log: v.position, Total: total, Items: each(page, armadaResource.describe), NextPageToken: next, Reasons: reasons, Armada: v.describeArmada(),
		}, nil
	})
}

// GetArmadaQueue implements the API.
func (s *Service) GetArmadaQueue(ctx context.Context, r *visibilityv1.GetArmadaQueueRequest) (*visibilityv1.GetArmadaQueueResponse, error) {
	return ask(ctx, s, r, func(v *view) (*visibilityv1.GetArmadaQueueResponse, error) {
		if err := requireName(r.Namespace, r.Name); err != nil {
			return nil, err
		}
		out := &visibilityv1.GetArmadaQueueResponse{Log: v.position, Armada: v.describeArmada()}
		for _, resource := range v.resourcesOf(v.state.ArmadaQueue(r.Name)) {
			if resource.Namespace != r.Namespace {
				out.Namesakes = append(out.Namesakes, resource.describe())
				continue
			}
			out.Queue, out.Spec = resource.describe(), describeArmadaSpec(resource.GetArmadaQueue().Definition)
			out.Changes = each(slices.Collect(resource.changes()), armadaChange.describe)
			if drift := resource.ownership().GetDrift(); drift != nil {
				out.Drift = armadaChange{ArmadaPast: &logv1.ArmadaPast{Change: drift}, of: resource.Object}.describe()
			}
		}
		if out.Queue == nil {
			return nil, notFound("Queue %q does not exist in namespace %q", r.Name, r.Namespace)
		}
		return out, nil
	})
}

func (r armadaResource) verdict() (reason, message string) {
	verdict := r.situation.VerdictOn(r.Object)
	switch {
	case verdict == nil || verdict.Generation < r.GetArmadaQueue().Generation:
		return reasonPending, "Queue-sync has not reported on this spec yet"
	case verdict.Reason == queues.ReasonNameTaken && !r.scope.Everything: // its message names the other namespace
		return verdict.Reason, "A Queue in another namespace had this name first, and Armada's names are not namespaced"
	}
	return verdict.Reason, verdict.Message
}

// ownership is nil unless the queue is this resource's.
func (r armadaResource) ownership() *logv1.ArmadaOwnership {
	if ownership := r.situation.Standing.GetOwnership(); ownership.GetUid() == r.Uid {
		return ownership
	}
	return nil
}

func (r armadaResource) describe() *visibilityv1.ArmadaQueue {
	fact := r.GetArmadaQueue()
	out := &visibilityv1.ArmadaQueue{
		Namespace: r.Namespace, Name: r.Name, Uid: r.Uid, CreationTime: timestamp(time.Unix(fact.CreatedUnix, 0)), Deleting: fact.Deleting,
		Owner: r.ownership() != nil, DriftPolicy: queues.Report, DeletionPolicy: queues.Orphan, TakeOver: fact.TakeOver, TakeOverFrom: fact.TakeOverFrom,
	}
	out.Reason, out.Message = r.verdict()
	out.Ready = out.Reason == queues.ReasonSynced
	if fact.RepairDrift {
		out.DriftPolicy = queues.Repair
	}
	if fact.DeleteQueue {
		out.DeletionPolicy = queues.Delete
	}
	if drift := r.ownership().GetDrift(); drift != nil {
		out.Drift = frameworks.Shorten(queues.Summarize(drift))
	}
	for c := range r.changes() {
		if c.Change.GetKind() == queues.Drifted {
			out.LastDriftTime = timestamp(time.Unix(0, c.TimeUnixNano))
			break
		}
	}
	return out
}

func describeArmadaSpec(d *logv1.ArmadaDefinition) *visibilityv1.ArmadaSpec {
	if d == nil {
		return nil
	}
	out := &visibilityv1.ArmadaSpec{
		PriorityFactor: d.PriorityFactor, ManagesLabels: d.Labels != nil, Labels: maps.Clone(d.Labels.GetEntries()), ManagesLimits: d.Limits != nil,
	}
	if d.Cordoned != nil {
		out.Cordoned = new(*d.Cordoned)
	}
	for _, p := range d.Permissions {
		out.Permissions = append(out.Permissions, &visibilityv1.ArmadaPermission{
			Verbs: slices.Clone(p.Verbs),
			Subjects: each(p.Subjects, func(s *logv1.ArmadaSubject) *visibilityv1.ArmadaSubject {
				return &visibilityv1.ArmadaSubject{Kind: s.Kind, Name: s.Name}
			}),
		})
	}
	for _, l := range d.Limits.GetEntries() {
		out.Limits = append(out.Limits, &visibilityv1.ArmadaLimit{PriorityClass: l.PriorityClass, Pool: l.GetPool(), Resource: l.Resource, Fraction: l.Fraction})
	}
	return out
}
