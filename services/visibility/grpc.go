package visibility

import (
	"context"
	"log/slog"
	"runtime/debug"
	"strings"

	"golang.org/x/sync/semaphore"
	"google.golang.org/grpc"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/health"
	"google.golang.org/grpc/health/grpc_health_v1"
	"google.golang.org/grpc/reflection"
	"google.golang.org/grpc/status"

	visibilityv1 "usher.dev/usher/proto/usher/visibility/v1"
	"usher.dev/usher/services/visibility/api"
)

// rpcServer is the API over gRPC, with reflection and health. Like /readyz, health asks for no token.
type rpcServer struct {
	*grpc.Server
	service *api.Service
	health  *health.Server
	logger  *slog.Logger
	// Health has its own room, so that strangers cannot take that of reflection.
	healthStreams, reflectionStreams *semaphore.Weighted
}

// maxSideStreams holds for health and for reflection. The API counts its own.
const maxSideStreams = 64

func newRPCServer(service *api.Service, logger *slog.Logger) *rpcServer {
	s := &rpcServer{service: service, health: health.NewServer(), logger: logger}
	s.healthStreams, s.reflectionStreams = semaphore.NewWeighted(maxSideStreams), semaphore.NewWeighted(maxSideStreams)
	s.Server = grpc.NewServer(grpc.MaxRecvMsgSize(api.MaxRequestBytes), grpc.UnaryInterceptor(s.unary), grpc.StreamInterceptor(s.stream))
	visibilityv1.RegisterVisibilityServiceServer(s, service)
	grpc_health_v1.RegisterHealthServer(s, s.health)
	reflection.Register(s)
	s.setHealth(grpc_health_v1.HealthCheckResponse_NOT_SERVING)
	return s
}

func (s *rpcServer) setHealth(to grpc_health_v1.HealthCheckResponse_ServingStatus) {
	s.health.SetServingStatus("", to)
	s.health.SetServingStatus(visibilityv1.VisibilityService_ServiceDesc.ServiceName, to)
}

func (s *rpcServer) unary(ctx context.Context, request any, _ *grpc.UnaryServerInfo, handle grpc.UnaryHandler) (answer any, err error) {
	defer s.survive(&err)
	return handle(ctx, request)
}

func (s *rpcServer) stream(server any, stream grpc.ServerStream, info *grpc.StreamServerInfo, handle grpc.StreamHandler) (err error) {
	defer s.survive(&err)
	room := s.healthStreams
	switch {
	case info.FullMethod == visibilityv1.VisibilityService_Watch_FullMethodName:
		return handle(server, stream)
	case strings.HasPrefix(info.FullMethod, "/grpc.reflection."):
		if err := s.service.Authorize(stream.Context()); err != nil {
			return err
		}
		room = s.reflectionStreams
	}
	if !room.TryAcquire(1) {
		return status.Errorf(codes.ResourceExhausted, "this replica has %d such streams open, which is its limit", maxSideStreams)
	}
	defer room.Release(1)
	return handle(server, stream)
}

// survive does what net/http does for its handlers, and grpc does not.
func (s *rpcServer) survive(err *error) {
	if cause := recover(); cause != nil {
		s.logger.Error("a request panicked", "cause", cause, "stack", string(debug.Stack()))
		*err = status.Error(codes.Internal, "the request failed; the replica's log says why")
	}
}
