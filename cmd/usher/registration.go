package main

import (
	"context"
	"fmt"
	"log/slog"
	"net"
	"path/filepath"
	"time"

	"k8s.io/client-go/rest"

	"usher.dev/usher/libs/host"
	"usher.dev/usher/libs/install"
)

const (
	// registrationPatience is how long an API that does not answer may stay registered.
	registrationPatience = 30 * time.Second
	// registrationTimeout bounds the writes, which go on after an interrupt.
	registrationTimeout = 10 * time.Second
)

// registration is Kueue's visibility API, as `usher dev` offers it to the cluster.
type registration struct {
	api      *install.KueueAPI
	host     string
	port     int
	caBundle []byte
}

// prepareKueueAPI removes what a killed run left, and opens the port. It returns nil if there is nothing to register.
func (d *dev) prepareKueueAPI(ctx context.Context, admin *rest.Config, dir *dataDir) (*registration, error) {
	api, err := install.NewKueueAPI(admin, d.namespace)
	if err != nil {
		return nil, err
	}
	// Mending it instead would leave the API server backing off from its past failures.
	if err := api.Remove(ctx); err != nil {
		return nil, fmt.Errorf("removing an earlier registration of Kueue's visibility API: %w", err)
	}
	if !d.runs("visibility") {
		slog.Warn("Kueue's visibility API is not registered", "because", "--without visibility")
		return nil, nil
	}
	endpoint, err := findWebhookEndpoint(ctx, admin, d.webhookHost, 0)
	if err != nil {
		return nil, err
	}
	d.kueueAPICertDir = filepath.Join(dir.Path, kueueAPIName)
	caBundle, err := install.Certificate(d.kueueAPICertDir, []string{api.ServerName()})
	if err != nil {
		return nil, err
	}
	if d.kueueAPISocket, err = new(net.ListenConfig).Listen(ctx, "tcp", endpoint.listen); err != nil {
		return nil, fmt.Errorf("open a port for Kueue's visibility API: %w", err)
	}
	return &registration{api, endpoint.host, d.kueueAPISocket.Addr().(*net.TCPAddr).Port, caBundle}, nil
}

// keep registers the API until ctx ends. Usher works without it, so failing is only worth a warning.
func (r *registration) keep(ctx context.Context, self *host.Service) {
	err := r.establish(ctx, self)
	if err == nil {
		self.Ready()
		<-ctx.Done()
	} else if ctx.Err() == nil {
		slog.Warn("Kueue's visibility API is not registered", "because", err)
	}
	removing, cancel := context.WithTimeout(context.WithoutCancel(ctx), registrationTimeout)
	defer cancel()
	if err := r.api.Remove(removing); err != nil {
		slog.Warn("Kueue's visibility API may still be registered, which keeps namespaces from being deleted", "error", err, "to_remove_it", install.RemoveKueueAPI)
	}
	self.Ready()
}

func (r *registration) establish(ctx context.Context, self *host.Service) error {
	// A write that was cut short could land after the removal.
	writing, cancel := context.WithTimeout(context.WithoutCancel(ctx), registrationTimeout)
	defer cancel()
	if err := r.api.Register(writing, r.host, r.port, r.caBundle); err != nil {
		return err
	}
	ctx, cancel = context.WithTimeout(ctx, registrationPatience)
	defer cancel()
	var cause error
	for {
		err := r.api.Probe(ctx)
		if err == nil {
			return nil
		} else if cause == nil || ctx.Err() == nil {
			cause = err
		}
		self.Waiting("for the API server to reach Kueue's visibility API: " + cause.Error())
		select {
		case <-time.After(100 * time.Millisecond):
		case <-ctx.Done():
			return fmt.Errorf("the API server has not reached it in %s (see --webhook-host): %w", registrationPatience, cause)
		}
	}
}
