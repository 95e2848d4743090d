// Package archive writes and reads exports of the log. docs/audit.md specifies the format.
//
// # Invariants
//
//   - An export holds the state before its first record, so it can be folded alone. Records are
//     kept byte for byte, so their digests are the live log's.
//   - A reader gives no entry that it has not checked, and names the first record that it cannot
//     give. A file without its trailer is cut short, wherever it ends.
//   - Files make a chain only if they leave no gap, and have one digest wherever they meet or overlap.
//   - Checksums find accidents. Against intent there is only a digest that was kept elsewhere.
package archive

import (
	"fmt"
	"io"
	"time"

	"github.com/klauspost/compress/zstd"
	"google.golang.org/protobuf/proto"

	"usher.dev/usher/libs/replay"
	"usher.dev/usher/libs/state"
	logv1 "usher.dev/usher/proto/usher/log/v1"
)

// Format is the newest version that this code can read, and the one it writes.
const Format = 1

// magic begins the first line, and the version ends it.
const magic = "usher-export "

// blockBytes is how much is compressed together. Damage can take all of its block with it.
const blockBytes = 32 << 10

// Writer writes one file. It is whole only after Close.
type Writer struct {
	out     *zstd.Encoder
	framer  framer
	pending int
}

// NewWriter begins an export at a state, which stands for the log from that time on.
func NewWriter(out io.Writer, log string, start *state.State, from time.Time) (*Writer, error) {
	w, err := newWriter(out, &logv1.ExportHeader{Log: log, After: start.Sequence, FromUnixNano: toNanos(from)})
	if err != nil {
		return nil, err
	}
	return w, w.writeAndFlush(&logv1.ExportEntry{Kind: &logv1.ExportEntry_Snapshot{Snapshot: start.Snapshot()}})
}

// NewExcerptWriter begins a file of the notices that pass a filter. It has nothing else of the state.
func NewExcerptWriter(out io.Writer, log string, start *state.State, from time.Time, filter *logv1.Filter) (*Writer, error) {
	return newWriter(out, &logv1.ExportHeader{Log: log, After: start.Sequence, FromUnixNano: toNanos(from), Filter: filter})
}

func newWriter(out io.Writer, header *logv1.ExportHeader) (*Writer, error) {
	// zstd's own checksum comes last, and could not say which record is wrong.
	encoder, err := zstd.NewWriter(out, zstd.WithEncoderCRC(false), zstd.WithWindowSize(1<<20), zstd.WithEncoderConcurrency(1))
	if err != nil {
		return nil, err
	}
	if _, err := fmt.Fprintf(encoder, "%s%d\n", magic, Format); err != nil {
		return nil, err
	}
	w := &Writer{out: encoder}
	return w, w.writeAndFlush(&logv1.ExportEntry{Kind: &logv1.ExportEntry_Header{Header: header}})
}

// Record adds the next record to an export.
func (w *Writer) Record(e replay.Entry) error {
	return w.write(&logv1.ExportEntry{Kind: &logv1.ExportEntry_Record{Record: &logv1.StoredRecord{Sequence: e.Sequence, Writer: e.Writer, Data: e.Record}}})
}

// Notice adds the next notice to an excerpt.
func (w *Writer) Notice(n *logv1.Notice) error {
	return w.write(&logv1.ExportEntry{Kind: &logv1.ExportEntry_Notice{Notice: n}})
}

// Close ends the file at that record, before which time the log has no more.
func (w *Writer) Close(end *logv1.Basis, until time.Time) error {
	if err := w.out.Flush(); err != nil { // so that a file which lacks only its end loses no record
		return err
	}
	if err := w.write(&logv1.ExportEntry{Kind: &logv1.ExportEntry_Trailer{Trailer: &logv1.ExportTrailer{End: end, UntilUnixNano: toNanos(until)}}}); err != nil {
		return err
	}
	return w.out.Close()
}

func (w *Writer) writeAndFlush(entry *logv1.ExportEntry) error {
	w.pending = blockBytes
	return w.write(entry)
}

func (w *Writer) write(entry *logv1.ExportEntry) error {
	data, err := proto.MarshalOptions{Deterministic: true}.Marshal(entry)
	if err != nil {
		return err
	} else if len(data) > maxEntry {
		return fmt.Errorf("the state takes %d bytes, and an export allows %d", len(data), maxEntry)
	}
	n, err := w.out.Write(w.framer.frame(data))
	if w.pending += n; err != nil || w.pending < blockBytes {
		return err
	}
	w.pending = 0
	return w.out.Flush()
}

func toNanos(t time.Time) int64 {
	if t.IsZero() {
		return 0
	}
	return t.UnixNano()
}

func fromNanos(nanos int64) time.Time {
	if nanos == 0 {
		return time.Time{}
	}
	return time.Unix(0, nanos).UTC()
}
