package api

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"time"

	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"

	visibilityv1 "usher.dev/usher/proto/usher/visibility/v1"
	"usher.dev/usher/services/visibility/access"
	"usher.dev/usher/services/visibility/history"
)

// historyLag is how far history may be behind the log before that is a problem.
const historyLag = time.Minute

// GetTimeline implements the API.
func (s *Service) GetTimeline(ctx context.Context, r *visibilityv1.GetTimelineRequest) (*visibilityv1.GetTimelineResponse, error) {
	scope, err := s.admit(ctx, r)
	if err != nil {
		return nil, err
	}
	if err := requireName(r.Namespace, r.Name); err != nil {
		return nil, err
	}
	unknown := notFound("history has no %s %q in namespace %q", cmp.Or(r.Kind, "job or Workload"), r.Name, r.Namespace)
	if !scope.Sees(r.Namespace) {
		return nil, unknown
	}
	if err := s.awaitHistory(ctx, scope, r.MinSequence); err != nil {
		return nil, err
	}
	out, at, err := s.config.History.Timeline(ctx, r)
	if err != nil {
		return nil, historyError(ctx, scope, at, err, unknown)
	}
	out.Log = historyPosition(at)
	return out, nil
}

// SearchHistory implements the API.
func (s *Service) SearchHistory(ctx context.Context, r *visibilityv1.SearchHistoryRequest) (*visibilityv1.SearchHistoryResponse, error) {
	scope, err := s.admit(ctx, r)
	if err != nil {
		return nil, err
	}
	p, err := newPager(r)
	if err != nil {
		return nil, err
	}
	search := history.Search{Text: r.Text, Scope: scope, Limit: p.limit + 1}
	if r.Namespace != "" {
		if search.Scope = (access.Scope{}); scope.Sees(r.Namespace) {
			search.Scope.Namespaces = []string{r.Namespace}
		}
	}
	if p.after != nil {
		if len(p.after.Names) != 1 || p.after.Number > uint64(lastTime.UnixMicro()) {
			return nil, invalid(`parameter "pageToken" does not come from this list`)
		}
		search.AfterTime, search.AfterUID = new(time.UnixMicro(int64(p.after.Number))), p.after.Names[0]
	}
	if err := s.awaitHistory(ctx, scope, r.MinSequence); err != nil {
		return nil, err
	}
	found, at, err := s.config.History.Search(ctx, search)
	if err != nil {
		return nil, historyError(ctx, scope, at, err, nil)
	}
	out := &visibilityv1.SearchHistoryResponse{Log: historyPosition(at), Items: found}
	if len(found) > p.limit {
		last := found[p.limit-1]
		out.Items = found[:p.limit]
		out.NextPageToken = p.encode(&visibilityv1.PageToken{Names: []string{last.Uid}, Number: uint64(last.DeletionTime.AsTime().UnixMicro())})
	}
	return out, nil
}

func (s *Service) awaitHistory(ctx context.Context, scope access.Scope, minSequence uint64) error {
	if minSequence == 0 {
		return nil
	}
	at, err := s.config.History.Await(ctx, minSequence, sequenceWait)
	if err != nil {
		return historyError(ctx, scope, at, err, nil)
	} else if at.Sequence < minSequence {
		err = status.Errorf(codes.Unavailable, "history holds up to record %d, and minSequence is %d", at.Sequence, minSequence)
	}
	return withPosition(err, historyPosition(at))
}

// historyError turns an error into a status. unknown is the one for history.ErrUnknown.
func historyError(ctx context.Context, scope access.Scope, at history.Position, err, unknown error) error {
	switch _, badRange := errors.AsType[history.RangeError](err); {
	case errors.Is(err, history.ErrUnknown):
		return withPosition(unknown, historyPosition(at))
	case badRange:
		return invalid("%v", err)
	case ctx.Err() != nil:
		return status.FromContextError(ctx.Err()).Err()
	}
	return status.Error(codes.Unavailable, describeHistoryProblem(scope, err))
}

func describeHistoryProblem(scope access.Scope, cause error) string {
	switch {
	case errors.Is(cause, history.ErrNotKept):
		return "No history is kept: " + cause.Error()
	case errors.Is(cause, history.ErrNotBegun):
		return "There is no history yet: " + cause.Error()
	}
	return describeProblem(scope, "History's database cannot be used", cause)
}

// describeHistory does not ask Postgres, so it may be a second out of date.
func (s *Service) describeHistory(v *view) (position *visibilityv1.LogPosition, problem string) {
	at, err := s.config.History.Status()
	switch lag := v.state.Time.Sub(at.Time); {
	case err != nil:
		problem = describeHistoryProblem(v.scope, err)
	case at.Sequence == 0 && v.state.Synced == 0:
		problem = describeHistoryProblem(v.scope, history.ErrNotBegun)
	case at.Sequence == 0:
		problem = "There is no history yet: it is being filled from the log"
	case lag > historyLag:
		problem = fmt.Sprintf("History is %s behind the log", lag.Round(time.Second))
	}
	return historyPosition(at), problem
}

func historyPosition(at history.Position) *visibilityv1.LogPosition {
	if at.Sequence == 0 {
		return nil
	}
	return logPosition(at.Sequence, at.Time)
}
