package main

import (
	"context"
	"fmt"
	"strings"

	"github.com/spf13/cobra"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/client-go/rest"

	"usher.dev/usher/libs/config"
	"usher.dev/usher/libs/install"
	"usher.dev/usher/libs/kube"
)

func setupCommand() *cobra.Command {
	var release install.Release
	cluster := onCluster(&cobra.Command{
		Use: "cluster", Short: "Install the CRDs, and keep the certificates fresh and trusted", Args: cobra.NoArgs,
	}, func(ctx context.Context, cluster *rest.Config, namespace string, _ []string) error {
		release.Namespace = namespace
		return install.Setup(ctx, cluster, release)
	})
	cluster.Flags().BoolVar(&release.ExternalCertificates, "external-certificates", false, "issue none, and trust those that cert-manager or you have put in the Secrets")
	cluster.Flags().BoolVar(&release.WithoutKueueAPI, "without-kueue-api", false, "the release does not register Kueue's visibility API")
	cluster.Flags().Int32Var(&release.ConversionPort, "conversion-port", install.ConversionPort, "`port` of the Service usher-conversion")

	setup := &cobra.Command{
		Use: "setup", Short: "Complete an installation of the Helm chart, which runs this itself", Args: cobra.NoArgs,
		RunE: func(cmd *cobra.Command, _ []string) error { return cmd.Help() },
	}
	setup.AddCommand(cluster, onCluster(&cobra.Command{
		Use: "passwords KEY...", Short: "Make any missing passwords for the bundled NATS and Postgres", Args: cobra.MinimumNArgs(1),
	}, install.Passwords))
	return setup
}

func uninstallCommand() *cobra.Command {
	var lease string
	var check bool
	cmd := onCluster(&cobra.Command{
		Use: "uninstall", Short: "Remove the webhooks, APIServices and finalizers that a stopped Usher has left", Args: cobra.NoArgs,
		Long: `Remove all that would block a cluster once Usher has stopped: its webhooks, its APIServices,
its finalizers, and v1beta1 of the kinds that need Usher to convert them.

The CRDs and their objects stay, and jobs that wait stay suspended. ` + "`helm uninstall`" + ` runs this itself.`,
	}, func(ctx context.Context, cluster *rest.Config, namespace string, _ []string) error {
		home, name, _ := strings.Cut(lease, "/")
		switch {
		case home == "" || name == "":
			return fmt.Errorf("--kueue-lease: %q is not NAMESPACE/NAME", lease)
		case check:
			return install.CheckUninstall(ctx, cluster)
		}
		return install.Uninstall(ctx, cluster, namespace, types.NamespacedName{Namespace: home, Name: name})
	})
	cmd.Flags().StringVar(&lease, "kueue-lease", config.DefaultKueueNamespace+"/"+config.DefaultKueueLease, "Kueue's Lease, as `namespace/name`; while it is live, the finalizer that both use stays")
	cmd.Flags().BoolVar(&check, "check", false, "change nothing, and fail if some objects could not be read without Usher")
	return cmd
}

// onCluster gives a command the flags that name an installation.
func onCluster(cmd *cobra.Command, run func(ctx context.Context, cluster *rest.Config, namespace string, args []string) error) *cobra.Command {
	kubeconfig := cmd.Flags().String("kubeconfig", "", "`file` that names the cluster, outside a pod")
	namespace := cmd.Flags().String("namespace", defaultNamespace, "Usher's own `namespace`")
	cmd.RunE = func(cmd *cobra.Command, args []string) error {
		if err := checkNamespace("--namespace", *namespace); err != nil {
			return err
		}
		cluster, err := kube.LoadConfig(*kubeconfig)
		if err != nil {
			return err
		}
		return run(cmd.Context(), cluster, *namespace, args)
	}
	return cmd
}
