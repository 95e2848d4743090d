package process

import (
	"errors"
	"fmt"
	"io"
	"os"
	"strings"
)

const (
	tailLines = 15
	tailBytes = 4096
)

// openLog opens a log for appending and returns its present size.
func openLog(path string) (*os.File, int64, error) {
	log, err := os.OpenFile(path, os.O_WRONLY|os.O_CREATE|os.O_APPEND, 0o600)
	if err != nil {
		return nil, 0, err
	}
	size, err := log.Seek(0, io.SeekEnd)
	if err != nil {
		return nil, 0, errors.Join(err, log.Close())
	}
	return log, size, nil
}

// logTail returns the child's last words as the ending of an error message, or nothing if there
// are none to be read. What an earlier child wrote to the same file is left out.
func (p *Process) logTail() string {
	log, err := os.Open(p.command.Log)
	if err != nil {
		return ""
	}
	defer log.Close()
	size, err := log.Seek(0, io.SeekEnd)
	if err != nil {
		return ""
	}
	tail := make([]byte, tailBytes)
	n, _ := log.ReadAt(tail, max(p.logFrom, size-tailBytes)) // A short read is the usual case.
	text := strings.TrimSpace(string(tail[:n]))
	if text == "" {
		return ""
	}
	lines := strings.Split(text, "\n")
	lines = lines[max(0, len(lines)-tailLines):]
	return fmt.Sprintf("; %s ends:\n    %s", p.command.Log, strings.Join(lines, "\n    "))
}
