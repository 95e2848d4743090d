package armadatest

import (
	"context"
	"slices"

	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"
)

// The services and methods that a Call names.
const (
	QueueService = "api.QueueService"
	Submit       = "api.Submit"

	CreateQueue = "CreateQueue"
	UpdateQueue = "UpdateQueue"
	DeleteQueue = "DeleteQueue"
	GetQueue    = "GetQueue"
	GetQueues   = "GetQueues"
)

// Call is a request that the server received, whatever came of it.
type Call struct {
	Service, Method string
	// Queue is empty for a listing.
	Queue string
}

// IsWrite reports whether the call asks for a change.
func (c Call) IsWrite() bool { return c.Method != GetQueue && c.Method != GetQueues }

// Calls returns the calls so far, in the order of their arrival.
func (s *Server) Calls() []Call {
	s.mu.Lock()
	defer s.mu.Unlock()
	return slices.Clone(s.calls)
}

// Writes counts the calls so far that asked for a change.
func (s *Server) Writes() int {
	return len(slices.DeleteFunc(s.Calls(), func(c Call) bool { return !c.IsWrite() }))
}

// Hook runs in place of each call, and its error is the answer. The call takes effect if and when the hook runs
// apply, and nothing is sent until the hook returns. So a hook can block or fail before the effect, or after it.
// It may use the server. One that blocks should also wait on ctx, which ends when the caller or the server goes.
type Hook func(ctx context.Context, call Call, apply func() error) error

// SetHook replaces the hook for calls yet to arrive. Nil removes it.
func (s *Server) SetHook(hook Hook) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.hook = hook
}

// serve records a call and, unless something stands in the way, runs effect under the lock.
func (s *Server) serve(ctx context.Context, call Call, effect func(caller string) error) error {
	s.mu.Lock()
	s.calls = append(s.calls, call)
	hook, missing := s.hook, s.without == call.Service
	s.mu.Unlock()
	if missing {
		return status.Errorf(codes.Unimplemented, "unknown service %s", call.Service)
	}

	apply := func() error {
		s.mu.Lock()
		defer s.mu.Unlock()
		caller, err := s.authenticate(ctx)
		if err != nil {
			return err
		}
		if s.readOnly && call.IsWrite() {
			return status.Errorf(codes.PermissionDenied, "%s may not call %s for queue %s", caller, call.Method, call.Queue)
		}
		return effect(caller)
	}
	if hook == nil {
		return apply()
	}
	return hook(ctx, call, apply)
}
