package main

import (
	"context"
	"crypto/tls"
	"crypto/x509"
	"fmt"
	"log/slog"
	"net"
	"slices"
	"strings"

	"usher.dev/usher/libs/host"
)

// listener is the open --listen.
type listener struct {
	net.Listener
	// url reaches it from this machine.
	url      string
	loopback bool
	// certificate is nil for plain HTTP.
	certificate *host.Certificate
}

func (s *settings) openListener(ctx context.Context) (*listener, error) {
	var certificate *host.Certificate
	if s.tlsCertDir != "" {
		var err error
		if certificate, err = host.LoadCertificate(s.tlsCertDir, slog.Default()); err != nil {
			return nil, fmt.Errorf("read --tls-cert-dir: %w", err)
		}
	}
	socket, err := new(net.ListenConfig).Listen(ctx, "tcp", s.listen)
	if err != nil {
		return nil, fmt.Errorf("open --listen: %w", err)
	}
	address := socket.Addr().(*net.TCPAddr)
	if certificate == nil {
		return &listener{socket, "http://" + reach(address, nil), address.IP.IsLoopback(), nil}, nil
	}
	return &listener{tls.NewListener(socket, certificate.Config()), "https://" + reach(address, certificate.Leaf()), address.IP.IsLoopback(), certificate}, nil
}

// reach returns a HOST:PORT for the address that the certificate, if there is one, is good for.
func reach(address *net.TCPAddr, certificate *x509.Certificate) string {
	hosts := []string{address.IP.String()}
	if address.IP.IsUnspecified() {
		hosts = []string{"127.0.0.1"}
	}
	if certificate != nil {
		if address.IP.IsUnspecified() || address.IP.IsLoopback() {
			hosts = append(hosts, "localhost")
		}
		hosts = append(hosts, certificate.DNSNames...)
		for _, ip := range certificate.IPAddresses {
			hosts = append(hosts, ip.String())
		}
		covered := func(host string) bool {
			return !strings.HasPrefix(host, "*") && certificate.VerifyHostname(host) == nil
		}
		hosts = hosts[max(0, slices.IndexFunc(hosts, covered)):]
	}
	return net.JoinHostPort(hosts[0], fmt.Sprint(address.Port))
}

func (l *listener) reportExpiry(service *host.Service) error {
	if l.certificate == nil {
		return nil
	}
	return service.ReportExpiry("listen", l.certificate)
}

func (l *listener) warnIfTokensAreExposed() {
	if !l.loopback && l.certificate == nil {
		slog.Warn("users' Kubernetes tokens will cross the network unencrypted: set --tls-cert-dir, unless a proxy in front has TLS", "listen", l.Addr())
	}
}
