// Package past has the commands that read the log itself, live or from exports: `log`, `audit`
// and `simulate`. They need no cluster and no running Usher, and write nothing to the log.
//
// Answers go to standard output, and progress and remarks to standard error.
package past

import (
	"context"
	"errors"
	"fmt"
	"io"
	"log/slog"
	"time"

	"github.com/spf13/cobra"

	"usher.dev/usher/cmd/usher/terminal"
	"usher.dev/usher/libs/archive"
	"usher.dev/usher/libs/config"
	"usher.dev/usher/libs/eventlog"
	"usher.dev/usher/libs/host"
	"usher.dev/usher/libs/replay"
)

// Commands returns them all, to be added to the root.
func Commands() []*cobra.Command {
	return []*cobra.Command{
		group("log", "Export the log, or show its events", exportCommand(), tailCommand()),
		group("audit", "Check the decisions, and ask who got what and why", verifyCommand(), stateCommand(), jobCommand(), usageCommand(), takeoverCommand()),
		simulateCommand(),
	}
}

func group(name, summary string, commands ...*cobra.Command) *cobra.Command {
	cmd := &cobra.Command{Use: name, Short: summary, Args: cobra.NoArgs, RunE: func(cmd *cobra.Command, _ []string) error { return cmd.Help() }}
	cmd.AddCommand(commands...)
	return cmd
}

// session is one run of a command: the flags that they all have, and its way to the log.
type session struct {
	log      eventlog.Config
	from, to string
	zone     zone
	format   terminal.Format

	// span is what --from and --to say.
	span           replay.Span
	progress       *terminal.Progress
	stdout, stderr io.Writer
	closers        []func()
}

// addSpan gives a command --from and --to.
func (s *session) addSpan(cmd *cobra.Command) {
	cmd.Flags().StringVar(&s.from, "from", "", "begin at this `point`: a date, a time, an age such as 7d, a record's sequence, or start")
	cmd.Flags().StringVar(&s.to, "to", "", "end at this `point`: just before a time, or with a record; a date means the midnight at which it begins")
}

// finish gives a command, which has its own flags already, the shared ones and its body. It offers
// a table, JSON and any more formats.
func (s *session) finish(cmd *cobra.Command, run func(ctx context.Context, args []string) error, more ...string) *cobra.Command {
	flags := cmd.Flags()
	flags.SortFlags = false
	s.zone = zone{time.Local}
	flags.Var(&s.zone, "tz", "time zone in which times are read and shown, such as UTC or Europe/Prague")
	s.format.Offer(cmd, append([]string{"table", "json"}, more...)...)
	flags.VisitAll(config.Unbind) // what shapes an audit's answer should be in plain sight
	s.log.AddFlags(flags, "`URL` of the NATS server that keeps the log, which is read if no FILE is named")
	cmd.RunE = func(cmd *cobra.Command, args []string) (err error) {
		s.stdout, s.stderr, s.progress = cmd.OutOrStdout(), cmd.ErrOrStderr(), terminal.NewProgress(cmd.ErrOrStderr())
		defer s.close()
		if s.span, err = s.zone.parseSpan(s.from, s.to, time.Now()); err != nil {
			return err
		}
		return s.plainError(run(cmd.Context(), args))
	}
	return cmd
}

func (s *session) close() {
	s.progress.Clear()
	for _, release := range s.closers {
		release()
	}
}

// open returns the files as an *archive.Chain or, with none, the live log as an eventlog.Scanner.
func (s *session) open(files []string) (replay.Source, error) {
	progress := func(done, total int64) { s.progress.Show("Reading the log", done, total) }
	if len(files) > 0 {
		chain, err := archive.Open(files...)
		if err != nil {
			return nil, err
		}
		chain.Progress, s.closers = progress, append(s.closers, chain.Close)
		return chain, nil
	}
	if s.log.URL == "" {
		return nil, errors.New("name an exported FILE, or the live log with --nats-url (or USHER_NATS_URL)")
	}
	process, err := host.New(slog.Default())
	if err != nil {
		return nil, err
	}
	log, err := eventlog.Open(s.log, process.Service("audit"))
	if err != nil {
		return nil, err
	}
	s.closers = append(s.closers, log.Close)
	return eventlog.Scanner{Log: log, Progress: progress}, nil
}

// answer prints document as JSON, or else what draw puts on a page.
func (s *session) answer(document any, draw func(*terminal.Page)) error {
	s.progress.Clear()
	return s.format.Write(s.stdout, document, draw)
}

func (s *session) remark(format string, args ...any) {
	s.progress.Clear()
	fmt.Fprintln(s.stderr, terminal.Harmless(fmt.Sprintf(format, args...)))
}

// plainError disarms an error, since a file can put words into one.
func (s *session) plainError(err error) error {
	if _, answered := errors.AsType[terminal.ExitStatus](err); answered || err == nil {
		return err
	}
	if trimmed, ok := errors.AsType[*replay.TrimmedError](err); ok {
		err = fmt.Errorf("%w, which is of %s: ask for a later time or for record %d on, or name the exports of what came before", err, s.zone.clock(trimmed.Time), trimmed.Sequence+1)
	} else if errors.Is(err, context.Canceled) {
		err = errors.New("interrupted")
	}
	return errors.New(terminal.Harmless(err.Error()))
}
