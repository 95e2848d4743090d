package api

import (
	"context"

	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"

	"usher.dev/usher/libs/config"
	"usher.dev/usher/libs/forecast"
	"usher.dev/usher/libs/frameworks"
	"usher.dev/usher/libs/state"
	visibilityv1 "usher.dev/usher/proto/usher/visibility/v1"
	"usher.dev/usher/services/visibility/access"
	"usher.dev/usher/services/visibility/manifest"
)

// DryRun implements the API. It holds no turn while it waits for Kubernetes or for the log.
func (s *Service) DryRun(ctx context.Context, r *visibilityv1.DryRunRequest) (answer *visibilityv1.DryRunResponse, err error) {
	scope, err := s.admit(ctx, r)
	if err != nil {
		return nil, err
	}
	var m *manifest.Manifest
	err = s.dryRuns.Pass(ctx, scope.User, nil, func(context.Context) (err error) {
		m, err = manifest.Parse(r.Manifest, r.Namespace, s.settings())
		return badManifest(err)
	})
	if err != nil {
		return nil, err
	}
	if r.Namespace == "" {
		if scope, err = s.admit(ctx, &visibilityv1.DryRunRequest{Namespace: m.Namespace}); err != nil {
			return nil, err
		}
	}

	var namespace manifest.Namespace
	at, err := read(ctx, s, scope, r.MinSequence, func(v *view) (*visibilityv1.LogPosition, error) {
		if v.state.Synced == 0 {
			return nil, status.Error(codes.Unavailable, "Usher has not read the whole cluster yet")
		}
		lq := v.state.LocalQueue(m.Namespace, frameworks.DefaultQueue)
		namespace = manifest.Namespace{Labels: v.state.NamespaceLabels(m.Namespace), HasDefaultQueue: lq != nil && lq.Spec != nil}
		return v.position, nil
	})
	if err != nil {
		return nil, err
	}
	err = s.dryRuns.Pass(ctx, scope.User, nil, func(ctx context.Context) error {
		submission, err := m.Submit(namespace)
		if err != nil {
			return badManifest(err)
		}
		if submission.Fact != nil {
			answer, err = s.try(ctx, scope, submission)
			return err
		}
		answer = &visibilityv1.DryRunResponse{
			Log: at, Outcome: unmanaged, Message: "Usher would not queue it: " + submission.Unmanaged, Notes: submission.Notes,
		}
		return nil
	})
	return answer, err
}

func (s *Service) try(ctx context.Context, scope access.Scope, submission *manifest.Submission) (*visibilityv1.DryRunResponse, error) {
	var excerpt *forecast.Excerpt
	var at *visibilityv1.LogPosition
	s.config.Log.Read(func(current *state.State) {
		at = positionOf(current)
		excerpt = forecast.CutFor(current, submission.Fact.Namespace, submission.Fact.GetWorkload().Demand.Queue)
	})
	trial, err := excerpt.Try(ctx, submission.Fact)
	if err != nil {
		return nil, err
	}
	answer := newView(trial.State, scope, nil).describeTrial(trial)
	answer.Log, answer.Notes = at, append(answer.Notes, submission.Notes...)
	return answer, nil
}

func (s *Service) settings() *config.Config {
	if s.config.Kueue.ManagedJobsNamespaceSelector == nil { // none was given
		defaults, _, _ := config.Load("")
		return &defaults
	}
	return &s.config.Kueue
}

func badManifest(err error) error {
	if err == nil {
		return nil
	}
	return invalid(`parameter "manifest": %s`, frameworks.Shorten(err.Error()))
}
