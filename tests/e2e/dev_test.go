package e2e

import (
	"context"
	"fmt"
	"log/slog"
	"strings"
	"sync"
	"testing"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"usher.dev/usher/libs/expect"
	"usher.dev/usher/libs/host"
	"usher.dev/usher/libs/leader"
	"usher.dev/usher/libs/process"
	"usher.dev/usher/tests/rig"
)

func TestDevIsHonestAboutItsPostgres(t *testing.T) {
	t.Parallel()
	c, dir := newCluster(t), t.TempDir()
	dev := func(address, postgresURL string) process.Command {
		return process.Command{Path: rig.Usher(t), Log: t.TempDir() + "/log", Args: []string{
			"dev", "--kubeconfig", c.Kubeconfig, "--data-dir", dir, "--listen", address, "--postgres-url", postgresURL,
		}}
	}

	// Webhooks that nobody serves would keep every Job out of the cluster.
	err := process.Run(t.Context(), dev(rig.Address(t), "postgres://"+rig.Address(t)))
	if text := fmt.Sprint(err); !strings.Contains(text, "--postgres-url") || !strings.Contains(text, "connection refused") {
		t.Errorf("with no Postgres: %v", err)
	}
	check(t, isGone(c.client.AdmissionregistrationV1().MutatingWebhookConfigurations().Get(t.Context(), "usher", metav1.GetOptions{})))

	// The log has been synced before, which says nothing of the cluster as it is now.
	url, address := rig.Postgres(t), rig.Address(t)
	check(t, rig.StartDev(t, c.Kubeconfig, dir, "--postgres-url", url).Stop())
	release := holdLock(t, url, "ingest")
	resumed := rig.Start(t, dev(address, url))
	resumed.Eventually("/readyz to name what is missing", func() error {
		_, err := rig.Get(t, "http://"+address+"/readyz")
		_, body, _ := strings.Cut(fmt.Sprint(err), "Unavailable: ")
		return expect.Is(body, "ingest is waiting for the log to catch up with the cluster\n")
	})
	release()
	resumed.AwaitReady(address)
}

// holdLock leads in a role, and does nothing, until release is called.
func holdLock(t *testing.T, postgresURL, role string) (release func()) {
	t.Helper()
	self, err := host.New(slog.New(slog.DiscardHandler))
	check(t, err)
	election, err := leader.New(leader.Config{PostgresURL: postgresURL, Role: role, Shards: 1, Fit: func() error { return nil }}, self.Service("test"))
	check(t, err)

	ctx, release := context.WithCancel(t.Context())
	holding, held := context.WithTimeout(ctx, rig.Patience)
	var running sync.WaitGroup
	t.Cleanup(running.Wait)
	running.Go(func() {
		election.Run(ctx, func(ctx context.Context, _ []int) error {
			held()
			<-ctx.Done()
			return nil
		})
	})
	<-holding.Done()
	check(t, expect.Is(holding.Err(), context.Canceled))
	return release
}
