package archive

import (
	"errors"
	"fmt"
	"io/fs"
	"os"

	"google.golang.org/protobuf/proto"

	"usher.dev/usher/libs/replay"
	logv1 "usher.dev/usher/proto/usher/log/v1"
)

// file is one of a chain. There may be thousands, so one is open only while it is read, unless
// it is a pipe, which cannot be opened again.
type file struct {
	chain      *Chain
	path, name string
	size       int64 // zero if unknown
	header     *logv1.ExportHeader

	handle *os.File
	reader *Reader
}

func openFile(path string, chain *Chain) (*file, error) {
	f := &file{chain: chain, path: path, name: path}
	if path == "-" {
		f.name = "the standard input"
	}
	before := chain.done
	if err := f.open(); err != nil {
		return nil, err
	}
	f.header = f.reader.Header
	if info, err := f.handle.Stat(); err == nil && info.Mode().IsRegular() && path != "-" {
		f.size, chain.done = info.Size(), before
		f.close()
	}
	return f, nil
}

func (f *file) open() (err error) {
	if f.reader != nil {
		return nil
	}
	if f.handle = os.Stdin; f.path != "-" {
		if f.handle, err = os.Open(f.path); err != nil {
			return err
		}
	}
	if f.reader, err = NewReader(f); err != nil {
		f.close()
		if unreadable, ok := errors.AsType[*fs.PathError](err); ok {
			return unreadable
		}
		return f.blame(err)
	}
	if f.header != nil && !proto.Equal(f.header, f.reader.Header) {
		return f.blame(errors.New("it was replaced while it was being read"))
	}
	return nil
}

func (f *file) close() {
	if f.reader != nil {
		f.reader.Close()
	}
	if f.handle != nil && f.path != "-" {
		_ = f.handle.Close() // it was only read
	}
	f.handle, f.reader = nil, nil
}

// Read counts the bytes.
func (f *file) Read(p []byte) (int, error) {
	n, err := f.handle.Read(p)
	if f.chain.done += int64(n); f.chain.Progress != nil {
		f.chain.Progress(f.chain.done, f.chain.total)
	}
	return n, err
}

// finish closes a file that has been read to its trailer.
func (f *file) finish() {
	if ours, known := f.reader.Trailer, f.chain.end; known == nil || ours.End.Sequence > known.End.Sequence ||
		ours.End.Sequence == known.End.Sequence && ours.UntilUnixNano > known.UntilUnixNano {
		f.chain.end = ours
	}
	f.close()
}

// blame puts the file's name before an error.
func (f *file) blame(err error) error {
	if damage, ok := errors.AsType[*replay.Damage](err); ok {
		return &replay.Damage{Sequence: damage.Sequence, Cause: fmt.Errorf("%s: %w", f.name, damage.Cause)}
	}
	return fmt.Errorf("%s: %w", f.name, err)
}

func (f *file) gapAfter(last uint64) error {
	return f.blame(&replay.Damage{Sequence: last + 1, Cause: fmt.Errorf("records %d to %d, which come before it, are in none of the files", last+1, f.header.After)})
}

// precedes reports whether a fold from this file on has all that happened from p on.
func (f *file) precedes(p replay.Point) bool {
	from := fromNanos(f.header.FromUnixNano)
	return !from.IsZero() && p.Follows(f.header.After, from)
}

func (f *file) belongsWith(other *file) error {
	switch {
	case f.header.Log != other.header.Log:
		return fmt.Errorf("%s is of log %s and %s of log %s: a log that was lost and rebuilt is another log, so read them apart",
			other.name, other.header.Log, f.name, f.header.Log)
	case !proto.Equal(f.header.Filter, other.header.Filter):
		return fmt.Errorf("%s and %s were exported with different filters, so read them apart", other.name, f.name)
	}
	return nil
}
