package api

import (
	"slices"

	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"
	"google.golang.org/protobuf/proto"

	"usher.dev/usher/libs/state"
	visibilityv1 "usher.dev/usher/proto/usher/visibility/v1"
	"usher.dev/usher/services/visibility/access"
)

// namespacesInUse returns those among which the gate is to find the caller's. If they are
// too many, it makes do with those that the caller hints at, or that feed the request's ClusterQueue.
func (s *Service) namespacesInUse(request proto.Message, hint []string) (names []string) {
	var clusterQueue string
	switch r := request.(type) {
	case *visibilityv1.GetClusterQueueRequest:
		clusterQueue = r.Name
	case interface{ GetClusterQueue() string }:
		clusterQueue = r.GetClusterQueue()
	}
	var feeding []string
	s.config.Log.Read(func(current *state.State) {
		for lq := range current.LocalQueues() {
			if names = append(names, lq.Namespace); lq.Spec.GetClusterQueue() == clusterQueue {
				feeding = append(feeding, lq.Namespace)
			}
		}
	})
	switch names = distinct(names); {
	case len(names) <= access.MaxNamespaces:
	case len(hint) > 0:
		return slices.DeleteFunc(names, func(name string) bool { return !slices.Contains(hint, name) })
	case clusterQueue != "":
		return distinct(feeding)
	}
	return names
}

func distinct(names []string) []string {
	slices.Sort(names)
	return slices.Compact(names)
}

// checkSearched refuses what cannot be answered without knowing the caller's namespaces,
// since an empty list would pass for the truth.
func checkSearched(scope access.Scope, request proto.Message) error {
	if !scope.Unsearched {
		return nil
	}
	switch request.(type) {
	case *visibilityv1.GetSystemRequest, *visibilityv1.ListFrameworksRequest, *visibilityv1.WatchRequest:
		return nil
	case *visibilityv1.ListCohortsRequest, *visibilityv1.GetClusterQueueRequest, *visibilityv1.ListClusterQueuesRequest:
		if scope.AllQueues {
			return nil
		}
	}
	return status.Errorf(codes.FailedPrecondition, "over %d namespaces use queues, which is too many to search for those that %s may see: name yours in the header %s",
		access.MaxNamespaces, scope.User, access.NamespacesHeader)
}
