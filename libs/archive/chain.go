package archive

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"usher.dev/usher/libs/replay"
	"usher.dev/usher/libs/state"
	logv1 "usher.dev/usher/proto/usher/log/v1"
)

// Chain is files of one log, read as one. They may overlap, and be named in any order.
type Chain struct {
	// Progress, if set, is told how many bytes have been read, and of how many if that is known.
	Progress func(done, total int64)

	files []*file
	// end is the trailer of the file that reaches furthest, of those read so far.
	end         *logv1.ExportTrailer
	done, total int64
}

// Open reads the files' headers. A path of "-" is the standard input.
func Open(paths ...string) (*Chain, error) {
	c := &Chain{}
	for _, path := range paths {
		f, err := openFile(path, c)
		if err == nil {
			c.files, c.total = append(c.files, f), c.total+f.size
			err = f.belongsWith(c.files[0])
		}
		if err != nil {
			c.Close()
			return nil, err
		}
	}
	slices.SortStableFunc(c.files, func(a, b *file) int { return cmp.Compare(a.header.After, b.header.After) })
	return c, nil
}

// Close closes whatever is open.
func (c *Chain) Close() {
	for _, f := range c.files {
		f.close()
	}
}

// Filter returns that of an excerpt, or nil.
func (c *Chain) Filter() *logv1.Filter { return c.files[0].header.Filter }

// Scan implements replay.Source.
func (c *Chain) Scan(ctx context.Context, from replay.Point, visit func(replay.Entry) error) (time.Time, error) {
	if c.Filter() != nil {
		return time.Time{}, fmt.Errorf("%s is an excerpt, which only `usher log tail` reads: this needs an export made without --namespace, --queue and --job", c.files[0].name)
	}
	files := c.files
	for len(files) > 1 && files[1].precedes(from) {
		files, c.done = files[1:], c.done+files[0].size
	}
	link := linker{visit: visit}
	for _, f := range files {
		if err := f.read(func(r *Reader) error { return link.add(ctx, r) }); err != nil {
			return time.Time{}, err
		}
	}
	return fromNanos(c.end.UntilUnixNano), nil
}

// End is where a file ends.
type End struct {
	Log      string
	Sequence uint64
	Digest   state.Digest
	Until    time.Time
}

// ReadEnd checks a whole file on its way there.
func ReadEnd(ctx context.Context, path string) (*End, error) {
	c, err := Open(path)
	if err != nil {
		return nil, err
	}
	defer c.Close()
	if c.Filter() != nil {
		err = c.Notices(ctx, func(*logv1.Notice) error { return nil })
	} else {
		_, err = c.Scan(ctx, replay.Point{}, func(replay.Entry) error { return nil })
	}
	if err != nil {
		return nil, err
	}
	end := &End{Log: c.files[0].header.Log, Sequence: c.end.End.Sequence, Until: fromNanos(c.end.UntilUnixNano)}
	copy(end.Digest[:], c.end.End.Digest)
	return end, nil
}

// Notices visits those of an excerpt.
func (c *Chain) Notices(ctx context.Context, visit func(*logv1.Notice) error) error {
	for _, f := range c.files {
		seen := c.end.GetEnd().GetSequence()
		err := f.read(func(r *Reader) error {
			for ctx.Err() == nil {
				notice, err := r.Notice()
				if notice == nil {
					return err
				} else if notice.Sequence > seen {
					if err := visit(notice); err != nil {
						return visitorError{err}
					}
				}
			}
			return visitorError{context.Cause(ctx)}
		})
		if err != nil {
			return err
		}
	}
	return nil
}

// linker passes on each record once, and proves that each file continues those before.
type linker struct {
	visit    func(replay.Entry) error
	begun    bool
	sequence uint64
	digest   state.Digest
}

func (l *linker) add(ctx context.Context, r *Reader) error {
	start, err := r.Start()
	switch {
	case err != nil:
		return err
	case !l.begun:
		l.begun, l.sequence, l.digest = true, start.Sequence, start.Digest
	case start.Sequence > l.sequence:
		return &replay.Damage{Sequence: l.sequence + 1, Cause: fmt.Errorf("records %d to %d, which come before it, are in none of the files", l.sequence+1, start.Sequence)}
	}
	entry := replay.Entry{Log: r.Header.Log, Sequence: start.Sequence, State: start, From: fromNanos(r.Header.FromUnixNano)}
	for ctx.Err() == nil {
		if entry.Sequence == l.sequence && r.digest != l.digest {
			return &replay.Damage{Sequence: l.sequence, Cause: fmt.Errorf(
				"it has another history up to record %d than the file before, which was altered or is of a log that was rewound: the digests are %x and %x", l.sequence, r.digest, l.digest)}
		}
		if entry.Sequence > l.sequence || entry.Sequence == l.sequence && entry.State != nil {
			l.sequence, l.digest = r.sequence, r.digest
			if err := l.visit(entry); err != nil {
				return visitorError{err}
			}
		}
		record, err := r.Record()
		if record == nil {
			return err
		}
		entry = replay.Entry{Log: entry.Log, Sequence: record.Sequence, Record: record.Data, Writer: record.Writer}
	}
	return visitorError{context.Cause(ctx)}
}

// visitorError is not about the file that was being read.
type visitorError struct{ error }

func about(name string, err error) error {
	if theirs, ok := errors.AsType[visitorError](err); ok {
		return theirs.error
	} else if damage, ok := errors.AsType[*replay.Damage](err); ok {
		return &replay.Damage{Sequence: damage.Sequence, Cause: fmt.Errorf("%s: %w", name, damage.Cause)}
	}
	return fmt.Errorf("%s: %w", name, err)
}
