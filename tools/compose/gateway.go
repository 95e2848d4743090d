package main

import (
	"context"
	"errors"
	"io"
	"log/slog"
	"net"
	"net/http"
	"net/http/httputil"
	"net/url"
	"time"

	"golang.org/x/sync/errgroup"

	"usher.dev/usher/libs/host"
)

// serveGateway gives two things a fixed address: visibility, whose replicas cannot share a port
// of the host, and the collector, which is there only with its profile.
func serveGateway(ctx context.Context) error {
	dashboard, err := new(net.ListenConfig).Listen(ctx, "tcp", ":8080")
	if err != nil {
		return err
	}
	traces, err := new(net.ListenConfig).Listen(ctx, "tcp", ":4318")
	if err != nil {
		return err
	}
	group, ctx := errgroup.WithContext(ctx)
	group.Go(func() error { return forward(ctx, dashboard, visibilityHost+":8080") })
	group.Go(func() error { return host.ServeHTTP(ctx, traces, traceRelay("collector:4318"), slog.Default()) })
	return group.Wait()
}

// forward passes each connection to a replica that takes it. Docker's DNS lists those that run, in changing order.
func forward(ctx context.Context, listener net.Listener, address string) error {
	context.AfterFunc(ctx, func() { _ = listener.Close() })
	for {
		client, err := listener.Accept()
		if ctx.Err() != nil {
			return nil
		} else if err != nil {
			return err
		}
		go func() {
			defer client.Close()
			replica, err := (&net.Dialer{Timeout: 5 * time.Second}).DialContext(ctx, "tcp", address)
			if err != nil {
				slog.Warn("no replica answers", "error", err)
				return
			}
			defer replica.Close()
			go func() {
				_, _ = io.Copy(replica, client)
				_ = replica.(*net.TCPConn).CloseWrite()
			}()
			_, _ = io.Copy(client, replica) // either end may hang up
		}()
	}
}

// traceRelay accepts and drops traces while there is no collector, so that the services have nothing to complain of.
func traceRelay(collector string) http.Handler {
	proxy := httputil.NewSingleHostReverseProxy(&url.URL{Scheme: "http", Host: collector})
	// Offline, a name that Docker does not know is not refused but goes unanswered.
	proxy.Transport = &http.Transport{DialContext: (&net.Dialer{Timeout: time.Second}).DialContext}
	proxy.ErrorHandler = func(w http.ResponseWriter, _ *http.Request, err error) {
		if _, absent := errors.AsType[*net.DNSError](err); !absent {
			http.Error(w, err.Error(), http.StatusBadGateway)
		}
	}
	relay := http.NewServeMux()
	relay.Handle("POST /v1/", proxy)
	relay.HandleFunc("GET /healthz", func(http.ResponseWriter, *http.Request) {})
	return relay
}
