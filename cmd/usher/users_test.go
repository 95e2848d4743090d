package main

import (
	"encoding/json"
	"errors"
	"fmt"
	"net/http"
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/cockroachdb/datadriven"
	"google.golang.org/grpc"

	"usher.dev/usher/cmd/usher/terminal"
	"usher.dev/usher/libs/eventlog"
	"usher.dev/usher/libs/eventlog/logtest"
	"usher.dev/usher/services/visibility/access"
)

// TestMain also plays a kubeconfig's login plugin.
func TestMain(m *testing.M) {
	if filepath.Base(os.Args[0]) == "login" {
		fmt.Println(`{"apiVersion": "client.authentication.k8s.io/v1", "kind": "ExecCredential", "status": {"token": "alice"}}`)
		return
	}
	time.Local = time.UTC
	m.Run()
}

// isolate leaves the commands no settings but the test's, and an empty directory.
func isolate(t *testing.T) {
	t.Chdir(t.TempDir())
	for _, variable := range os.Environ() {
		if name, _, _ := strings.Cut(variable, "="); strings.HasPrefix(name, "USHER_") {
			t.Setenv(name, "")
		}
	}
	t.Setenv("KUBECONFIG", "absent")
	t.Setenv("KUBERNETES_SERVICE_HOST", "")
}

// shell runs a line such as `NAME=value usher why x`, and returns what a terminal would show.
func shell(t *testing.T, line, stdin string) string {
	words := strings.Fields(line)
	for ; strings.Contains(words[0], "="); words = words[1:] {
		name, value, _ := strings.Cut(words[0], "=")
		defer t.Setenv(name, os.Getenv(name))
		t.Setenv(name, value)
	}
	for i := range words {
		words[i] = strings.Trim(words[i], `"`)
	}
	var stdout, stderr strings.Builder
	root := commandFor(words)
	root.SetIn(strings.NewReader(stdin))
	root.SetOut(&stdout)
	root.SetErr(&stderr)
	err := root.ExecuteContext(t.Context())
	for remark := range strings.Lines(stderr.String()) {
		if !strings.HasPrefix(remark, "Completion ended") {
			stdout.WriteString("stderr: " + remark)
		}
	}
	if _, answered := errors.AsType[terminal.ExitStatus](err); answered {
		fmt.Fprintln(&stdout, err)
	} else if err != nil {
		fmt.Fprintln(&stdout, "error:", err)
	}
	return stdout.String()
}

var timestamps = regexp.MustCompile(`\d{4}-\d\d-\d\d[ T]\d\d:\d\d:\d\d`)

// TestUsersCommands runs the scripts in testdata/users; -rewrite updates them. Each case is `run`, a
// command line and its standard input, or `write name=FILE` and its content.
func TestUsersCommands(t *testing.T) {
	scripts, err := filepath.Abs("testdata/users")
	must(t, err)
	isolate(t)
	self, err := os.Executable()
	must(t, err)
	login, err := filepath.Abs("login")
	must(t, errors.Join(err, os.Symlink(self, login)))
	log, gate := busyCluster(t), &tenantGate{}
	guarded := startReplica(t, log.Config, gate, log.Sequence())
	plain, http1 := serveH2C(t, guarded).URL, newServer(t, http.NotFoundHandler())
	http1.Start()
	_, nats, _ := strings.Cut(log.Config.URL, "@") // without the password, a replica never gets to read the log
	secure := serveTLS(t, guarded).URL
	urls := map[string]string{
		"OPEN":         serveH2C(t, startReplica(t, log.Config, access.Open{}, log.Sequence())).URL,
		"GUARDED":      plain,
		"SECURE":       secure,
		"EXPOSED":      strings.Replace(plain, "127.0.0.1", "0.0.0.0", 1), // the same listener, by an address that is not loopback
		"PLAIN_AS_TLS": strings.Replace(plain, "http", "https", 1),
		"TLS_AS_PLAIN": strings.Replace(secure, "https", "http", 1),
		"MISNAMED":     strings.Replace(secure, "127.0.0.1", "localhost", 1),
		"WITH_USER":    strings.Replace(plain, "//", "//me:secret@", 1),
		"STARTING":     serveH2C(t, startReplica(t, eventlog.Config{URL: "nats://" + nats}, gate, 0)).URL,
		"AILING":       serveH2C(t, ailingServer(log.Now)).URL,
		"OTHER_GRPC":   serveH2C(t, grpc.NewServer()).URL,
		"WEBSITE":      serveH2C(t, http.NotFoundHandler()).URL,
		"HTTP1":        http1.URL,
		"FROZEN":       frozenURL(t),
	}
	gone := serveH2C(t, guarded)
	urls["GONE"] = gone.URL
	gone.Close()
	t.Setenv("USHER_SERVER", urls["OPEN"])

	names := []string{filepath.Dir(login), "."}
	for name, url := range urls {
		names = append(names, url, "$"+name)
	}
	byName, ports := strings.NewReplacer(names...), regexp.MustCompile(`(127\.0\.0\.1):\d+`)
	// The log's last record is shown as at noon.
	shift := time.Date(2030, 1, 1, 12, 0, 0, 0, time.UTC).Sub(log.Now)
	datadriven.Walk(t, scripts, func(t *testing.T, path string) {
		datadriven.RunTest(t, path, func(t *testing.T, d *datadriven.TestData) string {
			if d.Cmd == "write" {
				must(t, os.WriteFile(d.CmdArgs[0].Vals[0], []byte(d.Input+"\n"), 0o600))
				return ""
			}
			line, stdin, _ := strings.Cut(d.Input, "\n")
			shown := shell(t, os.Expand(line, func(name string) string { return urls[name] }), stdin)
			return timestamps.ReplaceAllStringFunc(ports.ReplaceAllString(byName.Replace(shown), "$1:PORT"), func(text string) string {
				layout := "2006-01-02" + text[10:11] + time.TimeOnly
				at, err := time.Parse(layout, text)
				must(t, err)
				return at.Add(shift).Format(layout)
			})
		})
	})
	if _, seen := gate.seen.Load("never-sent"); seen {
		t.Error("a token was sent where it should not be")
	}
}

func TestAListGoesOnWhenItsReplicaDies(t *testing.T) {
	isolate(t)
	log := logtest.New(t)
	log.Observe(logtest.ClusterQueue("main", 1), logtest.LocalQueue("x", "default", "main", 1))
	log.Observe(logtest.Jobs("x", "j", 1200, 2)...)
	var served atomic.Int32
	first := startReplica(t, log.Config, access.Open{}, log.Sequence())
	dying := serveH2C(t, http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if served.Add(1) > 1 {
			panic(http.ErrAbortHandler)
		}
		first.ServeHTTP(w, r)
	}))
	second := serveH2C(t, startReplica(t, log.Config, access.Open{}, log.Sequence()))

	shown := shell(t, "usher pending -o json --server "+dying.URL+","+second.URL, "")
	var list struct{ Items []struct{ Name string } }
	if err := json.Unmarshal([]byte(shown), &list); err != nil || len(list.Items) != 1200 || served.Load() != 2 {
		t.Fatalf("got %d jobs, after %d requests to the first replica: %v: %.300s", len(list.Items), served.Load(), err, shown)
	}
	for i, job := range list.Items {
		if want := fmt.Sprint("j", i+1); job.Name != want {
			t.Fatalf("%s is where %s should be", job.Name, want)
		}
	}
}

func TestAnUnavailableServerIsAskedAgain(t *testing.T) {
	isolate(t)
	var requests atomic.Int32
	usher := ailingServer(time.Now())
	proxy := serveH2C(t, http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if requests.Add(1) == 1 {
			http.Error(w, "no backend", http.StatusServiceUnavailable)
		} else {
			usher.ServeHTTP(w, r)
		}
	}))
	if shown := shell(t, "usher why x --server "+proxy.URL, ""); !strings.Contains(shown, "is Pending") {
		t.Error(shown)
	}
}
