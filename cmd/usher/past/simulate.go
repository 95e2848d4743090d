package past

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"runtime"
	"slices"
	"strings"
	"sync/atomic"

	"github.com/spf13/cobra"
	"golang.org/x/sync/errgroup"

	"usher.dev/usher/cmd/usher/past/report"
	"usher.dev/usher/cmd/usher/terminal"
	"usher.dev/usher/libs/quota"
	"usher.dev/usher/libs/whatif"
)

type simulation struct {
	session
	trace, resource, html string
	cpus                  int64
	policies              []string
	estimates, tenants    int
	given                 func(flag string) bool
}

func simulateCommand() *cobra.Command {
	s := &simulation{}
	cmd := &cobra.Command{
		Use:   "simulate [FILE...]",
		Short: "Compare policies on the jobs of a log or a trace",
		Long: `Run the real scheduler in simulated time over the jobs of a log, or of a trace in the Standard
Workload Format, and compare waits, slowdown, utilisation and fairness.

A policy is a preset, settings, or a preset and then settings, with commas between them.
Without --policy, all the presets are compared.

  fifo          StrictFIFO
  best-effort   BestEffortFIFO
  fair          BestEffortFIFO, ordered by past usage
  fair-reserve  fair, with reserve-after=1d
  logged        the log's own definitions

  strategy=StrictFIFO|BestEffortFIFO   fair-sharing=on|off   half-life=DURATION
  reserve-after=DURATION|off           time-limits=on|off    name=TEXT
  weight:TENANT=NUMBER                 resource-weight:RESOURCE=NUMBER
  quota[:QUEUE[:RESOURCE[:FLAVOR]]]=AMOUNT|PERCENT%`,
		Example: `  usher simulate --trace jobs.swf.gz --cpus 1400 --html report.html
  usher simulate --from 30d --policy logged --policy half-life=1d --policy quota=120%
  usher simulate march.usher --policy fair,weight:team-a/default=2 -o json`,
	}
	flags := cmd.Flags()
	flags.SortFlags, s.given = false, flags.Changed
	flags.StringVar(&s.trace, "trace", "", "`file` in the Standard Workload Format, plain or gzip, to read in place of a log; - is the standard input")
	flags.Int64Var(&s.cpus, "cpus", 0, "quota for a trace (default: its MaxProcs)")
	flags.StringArrayVar(&s.policies, "policy", nil, "`policy` to simulate; repeat it to compare several")
	flags.StringVar(&s.resource, "resource", quota.CPU, "`name` of the resource in which a log's sizes, utilisation and fairness are measured")
	flags.IntVar(&s.estimates, "estimates", 0, "check the start estimates of this `many` jobs under each policy")
	flags.IntVar(&s.tenants, "tenants", 5, "list this `many` tenants, the heaviest first, or all with 0; JSON and HTML have all")
	flags.StringVar(&s.html, "html", "", "also write a report with charts to this `file`")
	s.addSpan(cmd)
	return s.finish(cmd, s.run)
}

func (s *simulation) run(ctx context.Context, files []string) error {
	if err := s.checkFlags(files); err != nil {
		return err
	}
	policies, err := s.parsePolicies()
	if err != nil {
		return err
	}
	demand, source, err := s.readDemand(ctx, files)
	if err != nil {
		return err
	}
	results, err := s.compare(ctx, demand, policies)
	if err != nil {
		return err
	}
	r := &report.Report{Source: source, Demand: demand.Summary(), Results: results}
	r.Demand.Begin = r.Demand.Begin.In(s.zone.Location)
	// The answer comes first, so that a file which cannot be written does not cost the whole run.
	if err := s.answer(r, func(p *terminal.Page) { r.Draw(p, s.tenants) }); err != nil || s.html == "" {
		return err
	}
	var page bytes.Buffer
	if err := r.WriteHTML(&page); err != nil {
		return err
	}
	return os.WriteFile(s.html, page.Bytes(), 0o666)
}

func (s *simulation) checkFlags(files []string) error {
	switch {
	case s.estimates < 0, s.tenants < 0:
		return errors.New("--estimates and --tenants cannot be negative")
	case s.given("cpus") && (s.cpus < 1 || s.cpus > maxCPUs):
		return fmt.Errorf("--cpus must be from 1 to %d", maxCPUs)
	case s.html != "" && slices.ContainsFunc(append(files, s.trace), func(input string) bool { return sameFile(input, s.html) }):
		return fmt.Errorf("--html %s would overwrite the input", s.html)
	case s.trace == "" && len(files) == 1 && filepath.Ext(strings.TrimSuffix(files[0], ".gz")) == ".swf":
		return fmt.Errorf("a FILE is an export of the log; for a trace, write --trace %s", files[0])
	case s.trace == "" && s.cpus > 0:
		return errors.New("--cpus is for a --trace; for a log, use --policy quota=AMOUNT")
	case s.trace == "" && len(files) == 0 && s.log.URL == "":
		return errors.New("name an exported FILE, the live log with --nats-url (or USHER_NATS_URL), or a --trace")
	case s.trace == "":
	case len(files) > 0:
		return fmt.Errorf("give a --trace or a log (%s), not both", files[0])
	case s.from != "" || s.to != "" || s.resource != quota.CPU:
		return errors.New("--from, --to and --resource are for a log, and not for a --trace")
	}
	return nil
}

func sameFile(a, b string) bool {
	first, errFirst := os.Stat(a)
	second, errSecond := os.Stat(b)
	return errFirst == nil && errSecond == nil && os.SameFile(first, second)
}

func (s *simulation) parsePolicies() (policies []*whatif.Policy, err error) {
	texts := s.policies
	if len(texts) == 0 {
		texts = whatif.DefaultPolicies(s.trace == "")
	}
	for _, text := range texts {
		policy, err := whatif.ParsePolicy(text)
		if err != nil {
			return nil, err
		}
		if slices.ContainsFunc(policies, func(other *whatif.Policy) bool { return other.Name == policy.Name }) {
			return nil, fmt.Errorf("two policies are named %q", policy.Name)
		}
		policies = append(policies, policy)
	}
	return policies, nil
}

// compare returns what was recorded, if anything was, and then a result for each policy in order.
func (s *simulation) compare(ctx context.Context, demand *whatif.Demand, policies []*whatif.Policy) ([]*whatif.Result, error) {
	for _, policy := range policies {
		if err := demand.Check(policy); err != nil {
			return nil, err
		}
	}
	// A run makes garbage fast and keeps little, so the collector would hardly rest. These pages are never touched.
	ballast := make([]byte, 32<<20)
	defer runtime.KeepAlive(ballast)

	var done atomic.Int64
	total := int64(len(policies) * demand.Summary().Jobs)
	options := whatif.Options{Estimates: s.estimates, Submitted: func(jobs int) { s.progress.Show("Simulating", done.Add(int64(jobs)), total) }}

	results := make([]*whatif.Result, len(policies))
	runs, ctx := errgroup.WithContext(ctx)
	runs.SetLimit(runtime.GOMAXPROCS(0))
	for i, policy := range policies {
		runs.Go(func() (err error) {
			results[i], err = demand.Run(ctx, policy, options)
			return err
		})
	}
	if err := runs.Wait(); err != nil {
		return nil, err
	}
	if recorded := demand.Recorded(); recorded != nil {
		results = slices.Insert(results, 0, recorded)
	}
	return results, nil
}
