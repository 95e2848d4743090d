// Package rig gives a test real servers and real processes, each its own, and ends them with the test.
//
// A program that is missing fails the test. `make test` installs what is needed; to run one package,
// use `hack/with servers go test -count=1 ./tests/NAME`.
package rig

import (
	"fmt"
	"io"
	"net/http"
	"os"
	"path/filepath"
	"testing"
	"time"

	"usher.dev/usher/libs/process"
	"usher.dev/usher/tools/controlplane"
)

// Patience is how long Eventually waits. It bounds a failure and says nothing about speed.
const Patience = 2 * time.Minute

// Eventually calls check until it returns nil. If it never does, the test fails with its last error.
func Eventually(t testing.TB, what string, check func() error) {
	t.Helper()
	deadline := time.Now().Add(Patience)
	for err := check(); err != nil; err = check() {
		if time.Now().After(deadline) {
			t.Fatalf("gave up waiting for %s: %v", what, err)
		}
		time.Sleep(50 * time.Millisecond)
	}
}

// Cluster starts an empty Kubernetes cluster.
func Cluster(t testing.TB, options controlplane.Options) *controlplane.ControlPlane {
	t.Helper()
	cluster, err := controlplane.Start(t.Context(), t.TempDir(), options)
	must(t, err)
	t.Cleanup(func() {
		if err := cluster.Err(); err != nil {
			t.Error(err)
		}
		cluster.Stop()
	})
	return cluster
}

// Address returns a free loopback address, as HOST:PORT.
func Address(t testing.TB) string {
	t.Helper()
	port, err := process.FreePort()
	must(t, err)
	return fmt.Sprint("127.0.0.1:", port)
}

// Get returns the body at a URL. Any status but 200 is an error.
func Get(t testing.TB, url string) (string, error) { return GetAs(t, "", url) }

// GetAs is Get with a bearer token.
func GetAs(t testing.TB, token, url string) (string, error) {
	request, err := http.NewRequestWithContext(t.Context(), http.MethodGet, url, nil)
	if err != nil {
		return "", err
	}
	if token != "" {
		request.Header.Set("Authorization", "Bearer "+token)
	}
	response, err := (&http.Client{Timeout: 10 * time.Second}).Do(request)
	if err != nil {
		return "", err
	}
	defer response.Body.Close()
	body, err := io.ReadAll(response.Body)
	if err == nil && response.StatusCode != http.StatusOK {
		err = fmt.Errorf("GET %s: %s: %s", url, response.Status, body)
	}
	return string(body), err
}

// Root returns the top directory of the checkout.
func Root(t testing.TB) string {
	t.Helper()
	dir, err := os.Getwd()
	must(t, err)
	for ; dir != filepath.Dir(dir); dir = filepath.Dir(dir) {
		if _, err := os.Stat(filepath.Join(dir, "go.work")); err == nil {
			return dir
		}
	}
	t.Fatal("the working directory is not in Usher's checkout")
	return ""
}

func must(t testing.TB, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}
