package armada

import (
	"context"
	"errors"
	"io"
	"slices"
	"strconv"
	"strings"

	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"
	"google.golang.org/protobuf/proto"

	armadapb "usher.dev/usher/proto/armada"
)

// Get returns nil and no error if there is no such queue.
func (c *Client) Get(ctx context.Context, name string) (*armadapb.Queue, error) {
	var queue *armadapb.Queue
	err := c.callByName(ctx, name, func(ctx context.Context, s service) (err error) {
		queue, err = s.GetQueue(ctx, &armadapb.QueueGetRequest{Name: name})
		return err
	})
	return queue, err
}

// Delete succeeds if there is no such queue.
func (c *Client) Delete(ctx context.Context, name string) error {
	return c.callByName(ctx, name, func(ctx context.Context, s service) error {
		_, err := s.DeleteQueue(ctx, &armadapb.QueueDeleteRequest{Name: name})
		return err
	})
}

// List returns every queue, or an error and none.
func (c *Client) List(ctx context.Context) ([]*armadapb.Queue, error) {
	var queues []*armadapb.Queue
	if err := c.call(ctx, listTimeout, func(ctx context.Context, s service) (err error) {
		queues, err = list(ctx, s)
		return err
	}); err != nil {
		return nil, err
	}
	return queues, nil
}

func list(ctx context.Context, s service) ([]*armadapb.Queue, error) {
	stream, err := s.GetQueues(ctx, &armadapb.StreamingQueueGetRequest{})
	if err != nil {
		return nil, err
	}
	var queues []*armadapb.Queue
	for {
		message, err := stream.Recv()
		switch {
		case errors.Is(err, io.EOF):
			return nil, status.Error(codes.Unavailable, "the listing of queues stopped before its end marker")
		case err != nil:
			return nil, err
		case message.GetEnd() != nil:
			return queues, nil
		case message.GetQueue() != nil:
			queues = append(queues, message.GetQueue())
		}
	}
}

// Put creates the queue, or replaces the whole of it. It does not change its argument.
func (c *Client) Put(ctx context.Context, queue *armadapb.Queue) error {
	queue = withoutRepeatedPolicies(queue)
	err := c.call(ctx, callTimeout, func(ctx context.Context, s service) error {
		// Updating comes first and last, because CreateQueue makes its caller an owner.
		if _, err := s.UpdateQueue(ctx, queue); status.Code(err) != codes.NotFound {
			return err
		}
		if _, err := s.CreateQueue(ctx, queue); err != nil && status.Code(err) != codes.AlreadyExists {
			return err
		}
		_, err := s.UpdateQueue(ctx, queue)
		return err
	})
	if err == nil {
		return nil
	}
	// Only here does the code mean what it says: DeleteQueue gives it when the database fails.
	err.Permanent = err.Permanent || err.Code == codes.InvalidArgument
	return err
}

// withoutRepeatedPolicies keeps the first of each. Armada answers a repeat with Unavailable, for ever.
func withoutRepeatedPolicies(queue *armadapb.Queue) *armadapb.Queue {
	var policies []string
	for _, policy := range queue.GetRetryPolicies() {
		if !slices.Contains(policies, policy) {
			policies = append(policies, policy)
		}
	}
	if len(policies) < len(queue.GetRetryPolicies()) {
		queue = proto.CloneOf(queue)
		queue.RetryPolicies = policies
	}
	return queue
}

// callByName makes a call for which the queue's absence is success. Armada's NotFound quotes the name.
// Any other may be a proxy's, which has lost its route, and is believed only if a listing bears it out.
func (c *Client) callByName(ctx context.Context, name string, rpc func(context.Context, service) error) error {
	failure := c.call(ctx, callTimeout, func(ctx context.Context, s service) error {
		err := rpc(ctx, s)
		if status.Code(err) == codes.NotFound && strings.Contains(status.Convert(err).Message(), strconv.Quote(name)) {
			return nil
		}
		return err
	})
	if failure == nil {
		return nil
	}
	if failure.Code == codes.NotFound {
		queues, err := c.List(ctx)
		if err == nil && !slices.ContainsFunc(queues, func(q *armadapb.Queue) bool { return q.GetName() == name }) {
			return nil
		}
	}
	return failure
}
