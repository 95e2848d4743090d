package chart

import (
	"crypto/tls"
	"fmt"
	"net/url"
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"testing"

	"github.com/jackc/pgx/v5"
	"github.com/nats-io/nats-server/v2/server"
	"github.com/nats-io/nats.go"

	"usher.dev/usher/libs/eventlog"
	"usher.dev/usher/libs/install"
	"usher.dev/usher/tests/rig"
)

// certificate returns a directory with a self-signed tls.crt and tls.key, and their contents as a Secret's.
func certificate(t *testing.T, hosts ...string) (dir string, data map[string]string) {
	dir = t.TempDir()
	cert, err := install.Certificate(dir, hosts)
	must(t, err)
	key, err := os.ReadFile(filepath.Join(dir, "tls.key"))
	must(t, err)
	return dir, map[string]string{"tls.crt": string(cert), "tls.key": string(key), "ca.crt": string(cert)}
}

// startNATS starts one with TLS and the chart's users. Each one's password is its service's name.
func startNATS(t *testing.T, certDir string) eventlog.Config {
	text, err := os.ReadFile(filepath.Join(rig.Root(t), "deploy/helm/usher/files/nats.conf"))
	must(t, err)
	text = regexp.MustCompile(`\$\w+_PASSWORD`).ReplaceAllFunc(text, func(variable []byte) []byte {
		return []byte(strings.NewReplacer("$", "", "_password", "", "_", "-").Replace(strings.ToLower(string(variable))))
	})
	options := &server.Options{}
	must(t, options.ProcessConfigString(string(text)))
	pair, err := tls.LoadX509KeyPair(filepath.Join(certDir, "tls.crt"), filepath.Join(certDir, "tls.key"))
	must(t, err)
	options.Host, options.Port, options.StoreDir, options.NoSigs = "127.0.0.1", server.RANDOM_PORT, t.TempDir(), true
	options.TLSConfig, options.TLSTimeout, options.AuthTimeout = &tls.Config{Certificates: []tls.Certificate{pair}}, 10, 10
	s, err := server.NewServer(options)
	must(t, err)
	s.Start()
	t.Cleanup(func() { s.Shutdown(); s.WaitForShutdown() })
	if !s.ReadyForConnections(rig.Patience) {
		t.Fatal("NATS did not start")
	}
	return eventlog.Config{URL: "tls://" + s.Addr().String(), CAFile: filepath.Join(certDir, "tls.crt")}
}

func connect(t *testing.T, config eventlog.Config, service string, more ...nats.Option) *nats.Conn {
	config.User, config.Password = "usher-"+service, service
	options, err := config.Options()
	must(t, err)
	conn, err := nats.Connect(config.URL, append(options, more...)...)
	must(t, err)
	t.Cleanup(conn.Close)
	return conn
}

// startPostgres starts one with TLS and returns the URL, which lacks the password "secret", of a user that only owns its database.
func startPostgres(t *testing.T, pair map[string]string) string {
	admin, err := url.Parse(rig.Postgres(t))
	must(t, err)
	conn, err := pgx.Connect(t.Context(), admin.String())
	must(t, err)
	defer conn.Close(t.Context())
	// The files must belong to the server's user, so the server writes them.
	const write = `COPY (SELECT regexp_split_to_table('%s', '\n')) TO PROGRAM 'umask 077; cat >%s'`
	for _, statement := range []string{
		fmt.Sprintf(write, pair["tls.crt"], "server.crt"), fmt.Sprintf(write, pair["tls.key"], "server.key"),
		"ALTER SYSTEM SET ssl = on", "SELECT pg_reload_conf()",
		"CREATE ROLE queues LOGIN PASSWORD 'secret'", "CREATE DATABASE queues OWNER queues",
	} {
		_, err := conn.Exec(t.Context(), statement)
		must(t, err)
	}
	return "postgres://queues@" + admin.Host + "/queues?sslmode=verify-full"
}

func TestEachNATSUserKeepsToItsPart(t *testing.T) {
	t.Parallel()
	dir, _ := certificate(t, "127.0.0.1")
	config := startNATS(t, dir)
	for subject, owner := range map[string]string{
		"usher.log.ID.ingest": "ingest", "usher.log.ID.admission": "admission", "usher.log.ID.queue-sync.7": "queue-sync",
		"$JS.API.STREAM.PURGE.USHER": "admission", "$O.USHER_SNAPSHOTS.M.x": "admission",
		"$JS.API.STREAM.DELETE.USHER": "", "$JS.API.STREAM.UPDATE.USHER": "", "$JS.API.STREAM.MSG.DELETE.USHER": "",
	} {
		for _, service := range []string{"ingest", "admission", "visibility", "queue-sync", "auditor"} {
			conn := connect(t, config, service, nats.ErrorHandler(func(*nats.Conn, *nats.Subscription, error) {}))
			must(t, conn.Publish(subject, nil))
			must(t, conn.Flush())
			if allowed := conn.LastError() == nil; allowed != (service == owner) {
				t.Errorf("%s publishes to %s: %v", service, subject, conn.LastError())
			}
		}
	}
}
