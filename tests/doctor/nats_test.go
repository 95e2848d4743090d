package doctor_test

import (
	"errors"
	"fmt"

	"strings"
	"testing"
	"time"

	"github.com/nats-io/nats-server/v2/server"
	"github.com/nats-io/nats.go"
	"github.com/nats-io/nats.go/jetstream"

	"usher.dev/usher/libs/eventlog"
	"usher.dev/usher/tests/rig"
)

type natsServer struct{ *server.Server }

// startNATS takes a configuration, in which JETSTREAM stands for a directory to store in.
func startNATS(t *testing.T, text string) natsServer {
	t.Helper()
	text = strings.NewReplacer("JETSTREAM", fmt.Sprintf("store_dir: %q", t.TempDir()), "PASSWORD", "password: "+secret).Replace(text)
	options, err := server.ProcessConfigFile(file(t, "listen: \"127.0.0.1:-1\"\nhttp: \"127.0.0.1:-1\"\n"+text))
	must(t, err)
	options.NoSigs, options.NoLog = true, true
	s, err := server.NewServer(options)
	must(t, err)
	s.Start()
	t.Cleanup(func() { s.Shutdown(); s.WaitForShutdown() })
	if !s.ReadyForConnections(rig.Patience) {
		t.Fatal("NATS did not start")
	}
	return natsServer{s}
}

const (
	syncing = "jetstream {JETSTREAM, sync_interval: always}\n"
	oneUser = "authorization {user: usher, PASSWORD}\n"
)

func (s natsServer) url(user string) string {
	return fmt.Sprintf("nats://%s:%s@%s", user, secret, s.Addr())
}
func (s natsServer) monitor() string { return "http://" + s.MonitorAddr().String() }

func (s natsServer) jetStream(t *testing.T) jetstream.JetStream {
	t.Helper()
	conn, err := nats.Connect(s.url("usher"))
	must(t, err)
	t.Cleanup(conn.Close)
	js, err := jetstream.New(conn, jetstream.WithDefaultTimeout(time.Second))
	must(t, err)
	return js
}

func logConfig(replicas int) jetstream.StreamConfig {
	return jetstream.StreamConfig{
		Name: eventlog.Stream, Subjects: []string{eventlog.Subject("X", ">")}, Metadata: map[string]string{"usher.dev/log-id": "X"},
		Discard: jetstream.DiscardNew, Replicas: replicas,
	}
}

func TestOneNATSServer(t *testing.T) {
	t.Parallel()
	good, lazy := startNATS(t, syncing+oneUser), startNATS(t, "server_name: lazy\nmax_payload: 64KB\njetstream {JETSTREAM}\n"+oneUser)

	examine(t, "--nats-url", good.url("usher"), "--nats-monitor-url", good.monitor()).lacks("problem").lacks("unknown").
		has("ok fsync").has("ok rights", "everything").has("ok log", "will be created").has("warning replicas", "1 server")
	examine(t, "--nats-url", good.Addr().String(), "--nats-user", "usher", "--nats-password", secret, "--log-replicas", "3").
		has("unknown fsync", "--nats-monitor-url").has("problem replicas", "cannot have 3")
	if info, err := good.jetStream(t).AccountInfo(t.Context()); err != nil || info.Streams > 0 {
		t.Errorf("it left %+v: %v", info, err)
	}
	examine(t, "--nats-url", lazy.url("usher"), "--nats-monitor-url", lazy.monitor()).
		has("problem fsync", "lazy syncs every 2m0s", "sync_interval: always").has("problem payload", "64Ki")
	examine(t, "--nats-url", lazy.url("usher"), "--nats-monitor-url", good.monitor()+",http://"+rig.Address(t)+",http://me:"+secret+"@"+good.MonitorAddr().String()).lacks("ok fsync").
		has("unknown fsync", "neither the server").has("unknown fsync", "refused").has("unknown fsync", "no user")
	examine(t, "--nats-url", good.url("stranger")).has("problem connection", "Authorization Violation")
	examine(t, "--nats-url", startNATS(t, oneUser).url("usher")).has("problem JetStream", "store_dir")
}

func TestNATSAccountsAndPermissions(t *testing.T) {
	t.Parallel()
	const reading = `"$SYS.REQ.USER.INFO", "$JS.API.STREAM.INFO.*", "$JS.API.STREAM.MSG.GET.*", "$JS.API.STREAM.CREATE.USHER", "$JS.API.CONSUMER.>"`
	s := startNATS(t, syncing+`accounts {
		BARE {users: [{user: bare, PASSWORD}]}
		TIGHT {jetstream {max_streams: 1, max_consumers: 2, max_file: 512KB, max_bytes_required: true}, users: [{user: tight, PASSWORD}]}
		USHER {jetstream: enabled, users: [
			{user: ingest, PASSWORD, permissions {publish: [`+reading+`, "$JS.API.INFO", "usher.log.*.ingest"]}}
			{user: admission, PASSWORD, permissions {publish: [`+reading+`, "usher.log.*.admission"]}}
			{user: sync, PASSWORD, permissions {publish {deny: ["usher.log.*.queue-sync.3"]}}}
			{user: auditor, PASSWORD, permissions {publish {deny: ["usher.>", "$JS.API.STREAM.CREATE.*"]}}}
			{user: mute, PASSWORD, permissions {publish: ["other"]}}
			{user: deaf, PASSWORD, permissions {subscribe: ["other"]}}
		]}
	}`)
	as := func(user string) report {
		t.Helper()
		return examine(t, "--nats-url", s.url(user), "--request-timeout", "2m")
	}

	as("bare").has("problem JetStream", "account")
	as("tight").has("problem limits", "max_streams").has("problem limits", "max_consumers").has("problem limits", "max_file").has("problem limits", "max_bytes_required")
	as("ingest").lacks("problem").has("ok rights", "ingest, visibility").has("ok limits")
	as("admission").has("problem rights", "by admission", "$JS.API.STREAM.PURGE.USHER").has("unknown JetStream", "$JS.API.INFO").has("ok log")
	as("sync").has("problem rights", "by queue-sync", "[usher.log.ID.queue-sync.3]")
	as("auditor").lacks("problem").has("warning rights", "no service")
	as("mute").has("unknown rights", "$SYS.REQ.USER.INFO").has("problem log", "$JS.API.STREAM.INFO.USHER")
	as("deaf").has("problem rights", "_INBOX.>")
}

func TestDangerousStreamSettings(t *testing.T) {
	t.Parallel()
	s := startNATS(t, syncing+oneUser)
	js, config := s.jetStream(t), logConfig(1)
	_, err := js.CreateStream(t.Context(), config)
	must(t, err)
	examine(t, "--nats-url", s.url("usher")).lacks("problem").has("ok log", "safe")

	config.MaxAge, config.MaxMsgs, config.MaxMsgsPerSubject, config.MaxMsgSize, config.AllowDirect = time.Hour, 10, 5, 1000, true
	config.MaxBytes, config.Discard, config.Metadata = 1000, jetstream.DiscardOld, nil
	_, err = js.UpdateStream(t.Context(), config)
	must(t, err)
	_, err = js.CreateObjectStore(t.Context(), jetstream.ObjectStoreConfig{Bucket: eventlog.Bucket, Storage: jetstream.MemoryStorage, TTL: time.Hour})
	must(t, err)
	r := examine(t, "--nats-url", s.url("usher")).lacks("ok log").has("warning log", "allow_direct").has("problem snapshots", "in memory").has("problem snapshots", "max_age")
	for _, setting := range []string{"max_age 1h", "max_msgs 10", "max_msgs_per_subject 5", "max_msg_size 1000", "discard old", "max_bytes", "identity"} {
		r.has("problem log", setting)
	}
}

func TestANATSCluster(t *testing.T) {
	t.Parallel()
	routes := []string{rig.Address(t), rig.Address(t), rig.Address(t)}
	var servers []natsServer
	var monitors []string
	for i, route := range routes {
		s := startNATS(t, fmt.Sprintf("server_name: n%d\ncluster {name: test, listen: %q, routes: [\"nats://%s\"]}\n", i, route, strings.Join(routes, `", "nats://`))+syncing+oneUser)
		servers, monitors = append(servers, s), append(monitors, s.monitor())
	}
	js := servers[0].jetStream(t)
	keep := func(replicas int) {
		rig.Eventually(t, "the stream", func() error { _, err := js.CreateOrUpdateStream(t.Context(), logConfig(replicas)); return err })
	}
	look := func(args ...string) report {
		return examine(t, append(args, "--nats-url", servers[0].url("usher"), "--request-timeout", "1s")...)
	}
	await := func(start string, parts ...string) {
		t.Helper()
		rig.Eventually(t, start, func() error { return look().find(start, parts...) })
	}

	keep(1)
	await("warning replicas", "1 replica on a cluster", "--replicas 3")
	keep(3)
	rig.Eventually(t, "all to be well", func() error {
		r := look("--nats-monitor-url", strings.Join(monitors, ","))
		return errors.Join(r.find("ok replicas", "3 replicas on 3 servers"), r.find("ok fsync"))
	})
	rig.Eventually(t, "a doubt", func() error { return look("--nats-monitor-url", monitors[0]).find("unknown fsync", "1 of the 3") })

	servers[2].Shutdown()
	await("warning replicas", "2 of the 3", "n2 is")
	servers[1].Shutdown()
	await("problem", "Bring")
}
