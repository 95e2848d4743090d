package main

import (
	"context"
	"fmt"
	"log/slog"
	"strings"
	"time"

	"golang.org/x/sync/errgroup"
	"k8s.io/client-go/rest"

	"usher.dev/usher/libs/host"
	"usher.dev/usher/libs/install"
	"usher.dev/usher/libs/localpg"
)

// serve runs the services until one fails or ctx ends. kueueAPI and postgres may be nil,
// and in observe mode so are admin and account.
func (d *dev) serve(ctx context.Context, listener *listener, admin *rest.Config, account *install.ServiceAccount,
	kueueAPI *registration, postgres *localpg.Server,
) error {
	process, err := host.New(slog.Default())
	if err != nil {
		return err
	}
	flush, err := process.ExportTraces(ctx, true)
	if err != nil {
		return err
	}
	defer flush()
	self := process.Service("dev")
	if err := listener.reportExpiry(self); err != nil {
		return err
	}
	group, ctx := errgroup.WithContext(ctx)
	for _, service := range services {
		if d.runs(service.name) {
			share := process.Service(service.name)
			group.Go(func() error {
				if err := service.run(ctx, share, &d.settings); err != nil {
					return fmt.Errorf("%s: %w", service.name, err)
				}
				return nil
			})
		}
	}
	if kueueAPI != nil {
		share := process.Service("kueue-api")
		group.Go(func() error { kueueAPI.keep(ctx, share); return nil })
	}
	group.Go(func() error { return process.Serve(ctx, listener) })
	group.Go(func() error { return d.serveProfiles(ctx) })
	if account != nil {
		group.Go(func() error { return account.KeepFresh(ctx) })
	}
	group.Go(func() error {
		d.awaitReady(ctx, process, self, admin, listener.url)
		return nil
	})
	if postgres != nil {
		group.Go(func() error {
			select {
			case <-postgres.Done():
				return postgres.Err()
			case <-ctx.Done():
				return nil
			}
		})
	}
	return group.Wait()
}

// awaitReady waits for the API server to get answers from the webhooks and for the
// services to catch up, and says now and then what is taking so long.
func (d *dev) awaitReady(ctx context.Context, process *host.Host, self *host.Service, admin *rest.Config, url string) {
	const pollPeriod, reportPeriod = 100 * time.Millisecond, 15 * time.Second
	probed := !d.runs("ingest") || d.observe
	for reported := time.Now(); ; {
		if !probed {
			err := install.ProbeWebhooks(ctx, admin)
			if err == nil {
				err = install.ProbeConversion(ctx, admin)
			}
			if err != nil {
				self.Waiting("for the API server to reach the webhooks (see --webhook-host): " + err.Error())
			} else {
				probed = true
			}
		}
		if probed {
			self.Ready()
		}
		waits := process.Waits()
		if len(waits) == 0 {
			slog.Info("ready", "url", url)
			return
		}
		if time.Since(reported) > reportPeriod {
			slog.Warn("not ready yet", "because", strings.Join(waits, "; "))
			reported = time.Now()
		}
		select {
		case <-time.After(pollPeriod):
		case <-ctx.Done():
			return
		}
	}
}
