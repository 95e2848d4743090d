package main

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"strings"

	"github.com/spf13/cobra"
	"golang.org/x/sync/errgroup"

	"usher.dev/usher/libs/host"
	"usher.dev/usher/libs/version"
)

func serveCommand() *cobra.Command {
	var s settings
	serve := &cobra.Command{
		Use:   "serve SERVICE",
		Short: "Run one service",
		Long:  "Run one service. All four take the same flags, so that one environment serves them all; each uses what it needs.",
		RunE: func(_ *cobra.Command, args []string) error {
			if len(args) == 0 {
				return fmt.Errorf("name a service: %s", strings.Join(serviceNames(), ", "))
			}
			return fmt.Errorf("there is no service %q; there are %s", args[0], strings.Join(serviceNames(), ", "))
		},
	}
	flags := serve.PersistentFlags()
	s.addSharedFlags(flags)
	s.log.AddFlags(flags, "`URL` of the NATS server with JetStream that keeps the log")
	flags.IntVar(&s.log.Replicas, "log-replicas", 1, "copies of the log that NATS keeps, if this service is the one to create it")
	flags.StringVar(&s.postgresURL, "postgres-url", "", "`URL` of the Postgres database that holds the leaders' locks, and history")
	flags.StringVar(&s.kubeconfig, "kubeconfig", "", "`file` that names the cluster, for all but admission outside a pod")
	flags.StringVar(&s.webhookListen, "webhook-listen", ":9443", "`address` of ingest's webhooks")
	flags.StringVar(&s.conversionListen, "conversion-listen", ":9444", "`address` of ingest's conversion webhook, for v1beta1")
	flags.StringVar(&s.webhookCertDir, "webhook-cert-dir", "", "`directory` with the webhooks' tls.crt and tls.key; without it ingest serves none")
	flags.StringVar(&s.kueueAPIListen, "kueue-api-listen", ":8082", "`address` at which visibility serves Kueue's visibility API")
	flags.StringVar(&s.kueueAPICertDir, "kueue-api-cert-dir", "", "`directory` with the tls.crt and tls.key of Kueue's visibility API; without it that is not served")

	for _, service := range services {
		serve.AddCommand(&cobra.Command{
			Use: service.name, Short: service.summary, Args: cobra.NoArgs,
			RunE: func(cmd *cobra.Command, _ []string) error { return serveOne(cmd.Context(), service, &s) },
		})
	}
	return serve
}

func serveOne(ctx context.Context, service service, s *settings) error {
	if err := s.load(); err != nil {
		return err
	}
	switch {
	case s.log.URL == "":
		return errors.New("--nats-url (or USHER_NATS_URL) is required")
	case s.postgresURL == "" && service.leads:
		return errors.New("--postgres-url (or USHER_POSTGRES_URL) is required")
	case s.log.Replicas < 1 || s.log.Replicas > 5:
		return fmt.Errorf("--log-replicas is %d, and must be from 1 to 5", s.log.Replicas)
	}
	process, err := host.New(slog.Default())
	if err != nil {
		return err
	}
	flush, err := process.ExportTraces(ctx, false)
	if err != nil {
		return err
	}
	defer flush()
	listener, err := s.openListener(ctx)
	if err != nil {
		return err
	}
	share := process.Service(service.name)
	if err := listener.reportExpiry(share); err != nil {
		return err
	}
	share.Logger.Info("listening", "address", listener.Addr())
	if service.name == "visibility" {
		listener.warnIfTokensAreExposed()
	} else {
		s.log.Hold = yieldToReaders(ctx, s.log, version.String(), process.Service("upgrade"))
	}

	group, ctx := errgroup.WithContext(ctx)
	group.Go(func() error { return process.Serve(ctx, listener) })
	group.Go(func() error { return s.serveProfiles(ctx) })
	group.Go(func() error { return service.run(ctx, share, s) })
	return group.Wait()
}
