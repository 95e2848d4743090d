package ingest

import (
	"cmp"
	"context"
	"crypto/tls"
	"fmt"
	"net"
	"syscall"

	"golang.org/x/sys/unix"

	"usher.dev/usher/libs/host"
	"usher.dev/usher/services/ingest/webhook/conversion"
)

// webhookTLS returns nil if this replica is to serve no webhooks.
func webhookTLS(c Config) (*tls.Config, error) {
	if c.WebhookCertDir == "" {
		if !c.Observe {
			c.Service.Logger.Warn("this replica serves no webhooks, because --webhook-cert-dir is not set")
		}
		return nil, nil
	}
	certificate, err := host.LoadCertificate(c.WebhookCertDir, c.Service.Logger)
	if err != nil {
		return nil, fmt.Errorf("read --webhook-cert-dir: %w", err)
	}
	return certificate.Config(), c.Service.ReportExpiry("webhook", certificate)
}

func serveConversion(ctx context.Context, c Config, certificate *tls.Config) error {
	listener, err := listenShared(ctx, c.ConversionAddress)
	if err != nil {
		return fmt.Errorf("open --conversion-listen: %w", err)
	}
	return host.ServeHTTP(ctx, tls.NewListener(listener, certificate), conversion.Handler(), c.Service.Logger)
}

// listenShared lets the replicas on one machine share the port, as pods share a Service.
// The kernel sends each of them connections from now on, so call it only when ready to answer.
func listenShared(ctx context.Context, address string) (net.Listener, error) {
	config := net.ListenConfig{Control: func(_, _ string, socket syscall.RawConn) (err error) {
		controlErr := socket.Control(func(fd uintptr) { err = unix.SetsockoptInt(int(fd), unix.SOL_SOCKET, unix.SO_REUSEPORT, 1) })
		return cmp.Or(controlErr, err)
	}}
	return config.Listen(ctx, "tcp", address)
}
