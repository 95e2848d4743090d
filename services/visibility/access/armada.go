package access

import (
	"context"

	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"

	"usher.dev/usher/libs/armada/queues"
)

// ArmadaGate is a Gate that also answers for Armada's Queue resources. Their permissions
// name people, so they take a right of their own, and any other Gate shows none.
type ArmadaGate interface {
	// ArmadaScope is Scope for Queue resources, and owes nothing to it. inUse lists the namespaces that may have some.
	ArmadaScope(ctx context.Context, named string, inUse func() []string) (Scope, error)
}

// ArmadaScope lets anyone see everything.
func (o Open) ArmadaScope(ctx context.Context, named string, inUse func() []string) (Scope, error) {
	return o.Scope(ctx, named, inUse)
}

func listArmadaQueues(namespace string) Right {
	return Right{Verb: "list", Group: queues.Resource.Group, Resource: queues.Resource.Resource, Namespace: namespace}
}

// ArmadaScope shows the Queue resources that the caller could list in Kubernetes.
func (r *Reviewer) ArmadaScope(ctx context.Context, named string, inUse func() []string) (Scope, error) {
	scope, _, err := r.namespaces(ctx, []namespaced{listArmadaQueues}, named, inUse)
	if err == nil && scope.empty() {
		return Scope{}, status.Errorf(codes.PermissionDenied,
			"%s may see no Armada queues: that takes the right to list %s in a namespace that has some", scope.User, queues.Resource.GroupResource())
	}
	return scope, err
}
