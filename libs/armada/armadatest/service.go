package armadatest

import (
	"context"
	"crypto/rand"

	"google.golang.org/grpc"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"
	"google.golang.org/protobuf/types/known/emptypb"

	armadapb "usher.dev/usher/proto/armada"
)

// DatabaseFailure is in the text of each error that FailDatabase causes.
const DatabaseFailure = "the database is not answering"

// service is either of the two, which behave alike.
type service struct {
	armadapb.UnsafeQueueServiceServer
	armadapb.UnsafeSubmitServer
	server *Server
	name   string
}

func (v *service) CreateQueue(ctx context.Context, queue *armadapb.Queue) (*emptypb.Empty, error) {
	return &emptypb.Empty{}, v.server.serve(ctx, Call{v.name, CreateQueue, queue.GetName()}, func(caller string) error {
		if len(queue.GetUserOwners()) == 0 {
			queue.UserOwners = []string{caller}
		}
		return v.server.write(CreateQueue, queue)
	})
}

func (v *service) UpdateQueue(ctx context.Context, queue *armadapb.Queue) (*emptypb.Empty, error) {
	return &emptypb.Empty{}, v.server.serve(ctx, Call{v.name, UpdateQueue, queue.GetName()}, func(string) error {
		return v.server.write(UpdateQueue, queue)
	})
}

func (s *Server) write(method string, queue *armadapb.Queue) error {
	queue, err := s.normalise(queue)
	name := queue.GetName()
	switch exists := s.queues[name] != nil; {
	case err != nil:
		return err
	case s.databaseFailed:
		return status.Error(codes.Unavailable, DatabaseFailure)
	case s.strict && method == CreateQueue && exists:
		return status.Errorf(codes.AlreadyExists, "there is already a queue %q", name)
	case s.strict && method == UpdateQueue && !exists:
		return notFound(name)
	}
	if err := s.checkPolicies(queue); err != nil {
		return err
	}
	s.queues[name] = queue
	return nil
}

func (v *service) DeleteQueue(ctx context.Context, request *armadapb.QueueDeleteRequest) (*emptypb.Empty, error) {
	s, name := v.server, request.GetName()
	return &emptypb.Empty{}, s.serve(ctx, Call{v.name, DeleteQueue, name}, func(string) error {
		switch {
		case s.databaseFailed:
			return status.Error(codes.InvalidArgument, DatabaseFailure)
		case s.strict && s.queues[name] == nil:
			return notFound(name)
		}
		delete(s.queues, name)
		return nil
	})
}

func (v *service) GetQueue(ctx context.Context, request *armadapb.QueueGetRequest) (*armadapb.Queue, error) {
	s, name := v.server, request.GetName()
	var queue *armadapb.Queue
	err := s.serve(ctx, Call{v.name, GetQueue, name}, func(string) error {
		if s.databaseFailed {
			return status.Error(codes.Unavailable, DatabaseFailure)
		}
		if queue = s.queues[name]; queue == nil {
			return notFound(name)
		}
		return nil
	})
	return queue, err
}

func (v *service) GetQueues(request *armadapb.StreamingQueueGetRequest, stream grpc.ServerStreamingServer[armadapb.StreamingQueueMessage]) error {
	s := v.server
	var queues []*armadapb.Queue
	var fault *cut
	if err := s.serve(stream.Context(), Call{v.name, GetQueues, ""}, func(string) error {
		if s.databaseFailed {
			return status.Errorf(codes.Unknown, "[x-request-id: %q] %s", rand.Text(), DatabaseFailure)
		}
		queues, fault = s.sorted(), s.cut
		return nil
	}); err != nil {
		return err
	}
	if limit := int(request.GetNum()); limit > 0 {
		queues = queues[:min(limit, len(queues))]
	}
	if fault != nil {
		queues = queues[:min(fault.after, len(queues))]
	}
	for _, queue := range queues {
		if err := stream.Send(&armadapb.StreamingQueueMessage{Event: &armadapb.StreamingQueueMessage_Queue{Queue: queue}}); err != nil {
			return err
		}
	}
	if fault != nil {
		return fault.err
	}
	return stream.Send(&armadapb.StreamingQueueMessage{Event: &armadapb.StreamingQueueMessage_End{End: &armadapb.EndMarker{}}})
}

func notFound(name string) error { return status.Errorf(codes.NotFound, "there is no queue %q", name) }
