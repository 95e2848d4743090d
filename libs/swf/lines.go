package swf

import (
	"bufio"
	"bytes"
	"compress/flate"
	"compress/gzip"
	"errors"
	"fmt"
	"io"

	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"
)

// maxLine leaves room for an extra column that lists each CPU of a job.
const maxLine = 16 << 20

var gzipMagic = []byte{0x1f, 0x8b}

// newLines goes by the content, since a pipe has no name and a browser may unpack a ".gz".
func newLines(r io.Reader) (*bufio.Scanner, error) {
	buffered := bufio.NewReader(r)
	magic, err := buffered.Peek(len(gzipMagic))
	if err != nil && !errors.Is(err, io.EOF) {
		return nil, err
	}
	if r = buffered; bytes.Equal(magic, gzipMagic) {
		if r, err = gzip.NewReader(buffered); err != nil {
			return nil, err
		}
	}
	lines := bufio.NewScanner(transform.NewReader(r, unicode.BOMOverride(transform.Nop)))
	lines.Buffer(nil, maxLine)
	lines.Split(splitLines)
	return lines, nil
}

// splitLines also ends a line at a lone CR, or later rows would pass for extra columns of the first.
func splitLines(data []byte, atEOF bool) (advance int, line []byte, err error) {
	if i := bytes.IndexAny(data, "\r\n"); i >= 0 && i+1 < len(data) && data[i] == '\r' && data[i+1] != '\n' {
		return i + 1, data[:i], nil
	}
	return bufio.ScanLines(data, atEOF)
}

func explain(err error) error {
	var corrupt flate.CorruptInputError
	switch {
	case errors.Is(err, io.ErrUnexpectedEOF):
		return fmt.Errorf("the gzip file is cut short: %w", err)
	case errors.Is(err, gzip.ErrChecksum), errors.Is(err, gzip.ErrHeader), errors.As(err, &corrupt):
		return fmt.Errorf("the gzip file is damaged: %w", err)
	case errors.Is(err, bufio.ErrTooLong):
		return fmt.Errorf("not an SWF trace: a line is longer than %d MiB", maxLine>>20)
	}
	return err
}
