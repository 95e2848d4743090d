package main

import (
	"errors"
	"fmt"
	"io"
	"maps"
	"slices"

	"github.com/spf13/cobra"
	"sigs.k8s.io/yaml"

	"usher.dev/usher/cmd/usher/terminal"
	"usher.dev/usher/libs/armada"
	"usher.dev/usher/libs/armada/queues"
	armadapb "usher.dev/usher/proto/armada"
)

func armadaExportCommand() *cobra.Command {
	var config armada.Config
	var namespace string
	cmd := &cobra.Command{
		Use:   "export [QUEUE...]",
		Short: "Print Armada's queues as Queue resources",
		Long: `Print Armada's queues, or those named, as Queue resources. It needs no cluster.

Each takes its queue over as it is, and leaves it in Armada if the resource is deleted.
A queue that cannot be a resource is named on standard error, and the exit status is 1.`,
		Example: "  usher armada export --armada-url grpcs://armada.example.com -n platform > queues.yaml",
		RunE: func(cmd *cobra.Command, names []string) error {
			if namespace != "" {
				if err := checkNamespace("--namespace", namespace); err != nil {
					return err
				}
			}
			client, err := armada.Dial(config)
			if err != nil {
				return err
			}
			defer client.Close()
			listing, err := listArmada(cmd.Context(), client)
			if err != nil {
				return err
			}
			if len(names) == 0 {
				if names = slices.Sorted(maps.Keys(listing)); len(names) == 0 {
					fmt.Fprintln(cmd.ErrOrStderr(), "Armada has no queues.")
				}
			}
			var errs []error
			for i, name := range names {
				if slices.Contains(names[:i], name) {
					continue
				}
				if err := exportQueue(cmd.OutOrStdout(), listing[name], namespace); err != nil {
					errs = append(errs, fmt.Errorf("queue %q is left out: %s", name, terminal.Harmless(err.Error())))
				}
			}
			return errors.Join(errs...)
		},
	}
	config.AddFlags(cmd.Flags())
	addNamespaceFlag(cmd.Flags(), &namespace, "`namespace` to write into the resources; if unset, they have none")
	return cmd
}

func exportQueue(out io.Writer, live *armadapb.Queue, namespace string) error {
	if live == nil {
		return errors.New("there is none of that name in Armada")
	}
	q, notes, err := queues.Export(live)
	if err != nil {
		return err
	}
	q.Namespace = namespace
	document, err := yaml.Marshal(q)
	if err != nil {
		return err
	}
	head := "---\n"
	for _, note := range notes {
		head += "# " + note + "\n"
	}
	_, err = fmt.Fprintf(out, "%s%s", head, document)
	return err
}
