package armada_test

import (
	"errors"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"
	"google.golang.org/grpc/codes"
	"google.golang.org/protobuf/testing/protocmp"

	"usher.dev/usher/libs/armada"
	"usher.dev/usher/libs/armada/armadatest"
	armadapb "usher.dev/usher/proto/armada"
)

func start(t *testing.T, options ...armadatest.Option) (*armadatest.Server, *armada.Client) {
	t.Helper()
	server := armadatest.New(t, options...)
	return server, connect(t, server.Config())
}

func connect(t *testing.T, config armada.Config) *armada.Client {
	t.Helper()
	client, err := armada.Dial(config)
	check(t, err)
	t.Cleanup(func() { _ = client.Close() })
	return client
}

func queue(name string) *armadapb.Queue { return &armadapb.Queue{Name: name, PriorityFactor: 1} }

func get(t *testing.T, client *armada.Client, name string) *armadapb.Queue {
	t.Helper()
	found, err := client.Get(t.Context(), name)
	check(t, err)
	return found
}

func list(t *testing.T, client *armada.Client) []*armadapb.Queue {
	t.Helper()
	found, err := client.List(t.Context())
	check(t, err)
	return found
}

func listError(t *testing.T, client *armada.Client) error {
	t.Helper()
	found, err := client.List(t.Context())
	if err != nil && found != nil {
		t.Errorf("a listing gave %d queues with its error, %v", len(found), err)
	}
	return err
}

// everyCall makes one call of each kind, and returns their errors by name.
func everyCall(t *testing.T, client *armada.Client) map[string]error {
	t.Helper()
	_, err := client.Get(t.Context(), "a")
	return map[string]error{"Get": err, "List": listError(t, client), "Put": client.Put(t.Context(), queue("a")), "Delete": client.Delete(t.Context(), "a")}
}

func check(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func equal[T any](t *testing.T, got, want T) {
	t.Helper()
	if diff := cmp.Diff(want, got, protocmp.Transform()); diff != "" {
		t.Errorf("(-want +got):\n%s", diff)
	}
}

const passing, permanent = false, true

func fails(t *testing.T, err error, code codes.Code, permanent bool, text string) {
	t.Helper()
	failure, ok := errors.AsType[*armada.Error](err)
	if !ok || failure.Code != code || failure.Permanent != permanent || !strings.Contains(failure.Message, text) {
		t.Errorf("got %#v, want %v with %q, permanent: %v", err, code, text, permanent)
	}
}

func eventually(t *testing.T, try func() error) {
	t.Helper()
	deadline := time.Now().Add(time.Minute)
	for err := try(); err != nil; err = try() {
		if time.Now().After(deadline) {
			t.Fatal(err)
		}
		time.Sleep(10 * time.Millisecond)
	}
}

func write(t *testing.T, text string, path ...string) {
	t.Helper()
	check(t, os.WriteFile(filepath.Join(path...), []byte(text), 0o600))
}
