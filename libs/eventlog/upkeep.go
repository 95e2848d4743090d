package eventlog

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/nats-io/nats.go/jetstream"
)

// Upkeep says how often to write a snapshot, and how much of the log to keep.
type Upkeep struct {
	SnapshotInterval time.Duration
	// Retention is the age from which a record may be dropped. Zero keeps them all.
	Retention time.Duration
}

const (
	// upkeepPeriod is the longest that the shelf goes unchecked: a purge can void all that is on it.
	upkeepPeriod = 30 * time.Second
	purgeTimeout = time.Minute
	// staleVerdict is how old the check that precedes a purge may be. A purge cannot be
	// fenced, and a process that froze in between might purge a log that it never saw.
	staleVerdict = 2 * time.Second
)

// Keep writes snapshots and trims the log until ctx or the history ends. A failure costs only
// disk and start-up time, so it is reported and tried again. Two keepers at once do no harm.
func (l *Log) Keep(ctx context.Context, u Upkeep) {
	for {
		wait, err := l.keepOnce(ctx, u)
		if ctx.Err() != nil || errors.Is(err, ErrBroken) {
			return
		} else if err != nil {
			l.service.Logger.Warn("cannot keep the snapshots; trying again", "error", err)
			l.metrics.snapshotFailures.Add(ctx, 1, l.metrics.labels)
			wait = u.SnapshotInterval
		}
		select {
		case <-time.After(min(wait, upkeepPeriod)):
		case <-ctx.Done():
			return
		}
	}
}

func (l *Log) keepOnce(ctx context.Context, u Upkeep) (wait time.Duration, err error) {
	h, shelf, err := l.currentShelf(ctx)
	if err != nil {
		return 0, err
	}
	// The newest snapshot sets the pace, so that leaders who come and go still write them.
	var newest uint64
	if len(shelf.snapshots) > 0 {
		newest = shelf.snapshots[0].sequence
		if wait = u.SnapshotInterval - shelf.now().Sub(shelf.snapshots[0].ModTime); wait > 0 {
			return wait, nil
		}
	}
	if sequence, record := h.position(); record != nil && sequence > newest {
		if err = shelf.write(ctx, h.Fold); err == nil {
			l.metrics.snapshot.Record(ctx, int64(shelf.snapshots[0].sequence), l.metrics.labels)
		} else {
			err = fmt.Errorf("write a snapshot: %w", err)
		}
	}
	return u.SnapshotInterval, errors.Join(err, l.trim(ctx, h, shelf, u.Retention))
}

// Trim drops what the retention allows, without writing anything: the log may be full.
func (l *Log) Trim(ctx context.Context, retention time.Duration) error {
	h, shelf, err := l.currentShelf(ctx)
	if err != nil {
		return err
	}
	return l.trim(ctx, h, shelf, retention)
}

func (l *Log) currentShelf(ctx context.Context) (*history, *shelf, error) {
	h := l.served()
	stream, err := l.verify(ctx, h.trail)
	if err != nil {
		return nil, nil, err
	}
	shelf, err := l.openShelf(ctx, stream)
	return h, shelf, err
}

// now is by NATS's clock, as the snapshots' times are.
func (s *shelf) now() time.Time { return s.log.CachedInfo().TimeStamp }

func (l *Log) trim(ctx context.Context, h *history, shelf *shelf, retention time.Duration) error {
	if len(shelf.snapshots) == 0 {
		return nil
	}
	r := retainer{now: shelf.now(), retention: retention, first: shelf.log.CachedInfo().State.FirstSeq}
	var err error
	if r.slowest, err = slowestReader(ctx, shelf.log); err != nil {
		return fmt.Errorf("list the log's readers: %w", err)
	}
	// The base is all that will be left of the records before it, so it is read first.
	for base, found := r.nextBase(shelf.snapshots); found; base, found = r.nextBase(shelf.snapshots) {
		switch _, err := shelf.read(ctx, base); {
		case errors.Is(err, errDamaged):
			l.passOver(ctx, base.Name, err)
			shelf.snapshots = slices.DeleteFunc(shelf.snapshots, func(s snapshot) bool { return s.Name == base.Name })
		case err != nil:
			return err
		default:
			if err := l.purge(ctx, h, base.sequence); err != nil {
				return fmt.Errorf("trim the log: %w", err)
			}
			r.first = base.sequence
		}
	}
	return shelf.keepOnly(ctx, r.worthKeeping(shelf.snapshots))
}

func (l *Log) purge(ctx context.Context, h *history, before uint64) error {
	asked := time.Now()
	stream, err := l.verify(ctx, h.trail)
	if err != nil {
		return err
	}
	if time.Since(asked) > staleVerdict {
		return errors.New("NATS or this process is too slow to do it safely")
	}
	ctx, cancel := context.WithTimeout(ctx, purgeTimeout)
	defer cancel()
	return stream.Purge(ctx, jetstream.WithPurgeSequence(before))
}

// slowestReader returns the last record that every consumer, ours or not, has had.
func slowestReader(ctx context.Context, log jetstream.Stream) (uint64, error) {
	slowest, consumers := log.CachedInfo().State.LastSeq, log.ListConsumers(ctx)
	for consumer := range consumers.Info() {
		slowest = min(slowest, max(consumer.AckFloor.Stream+1, consumer.Config.OptStartSeq)-1)
	}
	return slowest, consumers.Err()
}

func (l *Log) passOver(ctx context.Context, name string, why error) {
	l.service.Logger.Warn("passing over a snapshot", "name", name, "error", why)
	l.metrics.snapshotFailures.Add(ctx, 1, l.metrics.labels)
}
