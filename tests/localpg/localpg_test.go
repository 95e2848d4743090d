// These tests of libs/localpg are here because they need PostgreSQL installed.
package localpg_test

import (
	"context"
	"errors"
	"fmt"
	"net/url"
	"os"
	"path/filepath"
	"strconv"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/jackc/pgx/v5"

	"usher.dev/usher/libs/expect"
	"usher.dev/usher/libs/localpg"
	"usher.dev/usher/libs/process"
	"usher.dev/usher/tests/rig"
)

// With this variable the test binary is a parent to be killed: it starts a server in that directory.
const parentVariable = "LOCALPG_TEST_DIR"

func TestMain(m *testing.M) {
	dir := os.Getenv(parentVariable)
	if dir == "" {
		m.Run()
		return
	}
	server, err := localpg.Start(context.Background(), dir, 0)
	if err != nil {
		panic(err)
	}
	fmt.Println(server.URL())
	time.Sleep(time.Hour)
}

func TestDataSurvivesEveryKindOfEnd(t *testing.T) {
	// A relative, long path with spaces and quotes, below a directory that only its owner can enter.
	private := t.TempDir()
	must(t, os.Chmod(private, 0o700))
	t.Chdir(private)
	dir := filepath.Join("it's a \"dir\"", strings.Repeat("long ", 40))

	self, err := os.Executable()
	must(t, err)
	parent := rig.Start(t, process.Command{Path: self, Env: []string{parentVariable + "=" + dir}})
	parent.Eventually("the URL", func() error {
		if !strings.HasSuffix(parent.Log(), "\n") {
			return errors.New("none yet")
		}
		return nil
	})
	_, err = connect(t, strings.TrimSpace(parent.Log())).Exec(t.Context(), "create table starts as select 1 as n")
	must(t, err)
	starts := 1
	restart := func() *localpg.Server {
		t.Helper()
		server := start(t, dir)
		var n int
		must(t, connect(t, server.URL()).QueryRow(t.Context(), "update starts set n = n + 1 returning n").Scan(&n))
		if starts++; n != starts {
			t.Fatalf("the database counts %d starts, want %d", n, starts)
		}
		return server
	}

	parent.Kill()
	server := restart()

	must(t, syscall.Kill(postmaster(t, dir), syscall.SIGKILL))
	<-server.Done()
	expect.Error(t, server.Err(), "postgres exited", "killed")
	// As if another process had since been given the dead server's ID.
	must(t, os.WriteFile(filepath.Join(dir, "data", "postmaster.pid"), []byte("1\n"), 0o600))
	server = restart()

	must(t, server.Stop()) // with a client still connected
	must(t, server.Err())
	restart()
}

func TestAServerIsPrivate(t *testing.T) {
	dir := t.TempDir()
	server := start(t, dir)

	var addresses string
	must(t, connect(t, server.URL()).QueryRow(t.Context(), "show listen_addresses").Scan(&addresses))
	if addresses != "127.0.0.1" {
		t.Errorf("it listens on %q", addresses)
	}

	guess, err := url.Parse(server.URL())
	must(t, err)
	guess.User = url.UserPassword("usher", "guess")
	_, err = pgx.Connect(t.Context(), guess.String())
	expect.Error(t, err, "password authentication failed")

	impatient, cancel := context.WithCancel(t.Context())
	cancel()
	_, err = localpg.Start(impatient, dir, 0)
	expect.Error(t, err, "is in use by another process")

	port, err := strconv.Atoi(guess.Port())
	must(t, err)
	_, err = localpg.Start(t.Context(), t.TempDir(), port)
	expect.Error(t, err, "Address already in use")
}

func TestADatabaseOfAnotherVersionIsExplained(t *testing.T) {
	dir := t.TempDir()
	must(t, os.Mkdir(filepath.Join(dir, "data"), 0o700))
	must(t, os.WriteFile(filepath.Join(dir, "data", "PG_VERSION"), []byte("9.6\n"), 0o600))
	_, err := localpg.Start(t.Context(), dir, 0)
	expect.Error(t, err, dir+" holds a database of PostgreSQL 9.6", "delete the directory")
}

func start(t *testing.T, dir string) *localpg.Server {
	t.Helper()
	server, err := localpg.Start(t.Context(), dir, 0)
	must(t, err)
	t.Cleanup(func() { must(t, server.Stop()) })
	return server
}

func connect(t *testing.T, url string) *pgx.Conn {
	t.Helper()
	conn, err := pgx.Connect(t.Context(), url)
	must(t, err)
	t.Cleanup(func() { _ = conn.Close(context.Background()) })
	return conn
}

func postmaster(t *testing.T, dir string) int {
	t.Helper()
	content, err := os.ReadFile(filepath.Join(dir, "data", "postmaster.pid"))
	must(t, err)
	line, _, _ := strings.Cut(string(content), "\n")
	pid, err := strconv.Atoi(line)
	must(t, err)
	return pid
}

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}
