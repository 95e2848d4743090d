package rig

import (
	"fmt"
	"net"
	"net/url"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	"usher.dev/usher/libs/localpg"
	"usher.dev/usher/libs/process"
)

// Pooler starts PgBouncer in front of a Postgres URL, with further lines for pgbouncer.ini, and returns its own URL.
func Pooler(t testing.TB, postgresURL string, settings ...string) string {
	t.Helper()
	program, err := exec.LookPath("pgbouncer")
	if err != nil {
		t.Fatalf("%v; run the test under `hack/with pooler`", err)
	}
	address, err := url.Parse(postgresURL)
	must(t, err)
	dir, server := t.TempDir(), fmt.Sprintf("host=%s port=%s", address.Hostname(), address.Port())
	address.Host = Address(t)
	password, _ := address.User.Password()
	must(t, os.WriteFile(filepath.Join(dir, "users"), fmt.Appendf(nil, "%q %q\n", address.User.Username(), password), 0o600))
	must(t, os.WriteFile(filepath.Join(dir, "pgbouncer.ini"), fmt.Appendf(nil, `[databases]
* = %s
[pgbouncer]
listen_addr = 127.0.0.1
listen_port = %s
unix_socket_dir =
auth_type = scram-sha-256
auth_file = users
%s
`, server, address.Port(), strings.Join(settings, "\n")), 0o600))

	prepare, err := localpg.Unprivileged(t.Context(), process.Command{Path: program, Args: []string{"--version"}, Log: filepath.Join(dir, "probe.log")})
	must(t, err)
	pooler := Start(t, process.Command{Path: program, Args: []string{"pgbouncer.ini"}, Dir: dir, Prepare: prepare})
	t.Cleanup(pooler.Kill) // on SIGTERM its exit status is 1
	pooler.Eventually("PgBouncer", func() error {
		conn, err := new(net.Dialer).DialContext(t.Context(), "tcp", address.Host)
		if err != nil {
			return err
		}
		return conn.Close()
	})
	return address.String()
}
