package api

import (
	"cmp"
	"context"
	"errors"
	"slices"

	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"

	"usher.dev/usher/libs/armada/queues"
	"usher.dev/usher/libs/state"
	logv1 "usher.dev/usher/proto/usher/log/v1"
	visibilityv1 "usher.dev/usher/proto/usher/visibility/v1"
	"usher.dev/usher/services/visibility/access"
)

// armadaScope returns whose Queue resources the caller may see.
func (s *Service) armadaScope(ctx context.Context, named string) (access.Scope, error) {
	gate, ok := s.config.Gate.(access.ArmadaGate)
	if !ok {
		return access.Scope{}, status.Error(codes.PermissionDenied, "this Usher shows Armada's queues to nobody")
	}
	return gate.ArmadaScope(ctx, named, func() []string { return s.armadaNamespaces(access.Hint(ctx)) })
}

// armadaNamespaces is namespacesInUse for Queue resources. It counts those that queue-sync
// honours, so that their people learn of a CRD through which no resource can be read.
func (s *Service) armadaNamespaces(hint []string) (names []string) {
	s.config.Log.Read(func(current *state.State) {
		names = slices.Clone(current.ArmadaLink().GetNamespaces())
		for q := range current.ArmadaQueues() {
			for _, o := range q.Resources {
				names = append(names, o.Namespace)
			}
		}
	})
	if names = distinct(names); len(names) > access.MaxNamespaces && len(hint) > 0 {
		return slices.DeleteFunc(names, func(name string) bool { return !slices.Contains(hint, name) })
	}
	return names
}

// seesArmada reports whether Armada is in use, and the caller may see some of it.
func (s *Service) seesArmada(ctx context.Context) (scope access.Scope, sees bool, err error) {
	s.config.Log.Read(func(current *state.State) { sees = armadaInUse(current) })
	if !sees {
		return scope, false, nil
	}
	if scope, err = s.armadaScope(ctx, ""); status.Code(err) == codes.PermissionDenied {
		return scope, false, nil
	}
	return scope, err == nil, err
}

// armadaInUse does not go by the CRD, which `usher dev` always installs.
func armadaInUse(current *state.State) bool {
	for q := range current.ArmadaQueues() {
		if len(q.Resources) > 0 {
			return true
		}
	}
	return current.ArmadaLink().GetServer() != ""
}

func (v *view) describeArmada() *visibilityv1.ArmadaStatus {
	crd, link := v.state.ArmadaCRD(), v.state.ArmadaLink()
	if crd == nil {
		crd = &logv1.Framework{
			State:   logv1.FrameworkState_FRAMEWORK_STATE_NOT_INSTALLED,
			Message: "CRD " + queues.Resource.GroupResource().String() + " is not installed. Apply deploy/crds/armada/queues.yaml",
		}
	}
	out := &visibilityv1.ArmadaStatus{
		CrdState:          cmp.Or(frameworkStates[crd.State], "Unknown"),
		CrdMessage:        crd.Message,
		Configured:        link.GetServer() != "",
		Namespaces:        slices.Collect(filter(slices.Values(link.GetNamespaces()), v.scope.Sees)),
		MustNameNamespace: v.scope.Unsearched,
	}
	if v.scope.Everything {
		out.Server = link.GetServer()
	}
	if problem := link.GetProblem(); problem != "" {
		out.Problem = describeProblem(v.scope, "The last listing of Armada's queues failed", errors.New(problem))
	}
	return out
}
