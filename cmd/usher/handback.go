package main

import (
	"context"
	"errors"
	"fmt"
	"io"
	"slices"
	"strings"

	"github.com/spf13/cobra"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/client-go/dynamic"

	"usher.dev/usher/cmd/usher/terminal"
	"usher.dev/usher/libs/config"
	"usher.dev/usher/libs/handback"
	"usher.dev/usher/libs/kinds"
	"usher.dev/usher/libs/kube"
)

func handbackCommand() *cobra.Command {
	var kubeconfig, configFile string
	cmd := &cobra.Command{
		Use:   "handback --kubeconfig FILE",
		Short: "Check that Kueue can take the cluster back, and hand it the Workloads",
		Long: `Check that every job's Workload shows what Usher did to the job, so that Kueue would restart none.
If some are behind it lists them, changes nothing, and exits with status 1.

Otherwise it gives up Usher's ownership of the fields in their status, without which Kueue could not
take an admission away. That changes no spec or status, and may be repeated. Run it after Usher's last write.`,
		Args: cobra.NoArgs,
		RunE: func(cmd *cobra.Command, _ []string) error {
			return handBack(cmd.Context(), cmd.OutOrStdout(), kubeconfig, configFile)
		},
	}
	cmd.Flags().StringVar(&kubeconfig, "kubeconfig", "", "`file` that names the cluster, with rights to list jobs and pods, and to patch Workloads")
	cmd.Flags().StringVar(&configFile, "config", "", "Usher's Configuration `file`, if that defines kinds of job")
	return cmd
}

func handBack(ctx context.Context, out io.Writer, kubeconfig, configFile string) error {
	settings, _, err := config.Load(configFile)
	if err != nil {
		return err
	}
	cluster, err := kube.LoadConfig(kubeconfig)
	if err != nil {
		return err
	}
	cluster.QPS, cluster.Burst = settings.QPS, settings.Burst
	client, err1 := kube.NewClient(cluster)
	custom, err2 := dynamic.NewForConfig(cluster)
	if err := errors.Join(err1, err2); err != nil {
		return err
	}
	jobs, err := handback.Jobs(ctx, client, custom, withBuiltins(settings.Frameworks))
	if err != nil {
		return err
	}
	pods, err := handback.Pods(ctx, client)
	if err != nil {
		return err
	}
	workloads, err := handback.Workloads(ctx, client)
	if err != nil {
		return err
	}
	if lags := handback.Lags(jobs, pods, workloads); len(lags) > 0 {
		return reportLags(out, lags)
	}
	handed := 0
	for _, w := range workloads {
		switch done, err := handback.Disown(ctx, client, w); {
		case apierrors.IsConflict(err):
			return fmt.Errorf("%s/%s changed meanwhile; run this again", w.Namespace, w.Name)
		case err != nil && !apierrors.IsNotFound(err):
			return err
		case done:
			handed++
		}
	}
	_, err = fmt.Fprintf(out, "Every job's Workload is written, and Kueue would restart none. Handed over %s.\n", terminal.Count(handed, "Workload"))
	return err
}

// withBuiltins lets the check see every kind that Usher may have started, even without its file.
func withBuiltins(enabled []*kinds.Definition) []*kinds.Definition {
	return slices.Concat(enabled, slices.DeleteFunc(slices.Clone(config.BuiltinFrameworks()), func(builtin *kinds.Definition) bool {
		return slices.ContainsFunc(enabled, func(d *kinds.Definition) bool { return d.Name() == builtin.Name() })
	}))
}

func reportLags(out io.Writer, lags []handback.Lag) error {
	var page terminal.Page
	table := page.Table("", "NAMESPACE", "NAME", "PROBLEM")
	for _, lag := range lags {
		table.Row(lag.Job.GetNamespace(), strings.ToLower(lag.Kind)+"/"+lag.Job.GetName(), lag.Why)
	}
	if _, err := out.Write(page.Bytes()); err != nil {
		return err
	}
	return fmt.Errorf("the cluster is not ready for Kueue, which would disturb %s; let queue-sync run, and try again", terminal.Count(len(lags), "job"))
}
