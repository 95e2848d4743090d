package eventlog

import (
	"context"
	"time"
)

// lagPeriod is how often a reader asks how far behind it is. A scrape must not wait for NATS, and
// the consumer's own count leaves out what the client has fetched and the fold has yet to take.
const lagPeriod = 5 * time.Second

// lag is what the log has beyond the fold.
type lag struct {
	records uint64
	// oldest is how long ago the first of them was stored, by NATS's clock.
	oldest time.Duration
}

func (l *Log) watchLag(ctx context.Context) {
	if l.AwaitCaughtUp(ctx) != nil {
		return
	}
	for ticks := time.Tick(lagPeriod); ; {
		l.metrics.lag.Store(l.measureLag(ctx, l.served()))
		select {
		case <-ticks:
		case <-ctx.Done():
			return
		}
	}
}

// measureLag returns nil if it cannot tell. Follow reports why.
func (l *Log) measureLag(ctx context.Context, h *history) *lag {
	if h.valid.Err() != nil {
		return nil
	}
	ctx, cancel := context.WithTimeout(ctx, requestTimeout)
	defer cancel()
	stream, err := l.stream(ctx)
	if err != nil {
		return nil
	}
	info := stream.CachedInfo()
	folded, _ := h.position()
	if info.State.LastSeq <= folded {
		return &lag{}
	}
	next, err := stream.GetMsg(ctx, folded+1)
	if err != nil {
		return nil
	}
	return &lag{info.State.LastSeq - folded, max(0, info.TimeStamp.Sub(next.Time))}
}
