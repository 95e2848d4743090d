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

// namespaced gives a right in a namespace, or in all of them if that is empty.
type namespaced func(namespace string) Right

// Scope makes a Reviewer the Gate that goes by the cluster's RBAC.
func (r *Reviewer) Scope(ctx context.Context, named string, inUse func() []string) (Scope, error) {
	scope, user, err := r.namespaces(ctx, []namespaced{listWorkloads, getPending}, named, inUse)
	if err != nil || scope.Everything {
		return scope, err
	}
	if scope.AllQueues, err = r.Allows(ctx, user, listClusterQueues); err != nil {
		return Scope{}, err
	}
	if scope.empty() {
		return Scope{}, status.Errorf(codes.PermissionDenied,
			"%s may see nothing here: that takes the right to list workloads.kueue.x-k8s.io in a namespace that has a LocalQueue", user.Username)
	}
	return scope, nil
}

// namespaces finds those in which the caller has one of the rights. Only the first right counts for the whole cluster.
func (r *Reviewer) namespaces(ctx context.Context, rights []namespaced, named string, inUse func() []string) (Scope, *User, error) {
	user, err := r.Authenticate(ctx, Token(ctx))
	if err != nil {
		return Scope{}, nil, err
	}
	scope, chief := Scope{User: user.Username}, rights[0]("")
	if scope.Everything, err = r.Allows(ctx, user, chief); err != nil || scope.Everything {
		return scope, user, err
	}
	if named != "" {
		if sees, err := hasAny(rights, named, func(right Right) (bool, error) { return r.Allows(ctx, user, right) }); err != nil {
			return Scope{}, nil, err
		} else if !sees {
			return Scope{}, nil, status.Errorf(codes.PermissionDenied,
				"%s may not see namespace %q: that takes the right to %s %s.%s in it", user.Username, named, chief.Verb, chief.Resource, chief.Group)
		}
		scope.Namespaces = []string{named}
	}

	candidates := inUse()
	if len(candidates) > MaxNamespaces {
		scope.Unsearched = named == ""
		return scope, user, nil
	}
	found, err := r.search(ctx, user, rights, candidates)
	if err != nil {
		return Scope{}, nil, err
	}
	scope.Namespaces = slices.Compact(slices.Sorted(slices.Values(append(found, scope.Namespaces...))))
	return scope, user, nil
}

// search returns the candidates in which the user has one of the rights.
func (r *Reviewer) search(ctx context.Context, user *User, rights []namespaced, candidates []string) ([]string, error) {
	found := make([]string, len(candidates))
	group, ctx := errgroup.WithContext(ctx)
	group.SetLimit(searchWidth)
	for i, namespace := range candidates {
		group.Go(func() error {
			if ctx.Err() != nil {
				return status.FromContextError(ctx.Err()).Err()
			}
			sees, err := hasAny(rights, namespace, func(right Right) (bool, error) { return r.review(ctx, r.searches, searchFreshness, user, right) })
			if sees {
				found[i] = namespace
			}
			return err
		})
	}
	err := group.Wait()
	return slices.DeleteFunc(found, func(namespace string) bool { return namespace == "" }), err
}

func hasAny(rights []namespaced, namespace string, has func(Right) (bool, error)) (bool, error) {
	for _, right := range rights {
		if allowed, err := has(right(namespace)); allowed || err != nil {
			return allowed, err
		}
	}
	return false, nil
}
