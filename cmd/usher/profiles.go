package main

import (
	"context"
	"fmt"
	"log/slog"
	"net"
	"net/http"
	"net/http/pprof"

	"usher.dev/usher/libs/host"
)

// serveProfiles serves Go's profiles until ctx ends, if --pprof-listen asks for them. They have a
// port of their own because they ask for no token. The command line, which may hold passwords, is left out.
func (s *settings) serveProfiles(ctx context.Context) error {
	if s.pprofListen == "" {
		return nil
	}
	listener, err := new(net.ListenConfig).Listen(ctx, "tcp", s.pprofListen)
	if err != nil {
		return fmt.Errorf("open --pprof-listen: %w", err)
	}
	mux := http.NewServeMux()
	mux.HandleFunc("GET /debug/pprof/", pprof.Index)
	mux.HandleFunc("GET /debug/pprof/profile", pprof.Profile)
	mux.HandleFunc("GET /debug/pprof/trace", pprof.Trace)
	return host.ServeHTTP(ctx, listener, mux, slog.Default())
}
