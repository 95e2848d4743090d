package api

import (
	"cmp"
	"context"
	"fmt"
	"os"
	"time"

	logv1 "usher.dev/usher/proto/usher/log/v1"
	visibilityv1 "usher.dev/usher/proto/usher/visibility/v1"
	"usher.dev/usher/services/visibility/access"
)

var frameworkStates = map[logv1.FrameworkState]string{
	logv1.FrameworkState_FRAMEWORK_STATE_AVAILABLE:     "Available",
	logv1.FrameworkState_FRAMEWORK_STATE_NOT_INSTALLED: "NotInstalled",
	logv1.FrameworkState_FRAMEWORK_STATE_STARTING:      "Starting",
	logv1.FrameworkState_FRAMEWORK_STATE_FORBIDDEN:     "Forbidden",
	logv1.FrameworkState_FRAMEWORK_STATE_NOT_SERVED:    "NotServed",
	logv1.FrameworkState_FRAMEWORK_STATE_FAILING:       "Failing",
	logv1.FrameworkState_FRAMEWORK_STATE_UNSUPPORTED:   "Unsupported",
	logv1.FrameworkState_FRAMEWORK_STATE_DISABLED:      "Disabled",
}

// GetSystem implements the API.
func (s *Service) GetSystem(ctx context.Context, r *visibilityv1.GetSystemRequest) (*visibilityv1.GetSystemResponse, error) {
	scope, err := s.admit(ctx, r)
	if err != nil {
		return nil, err
	}
	armada, seesArmada, err := s.seesArmada(ctx)
	if err != nil {
		return nil, err
	}
	machine, _ := os.Hostname() // only people read it
	out := &visibilityv1.GetSystemResponse{
		Caller:     &visibilityv1.Caller{User: scope.User, AllNamespaces: scope.Everything, Namespaces: scope.Namespaces, MustNameNamespace: scope.Unsearched},
		Replica:    fmt.Sprintf("%s/%d", machine, os.Getpid()),
		LogProblem: describeProblem(scope, "The log cannot be read", s.config.Log.Check()),
	}
	return read(ctx, s, scope, r.MinSequence, func(v *view) (*visibilityv1.GetSystemResponse, error) {
		out.Log, out.HeartbeatTime = v.position, timestamp(v.state.VouchedAt)
		out.History, out.HistoryProblem = s.describeHistory(v)
		if seesArmada {
			out.Armada = newView(v.state, armada, v.budget).describeArmada()
		}
		out.Leaders = each(v.state.Leaders(), func(l *logv1.Leader) *visibilityv1.Leader {
			return &visibilityv1.Leader{Role: l.Role, Holder: l.Holder, Since: timestamp(time.Unix(0, l.SinceUnixNano))}
		})
		return out, nil
	})
}

// describeProblem keeps the cause, which may name a store's address, from tenants.
func describeProblem(scope access.Scope, problem string, cause error) string {
	switch {
	case cause == nil:
		return ""
	case scope.Everything:
		return problem + ": " + cause.Error()
	}
	return problem
}

// ListFrameworks implements the API.
func (s *Service) ListFrameworks(ctx context.Context, r *visibilityv1.ListFrameworksRequest) (*visibilityv1.ListFrameworksResponse, error) {
	return ask(ctx, s, r, func(v *view) (*visibilityv1.ListFrameworksResponse, error) {
		return &visibilityv1.ListFrameworksResponse{Log: v.position, Items: each(v.state.Frameworks(), v.describeFramework)}, nil
	})
}

func (v *view) describeFramework(name string) *visibilityv1.Framework {
	f := v.state.Framework(name)
	return &visibilityv1.Framework{
		Name:       name,
		Kind:       f.Kind,
		ApiVersion: f.ApiVersion,
		State:      cmp.Or(frameworkStates[f.State], "Unknown"), // to us, and not to a newer ingest
		Message:    f.Message,
	}
}
