//go:build compose

package compose_test

import (
	"context"
	"crypto/rand"
	"encoding/json"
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

// project is compose.yaml under names and ports of its own, so that it can run beside the user's.
type project struct {
	name        string
	root        string
	credentials string
	env         []string
	// urls holds each published port's, by its variable.
	urls map[string]string
}

func newProject(t *testing.T) *project {
	p := &project{
		name: "usher-test-" + strings.ToLower(rand.Text()[:8]), root: rig.Root(t),
		credentials: filepath.Join(t.TempDir(), "credentials"), urls: map[string]string{},
	}
	p.env = append(os.Environ(), "COMPOSE_PROJECT_NAME="+p.name, "COMPOSE_FILE=compose.yaml", "COMPOSE_PROFILES=",
		"USHER_IMAGE="+p.name, "TOOLS_IMAGE="+p.name+"-tools", "CREDENTIALS_DIR="+p.credentials, "USHER_LOG_FORMAT=")
	for _, variable := range []string{"KUBERNETES_PORT", "DASHBOARD_PORT", "PROMETHEUS_PORT", "GRAFANA_PORT", "JAEGER_PORT"} {
		address := rig.Address(t)
		_, port, _ := net.SplitHostPort(address)
		p.env, p.urls[variable] = append(p.env, variable+"="+port), "http://"+address
	}
	t.Cleanup(func() {
		if t.Failed() {
			t.Log(p.compose(t, "--profile=telemetry", "ps", "--all"), p.compose(t, "--profile=telemetry", "logs", "--tail=30"))
		}
		p.compose(t, "--profile=telemetry", "down", "--volumes")
		p.run(t, "docker", "image", "rm", "--force", p.name, p.name+"-tools", p.name+"-release")
	})
	return p
}

// try runs a program at the top of the checkout, and returns its standard output.
func (p *project) try(program string, args ...string) (string, error) {
	var complaints strings.Builder
	command := exec.CommandContext(context.Background(), program, args...) // clean-up runs it too
	command.Dir, command.Env, command.Stderr = p.root, p.env, &complaints
	output, err := command.Output()
	if err != nil {
		err = fmt.Errorf("%s %s: %w\n%s%s", program, strings.Join(args, " "), err, output, &complaints)
	}
	return strings.TrimSpace(string(output)), err
}

func (p *project) run(t *testing.T, program string, args ...string) string {
	t.Helper()
	output, err := p.try(program, args...)
	must(t, err)
	return output
}

func (p *project) compose(t *testing.T, args ...string) string {
	t.Helper()
	return p.run(t, "docker", append([]string{"compose"}, args...)...)
}

func (p *project) up(t *testing.T, args ...string) {
	t.Helper()
	p.compose(t, append([]string{"up", "--detach", "--wait", "--wait-timeout=600"}, args...)...)
}

func (p *project) kubectl(args ...string) (string, error) {
	return p.try("kubectl", slices.Concat([]string{
		"--kubeconfig", filepath.Join(p.credentials, "kubeconfig"), "--cache-dir", filepath.Join(p.credentials, "cache"),
	}, args)...)
}

// container is a line of `docker compose ps`.
type container struct {
	Name, Service, Health string
	Publishers            []struct {
		URL           string
		PublishedPort int
	}
}

// running lists the containers of those services, or of all.
func (p *project) running(t *testing.T, services ...string) (all []container) {
	t.Helper()
	for line := range strings.Lines(p.compose(t, append([]string{"--profile=telemetry", "ps", "--format=json"}, services...)...)) {
		var c container
		must(t, json.Unmarshal([]byte(line), &c))
		all = append(all, c)
	}
	return all
}

// locks returns how many of its role's locks a container holds.
func (p *project) locks(c container) (held int, err error) {
	metrics, err := p.try("docker", "compose", "exec", "gateway", "/health/probe", "http://"+c.Name+":8080/metrics")
	for line := range strings.Lines(metrics) {
		if strings.HasPrefix(line, "usher_locks_held{") && strings.Contains(line, `role="`+c.Service+`"`) {
			_, err = fmt.Sscan(line[strings.LastIndex(line, " "):], &held)
		}
	}
	return held, err
}

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}
