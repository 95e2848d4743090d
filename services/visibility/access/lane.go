package access

import (
	"context"
	"time"

	"golang.org/x/sync/semaphore"
	"golang.org/x/sync/singleflight"
	"golang.org/x/time/rate"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"
	"k8s.io/klog/v2"
)

const (
	// laneWait is how long a review may wait for its turn, and reviewTimeout how long it may then take.
	laneWait      = 3 * time.Second
	reviewTimeout = 5 * time.Second
)

// lane bounds one kind of review.
type lane struct {
	width   *semaphore.Weighted
	rate    *rate.Limiter
	flights singleflight.Group
	full    error
}

func newLane(width int64, perSecond int, whenFull string) *lane {
	return &lane{
		width: semaphore.NewWeighted(width), rate: rate.NewLimiter(rate.Limit(perSecond), 2*perSecond),
		full: status.Error(codes.Unavailable, whenFull+"; try again in a moment"),
	}
}

// share makes one review for all who ask with that key meanwhile. It carries on if they
// leave, so that a caller who gives up fails nobody else.
func share[T any](ctx context.Context, l *lane, key string, review func(context.Context) (T, error)) (answer T, err error) {
	flight := l.flights.DoChan(key, func() (any, error) {
		if l.enter() != nil {
			return answer, l.full
		}
		defer l.width.Release(1)
		// A verbose enough client-go logs each request's body, and a TokenReview's is the token.
		silent, cancel := context.WithTimeout(klog.NewContext(context.Background(), klog.Logger{}), reviewTimeout)
		defer cancel()
		return review(silent)
	})
	select {
	case result := <-flight:
		return result.Val.(T), result.Err
	case <-ctx.Done():
		return answer, status.FromContextError(ctx.Err()).Err()
	}
}

// enter fails at once if the rate leaves no turn in time, which bounds how many can wait.
func (l *lane) enter() error {
	ctx, cancel := context.WithTimeout(context.Background(), laneWait)
	defer cancel()
	if err := l.rate.Wait(ctx); err != nil {
		return err
	}
	return l.width.Acquire(ctx, 1)
}
