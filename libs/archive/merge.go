package archive

import (
	"context"
	"fmt"
	"slices"

	"usher.dev/usher/libs/replay"
	"usher.dev/usher/libs/state"
	logv1 "usher.dev/usher/proto/usher/log/v1"
)

// merge reads files that overlap side by side. So it holds each record to every file that has
// it, and gives each file's snapshot at its place, where it can be compared with the fold.
type merge struct {
	waiting, open []*file
	// begin is where the visits begin. What is before is read all the same, since only
	// a file's end says whether it reaches further.
	begin uint64
	visit func(replay.Entry) error

	sequence uint64
	digest   state.Digest
	// last is the file that the digest is from, or nil before the first and after a gap.
	last *file
}

func (m *merge) run(ctx context.Context) (err error) {
	m.sequence = m.waiting[0].header.After
	for err == nil && len(m.waiting)+len(m.open) > 0 {
		switch {
		case ctx.Err() != nil:
			err = context.Cause(ctx)
		case len(m.waiting) > 0 && m.waiting[0].header.After == m.sequence:
			err = m.join()
		case len(m.open) > 0:
			err = m.step()
		case m.sequence < m.begin:
			m.sequence, m.last = m.waiting[0].header.After, nil
		default:
			err = m.waiting[0].gapAfter(m.sequence)
		}
	}
	return err
}

func (m *merge) join() error {
	f := m.waiting[0]
	m.waiting, m.open = m.waiting[1:], append(m.open, f)
	if err := f.open(); err != nil {
		return err
	}
	start, err := f.reader.Start()
	if err != nil {
		return f.blame(err)
	}
	if err := m.agree(f); err != nil || m.sequence < m.begin {
		return err
	}
	return m.visit(replay.Entry{Log: f.header.Log, Sequence: m.sequence, State: start, From: fromNanos(f.header.FromUnixNano)})
}

func (m *merge) step() error {
	var next *logv1.StoredRecord
	for _, f := range m.open {
		record, err := f.reader.Record()
		switch {
		case err != nil:
			return f.blame(err)
		case record == nil:
			f.finish()
			continue
		case next == nil:
			next, m.sequence, m.last = record, record.Sequence, nil
		}
		if err := m.agree(f); err != nil {
			return err
		}
	}
	m.open = slices.DeleteFunc(m.open, func(f *file) bool { return f.reader == nil })
	if next == nil || m.sequence <= m.begin {
		return nil
	}
	return m.visit(replay.Entry{Log: m.last.header.Log, Sequence: next.Sequence, Record: next.Data, Writer: next.Writer})
}

func (m *merge) agree(f *file) error {
	if m.last != nil && f.reader.digest != m.digest {
		return f.blame(&replay.Damage{Sequence: m.sequence, Cause: fmt.Errorf(
			"it has another history up to record %d than %s, so one was altered or the log was rewound: the digests are %x and %x",
			m.sequence, m.last.name, f.reader.digest, m.digest)})
	}
	m.last, m.digest = f, f.reader.digest
	return nil
}
