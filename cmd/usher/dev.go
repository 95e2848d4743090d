package main

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"maps"
	"os/signal"
	"path/filepath"
	"slices"
	"strings"
	"syscall"

	"github.com/spf13/cobra"
	"k8s.io/client-go/rest"

	"usher.dev/usher/libs/install"
	"usher.dev/usher/libs/kube"
	"usher.dev/usher/libs/leader"
	"usher.dev/usher/libs/localnats"
	"usher.dev/usher/libs/localpg"
	"usher.dev/usher/libs/telemetry"
	"usher.dev/usher/services/ingest/webhook"
)

// dev is `usher dev`: the four services, and all that they need, in one process.
type dev struct {
	settings
	adminKubeconfig string
	dataDir         string
	webhookHost     string
	without         []string
	logFormat       telemetry.LogFormat
}

func devCommand() *cobra.Command {
	var d dev
	cmd := &cobra.Command{
		Use:   "dev --kubeconfig FILE --data-dir DIR",
		Short: "Run all of Usher in one process, against an existing cluster",
		Long: `Run the four services in one process, with an embedded NATS and a private Postgres.

It installs its CRDs, its webhooks and a ServiceAccount into the cluster, whose API
server must be able to reach this host, and registers Kueue's visibility API while it runs.
It writes DIR/env, a shell file that points the other commands at it. Started again on the
same DIR, it carries on where it stopped.

With --observe it installs and registers nothing, and needs only to read the cluster.

If --listen is on loopback it asks for no token, and every user of this machine sees everything.`,
		Args: cobra.NoArgs,
		RunE: func(cmd *cobra.Command, _ []string) error {
			d.logFormat = logFormat(cmd)
			ctx, stop := untilHangup(cmd.Context())
			defer stop()
			if err := d.run(ctx); ctx.Err() == nil {
				return err
			}
			return nil // it was interrupted, perhaps half way through starting
		},
	}
	flags := cmd.Flags()
	d.addSharedFlags(flags)
	flags.StringVar(&d.adminKubeconfig, "kubeconfig", "", "`file` that names the cluster, with an administrator's rights unless it is to --observe (required)")
	flags.StringVar(&d.dataDir, "data-dir", "", "`directory` for the log, the database and certificates (required)")
	flags.StringVar(&d.postgresURL, "postgres-url", "", "`URL` of a Postgres database to use in place of a private one")
	flags.StringVar(&d.webhookHost, "webhook-host", "", "`host` name or address at which the API server reaches this machine; if unset, the address from which this machine reaches it")
	flags.StringSliceVar(&d.without, "without", nil, "`service` to leave out, to be run by hand; may be repeated")
	return cmd
}

// untilHangup gives a closed terminal the same clean-up as an interrupt, except under nohup.
func untilHangup(ctx context.Context) (context.Context, context.CancelFunc) {
	if signal.Ignored(syscall.SIGHUP) {
		return context.WithCancel(ctx)
	}
	return signal.NotifyContext(ctx, syscall.SIGHUP)
}

func (d *dev) check() error {
	switch {
	case d.adminKubeconfig == "":
		return errors.New("--kubeconfig is required: usher dev installs webhooks, so it touches only a cluster that you name")
	case d.dataDir == "":
		return errors.New("--data-dir is required")
	case isAccountKubeconfig(d.adminKubeconfig):
		return fmt.Errorf("--kubeconfig (or USHER_KUBECONFIG): %s is where usher dev writes its ServiceAccount's; name an administrator's file", d.adminKubeconfig)
	}
	if err := checkDataDir(d.dataDir); err != nil {
		return err
	}
	for _, name := range d.without {
		if !slices.Contains(serviceNames(), name) {
			return fmt.Errorf("--without: there is no service %q; there are %s", name, strings.Join(serviceNames(), ", "))
		}
	}
	if client, err := d.armada.dialIfSet(); err != nil {
		return err
	} else if client != nil {
		defer client.Close()
	}
	return d.load()
}

func (d *dev) runs(service string) bool { return !slices.Contains(d.without, service) }

func (d *dev) run(ctx context.Context) error {
	// All that can fail without side effects comes before the cluster is touched.
	if err := d.check(); err != nil {
		return err
	}
	admin, err := kube.LoadConfig(d.adminKubeconfig)
	if err != nil {
		return err
	}
	dir, err := openDataDir(ctx, d.dataDir, admin, d.runs("ingest"))
	if err != nil {
		return err
	}
	defer dir.Close()
	listener, err := d.openListener(ctx)
	if err != nil {
		return err
	}
	defer listener.Close()
	if d.asksNoToken = listener.loopback; d.runs("visibility") {
		listener.warnIfTokensAreExposed()
	}

	nats, err := localnats.StartLogging(filepath.Join(dir.Path, natsName), dir.ports.NATS, d.logFormat)
	if err != nil {
		return err
	}
	defer logFailure("stop NATS", nats.Stop)
	d.log.URL, d.log.Replicas, d.awaitSync = nats.URL(), 1, true

	var postgres *localpg.Server
	// A shell that has read DIR/env names the private server, which is still ours to start.
	if private := filepath.Join(dir.Path, postgresName); d.postgresURL == "" || localpg.IsURLOf(private, d.postgresURL) {
		if postgres, err = localpg.Start(ctx, private, dir.ports.Postgres); err != nil {
			return err
		}
		defer logFailure("stop Postgres", postgres.Stop)
		d.postgresURL = postgres.URL()
	} else if err := leader.Check(ctx, d.postgresURL); err != nil {
		return fmt.Errorf("--postgres-url (or USHER_POSTGRES_URL): %w", err)
	}
	if d.observe {
		return d.serveObserving(ctx, listener, dir, postgres)
	}
	kueueAPI, err := d.prepareKueueAPI(ctx, admin, dir)
	if err != nil {
		return err
	}
	account, err := d.install(ctx, admin, dir)
	if err != nil {
		return err
	}
	defer slog.Warn("the webhooks stay registered, so jobs cannot be created until Usher is back",
		"to_remove_them", "kubectl delete mutatingwebhookconfiguration,validatingwebhookconfiguration usher")
	if err := dir.writeEnv(d.environment(listener.url)); err != nil {
		return err
	}
	return d.serve(ctx, listener, admin, account, kueueAPI, postgres)
}

// serveObserving installs nothing, so the services act as whoever --kubeconfig names.
func (d *dev) serveObserving(ctx context.Context, listener *listener, dir *dataDir, postgres *localpg.Server) error {
	d.kubeconfig, _ = filepath.Abs(d.adminKubeconfig) // it was opened a moment ago
	if err := dir.writeEnv(d.environment(listener.url)); err != nil {
		return err
	}
	return d.serve(ctx, listener, nil, nil, nil, postgres)
}

// install prepares the cluster, and from then on the services act as the account.
func (d *dev) install(ctx context.Context, admin *rest.Config, dir *dataDir) (*install.ServiceAccount, error) {
	slog.Info("installing CRDs, a ServiceAccount and webhooks", "cluster", admin.Host)
	endpoint, err := findWebhookEndpoint(ctx, admin, d.webhookHost, dir.ports.Webhook)
	if err != nil {
		return nil, err
	}
	converter, err := findWebhookEndpoint(ctx, admin, endpoint.host, dir.ports.Conversion)
	if err != nil {
		return nil, err
	}
	d.webhookListen, d.conversionListen = endpoint.listen, converter.listen
	d.kubeconfig, d.webhookCertDir = filepath.Join(dir.Path, kubeconfigName), filepath.Join(dir.Path, webhookName)
	caBundle, err := install.Certificate(d.webhookCertDir, []string{endpoint.host})
	if err != nil {
		return nil, err
	}
	if err := install.CRDs(ctx, admin, install.Converter{URL: converter.url, CABundle: caBundle}); err != nil {
		return nil, err
	}
	if err := install.ArmadaCRD(ctx, admin); err != nil {
		return nil, err
	}
	account, err := install.Account(ctx, admin, d.namespace, d.kueue)
	if err != nil {
		return nil, err
	}
	if err := install.ViewerRoles(ctx, admin); err != nil {
		return nil, err
	}
	if err := account.WriteKubeconfig(ctx, d.kubeconfig); err != nil {
		return nil, err
	}
	mutating, validating := webhook.Configurations(webhook.Registration{
		URL: endpoint.url, CABundle: caBundle, Namespace: d.namespace, Username: account.Username(), Settings: d.kueue,
	})
	return account, install.Webhooks(ctx, admin, mutating, validating)
}

// environment returns, by flag, what a command that is run by hand needs to join in.
func (d *dev) environment(server string) map[string]string {
	env := map[string]string{
		"server": server, "nats-url": d.log.URL, "postgres-url": d.postgresURL,
		"kubeconfig": d.kubeconfig, "namespace": d.namespace,
	}
	if d.configFile != "" {
		env["config"], _ = filepath.Abs(d.configFile) // it was opened a moment ago
	}
	if d.topologyOnQuotaAlone {
		env["topology-on-quota-alone"] = "true"
	}
	if d.observe {
		env["observe"] = "true"
	}
	if d.armada.URL != "" {
		maps.Copy(env, d.armada.environment())
		env["armada-drift-interval"] = d.driftInterval.String()
	}
	if !d.runs("ingest") && !d.observe { // otherwise the ports are ours
		env["webhook-listen"], env["conversion-listen"], env["webhook-cert-dir"] = d.webhookListen, d.conversionListen, d.webhookCertDir
	}
	return env
}

func logFailure(what string, do func() error) {
	if err := do(); err != nil {
		slog.Warn("cannot "+what, "error", err)
	}
}
