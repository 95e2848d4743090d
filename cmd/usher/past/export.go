package past

import (
	"context"
	"errors"
	"fmt"
	"io"
	"time"

	"github.com/spf13/cobra"

	"usher.dev/usher/cmd/usher/terminal"
	"usher.dev/usher/libs/archive"
	"usher.dev/usher/libs/audit"
	"usher.dev/usher/libs/replay"
	logv1 "usher.dev/usher/proto/usher/log/v1"
)

type export struct {
	session
	filterFlags
	out, after string
}

// exported is what a file was found to hold.
type exported struct {
	File    string `json:"file"`
	Log     string `json:"log"`
	Excerpt bool   `json:"excerpt"`
	// After is the record before its first.
	After   uint64     `json:"after"`
	Records uint64     `json:"records"`
	Events  int        `json:"events"`
	From    time.Time  `json:"from,omitzero"`
	Until   time.Time  `json:"until,omitzero"`
	Digest  audit.Seal `json:"digest"`
}

func exportCommand() *cobra.Command {
	e := &export{}
	cmd := &cobra.Command{
		Use:   "export --out NEW [FILE...]",
		Short: "Write the log, or a part of it, to a file",
		Long: `Write the log, or a span of it, to a file that the other commands read with no cluster.

The file begins with the state before its first record, so it stands alone, and files that meet
can be read as one. With --namespace, --queue or --job it is an excerpt, which has only the events
that concern those, and only ` + "`usher log tail`" + ` reads.`,
		Example: `  usher log export --out all.usher
  usher log export --from 2026-03 --to 2026-04 --tz UTC --out 2026-03.usher
  usher log export --after monday.usher --out tuesday.usher`,
	}
	cmd.Flags().StringVar(&e.out, "out", "", "`file` to write, which must not exist, or - for the standard output (required)")
	cmd.Flags().StringVar(&e.after, "after", "", "begin where this earlier `export` ends")
	e.addSpan(cmd)
	e.addFilter(cmd, true)
	return e.finish(cmd, e.run)
}

func (e *export) run(ctx context.Context, files []string) error {
	filter, err := e.filter()
	switch {
	case err != nil:
		return err
	case e.out == "":
		return errors.New("--out is required: it names the file to write")
	case e.after != "" && e.from != "":
		return errors.New("--after and --from both say where to begin; give one")
	case e.out == "-" && terminal.Is(e.stdout):
		return errors.New("an export is not text: redirect the standard output, or give --out a file")
	}
	job := &exporter{filter: filter, result: exported{File: e.out, Excerpt: filter != nil}}
	if e.after != "" {
		if job.previous, err = archive.ReadEnd(ctx, e.after); err != nil {
			return fmt.Errorf("--after: %w", err)
		}
		e.span.From.Sequence = job.previous.Sequence + 1
	}
	source, err := e.open(files)
	if err != nil {
		return err
	}
	write := func(out io.Writer) error { return job.run(ctx, source, e.span, out) }
	if e.out == "-" {
		err, e.stdout = write(e.stdout), e.stderr
	} else {
		err = createWhole(e.out, write)
	}
	if err != nil {
		return err
	}
	return e.answer(job.result, func(p *terminal.Page) { e.draw(p, job.result) })
}

func (e *export) draw(p *terminal.Page, done exported) {
	facts := p.Table("")
	facts.Fact("Wrote", done.File)
	facts.Fact("Log", done.Log)
	facts.Fact("Records", describeRecords(done.After, done.Records))
	if done.Excerpt {
		facts.Fact("Excerpt", terminal.Count(done.Events, "event")+" of those")
	}
	if !done.From.IsZero() {
		facts.Fact("Time", e.zone.clock(done.From)+" until "+e.zone.clock(done.Until))
	}
	facts.Fact("Digest", done.Digest.String())
}

func describeRecords(after, count uint64) string {
	if count == 0 {
		return fmt.Sprintf("none after record %d", after)
	}
	return fmt.Sprintf("%d to %d", after+1, after+count)
}

type exporter struct {
	filter   *logv1.Filter
	previous *archive.End
	noticer  audit.Noticer
	writer   *archive.Writer
	result   exported
}

func (x *exporter) run(ctx context.Context, source replay.Source, span replay.Span, out io.Writer) (err error) {
	x.result.Until, err = replay.Fold(ctx, source, span, func(step replay.Step) error {
		x.result.Digest = audit.Seal{Sequence: step.State.Sequence, Digest: step.State.Digest}
		if step.First() {
			return x.begin(step, out)
		}
		if x.result.Records++; x.result.From.IsZero() {
			x.result.From = step.Time
		}
		return x.add(step)
	})
	if err != nil {
		return x.explain(err)
	}
	if x.result.Until.Before(x.result.From) { // the previous one was cut at a time that no record has reached
		x.result.Until = x.result.From
	}
	return x.writer.Close(&logv1.Basis{Sequence: x.result.Digest.Sequence, Digest: x.result.Digest.Digest[:]}, x.result.Until)
}

func (x *exporter) begin(step replay.Step, out io.Writer) (err error) {
	r := &x.result
	r.Log, r.After, r.From = step.Entry.Log, step.State.Sequence, step.Time
	if p := x.previous; p != nil {
		if p.Log != r.Log {
			return fmt.Errorf("--after: that file is of log %s, and this is log %s, so nothing continues it: export without --after", p.Log, r.Log)
		} else if p.Sequence != r.After || p.Digest != step.State.Digest {
			return fmt.Errorf("--after: this log has another history up to record %d than that file, as after a restore or a purge: export without --after", p.Sequence)
		}
		r.From = p.Until
	}
	if x.filter == nil {
		x.writer, err = archive.NewWriter(out, r.Log, step.State, r.From)
	} else {
		x.noticer.Notices(step)
		x.writer, err = archive.NewExcerptWriter(out, r.Log, step.State, r.From, x.filter)
	}
	return err
}

func (x *exporter) add(step replay.Step) error {
	if x.filter == nil {
		x.result.Events += len(step.Effects.Record.Events)
		return x.writer.Record(step.Entry)
	}
	for _, notice := range x.noticer.Notices(step) {
		if audit.Passes(notice, x.filter) {
			x.result.Events++
			if err := x.writer.Notice(notice); err != nil {
				return err
			}
		}
	}
	return nil
}

// explain says why a log cannot continue the previous file.
func (x *exporter) explain(err error) error {
	_, ended := errors.AsType[*replay.EndedError](err)
	trimmed, _ := errors.AsType[*replay.TrimmedError](err)
	switch {
	case x.previous == nil:
	case ended:
		return fmt.Errorf("--after: that file ends at record %d and %w, so it was lost or rewound since: export without --after", x.previous.Sequence, err)
	case trimmed != nil:
		return fmt.Errorf("--after: that file ends at record %d, and the log now begins after record %d: export without --after", x.previous.Sequence, trimmed.Sequence)
	}
	return err
}
