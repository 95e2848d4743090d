// Package api is the one implementation of Usher's API. gRPC, REST and the dashboard
// all call it, so none of them can get round its checks.
//
// # Invariants
//
//   - Every method begins with admit, which checks the request and finds what the caller may see.
//   - Only a view turns state into messages, and it names nothing outside the caller's scope.
//     A scope is about either Kueue's objects or Armada's Queue resources, and no view shows both.
//   - An answer about the present is made in one read of the state, and as of log time.
//     Replicas at one sequence therefore agree on everything but the answer's age.
//   - A read holds up the fold, so it only copies out what it needs, and walks workloads on a budget.
//     Asking Kubernetes or Postgres, running the scheduler forward and writing to a client all happen outside it.
package api

import (
	"context"
	"sync/atomic"
	"time"

	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"
	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/types/known/timestamppb"

	"usher.dev/usher/libs/config"
	"usher.dev/usher/libs/eventlog"
	"usher.dev/usher/libs/state"
	visibilityv1 "usher.dev/usher/proto/usher/visibility/v1"
	"usher.dev/usher/services/visibility/access"
	"usher.dev/usher/services/visibility/history"
	"usher.dev/usher/services/visibility/turns"
)

// sequenceWait is how long a request waits for its min_sequence.
const sequenceWait = 5 * time.Second

// Config is what the answers are made from.
type Config struct {
	Log     *eventlog.Log
	Gate    access.Gate
	History *history.History
	// Kueue is what ingest was given, so that a dry run reads a manifest as ingest would.
	Kueue config.Config
}

// Service answers for one replica.
type Service struct {
	visibilityv1.UnimplementedVisibilityServiceServer
	config    Config
	caughtUp  atomic.Bool
	reader    *turns.Reader
	streams   *streams
	forecasts *forecasts
	dryRuns   *turns.Turnstile // by user
}

// New returns a service that is unavailable until Open is called.
func New(config Config) *Service {
	return &Service{config: config, reader: turns.NewReader(config.Log), streams: newStreams(), forecasts: newForecasts(), dryRuns: turns.NewTurnstile("dry runs")}
}

// Reader is for whatever else walks the same state, so that all take turns.
func (s *Service) Reader() *turns.Reader { return s.reader }

// Open says that the fold has caught up with the log.
func (s *Service) Open() { s.caughtUp.Store(true) }

// Authorize fails unless the caller may see something.
func (s *Service) Authorize(ctx context.Context) error {
	_, err := s.admit(ctx, &visibilityv1.GetSystemRequest{})
	return err
}

// admit checks a request, and returns what its caller may see.
func (s *Service) admit(ctx context.Context, request proto.Message) (access.Scope, error) {
	if !s.caughtUp.Load() {
		return access.Scope{}, status.Error(codes.Unavailable, "this replica has not caught up with the log yet")
	}
	if err := validate(request); err != nil {
		return access.Scope{}, err
	}
	if hint := access.Hint(ctx); len(hint) > access.MaxNamespaces {
		return access.Scope{}, invalid("header %s has %d names, and may have %d", access.NamespacesHeader, len(hint), access.MaxNamespaces)
	}
	var named string
	if r, ok := request.(interface{ GetNamespace() string }); ok {
		named = r.GetNamespace()
	}
	scope, err := s.scope(ctx, request, named)
	if err != nil {
		return scope, err
	}
	return scope, checkSearched(scope, request)
}

// scope goes by the rights on the kind of object that the request is about.
func (s *Service) scope(ctx context.Context, request proto.Message, named string) (access.Scope, error) {
	switch request.(type) {
	case *visibilityv1.ListArmadaQueuesRequest, *visibilityv1.GetArmadaQueueRequest, *visibilityv1.ListArmadaDriftsRequest:
		return s.armadaScope(ctx, named)
	}
	scope, err := s.config.Gate.Scope(ctx, named, func() []string { return s.namespacesInUse(request, access.Hint(ctx)) })
	switch request.(type) {
	case *visibilityv1.GetSystemRequest, *visibilityv1.ListFrameworksRequest:
		// Someone who may see only Armada's queues must be able to sign in.
		if status.Code(err) == codes.PermissionDenied {
			if armada, sees, failed := s.seesArmada(ctx); sees || failed != nil {
				return access.Scope{User: armada.User}, failed
			}
		}
	}
	return scope, err
}

type request interface {
	proto.Message
	GetMinSequence() uint64
}

// ask answers a request about the present. The answer must share nothing with the state,
// and the question may be put twice.
func ask[T any](ctx context.Context, s *Service, r request, question func(*view) (T, error)) (answer T, err error) {
	scope, err := s.admit(ctx, r)
	if err != nil {
		return answer, err
	}
	return read(ctx, s, scope, r.GetMinSequence(), question)
}

func read[T any](ctx context.Context, s *Service, scope access.Scope, minSequence uint64, question func(*view) (T, error)) (answer T, err error) {
	if minSequence > 0 {
		waiting, cancel := context.WithTimeout(ctx, sequenceWait)
		defer cancel()
		_ = s.config.Log.Await(waiting, func(current *state.State) bool { return current.Sequence >= minSequence }) // the read tells
	}
	unread := s.reader.Read(ctx, scope.User, func(current *state.State, budget *turns.Budget) {
		v := newView(current, scope, budget)
		if current.Sequence < minSequence {
			err = status.Errorf(codes.Unavailable, "this replica has read up to record %d, and minSequence is %d", current.Sequence, minSequence)
		} else {
			answer, err = question(v)
		}
		err = withPosition(err, v.position)
	})
	if unread != nil {
		return *new(T), unread
	}
	return answer, err
}

func withPosition(err error, at *visibilityv1.LogPosition) error {
	if err == nil {
		return nil
	}
	if detailed, failed := status.Convert(err).WithDetails(at); failed == nil {
		return detailed.Err()
	}
	return err
}

func positionOf(s *state.State) *visibilityv1.LogPosition {
	position := logPosition(s.Sequence, s.Time)
	if s.Defers() {
		position.Deference = new(s.Deference())
	}
	return position
}

func logPosition(sequence uint64, at time.Time) *visibilityv1.LogPosition {
	if at.IsZero() {
		return &visibilityv1.LogPosition{Sequence: sequence}
	}
	// A writer's clock may be a little ahead of ours.
	age := max(0, time.Since(at))
	return &visibilityv1.LogPosition{Sequence: sequence, Time: timestamppb.New(at), AgeSeconds: float64(age.Milliseconds()) / 1000}
}
