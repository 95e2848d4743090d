package main

import (
	"cmp"
	"context"
	"fmt"
	"io"
	"maps"
	"slices"
	"strings"

	"github.com/spf13/cobra"

	"usher.dev/usher/cmd/usher/terminal"
	"usher.dev/usher/libs/armada/queues"
	"usher.dev/usher/libs/config"
	logv1 "usher.dev/usher/proto/usher/log/v1"
)

func armadaDiffCommand() *cobra.Command {
	var settings armadaSettings
	var sources claimSources
	cmd := &cobra.Command{
		Use:   "diff [-f FILE]...",
		Short: "Print what queue-sync would change in Armada",
		Long: `Print what queue-sync would change in Armada, given the cluster's Queue resources. It writes nothing.

With -f it is as if those files had been applied first. The cluster is found as kubectl finds
it; if there is none, the files stand alone.

The exit status is 0 if every resource is in sync, 2 if one is not, and 1 after an error.`,
		Example: `  usher armada diff --armada-url grpcs://armada.example.com
  usher armada diff --armada-url grpcs://armada.example.com -f queues/`,
		Args: cobra.NoArgs,
		RunE: func(cmd *cobra.Command, _ []string) error {
			sources.stdin, sources.stderr = cmd.InOrStdin(), cmd.ErrOrStderr()
			return diffArmada(cmd.Context(), cmd.OutOrStdout(), &settings, sources)
		},
	}
	flags := cmd.Flags()
	settings.addFlags(flags)
	flags.StringArrayVarP(&sources.files, "filename", "f", nil, "`file` or directory with Queue resources, or - for standard input; may be repeated")
	flags.StringVar(&sources.kubeconfig, "kubeconfig", "", "`file` that names the cluster")
	flags.StringVar(&sources.context, "context", "", "`name` of the kubeconfig's context")
	addNamespaceFlag(flags, &sources.namespace, "`namespace` of the files' resources that have none; if unset, the context's")
	config.Unbind(flags.Lookup("filename"))
	config.Unbind(flags.Lookup("context"))
	return cmd
}

func diffArmada(ctx context.Context, out io.Writer, settings *armadaSettings, sources claimSources) error {
	client, err := settings.dial()
	if err != nil {
		return err
	}
	defer client.Close()
	claims, err := sources.read(ctx, settings.namespaces)
	if err != nil {
		return err
	}
	listing, err := listArmada(ctx, client)
	if err != nil {
		return err
	}
	link := &logv1.ArmadaLink{Server: client.Server(), Namespaces: settings.namespaces}
	if len(link.Namespaces) == 0 {
		link.Namespaces = claims.namespaces()
	}

	var text strings.Builder
	var changing, stuck, synced int
	for _, name := range slices.Sorted(maps.Keys(claims.byName)) {
		for _, outcome := range queues.Preview(name, claims.byName[name], listing[name], link, claims.cluster) {
			switch reason := outcome.Verdict.GetReason(); {
			case reason == queues.ReasonSynced || reason == queues.ReasonDeleting:
				synced++
				continue
			case outcome.Verdict == nil:
				changing++
			default:
				stuck++
			}
			printOutcome(&text, name, outcome)
		}
		delete(listing, name)
	}
	fmt.Fprintf(&text, "%d to change, %d not ready, %d in sync.", changing, stuck, synced)
	if len(listing) > 0 {
		fmt.Fprintf(&text, " Armada has %d more, which Usher leaves alone.", len(listing))
	}
	if _, err := fmt.Fprintln(out, text.String()); err != nil || changing+stuck == 0 {
		return err
	}
	return terminal.ExitStatus(2)
}

var prospects = map[logv1.ArmadaChangeKind]struct{ sign, words string }{
	queues.Created:   {"+", "would be created"},
	queues.Updated:   {"~", "would be updated"},
	queues.Repaired:  {"~", "has drifted, and would be repaired"},
	queues.TakenOver: {"~", "would be taken over"},
	queues.Deleted:   {"-", "would be deleted"},
	queues.Released:  {"~", "would be left in Armada, without Usher's labels"},
	queues.Drifted:   {"!", "has drifted, and its policy is to report that"},
}

func printOutcome(out io.Writer, name string, outcome queues.Outcome) {
	line := func(format string, args ...any) { fmt.Fprintln(out, terminal.Harmless(fmt.Sprintf(format, args...))) }
	change := outcome.Change
	if change == nil {
		line("! %s/%s is %s", outcome.Namespace, name, outcome.Verdict.Reason)
		line("    %s", outcome.Verdict.Message)
		return
	}
	line("%s %s/%s %s", prospects[change.Kind].sign, outcome.Namespace, name, prospects[change.Kind].words)
	if change.Missing {
		line("    It was deleted in Armada")
	}
	for _, d := range change.Differences {
		if change.Kind == queues.Created || change.Kind == queues.Deleted || change.Missing {
			line("    %s: %s", d.Field, cmp.Or(d.Before, d.After))
		} else {
			line("    %s: %s → %s", d.Field, cmp.Or(d.Before, "none"), cmp.Or(d.After, "none"))
		}
	}
	if change.Omitted > 0 {
		line("    and %d more", change.Omitted)
	}
}
