package stores_test

import (
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"slices"
	"strings"
	"testing"

	"github.com/nats-io/nats-server/v2/server"
	"github.com/nats-io/nats.go/jetstream"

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

// awaitLog returns the cluster's URL once it has an empty log with a leader. Before that it drops requests.
func (c *natsCluster) awaitLog(t *testing.T) string {
	t.Helper()
	url := strings.Join(c.urls, ",")
	creator := open(t, url)
	following, leave := context.WithCancel(t.Context())
	go func() { creator.stopped <- creator.Follow(following) }()
	must(t, creator.AwaitCaughtUp(patiently(t)))
	leave()
	must(t, receive(t, "the creator to leave", creator.stopped))
	rig.Eventually(t, "the log to have a leader", func() error {
		if !slices.ContainsFunc(c.servers, leadsLog) {
			return errors.New("it has none")
		}
		return nil
	})
	return url
}

func leadsLog(s *server.Server) bool {
	return s.JetStreamIsStreamLeader(server.DEFAULT_GLOBAL_ACCOUNT, eventlog.Stream)
}

func TestTheFenceOutlivesTheStreamsLeader(t *testing.T) {
	t.Parallel()
	cluster := startCluster(t)
	url := cluster.awaitLog(t)
	first, second := join(t, url), join(t, url)
	deposed := first.claim(eventlog.Admission)
	write(t, second.claim(eventlog.Admission), "before")
	second.snapshot()
	for _, stream := range []jetstream.Stream{streamOf(t, url), bucketOf(t, url)} {
		// A direct get may be answered by a replica that lags.
		if config := stream.CachedInfo().Config; config.Replicas != 3 || config.AllowDirect {
			t.Fatalf("%s has %d replicas and AllowDirect=%v", config.Name, config.Replicas, config.AllowDirect)
		}
	}

	cluster.servers[slices.IndexFunc(cluster.servers, leadsLog)].Shutdown()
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

func TestALogIsRebuiltWithAsManyReplicas(t *testing.T) {
	t.Parallel()
	cluster := startCluster(t)
	cluster.awaitLog(t)
	r := join(t, cluster.urls[0]) // which is told of one replica only
	must(t, operator(t, r.url).DeleteStream(t.Context(), eventlog.Stream))
	r.logged.await(t, "created an empty log")
	r.claimOnceBack(eventlog.Ingest)
	if replicas := streamOf(t, r.url).CachedInfo().Config.Replicas; replicas != 3 {
		t.Errorf("the new stream has %d replicas", replicas)
	}
}
