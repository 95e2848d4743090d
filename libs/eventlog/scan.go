package eventlog

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/nats-io/nats.go/jetstream"

	"usher.dev/usher/libs/replay"
	"usher.dev/usher/libs/state"
)

// scanTries is how often a scan begins again because the log was trimmed as it began, or goes
// on after an interruption that gave it nothing.
const scanTries = 3

// Scanner is the stored log as a replay.Source. It writes nothing, and holds back trimming while it reads.
type Scanner struct {
	Log *Log
	// Follow waits for new records, also through outages. Otherwise a scan ends where the log did when it began.
	Follow bool
	// Progress, if set, is told how many of the records that were there have been read.
	Progress func(done, total int64)
}

var errScanned = errors.New("the scan is complete")

// Scan implements replay.Source.
func (sc Scanner) Scan(ctx context.Context, from replay.Point, visit func(replay.Entry) error) (_ time.Time, err error) {
	for range scanTries {
		s := &scan{Scanner: sc, visit: visit}
		if err = s.prepare(ctx, from); err == nil {
			err = s.run(ctx)
		}
		if errors.Is(err, ErrBroken) {
			if err = (&replay.Damage{Sequence: s.sequence + 1, Cause: err}); !s.begun {
				continue
			}
		}
		break
	}
	return time.Time{}, err
}

// scan is the reader of one Scan's trail.
type scan struct {
	Scanner
	visit func(replay.Entry) error
	trail *trail
	shelf *shelf

	// start is held back until the record after it is known to be there.
	start      *state.State
	begun      bool
	first, end uint64
	sequence   uint64
	record     []byte
}

func (s *scan) prepare(ctx context.Context, from replay.Point) error {
	stream, err := s.Log.stream(ctx)
	if errors.Is(err, jetstream.ErrStreamNotFound) {
		return fmt.Errorf("this NATS server has no stream %s, so no Usher has used it", Stream)
	} else if err != nil {
		return err
	}
	h, err := s.Log.begin(ctx, stream, func(shelf *shelf) (*history, error) {
		s.shelf = shelf
		if from.Sequence == 0 && !from.Time.IsZero() {
			return s.Log.restoreBefore(ctx, shelf, stream.CachedInfo().State.LastSeq, from.Time.Add(-time.Nanosecond))
		}
		return s.Log.restoreBefore(ctx, shelf, max(from.Sequence, 1)-1, replay.EndOfTime)
	})
	if err != nil {
		return err
	}
	s.start, s.trail = h.state, newTrail(h.identity, s)
	s.sequence, s.record = h.position()
	s.first, s.end = s.sequence, stream.CachedInfo().State.LastSeq
	return nil
}

func (s *scan) run(ctx context.Context) error {
	if s.sequence >= s.end {
		if err := s.begin(); err != nil || !s.Follow {
			return err
		}
	}
	for failures := 0; ; failures++ {
		before := s.sequence
		err := s.Log.consume(ctx, s.trail, func() {})
		if s.sequence > before { // a slow visitor can outlast its consumer
			failures = 0
		}
		switch cause := context.Cause(s.trail.valid); {
		case errors.Is(cause, errScanned):
			return nil
		case cause != nil:
			return cause
		case ctx.Err() != nil:
			return context.Cause(ctx)
		case s.Follow:
			s.Log.nats.Report(err)
		case failures == scanTries:
			return err
		}
		select {
		case <-time.After(time.Duration(min(failures, 1)) * lastBackoff):
		case <-ctx.Done():
		}
	}
}

func (s *scan) begin() error {
	if s.begun {
		return nil
	}
	s.begun = true
	return s.visit(replay.Entry{Log: s.trail.identity, Sequence: s.first, State: s.start})
}

func (s *scan) position() (uint64, []byte) { return s.sequence, s.record }

func (s *scan) take(ctx context.Context, sequence uint64, message jetstream.Msg) error {
	if err := s.begin(); err != nil {
		return err
	}
	identity := s.trail.identity
	s.sequence, s.record = sequence, message.Data()
	writer := strings.TrimPrefix(message.Subject(), Subject(identity, ""))
	if err := s.visit(replay.Entry{Log: identity, Sequence: sequence, Record: s.record, Writer: writer}); err != nil {
		return err
	}
	if err := s.visitSnapshot(ctx); err != nil {
		return err
	}
	if s.Progress != nil && sequence <= s.end {
		s.Progress(int64(sequence-s.first), int64(s.end-s.first))
	}
	if sequence >= s.end && !s.Follow {
		return errScanned
	}
	return nil
}

// visitSnapshot gives the one that ends with the last record, if there is one: services start from it.
func (s *scan) visitSnapshot(ctx context.Context) error {
	if s.shelf == nil {
		return nil
	}
	i := slices.IndexFunc(s.shelf.snapshots, func(stored snapshot) bool { return stored.sequence == s.sequence })
	if i < 0 {
		return nil
	}
	restored, err := s.shelf.read(ctx, s.shelf.snapshots[i])
	if errors.Is(err, errDamaged) { // or removed since it was listed; no service would use it
		return nil
	} else if err != nil {
		return err
	}
	return s.visit(replay.Entry{Log: s.trail.identity, Sequence: s.sequence, State: restored})
}
