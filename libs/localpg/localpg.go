// Package localpg runs a private PostgreSQL server in a directory, from the programs installed on
// this machine. It listens on loopback only and asks for a password.
package localpg

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"net/url"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"syscall"
	"time"

	"github.com/jackc/pgx/v5/pgconn"

	"usher.dev/usher/libs/process"
	"usher.dev/usher/libs/serverdir"
)

const (
	user = "usher"
	// startLimit leaves room for crash recovery on a busy machine.
	startLimit = 2 * time.Minute
	// maxPath leaves room for Postgres's own file names within the 1024 bytes at which it cuts a path.
	maxPath = 900
)

// Server is a running PostgreSQL server.
type Server struct {
	process *process.Process
	url     string
}

// Start starts a server in dir, creating the database on first use, and returns once it accepts
// connections. Port 0 means any free port. The context bounds the start only.
func Start(ctx context.Context, dir string, port int) (*Server, error) {
	s, err := start(ctx, dir, port)
	if err != nil {
		return nil, fmt.Errorf("start Postgres: %w", err)
	}
	return s, nil
}

// IsURLOf reports whether a server in dir once gave out that URL, on whatever port.
func IsURLOf(dir, address string) bool {
	kept, err := os.ReadFile(filepath.Join(dir, "password"))
	return err == nil && strings.Contains(address, "//"+url.UserPassword(user, strings.TrimSpace(string(kept))).String()+"@")
}

// URL returns a superuser's connection string, password included.
func (s *Server) URL() string { return s.url }

// Done is closed once the server has exited.
func (s *Server) Done() <-chan struct{} { return s.process.Done() }

// Err says why the server exited. It is nil while the server runs, and after Stop.
func (s *Server) Err() error { return s.process.Err() }

// Stop disconnects every client and shuts the server down.
func (s *Server) Stop() error { return s.process.Stop() }

func start(ctx context.Context, path string, port int) (*Server, error) {
	if port < 0 || port > 65535 {
		return nil, fmt.Errorf("port %d is not between 0 and 65535", port)
	}
	ctx, cancel := context.WithTimeout(ctx, startLimit)
	defer cancel()

	dir, err := serverdir.Open(ctx, path)
	if err != nil {
		return nil, err
	}
	defer dir.Close() // From here on the server's processes hold the lock.
	in, err := newInstance(ctx, dir)
	if err != nil {
		return nil, err
	}
	if err := in.prepareData(ctx); err != nil {
		return nil, err
	}
	if port == 0 {
		if port, err = process.FreePort(); err != nil {
			return nil, err
		}
	}
	return in.serve(ctx, port)
}

// instance is a directory, with the programs and the identity that work on it.
type instance struct {
	dir      *serverdir.Dir
	data     string
	exists   bool // data holds a database
	bin      string
	identity identity
}

func newInstance(ctx context.Context, dir *serverdir.Dir) (*instance, error) {
	if len(dir.Path) > maxPath {
		return nil, fmt.Errorf("the directory's path has %d bytes, and Postgres can use at most %d", len(dir.Path), maxPath)
	}
	in := &instance{dir: dir, data: filepath.Join(dir.Path, "data")}
	version, err := os.ReadFile(filepath.Join(in.data, "PG_VERSION"))
	if err != nil && !errors.Is(err, fs.ErrNotExist) {
		return nil, err
	}
	in.exists = err == nil
	if in.bin, err = findPrograms(ctx, dir.Path, strings.TrimSpace(string(version))); err != nil {
		return nil, err
	}
	if os.Geteuid() == 0 {
		in.identity, err = identityForRoot(ctx, in.command("postgres", "--version"))
	}
	return in, err
}

func (in *instance) prepareData(ctx context.Context) error {
	if in.exists {
		// Holding the directory proves that every process of the last server has gone. Postgres
		// would go by the ID in this file, which may now be a zombie's or a stranger's.
		if err := os.RemoveAll(filepath.Join(in.data, "postmaster.pid")); err != nil {
			return err
		}
		return in.identity.own(in.data)
	}

	// Build it aside, so that an interrupted initdb is never taken for a database.
	draft := in.data + ".new"
	if err := os.RemoveAll(draft); err != nil {
		return err
	}
	if err := os.Mkdir(draft, 0o700); err != nil {
		return err
	}
	if err := in.identity.own(draft); err != nil {
		return err
	}
	initdb := in.command("initdb", "--pgdata", draft, "--username", user, "--pwfile", filepath.Join(in.dir.Path, "password"),
		"--auth", "scram-sha-256", "--encoding", "UTF8", "--locale", "C")
	if err := process.Run(ctx, initdb); err != nil {
		return err
	}
	return os.Rename(draft, in.data)
}

func (in *instance) serve(ctx context.Context, port int) (*Server, error) {
	// No Unix socket: its path is limited to about 100 bytes, and the default place is not ours.
	postgres := in.command("postgres", "-D", in.data, "-p", strconv.Itoa(port),
		"-c", "listen_addresses=127.0.0.1", "-c", "unix_socket_directories=")
	postgres.StopSignal = syscall.SIGINT    // On SIGTERM it would wait for its clients to leave.
	postgres.OrphanSignal = syscall.SIGQUIT // Unlike SIGKILL, this ends busy backends too.
	p, err := process.Start(postgres)
	if err != nil {
		return nil, err
	}

	address := url.URL{
		Scheme: "postgres", User: url.UserPassword(user, in.dir.Password),
		Host: "127.0.0.1:" + strconv.Itoa(port), Path: "/postgres", RawQuery: "sslmode=disable",
	}
	s := &Server{process: p, url: address.String()}
	if err := s.awaitConnections(ctx); err != nil {
		_ = p.Stop() // The first error is the one that explains.
		return nil, err
	}
	return s, nil
}

func (s *Server) awaitConnections(ctx context.Context) error {
	config, err := pgconn.ParseConfig(s.url)
	if err != nil {
		return err
	}
	return s.process.Await(ctx, func(ctx context.Context) error {
		conn, err := pgconn.ConnectConfig(ctx, config)
		if err != nil {
			return err
		}
		return conn.Close(ctx)
	})
}

func (in *instance) command(program string, args ...string) process.Command {
	// The user's PG* variables are meant for some other server, and their locale may not be installed.
	env := slices.DeleteFunc(os.Environ(), func(v string) bool { return strings.HasPrefix(v, "PG") })
	return process.Command{
		Path: filepath.Join(in.bin, program), Args: args,
		Log: filepath.Join(in.dir.Path, "postgres.log"),
		Dir: in.dir.Path, Env: append(env, "LC_ALL=C"),
		Files:   []*os.File{in.dir.Lock},
		Prepare: in.identity.assume,
	}
}
