package main

import (
	"cmp"
	"context"
	"crypto/tls"
	"fmt"
	"io"
	"net"
	"net/http"
	"strings"
	"time"

	"github.com/spf13/cobra"
)

const readyTimeout = 5 * time.Second

func readyCommand() *cobra.Command {
	var listen, tlsCertDir string
	cmd := &cobra.Command{
		Use:   "ready",
		Short: "Succeed if the service on this machine is ready",
		Long: `Succeed if the service on this machine is ready, and otherwise say what it waits for.

It is the image's health check. It takes the service's own flags, so in the same environment it needs none.`,
		Args: cobra.NoArgs,
		RunE: func(cmd *cobra.Command, _ []string) error { return askReady(cmd.Context(), listen, tlsCertDir != "") },
	}
	cmd.Flags().StringVar(&listen, "listen", "127.0.0.1:8080", "`address` on which the service listens")
	cmd.Flags().StringVar(&tlsCertDir, "tls-cert-dir", "", "the service's `directory` of that name, if it serves HTTPS")
	return cmd
}

func askReady(ctx context.Context, listen string, secure bool) error {
	host, port, err := net.SplitHostPort(listen)
	if err != nil {
		return fmt.Errorf("--listen: %w", err)
	}
	scheme := "http://"
	if secure {
		scheme = "https://"
	}
	url := scheme + net.JoinHostPort(cmp.Or(host, "127.0.0.1"), port) + "/readyz"
	request, err := http.NewRequestWithContext(ctx, http.MethodGet, url, nil)
	if err != nil {
		return fmt.Errorf("--listen: %w", err)
	}
	// Like the kubelet's probe it sends no secret, and the certificate need not cover this address.
	client := http.Client{Timeout: readyTimeout, Transport: &http.Transport{TLSClientConfig: &tls.Config{InsecureSkipVerify: true}}}
	response, err := client.Do(request)
	if err != nil {
		return err
	}
	defer response.Body.Close()
	if response.StatusCode == http.StatusOK {
		return nil
	}
	reason, _ := io.ReadAll(io.LimitReader(response.Body, 1<<10)) // the status says enough without it
	return fmt.Errorf("%s answers %s: %s", url, response.Status, strings.TrimSpace(string(reason)))
}
