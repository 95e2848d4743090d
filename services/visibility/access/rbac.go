package access

import (
	"context"
	"slices"

	"golang.org/x/sync/errgroup"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"
)

// MaxNamespaces is how many namespaces are searched for a tenant's own. Kubernetes cannot
// list those in which someone has a right, so each costs up to two reviews.
const MaxNamespaces = 200

// searchWidth is half of the lane, so that one search leaves room for another.
const searchWidth = 4

func listWorkloads(namespace string) Right {
	return Right{Verb: "list", Group: "kueue.x-k8s.io", Resource: "workloads", Namespace: namespace}
}

func getPending(namespace string) Right {
	return Right{Verb: "get", Group: "visibility.kueue.x-k8s.io", Resource: "localqueues", Subresource: "pendingworkloads", Namespace: namespace}
}

var listClusterQueues = Right{Verb: "list", Group: "kueue.x-k8s.io", Resource: "clusterqueues"}

// Scope makes a Reviewer the Gate that goes by the cluster's RBAC.
func (r *Reviewer) Scope(ctx context.Context, named string, inUse func() []string) (Scope, error) {
	user, err := r.Authenticate(ctx, Token(ctx))
	if err != nil {
		return Scope{}, err
	}
	scope := Scope{User: user.Username}
	if scope.Everything, err = r.Allows(ctx, user, listWorkloads("")); err != nil || scope.Everything {
		return scope, err
	}
	if named != "" {
		if sees, err := seesNamespace(named, func(right Right) (bool, error) { return r.Allows(ctx, user, right) }); err != nil {
			return Scope{}, err
		} else if !sees {
			return Scope{}, status.Errorf(codes.PermissionDenied,
				"%s may not see namespace %q: that takes the right to list workloads.kueue.x-k8s.io in it", user.Username, named)
		}
		scope.Namespaces = []string{named}
	}
	if scope.AllQueues, err = r.Allows(ctx, user, listClusterQueues); err != nil {
		return Scope{}, err
	}

	candidates := inUse()
	if len(candidates) > MaxNamespaces {
		scope.Unsearched = named == ""
		return scope, nil
	}
	found, err := r.search(ctx, user, candidates)
	if err != nil {
		return Scope{}, err
	}
	scope.Namespaces = slices.Compact(slices.Sorted(slices.Values(append(found, scope.Namespaces...))))
	if len(scope.Namespaces) == 0 && !scope.AllQueues {
		return Scope{}, status.Errorf(codes.PermissionDenied,
			"%s may see nothing here: that takes the right to list workloads.kueue.x-k8s.io in a namespace that has a LocalQueue", user.Username)
	}
	return scope, nil
}

// search returns the candidates that the user sees.
func (r *Reviewer) search(ctx context.Context, user *User, candidates []string) ([]string, error) {
	found := make([]string, len(candidates))
	group, ctx := errgroup.WithContext(ctx)
	group.SetLimit(searchWidth)
	for i, namespace := range candidates {
		group.Go(func() error {
			if ctx.Err() != nil {
				return status.FromContextError(ctx.Err()).Err()
			}
			sees, err := seesNamespace(namespace, func(right Right) (bool, error) { return r.review(ctx, r.searches, searchFreshness, user, right) })
			if sees {
				found[i] = namespace
			}
			return err
		})
	}
	err := group.Wait()
	return slices.DeleteFunc(found, func(namespace string) bool { return namespace == "" }), err
}

func seesNamespace(namespace string, has func(Right) (bool, error)) (bool, error) {
	if allowed, err := has(listWorkloads(namespace)); allowed || err != nil {
		return allowed, err
	}
	return has(getPending(namespace))
}
