package main

import (
	"log/slog"
	"strings"
	"testing"

	"usher.dev/usher/libs/host"
	"usher.dev/usher/libs/install"
)

func TestReadyFollowsTheServiceAndSaysWhatItWaitsFor(t *testing.T) {
	certDir := t.TempDir()
	if _, err := install.Certificate(certDir, []string{"usher.example"}); err != nil {
		t.Fatal(err)
	}
	for _, s := range []settings{{listen: "127.0.0.1:0"}, {listen: "127.0.0.1:0", tlsCertDir: certDir}} {
		process, err := host.New(slog.Default())
		if err != nil {
			t.Fatal(err)
		}
		listener, err := s.openListener(t.Context())
		if err != nil {
			t.Fatal(err)
		}
		go func() { _ = process.Serve(t.Context(), listener) }()
		ready := func() error {
			root := rootCommand()
			root.SetArgs([]string{"ready", "--listen", strings.TrimPrefix(listener.Addr().String(), "127.0.0.1"), "--tls-cert-dir", s.tlsCertDir})
			return root.ExecuteContext(t.Context())
		}

		service := process.Service("admission")
		service.Waiting("for the log")
		if err := ready(); err == nil || !strings.Contains(err.Error(), "admission is waiting for the log") {
			t.Errorf("%s, while it waits: got %v", listener.url, err)
		}
		service.Ready()
		if err := ready(); err != nil {
			t.Errorf("%s, once it is ready: got %v", listener.url, err)
		}
	}
}
