package archive

import (
	"bufio"
	"bytes"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"strconv"
	"strings"

	"github.com/klauspost/compress/zstd"
	"google.golang.org/protobuf/proto"

	"usher.dev/usher/libs/replay"
	"usher.dev/usher/libs/state"
	logv1 "usher.dev/usher/proto/usher/log/v1"
)

// maxWindow is what `zstd --long` uses.
const maxWindow = 1 << 27

var (
	zstdMagic      = []byte{0x28, 0xb5, 0x2f, 0xfd}
	errNotAnExport = errors.New("it is not an export of Usher's log, or its first bytes are damaged")
)

// Reader reads one file.
type Reader struct {
	Header *logv1.ExportHeader
	// Trailer is set once the whole file has been read, and found sound.
	Trailer *logv1.ExportTrailer

	in      *bufio.Reader
	decoder *zstd.Decoder
	framer  framer
	buffer  bytes.Buffer

	// Of the last record or notice that was read.
	sequence uint64
	digest   state.Digest
}

// NewReader reads the header. The content may have been decompressed, or compressed anew.
func NewReader(file io.Reader) (r *Reader, err error) {
	r = &Reader{in: bufio.NewReader(file)}
	if first, _ := r.in.Peek(len(zstdMagic)); bytes.Equal(first, zstdMagic) { // an error comes again below
		if r.decoder, err = zstd.NewReader(r.in, zstd.WithDecoderConcurrency(1), zstd.WithDecoderMaxWindow(maxWindow)); err != nil {
			return nil, err
		}
		r.in = bufio.NewReader(r.decoder)
	}
	if err := r.readHeader(); err != nil {
		r.Close()
		return nil, err
	}
	return r, nil
}

// Close leaves the file open.
func (r *Reader) Close() {
	if r.decoder != nil {
		r.decoder.Close()
	}
}

func (r *Reader) readHeader() error {
	line, err := r.in.ReadSlice('\n')
	rest, found := strings.CutPrefix(string(line), magic)
	version, _ := strconv.Atoi(strings.TrimSuffix(rest, "\n"))
	switch _, unreadable := errors.AsType[*fs.PathError](err); {
	case unreadable:
		return err
	case r.decoder == nil && len(line) == 0:
		return errors.New("it is empty")
	case err != nil && !errors.Is(err, bufio.ErrBufferFull) && r.decoder != nil && len(line) == 0:
		return damage(0, "its header", err)
	case !found || version < 1:
		return errNotAnExport
	case version > Format:
		return fmt.Errorf("it has format %d and this Usher reads up to %d: %w", version, Format, state.ErrTooNew)
	}
	entry, err := r.next()
	if r.Header = entry.GetHeader(); r.Header == nil {
		return damage(0, "its header", err)
	}
	r.sequence = r.Header.After
	return nil
}

// Start reads an export's snapshot, which comes first.
func (r *Reader) Start() (*state.State, error) {
	what := fmt.Sprintf("the snapshot before record %d", r.sequence+1)
	entry, err := r.next()
	snapshot := entry.GetSnapshot()
	if snapshot == nil || snapshot.Sequence != r.sequence {
		return nil, damage(r.sequence+1, what, err)
	}
	s, err := state.Restore(snapshot)
	if err != nil {
		if snapshot.Format > state.SnapshotFormat {
			return nil, fmt.Errorf("%s: %w: %w", what, err, state.ErrTooNew)
		}
		return nil, damage(r.sequence+1, what, err)
	}
	if r.digest = s.Digest; replay.IsBeginning(s) {
		return state.After(s.Sequence), nil // nobody is told that this one is taken on trust, so it must hold nothing
	}
	return s, nil
}

// Record reads an export's next record, or returns nil after the last.
func (r *Reader) Record() (*logv1.StoredRecord, error) {
	entry, err := r.next()
	switch record, end := entry.GetRecord(), entry.GetTrailer().GetEnd(); {
	case record != nil && record.Sequence == r.sequence+1:
		r.sequence, r.digest = record.Sequence, r.digest.With(record.Data)
		return record, nil
	case record != nil:
		return nil, r.missing("record %d stands in its place", record.Sequence)
	case end == nil:
	case end.Sequence != r.sequence:
		return nil, r.missing("the file says that it ends at record %d", end.Sequence)
	case !bytes.Equal(end.Digest, r.digest[:]):
		return nil, &replay.Damage{Sequence: r.sequence, Cause: fmt.Errorf(
			"record %d or one before it was altered: they give the digest %x, and the file says %x", r.sequence, r.digest, end.Digest)}
	default:
		return nil, r.finish(entry.GetTrailer())
	}
	return nil, damage(r.sequence+1, fmt.Sprint("anything from record ", r.sequence+1, " on"), err)
}

func (r *Reader) missing(format string, other uint64) error {
	return &replay.Damage{Sequence: r.sequence + 1, Cause: fmt.Errorf("record %d is missing: "+format, r.sequence+1, other)}
}

// Notice reads an excerpt's next notice, or returns nil after the last.
func (r *Reader) Notice() (*logv1.Notice, error) {
	entry, err := r.next()
	switch notice := entry.GetNotice(); {
	case notice.GetEvent() != nil && notice.Sequence >= r.sequence:
		if err = state.CheckEvent(notice.Event); errors.Is(err, state.ErrTooNew) {
			return nil, fmt.Errorf("an event of record %d: %w", notice.Sequence, err)
		} else if err == nil {
			r.sequence = notice.Sequence
			return notice, nil
		}
	case entry.GetTrailer().GetEnd() != nil:
		return nil, r.finish(entry.GetTrailer())
	}
	return nil, damage(r.sequence+1, fmt.Sprint("what follows record ", r.sequence), err)
}

func (r *Reader) finish(trailer *logv1.ExportTrailer) error {
	if _, err := r.in.Peek(1); !errors.Is(err, io.EOF) {
		return &replay.Damage{Sequence: r.sequence + 1, Cause: fmt.Errorf(
			"it does not end as it should after record %d; if files were joined, name them one by one", r.sequence)}
	}
	r.Trailer = trailer
	return nil
}

func (r *Reader) next() (*logv1.ExportEntry, error) {
	data, err := r.framer.unframe(r.in, &r.buffer)
	if err != nil {
		return nil, err
	}
	entry := &logv1.ExportEntry{}
	if err := proto.Unmarshal(data, entry); err != nil {
		return nil, err
	}
	return entry, nil
}

// damage says what could not be read. With no cause, something else stood in its place.
func damage(sequence uint64, what string, cause error) error {
	switch _, unreadable := errors.AsType[*fs.PathError](cause); {
	case unreadable: // the fault of the disk, and not of the content
		return cause
	case cause == nil:
		cause = errAltered
	case errors.Is(cause, io.EOF), errors.Is(cause, io.ErrUnexpectedEOF):
		cause = errCut
	case !errors.Is(cause, errAltered):
		cause = fmt.Errorf("%w (%w)", errAltered, cause)
	}
	return &replay.Damage{Sequence: sequence, Cause: fmt.Errorf("cannot read %s: %w", what, cause)}
}
