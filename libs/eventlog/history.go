package eventlog

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/nats-io/nats.go/jetstream"

	"usher.dev/usher/libs/state"
)

// history is the fold of one trail.
type history struct {
	*Fold
	*trail
	// start is the sequence of the snapshot that it began from, or zero.
	start uint64
	// reloaded is when it took the place of one that was abandoned, if it did.
	reloaded time.Time
}

func newHistory(identity string, s *state.State) *history {
	fold := NewFold(s)
	return &history{Fold: fold, trail: newTrail(identity, fold)}
}

func (f *Fold) take(_ context.Context, sequence uint64, message jetstream.Msg) error {
	if err := f.Apply(sequence, message.Data()); err != nil {
		return broken("%w", err)
	}
	return nil
}

// load begins a history at the newest snapshot that is sound, or else at the first record.
func (l *Log) load(ctx context.Context) (*history, error) {
	stream, err := l.ensureStream(ctx)
	if err != nil {
		return nil, err
	}
	l.replicas = stream.CachedInfo().Config.Replicas
	return l.begin(ctx, stream, func(shelf *shelf) (*history, error) { return l.restore(ctx, shelf, shelf.snapshots) })
}

// begin begins a history where choose says, or at the first record if that returns nil.
func (l *Log) begin(ctx context.Context, stream jetstream.Stream, choose func(*shelf) (*history, error)) (*history, error) {
	identity, stored := identityOf(stream), stream.CachedInfo().State
	switch {
	case identity == "":
		return nil, broken("stream %s was not created by Usher", Stream)
	case stored.Msgs == 0:
		return newHistory(identity, state.After(stored.LastSeq)), nil
	}
	shelf, err := l.openShelf(ctx, stream)
	if err != nil {
		return nil, err
	}
	if h, err := choose(shelf); h != nil || err != nil {
		return h, err
	}
	h, err := fromFirstRecord(ctx, stream)
	if h == nil && err == nil {
		err = broken("the records before %d are gone, and no sound snapshot covers them", stored.FirstSeq)
	}
	return h, err
}

// restore begins a history at the first of the snapshots that is sound. It returns nil if none is.
func (l *Log) restore(ctx context.Context, shelf *shelf, snapshots []snapshot) (*history, error) {
	for _, snapshot := range snapshots {
		s, err := shelf.read(ctx, snapshot)
		if err == nil {
			h := newHistory(identityOf(shelf.log), s)
			h.start, h.record = snapshot.sequence, snapshot.record
			return h, nil
		}
		if !errors.Is(err, errDamaged) {
			return nil, err
		}
		l.passOver(ctx, snapshot.Name, err)
	}
	return nil, nil
}

// fromFirstRecord returns nil if that record needs others before it.
func fromFirstRecord(ctx context.Context, stream jetstream.Stream) (*history, error) {
	first, err := stream.GetMsg(ctx, stream.CachedInfo().State.FirstSeq)
	if err != nil {
		return nil, fmt.Errorf("read the first record: %w", err)
	}
	if !state.BeginsHistory(first.Sequence, first.Data) {
		return nil, nil
	}
	return newHistory(identityOf(stream), state.After(first.Sequence-1)), nil
}
