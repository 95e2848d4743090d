// Package swf reads traces in the Standard Workload Format of the Parallel Workloads Archive,
// as they are published. Every row becomes a Job or is counted as skipped, with the reason.
package swf

import (
	"errors"
	"fmt"
	"io"
	"slices"
	"strings"
	"time"
)

// Job is one row.
type Job struct {
	// Submit counts from the trace's Start. Some traces have none, and count from 1970.
	Submit  time.Duration
	Runtime time.Duration
	// Limit is the time that was requested, or zero.
	Limit time.Duration
	// CPUs is what it was allocated or, failing that, what it requested. It is positive.
	CPUs float64
	// User is UnknownUser if the row names none.
	User string
}

// UnknownUser stands for -1.
const UnknownUser = "unknown"

// Trace is what a file says besides its jobs.
type Trace struct {
	// Start and MaxProcs come from the header, and are zero if it lacks them.
	Start    time.Time
	MaxProcs int64
	Jobs     int
	// Skipped is in the order in which the reasons first came up.
	Skipped []Skipped
}

// Skipped is the rows that were left out for one reason.
type Skipped struct {
	Reason    Reason
	Rows      int
	FirstLine int
}

// Read calls visit with each job in the order of the file, which may be compressed with gzip.
func Read(r io.Reader, visit func(Job)) (*Trace, error) {
	lines, err := newLines(r)
	if err != nil {
		return nil, explain(err)
	}
	t := &Trace{}
	for number := 1; lines.Scan(); number++ {
		switch line := strings.TrimSpace(lines.Text()); {
		case strings.ContainsRune(line, 0):
			return nil, errors.New("not an SWF trace: it is neither text nor text in gzip")
		case line == "":
		case line[0] == ';', line[0] == '#':
			t.readComment(line[1:])
		default:
			if job, reason := parseRow(line); reason != "" {
				t.skip(reason, number)
			} else {
				t.Jobs++
				visit(job)
			}
		}
	}
	if err := lines.Err(); err != nil {
		return nil, explain(err)
	}
	if err := t.check(); err != nil {
		return nil, err
	}
	return t, nil
}

// readComment passes over a field that it cannot read, since headers are free text.
func (t *Trace) readComment(comment string) {
	name, rest, _ := strings.Cut(comment, ":")
	words := strings.Fields(rest)
	if len(words) == 0 {
		return
	}
	switch n, ok := parseNumber(words[0]); {
	case !ok, n < 1, n > maxSubmit:
	case strings.EqualFold(strings.TrimSpace(name), "UnixStartTime"):
		t.Start = time.Unix(int64(n), 0).UTC()
	case strings.EqualFold(strings.TrimSpace(name), "MaxProcs"):
		t.MaxProcs = int64(n)
	}
}

func (t *Trace) skip(reason Reason, line int) {
	i := slices.IndexFunc(t.Skipped, func(s Skipped) bool { return s.Reason == reason })
	if i < 0 {
		i, t.Skipped = len(t.Skipped), append(t.Skipped, Skipped{Reason: reason, FirstLine: line})
	}
	t.Skipped[i].Rows++
}

// check refuses a file most of which is malformed: its other rows may parse only by chance.
func (t *Trace) check() error {
	malformed, reasons := 0, []string{}
	for _, s := range t.Skipped {
		if s.Reason == TooFewColumns || s.Reason == NotANumber {
			malformed += s.Rows
		}
		reasons = append(reasons, fmt.Sprintf("%s (%d, the first on line %d)", s.Reason, s.Rows, s.FirstLine))
	}
	switch {
	case malformed > t.Jobs:
		return fmt.Errorf("not an SWF trace: it has rows with %s", strings.Join(reasons, ", and with "))
	case t.Jobs > 0:
		return nil
	case len(reasons) > 0:
		return fmt.Errorf("the trace has no usable job, only rows with %s", strings.Join(reasons, ", and with "))
	}
	return errors.New("the trace has no jobs")
}
