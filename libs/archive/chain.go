package archive

import (
	"cmp"
	"context"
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
	m := merge{waiting: c.files, begin: c.files[0].header.After, visit: visit}
	for _, f := range c.files {
		if f.precedes(from) {
			m.begin = f.header.After
		}
	}
	if err := m.run(ctx); err != nil {
		return time.Time{}, err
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

// Notices visits those of an excerpt, each once.
func (c *Chain) Notices(ctx context.Context, visit func(*logv1.Notice) error) error {
	seen := c.files[0].header.After
	for _, f := range c.files {
		if f.header.After > seen {
			return f.gapAfter(seen)
		} else if err := f.open(); err != nil {
			return err
		}
		for {
			notice, err := f.reader.Notice()
			if err != nil {
				return f.blame(err)
			} else if notice == nil {
				break
			}
			if notice.Sequence > seen {
				err = visit(notice)
			}
			if err = cmp.Or(err, context.Cause(ctx)); err != nil {
				return err
			}
		}
		f.finish()
		seen = c.end.End.Sequence
	}
	return nil
}
