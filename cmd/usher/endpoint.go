package main

import (
	"context"
	"fmt"
	"net"
	"net/url"
	"strconv"

	"k8s.io/client-go/rest"
)

// webhookEndpoint is where `usher dev` serves its webhooks.
type webhookEndpoint struct {
	host   string // as the API server names this machine
	url    string
	listen string
}

// findWebhookEndpoint listens no wider than it must: on loopback alone, if that is
// where the API server is.
func findWebhookEndpoint(ctx context.Context, cluster *rest.Config, host string, port int) (webhookEndpoint, error) {
	if host == "" {
		server, _, err := rest.DefaultServerUrlFor(cluster)
		if err != nil {
			return webhookEndpoint{}, err
		}
		if host, err = sourceAddress(ctx, server); err != nil {
			return webhookEndpoint{}, fmt.Errorf("find this machine's address as the API server sees it; give it with --webhook-host: %w", err)
		}
	}
	address := net.JoinHostPort(host, strconv.Itoa(port))
	endpoint := webhookEndpoint{host: host, url: "https://" + address, listen: address}
	// A name such as host.docker.internal is not ours to bind.
	if probe, err := new(net.ListenConfig).Listen(ctx, "tcp", net.JoinHostPort(host, "0")); err != nil || probe.Close() != nil {
		endpoint.listen = ":" + strconv.Itoa(port)
	}
	return endpoint, nil
}

// sourceAddress asks the kernel which address it would use. It sends nothing.
func sourceAddress(ctx context.Context, server *url.URL) (string, error) {
	conn, err := new(net.Dialer).DialContext(ctx, "udp", net.JoinHostPort(server.Hostname(), "443"))
	if err != nil {
		return "", err
	}
	defer conn.Close()
	host, _, err := net.SplitHostPort(conn.LocalAddr().String())
	return host, err
}
