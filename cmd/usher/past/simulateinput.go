package past

import (
	"cmp"
	"context"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"strings"

	"usher.dev/usher/libs/replay"
	"usher.dev/usher/libs/swf"
	"usher.dev/usher/libs/whatif"
)

const maxCPUs int64 = 1 << 32

// readDemand also says what it read, in a report that may be passed on: so with no path or URL.
func (s *simulation) readDemand(ctx context.Context, files []string) (demand *whatif.Demand, source string, err error) {
	if s.trace != "" {
		return s.readTrace(ctx)
	}
	log, err := s.open(files)
	if err != nil {
		return nil, "", err
	}
	builder := whatif.NewLogBuilder(s.resource)
	_, err = replay.Fold(ctx, log, s.span, func(step replay.Step) error {
		builder.Add(step.State, step.Effects)
		return nil
	})
	if err != nil {
		return nil, "", err
	}
	names := make([]string, len(files))
	for i, file := range files {
		names[i] = inputName(file)
	}
	demand, err = builder.Demand()
	return demand, cmp.Or(strings.Join(names, ", "), "the live log"), err
}

func (s *simulation) readTrace(ctx context.Context) (*whatif.Demand, string, error) {
	file := os.Stdin
	if s.trace != "-" {
		var err error
		if file, err = os.Open(s.trace); err != nil {
			return nil, "", err
		}
		defer file.Close()
	}
	builder, jobs := whatif.NewTraceBuilder(), int64(0)
	trace, err := swf.Read(interruptible{ctx, file}, func(job swf.Job) {
		builder.Add(job)
		jobs++
		s.progress.Show("Reading jobs", jobs, 0)
	})
	if err != nil {
		return nil, "", fmt.Errorf("%s: %w", inputName(s.trace), err)
	}
	cpus := cmp.Or(s.cpus, trace.MaxProcs)
	if cpus == 0 {
		return nil, "", fmt.Errorf("%s has no MaxProcs in its header: give the quota with --cpus", inputName(s.trace))
	}
	return builder.Demand(trace, cpus), fmt.Sprintf("%s on %d CPUs", inputName(s.trace), cpus), nil
}

func inputName(path string) string {
	if path == "-" {
		return "the standard input"
	}
	return filepath.Base(path)
}

type interruptible struct {
	ctx context.Context
	io.Reader
}

func (r interruptible) Read(p []byte) (int, error) {
	if err := r.ctx.Err(); err != nil {
		return 0, err
	}
	return r.Reader.Read(p)
}
