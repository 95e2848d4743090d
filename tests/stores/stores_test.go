// Package stores_test holds libs/eventlog and libs/leader to their contracts, on real NATS and Postgres.
package stores_test

import (
	"bytes"
	"context"
	"fmt"
	"log/slog"
	"net/url"
	"strconv"
	"strings"
	"sync"
	"testing"
	"time"

	"usher.dev/usher/libs/expect"
	"usher.dev/usher/libs/host"
	"usher.dev/usher/tests/rig"
)

// secret is part of every wrong or malformed password, and must appear in no message.
const secret = "hunter2"

// output is what a service has logged.
type output struct {
	mu   sync.Mutex
	text bytes.Buffer
}

func (o *output) Write(p []byte) (int, error) {
	o.mu.Lock()
	defer o.mu.Unlock()
	return o.text.Write(p)
}

func (o *output) String() string {
	o.mu.Lock()
	defer o.mu.Unlock()
	return o.text.String()
}

// await waits for a line that holds all the phrases.
func (o *output) await(t *testing.T, phrases ...string) {
	t.Helper()
	rig.Eventually(t, "a line in the service's log", func() error {
		for line := range strings.Lines(o.String()) {
			if expect.Says(line, phrases...) == nil {
				return nil
			}
		}
		return fmt.Errorf("none holds %q", phrases)
	})
}

func newService(t testing.TB) (*host.Service, *output) {
	t.Helper()
	logged := &output{}
	h, err := host.New(slog.New(slog.NewTextHandler(logged, nil)))
	must(t, err)
	t.Cleanup(func() {
		if t.Failed() && logged.String() != "" {
			t.Logf("a service logged:\n%s", logged)
		}
	})
	return h.Service("test"), logged
}

// patiently bounds a call that should succeed, so that a failure is not a hang.
func patiently(t *testing.T) context.Context {
	ctx, cancel := context.WithTimeout(t.Context(), rig.Patience)
	t.Cleanup(cancel)
	return ctx
}

func receive[T any](t *testing.T, what string, from <-chan T) T {
	t.Helper()
	select {
	case value := <-from:
		return value
	case <-time.After(rig.Patience):
		t.Fatalf("gave up waiting for %s", what)
		panic("unreachable")
	}
}

func parseURL(t *testing.T, raw string) *url.URL {
	t.Helper()
	parsed, err := url.Parse(raw)
	must(t, err)
	return parsed
}

func portOf(t *testing.T, raw string) int {
	t.Helper()
	port, err := strconv.Atoi(parseURL(t, raw).Port())
	must(t, err)
	return port
}

func withWrongPassword(t *testing.T, raw string) string {
	t.Helper()
	wrong := parseURL(t, raw)
	wrong.User = url.UserPassword(wrong.User.Username(), secret)
	return wrong.String()
}

func wantNoSecret(t *testing.T, message string) {
	t.Helper()
	if strings.Contains(message, secret) {
		t.Errorf("the password shows in: %s", message)
	}
}

func must(t testing.TB, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}
