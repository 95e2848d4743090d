// Package doctor is `usher doctor`, which checks what Usher depends on and says what to fix.
//
// A check only reads, or writes in a dry run. Each request has a timeout, and a check that
// fails is one finding among the others. No finding quotes a URL, since that may hold a password.
package doctor

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"sync"
	"time"

	"github.com/spf13/cobra"
	"k8s.io/client-go/rest"

	"usher.dev/usher/cmd/usher/terminal"
	"usher.dev/usher/libs/config"
	"usher.dev/usher/libs/eventlog"
)

// options are the flags. All but the last two mean what they do to `usher serve`.
type options struct {
	kubeconfig, configFile, namespace string
	observe, topologyOnQuotaAlone     bool
	log                               eventlog.Config
	postgresURL                       string

	monitorURLs []string
	timeout     time.Duration
}

// Command returns the command. The namespace is Usher's own where nothing names another.
func Command(defaultNamespace string) *cobra.Command {
	var o options
	var format terminal.Format
	cmd := &cobra.Command{
		Use:   "doctor",
		Short: "Check a cluster, NATS and Postgres, and say what to fix",
		Long: `Check a cluster, NATS and Postgres, and say what to fix.

Give it the flags or variables that the services have, or will have. It checks what it is
given, and changes nothing. The exit status is 1 if it finds a problem.`,
		Example: `  usher doctor --kubeconfig ~/.kube/config --config usher.yaml
  usher doctor --nats-url nats://nats:4222 --nats-monitor-url http://nats:8222
  usher doctor --postgres-url postgres://usher@db/usher -o json`,
		Args: cobra.NoArgs,
		RunE: func(cmd *cobra.Command, _ []string) error {
			if err := o.validate(); err != nil {
				return err
			}
			found := o.examine(cmd.Context(), defaultNamespace)
			if err := cmd.Context().Err(); err != nil {
				return errors.New("interrupted")
			}
			if err := format.Write(cmd.OutOrStdout(), found, found.draw); err != nil {
				return err
			}
			if found.count(problem) > 0 {
				return terminal.ExitStatus(1)
			}
			return nil
		},
	}
	flags := cmd.Flags()
	flags.SortFlags = false
	flags.StringVar(&o.kubeconfig, "kubeconfig", "", "`file` that names the cluster, outside a pod; an administrator's sees the most")
	flags.StringVar(&o.configFile, "config", "", "Kueue Configuration `file` (v1beta2) that Usher is given")
	flags.StringVar(&o.namespace, "namespace", "", "Usher's own `namespace`; if unset, the Configuration's or "+defaultNamespace)
	flags.BoolVar(&o.observe, "observe", false, "Usher is to observe a running Kueue, and not to take over")
	flags.BoolVar(&o.topologyOnQuotaAlone, "topology-on-quota-alone", false, "Usher is to admit work that asks for topology-aware placement")
	o.log.AddFlags(flags, "`URL` of the NATS server with JetStream that keeps the log")
	flags.IntVar(&o.log.Replicas, "log-replicas", 1, "copies of the log that NATS is to keep")
	flags.StringSliceVar(&o.monitorURLs, "nats-monitor-url", nil, "`URL` of each NATS server's monitoring port, which alone shows whether it syncs")
	flags.StringVar(&o.postgresURL, "postgres-url", "", "`URL` of the Postgres database that holds the leaders' locks, and history")
	flags.DurationVar(&o.timeout, "request-timeout", 15*time.Second, "how long to wait for each answer")
	format.Offer(cmd, "table", "json", "yaml")
	config.Unbind(flags.Lookup("output"))
	return cmd
}

func (o *options) validate() error {
	switch {
	case !o.hasCluster() && o.log.URL == "" && o.postgresURL == "" && o.configFile == "":
		return errors.New("name something to check, with --kubeconfig, --nats-url, --postgres-url or --config")
	case len(o.monitorURLs) > 0 && o.log.URL == "":
		return errors.New("--nats-monitor-url needs --nats-url")
	case o.log.Replicas < 1 || o.log.Replicas > 5:
		return fmt.Errorf("--log-replicas is %d, and must be from 1 to 5", o.log.Replicas)
	case o.timeout <= 0:
		return errors.New("--request-timeout must be positive")
	}
	return checkNamespace(o.namespace)
}

func (o *options) hasCluster() bool {
	_, err := rest.InClusterConfig()
	return o.kubeconfig != "" || !errors.Is(err, rest.ErrNotInCluster)
}

func (o *options) examine(ctx context.Context, defaultNamespace string) *report {
	settings, verdict := o.loadConfiguration(defaultNamespace)
	r := &report{Findings: []finding{}, NotChecked: []omission{}}
	var checks []check
	for _, subject := range []struct {
		name, flag string
		given      bool
		check      check
	}{
		{"Configuration", "--config", o.configFile != "", func(context.Context) []finding { return verdict.only() }},
		{"Cluster", "--kubeconfig", o.hasCluster(), func(ctx context.Context) []finding { return checkCluster(ctx, o, &settings) }},
		{"NATS", "--nats-url", o.log.URL != "", func(ctx context.Context) []finding { return checkNATS(ctx, o) }},
		{"Postgres", "--postgres-url", o.postgresURL != "", func(ctx context.Context) []finding { return checkPostgres(ctx, o) }},
	} {
		if !subject.given {
			r.NotChecked = append(r.NotChecked, omission{subject.name, subject.flag})
			continue
		}
		checks = append(checks, func(ctx context.Context) []finding {
			found := subject.check(ctx)
			for i := range found {
				found[i].Subject = subject.name
			}
			return found
		})
	}
	r.Findings = together(ctx, checks...)
	return r
}

type check func(context.Context) []finding

// together runs checks at once, so that their timeouts do not add up, and keeps their order.
func together(ctx context.Context, checks ...check) []finding {
	found := make([][]finding, len(checks))
	var group sync.WaitGroup
	for i, check := range checks {
		group.Go(func() { found[i] = check(ctx) })
	}
	group.Wait()
	return slices.Concat(found...)
}
