package main

import (
	"context"
	"fmt"
	"net"

	"usher.dev/usher/libs/host"
	"usher.dev/usher/services/visibility"
	"usher.dev/usher/services/visibility/access"
	"usher.dev/usher/services/visibility/kueueapi"
)

func runVisibility(ctx context.Context, service *host.Service, s *settings) error {
	cluster, err := s.cluster(service)
	if err != nil {
		return fmt.Errorf("visibility needs a cluster to check its users' tokens: %w", err)
	}
	reviewer, err := access.NewReviewer(cluster, service)
	if err != nil {
		return err
	}
	if !s.asksNoToken || s.kueueAPICertDir != "" { // otherwise it reviews nothing, and may lack the right to
		go reviewer.Run(ctx)
	}
	config := visibility.Config{Service: service, Log: s.log, PostgresURL: s.postgresURL, Kueue: s.kueue, Gate: reviewer}
	if s.asksNoToken {
		config.Gate = access.Open{}
	}
	if s.kueueAPICertDir != "" {
		certificate, err := host.LoadCertificate(s.kueueAPICertDir, service.Logger)
		if err != nil {
			return fmt.Errorf("read --kueue-api-cert-dir: %w", err)
		}
		if err := service.ReportExpiry("kueue-api", certificate); err != nil {
			return err
		}
		socket := s.kueueAPISocket
		if socket == nil {
			if socket, err = new(net.ListenConfig).Listen(ctx, "tcp", s.kueueAPIListen); err != nil {
				return fmt.Errorf("open --kueue-api-listen: %w", err)
			}
		}
		defer socket.Close()
		config.KueueAPI = &kueueapi.Config{Listener: socket, TLS: certificate.Config(), Cluster: cluster, Reviewer: reviewer}
	}
	return visibility.Run(ctx, config)
}
