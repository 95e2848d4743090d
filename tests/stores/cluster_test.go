package stores_test

import (
	"crypto/rand"
	"errors"
	"fmt"
	"strings"
	"testing"

	"github.com/nats-io/nats-server/v2/server"

	"usher.dev/usher/libs/eventlog"
	"usher.dev/usher/tests/rig"
)

// natsCluster is three NATS servers in this process.
type natsCluster struct {
	servers []*server.Server
	urls    []string
}

func startCluster(t *testing.T) *natsCluster {
	t.Helper()
	c, password := &natsCluster{}, rand.Text()
	var routes []string
	for range 3 {
		routes = append(routes, fmt.Sprintf("nats://usher:%s@%s", password, rig.Address(t)))
	}
	for i, route := range routes {
		s, err := server.NewServer(&server.Options{
			ServerName: fmt.Sprint("n", i), Host: "127.0.0.1", Port: server.RANDOM_PORT, Username: "usher", Password: password,
			JetStream: true, StoreDir: t.TempDir(), SyncAlways: true, NoSigs: true, NoLog: true,
			Cluster: server.ClusterOpts{Name: "test", Host: "127.0.0.1", Port: portOf(t, route), Username: "usher", Password: password},
			Routes:  server.RoutesFromStr(strings.Join(routes, ",")),
		})
		must(t, err)
		s.Start()
		t.Cleanup(func() { s.Shutdown(); s.WaitForShutdown() })
		if !s.ReadyForConnections(rig.Patience) {
			t.Fatal("NATS did not start")
		}
		c.servers, c.urls = append(c.servers, s), append(c.urls, fmt.Sprintf("nats://usher:%s@%s", password, s.Addr()))
	}
	return c
}

func TestTheFenceOutlivesTheStreamsLeader(t *testing.T) {
	t.Parallel()
	cluster := startCluster(t)
	url := strings.Join(cluster.urls, ",")
	first, second := join(t, url), join(t, url)
	deposed := first.claim(eventlog.Admission)
	write(t, second.claim(eventlog.Admission), "before")
	second.snapshot()
	if replicas := streamOf(t, url).CachedInfo().Config.Replicas; replicas != 3 {
		t.Fatalf("the stream has %d replicas", replicas)
	}

	for _, s := range cluster.servers {
		if s.JetStreamIsStreamLeader(server.DEFAULT_GLOBAL_ACCOUNT, eventlog.Stream) {
			s.Shutdown()
			break
		}
	}
	write(t, first.claimOnceBack(eventlog.Ingest), "after")
	if err := deposed.append(fact("stale")); !errors.Is(err, eventlog.ErrFenced) {
		t.Errorf("got %v, want ErrFenced", err)
	}
	second.catchUpWith(first)
	join(t, url).catchUpWith(first)
	if !first.knows("before") {
		t.Error("a record was lost with the server")
	}
}
