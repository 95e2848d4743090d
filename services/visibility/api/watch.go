package api

import (
	"context"
	"sync"
	"time"

	"google.golang.org/grpc"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"

	"usher.dev/usher/libs/state"
	visibilityv1 "usher.dev/usher/proto/usher/visibility/v1"
)

// The bounds of Watch.
const (
	// StreamLife is how long one lasts.
	StreamLife = 10 * time.Minute
	// MaxStreamsPerUser and maxStreams hold for one replica.
	MaxStreamsPerUser = 32
	maxStreams        = 1024
	shortestPause     = time.Second
	// longestPause lets a client tell a quiet log from a dead connection.
	longestPause = 5 * time.Second
)

// Watch implements the API.
func (s *Service) Watch(r *visibilityv1.WatchRequest, stream grpc.ServerStreamingServer[visibilityv1.WatchResponse]) error {
	return s.Follow(stream.Context(), r, stream.Send)
}

// Follow is Watch for any transport. It asks the gate again before each message, so a
// right that is taken away ends the stream.
func (s *Service) Follow(ctx context.Context, r *visibilityv1.WatchRequest, send func(*visibilityv1.WatchResponse) error) error {
	scope, err := s.admit(ctx, r)
	if err != nil {
		return err
	}
	if err := s.streams.enter(scope.User); err != nil {
		return err
	}
	defer s.streams.leave(scope.User)
	ctx, cancel := context.WithTimeout(ctx, StreamLife)
	defer cancel()
	defer context.AfterFunc(s.streams.open, cancel)()

	for {
		message, err := read(ctx, s, scope, 0, func(v *view) (*visibilityv1.WatchResponse, error) { return v.watched(r) })
		if err != nil {
			return err
		}
		if err := send(message); err != nil {
			return err
		}
		s.awaitNews(ctx, message.Log.Sequence)
		if scope, err = s.admit(ctx, r); ctx.Err() != nil {
			return nil
		} else if err != nil {
			return err
		}
	}
}

func (v *view) watched(r *visibilityv1.WatchRequest) (*visibilityv1.WatchResponse, error) {
	message := &visibilityv1.WatchResponse{Log: v.position}
	if r.Name+r.Kind == "" {
		return message, nil
	}
	switch w, err := v.findWorkload(r.Namespace, r.Name, r.Kind); {
	case err == nil:
		message.Workload = v.describePlaced(v.place(w))
	case status.Code(err) != codes.NotFound:
		return nil, err
	}
	return message, nil
}

func (s *Service) awaitNews(ctx context.Context, sequence uint64) {
	ctx, cancel := context.WithTimeout(ctx, longestPause)
	defer cancel()
	select {
	case <-time.After(shortestPause):
		_ = s.config.Log.Await(ctx, func(current *state.State) bool { return current.Sequence != sequence }) // silence is news too
	case <-ctx.Done():
	}
}

// Close ends the streams, which would otherwise hold up the server's shutdown.
func (s *Service) Close() { s.streams.close() }

// streams counts those that are open.
type streams struct {
	open  context.Context
	close context.CancelFunc

	mu     sync.Mutex
	total  int
	byUser map[string]int
}

func newStreams() *streams {
	open, cancel := context.WithCancel(context.Background())
	return &streams{open: open, close: cancel, byUser: map[string]int{}}
}

func (s *streams) enter(user string) error {
	s.mu.Lock()
	defer s.mu.Unlock()
	switch {
	case s.byUser[user] == MaxStreamsPerUser:
		return status.Errorf(codes.ResourceExhausted, "one user may have %d streams open", MaxStreamsPerUser)
	case s.total == maxStreams:
		return status.Errorf(codes.ResourceExhausted, "this replica has %d streams open, which is its limit", maxStreams)
	}
	s.total++
	s.byUser[user]++
	return nil
}

func (s *streams) leave(user string) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.total--
	if s.byUser[user]--; s.byUser[user] == 0 {
		delete(s.byUser, user)
	}
}
