// Package doctor_test runs `usher doctor` against real servers, healthy and broken.
package doctor_test

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"net"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"usher.dev/usher/tests/rig"
)

// secret is in every password that a test makes up.
const secret = "hunter2"

// run gives the program no variables but those.
func run(t *testing.T, env []string, args ...string) (stdout, stderr string, status int) {
	t.Helper()
	var out, errs bytes.Buffer
	cmd := exec.CommandContext(t.Context(), rig.Usher(t), append([]string{"doctor"}, args...)...)
	cmd.Env, cmd.Stdout, cmd.Stderr = append([]string{}, env...), &out, &errs
	if err := cmd.Run(); err != nil && !errors.As(err, new(*exec.ExitError)) {
		t.Fatal(err)
	}
	if text := out.String() + errs.String(); strings.Contains(text, secret) {
		t.Errorf("it printed a password:\n%s", text)
	}
	return out.String(), errs.String(), cmd.ProcessState.ExitCode()
}

// report has a line for each finding, as in "problem fsync: MESSAGE [DETAIL, DETAIL] FIX".
type report struct {
	t     *testing.T
	lines []string
}

func examine(t *testing.T, args ...string) report { t.Helper(); return examineWith(t, nil, args...) }

func examineWith(t *testing.T, env []string, args ...string) report {
	t.Helper()
	stdout, stderr, status := run(t, env, append(args, "-o", "json")...)
	var document struct {
		Findings []struct {
			Check, Status, Message, Fix string
			Details                     []string
		}
	}
	if err := json.Unmarshal([]byte(stdout), &document); err != nil || stderr != "" {
		t.Fatalf("%v\n%s%s", err, stdout, stderr)
	}
	r, wanted := report{t: t}, 0
	for _, f := range document.Findings {
		line := fmt.Sprintf("%s %s: %s [%s] %s", f.Status, f.Check, f.Message, strings.Join(f.Details, ", "), f.Fix)
		if r.lines = append(r.lines, line); f.Status == "problem" {
			wanted = 1
		}
		if (f.Status == "problem" || f.Status == "warning") && f.Fix == "" {
			t.Errorf("this has no fix: %s", line)
		}
	}
	if status != wanted {
		t.Errorf("the exit status is %d:\n%s", status, r)
	}
	return r
}

func (r report) String() string { return strings.Join(r.lines, "\n") }

// find returns an error unless one finding has all the parts, of which the first is its beginning.
func (r report) find(start string, parts ...string) error {
	if !slices.ContainsFunc(r.lines, func(line string) bool {
		return strings.HasPrefix(line, start) && !slices.ContainsFunc(parts, func(part string) bool { return !strings.Contains(line, part) })
	}) {
		return fmt.Errorf("no %q with %q in:\n%s", start, parts, r)
	}
	return nil
}

func (r report) has(start string, parts ...string) report {
	r.t.Helper()
	if err := r.find(start, parts...); err != nil {
		r.t.Error(err)
	}
	return r
}

func (r report) lacks(start string, parts ...string) report {
	r.t.Helper()
	if r.find(start, parts...) == nil {
		r.t.Errorf("there is a %q with %q in:\n%s", start, parts, r)
	}
	return r
}

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func file(t *testing.T, text string) string {
	t.Helper()
	path := filepath.Join(t.TempDir(), "file")
	must(t, os.WriteFile(path, []byte(text), 0o600))
	return path
}

const configurationHeader = "apiVersion: config.kueue.x-k8s.io/v1beta2\nkind: Configuration\n"

func kubeconfigOf(t *testing.T, server string) string {
	t.Helper()
	return file(t, fmt.Sprintf(`{"current-context": "c", "contexts": [{"name": "c", "context": {"cluster": "c"}}], "clusters": [{"name": "c", "cluster": {"server": %q}}]}`, server))
}

func TestItGoesOnPastServersThatAreGoneOrSilent(t *testing.T) {
	t.Parallel()
	silent, err := new(net.ListenConfig).Listen(t.Context(), "tcp", "127.0.0.1:0")
	must(t, err)
	defer silent.Close()
	for _, address := range []string{rig.Address(t), silent.Addr().String()} {
		at := "://me:" + secret + "@" + address
		r := examine(t, "--request-timeout", "300ms", "--kubeconfig", kubeconfigOf(t, "https"+at), "--nats-url", "nats"+at, "--postgres-url", "postgres"+at+"/db")
		if r.has("problem connection", "--kubeconfig").has("problem connection", "--nats-url").has("problem connection", "--postgres-url"); len(r.lines) != 3 {
			t.Errorf("got:\n%s", r)
		}
	}
}

func TestAMalformedURLIsAProblemAndKeepsItsPassword(t *testing.T) {
	t.Parallel()
	address := rig.Address(t)
	for _, rest := range []string{"me:a/" + secret + "@" + address, "me:%zz" + secret + "@" + address, "me:" + secret + "@" + address + ":x", address + "/db?password=" + secret + "&sslmode=maybe"} {
		examine(t, "--nats-url", "nats://"+rest, "--postgres-url", "postgres://"+rest).has("problem connection", "--nats-url").has("problem connection", "--postgres-url")
	}
}

func TestThePageSaysWhatToFixAndWhatWasNotChecked(t *testing.T) {
	t.Parallel()
	path := file(t, configurationHeader+"multiKueue: {origin: here}\n")
	// $KUBECONFIG is never read.
	stdout, _, status := run(t, []string{"USHER_CONFIG=" + path, "KUBECONFIG=" + kubeconfigOf(t, "https://"+rig.Address(t))})
	want := `Configuration
  warning  file  Some settings in FILE have no effect, or not the one that you may expect
                   FILE:3: multiKueue: ignored: Usher does not dispatch jobs to other clusters
                 Fix: Remove those that you can do without

Not checked
  Cluster: no --kubeconfig
  NATS: no --nats-url
  Postgres: no --postgres-url

0 problems, 1 warning.
`
	if got := strings.ReplaceAll(stdout, path, "FILE"); got != want || status != 0 {
		t.Errorf("got status %d and:\n%s", status, got)
	}
	examine(t, "--config", file(t, configurationHeader+"namespaces: a\n")).has("problem file", "did you mean")
}

func TestBadFlagsAreRefused(t *testing.T) {
	t.Parallel()
	for line, want := range map[string]string{
		"":                                  "name something to check",
		"--config c --namespace Mine":       `--namespace "Mine"`,
		"--config c --log-replicas 7":       "from 1 to 5",
		"--config c --request-timeout 0":    "must be positive",
		"--config c --nats-monitor-url url": "needs --nats-url",
	} {
		if _, stderr, status := run(t, nil, strings.Fields(line)...); status != 1 || !strings.Contains(stderr, want) {
			t.Errorf("%q: got status %d and %q", line, status, stderr)
		}
	}
}
