package api

import (
	"context"
	"time"

	"google.golang.org/protobuf/types/known/timestamppb"

	visibilityv1 "usher.dev/usher/proto/usher/visibility/v1"
	"usher.dev/usher/services/visibility/history"
)

// Within these bounds no sum or difference of times overflows.
var firstTime, lastTime = time.Unix(0, 0).UTC(), time.Date(2200, 1, 1, 0, 0, 0, 0, time.UTC)

const longestStep = 366 * 24 * time.Hour

// GetUsageHistory implements the API.
func (s *Service) GetUsageHistory(ctx context.Context, r *visibilityv1.GetUsageHistoryRequest) (*visibilityv1.GetUsageHistoryResponse, error) {
	scope, err := s.admit(ctx, r)
	if err != nil {
		return nil, err
	}
	question := history.Usage{ClusterQueue: r.ClusterQueue, Namespace: r.Namespace, LocalQueue: r.LocalQueue, Scope: scope}
	if question.Range, err = rangeOf(r); err != nil {
		return nil, err
	}
	if question.Exists, err = read(ctx, s, scope, r.MinSequence, func(v *view) (bool, error) { return v.findPastQueue(r) }); err != nil {
		return nil, err
	}
	if err := s.awaitHistory(ctx, scope, r.MinSequence); err != nil {
		return nil, err
	}
	out, at, err := s.config.History.Usage(ctx, question)
	if err != nil {
		return nil, historyError(ctx, scope, at, err, unknownQueue(r))
	}
	out.Log = historyPosition(at)
	return out, nil
}

// findPastQueue fails unless the caller may see the queue's history, and reports whether it still exists.
func (v *view) findPastQueue(r *visibilityv1.GetUsageHistoryRequest) (exists bool, err error) {
	switch {
	case r.ClusterQueue != "" && r.Namespace != "":
		return false, invalid(`parameter "clusterQueue" cannot be given with "namespace" or "localQueue"`)
	case r.ClusterQueue != "":
		if _, err = v.findClusterQueue(r.ClusterQueue); v.scope.Everything || v.scope.AllQueues {
			return err == nil, nil
		}
		return true, err
	case r.LocalQueue == "":
		return false, invalid(`parameter "clusterQueue" is required, or else "namespace" and "localQueue"`)
	case !v.scope.Sees(r.Namespace):
		return false, unknownQueue(r)
	}
	_, err = v.findLocalQueue(r.Namespace, r.LocalQueue)
	return err == nil, nil
}

func unknownQueue(r *visibilityv1.GetUsageHistoryRequest) error {
	if r.ClusterQueue != "" {
		return notFound("history has no ClusterQueue %q", r.ClusterQueue)
	}
	return notFound("history has no LocalQueue %q in namespace %q", r.LocalQueue, r.Namespace)
}

func rangeOf(r *visibilityv1.GetUsageHistoryRequest) (asked history.Range, err error) {
	if asked.Start, err = timeOf("start", r.Start); err != nil {
		return asked, err
	}
	if asked.End, err = timeOf("end", r.End); err != nil {
		return asked, err
	}
	switch asked.Step = r.Step.AsDuration(); {
	case r.Start != nil && r.End != nil && !asked.Start.Before(asked.End):
		return asked, invalid(`parameter "start" must be before "end"`)
	case r.Step != nil && (!r.Step.IsValid() || asked.Step <= 0 || asked.Step > longestStep):
		return asked, invalid(`parameter "step" must be more than 0 and at most a year`)
	}
	return asked, nil
}

func timeOf(parameter string, given *timestamppb.Timestamp) (time.Time, error) {
	if given == nil {
		return time.Time{}, nil
	}
	t := given.AsTime()
	if !given.IsValid() || t.Before(firstTime) || !t.Before(lastTime) {
		return t, invalid("parameter %q must be a time from %d to %d", parameter, firstTime.Year(), lastTime.Year()-1)
	}
	return t, nil
}
