package api

import (
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"
	"google.golang.org/protobuf/proto"

	visibilityv1 "usher.dev/usher/proto/usher/visibility/v1"
	"usher.dev/usher/services/visibility/access"
)

// checkSearched refuses what cannot be answered without knowing the caller's namespaces,
// since an empty list would pass for the truth.
func checkSearched(scope access.Scope, request proto.Message) error {
	if !scope.Unsearched {
		return nil
	}
	remedy := `name yours in the parameter "namespace"`
	switch request.(type) {
	case *visibilityv1.GetSystemRequest, *visibilityv1.ListFrameworksRequest, *visibilityv1.WatchRequest:
		return nil
	case *visibilityv1.ListCohortsRequest, *visibilityv1.GetClusterQueueRequest, *visibilityv1.ListClusterQueuesRequest:
		if scope.AllQueues {
			return nil
		}
		remedy = `list the ClusterQueues with the parameter "namespace", or ask for the right to list clusterqueues.kueue.x-k8s.io`
	}
	return status.Errorf(codes.FailedPrecondition, "over %d namespaces use queues, which is too many to search for those that %s may see: %s",
		access.MaxNamespaces, scope.User, remedy)
}
