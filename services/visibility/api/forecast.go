package api

import (
	"context"
	"time"

	"usher.dev/usher/libs/forecast"
	"usher.dev/usher/libs/state"
	visibilityv1 "usher.dev/usher/proto/usher/visibility/v1"
)

// EstimateStart implements the API.
func (s *Service) EstimateStart(ctx context.Context, r *visibilityv1.EstimateStartRequest) (*visibilityv1.EstimateStartResponse, error) {
	var uid string
	var need forecastNeed
	answer, err := ask(ctx, s, r, func(v *view) (*visibilityv1.EstimateStartResponse, error) {
		w, err := v.findWorkload(r.Namespace, r.Name, r.Kind)
		if err != nil {
			return nil, err
		}
		if estimate, evident := forecast.Evident(v.state, v.explainer, w); evident {
			return &visibilityv1.EstimateStartResponse{Log: v.position, Estimate: describeEstimate(estimate)}, nil
		}
		uid, need = w.Object.Uid, forecastNeed{
			tree:  forecast.TreeOf(v.state, w).Queues[0].Name,
			since: max(r.MinSequence, v.state.Revised(w)), latest: v.state.Sequence, asked: time.Now(),
		}
		return nil, nil
	})
	if answer != nil || err != nil {
		return answer, err
	}
	made, err := s.forecasts.get(ctx, need, func(ctx context.Context) (*forecast.Forecast, error) {
		var excerpt *forecast.Excerpt
		s.config.Log.Read(func(current *state.State) { excerpt = forecast.Cut(current, need.tree) })
		return excerpt.Forecast(ctx)
	})
	if err != nil {
		return nil, err
	}
	return &visibilityv1.EstimateStartResponse{Log: logPosition(made.Sequence, made.Time), Estimate: describeEstimate(made.Of(uid))}, nil
}

func describeEstimate(e forecast.Estimate) *visibilityv1.Estimate {
	return &visibilityv1.Estimate{StartTime: timestamp(e.Start), Basis: string(e.Basis), Message: e.Message}
}
