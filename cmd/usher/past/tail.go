package past

import (
	"bufio"
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"math"
	"strings"
	"time"

	"github.com/spf13/cobra"
	"google.golang.org/protobuf/encoding/protojson"

	"usher.dev/usher/cmd/usher/terminal"
	"usher.dev/usher/libs/archive"
	"usher.dev/usher/libs/audit"
	"usher.dev/usher/libs/eventlog"
	"usher.dev/usher/libs/replay"
	logv1 "usher.dev/usher/proto/usher/log/v1"
)

const defaultLines = 20

type tail struct {
	session
	filterFlags
	lines              int
	follow, heartbeats bool

	only *logv1.Filter
	out  *bufio.Writer
	// last is the record at which the last reading ended.
	last  uint64
	shown int
}

func tailCommand() *cobra.Command {
	t := &tail{}
	cmd := &cobra.Command{
		Use:   "tail [FILE...]",
		Short: "Show the log's events",
		Long:  "Show the log's last events, or all from some point on. With -o json each is one line.",
		Example: `  usher log tail --follow
  usher log tail --from 2h --job team-a/train
  usher log tail --from start -o json 2026-03.usher`,
	}
	cmd.Flags().IntVar(&t.lines, "lines", defaultLines, "show only the last `N` events; with --from, all unless this is given")
	cmd.Flags().BoolVarP(&t.follow, "follow", "f", false, "go on showing events as they are logged")
	cmd.Flags().BoolVar(&t.heartbeats, "heartbeats", false, "show heartbeats too")
	t.addSpan(cmd)
	t.addFilter(cmd, true)
	return t.finish(cmd, func(ctx context.Context, files []string) error {
		return t.run(ctx, files, t.from != "" && !cmd.Flags().Changed("lines"))
	})
}

func (t *tail) run(ctx context.Context, files []string, all bool) (err error) {
	switch t.only, err = t.filter(); {
	case err != nil:
		return err
	case t.lines < 0:
		return errors.New("--lines cannot be negative")
	case t.follow && (len(files) > 0 || t.to != ""):
		return errors.New("--follow reads the live log with no end, so it takes no FILE and no --to")
	}
	source, err := t.open(files)
	if err != nil {
		return err
	}
	t.out = bufio.NewWriter(t.stdout)
	if all {
		err = t.read(ctx, source, t.span, t.print)
	} else {
		err = t.printLast(ctx, source)
	}
	if err = cmp.Or(t.out.Flush(), err); err == nil && t.follow {
		return t.printNew(ctx, source.(eventlog.Scanner))
	} else if err == nil && t.shown == 0 {
		t.remark("No events match.")
	}
	return err
}

func (t *tail) printLast(ctx context.Context, source replay.Source) (err error) {
	var last []*logv1.Notice
	keep := func(n *logv1.Notice) error {
		last = append(last, n)
		last = last[max(0, len(last)-t.lines):]
		return nil
	}
	// The records since the newest snapshot usually have enough, and take no time to read.
	live, recent := source.(eventlog.Scanner)
	if recent = recent && t.span == (replay.Span{}); recent {
		err = t.read(ctx, fromNewest{live}, t.span, keep)
	}
	if !recent || err == nil && len(last) < t.lines {
		last = nil
		err = t.read(ctx, source, t.span, keep)
	}
	for _, n := range last { // also those before a damaged record
		err = cmp.Or(err, t.print(n))
	}
	return err
}

// fromNewest is a source that begins at its newest snapshot.
type fromNewest struct{ replay.Source }

func (f fromNewest) Scan(ctx context.Context, _ replay.Point, visit func(replay.Entry) error) (time.Time, error) {
	return f.Source.Scan(ctx, replay.Point{Sequence: math.MaxUint64}, visit)
}

func (t *tail) printNew(ctx context.Context, live eventlog.Scanner) error {
	live.Follow, live.Progress = true, nil
	t.progress.Clear()
	err := t.read(ctx, live, replay.Span{From: replay.Point{Sequence: t.last + 1, Time: t.span.From.Time}}, func(n *logv1.Notice) error {
		return cmp.Or(t.print(n), t.out.Flush())
	})
	if ctx.Err() != nil {
		return nil
	}
	return err
}

// read visits the notices that are to be shown.
func (t *tail) read(ctx context.Context, source replay.Source, span replay.Span, visit func(*logv1.Notice) error) error {
	offer := func(n *logv1.Notice) error {
		if !audit.Passes(n, t.only) || n.Event.GetHeartbeat() != nil && !t.heartbeats {
			return nil
		}
		return visit(n)
	}
	if chain, ok := source.(*archive.Chain); ok && chain.Filter() != nil {
		return chain.Notices(ctx, func(n *logv1.Notice) error {
			if !span.Has(n.Sequence, time.Unix(0, n.TimeUnixNano)) {
				return nil
			}
			return offer(n)
		})
	}
	var noticer audit.Noticer
	_, err := replay.Fold(ctx, source, span, func(step replay.Step) (err error) {
		t.last = step.State.Sequence
		for _, n := range noticer.Notices(step) {
			err = cmp.Or(err, offer(n))
		}
		return err
	})
	return err
}

// line is an event as -o json shows it.
type line struct {
	Sequence uint64             `json:"sequence"`
	Time     time.Time          `json:"time"`
	Writer   string             `json:"writer"`
	Type     string             `json:"type"`
	Void     bool               `json:"void"`
	Summary  string             `json:"summary"`
	Subjects []terminal.Message `json:"subjects"`
	Event    json.RawMessage    `json:"event"`
}

// print uses columns of a fixed width, since it cannot wait for the widest.
func (t *tail) print(n *logv1.Notice) (err error) {
	t.progress.Clear()
	l := line{n.Sequence, time.Unix(0, n.TimeUnixNano).UTC(), n.Writer, audit.TypeOf(n.Event), n.Void, audit.Summarize(n), []terminal.Message{}, nil}
	if t.shown++; t.format.String() != "json" {
		const row = "%-8v  %-23s  %-12s  %-12s  %s"
		if t.shown == 1 {
			fmt.Fprintf(t.out, row+"\n", "RECORD", "TIME", "WRITER", "EVENT", "DETAIL")
		}
		_, err := fmt.Fprintln(t.out, terminal.Harmless(strings.TrimSpace(fmt.Sprintf(row, l.Sequence, t.zone.clock(l.Time), l.Writer, l.Type, l.Summary))))
		return err
	}
	for _, subject := range n.Subjects {
		l.Subjects = append(l.Subjects, terminal.Message{Message: subject})
	}
	if l.Event, err = protojson.Marshal(n.Event); err != nil {
		return err
	}
	text, err := terminal.JSON(l, "")
	if err == nil {
		_, err = t.out.Write(text)
	}
	return err
}
