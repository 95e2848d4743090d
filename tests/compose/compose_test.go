//go:build compose

// Package compose_test uses the image and compose.yaml as docs/compose.md does. `make test-compose` runs it.
package compose_test

import (
	"encoding/json"
	"errors"
	"fmt"
	"net/url"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"usher.dev/usher/tests/rig"
)

func TestCompose(t *testing.T) {
	p := newProject(t)
	// Each step starts from where the last one ended.
	for _, step := range []struct {
		name string
		run  func(*testing.T)
	}{
		{"Up", p.testUp},
		{"Image", p.testImage},
		{"Jobs", p.testJobs},
		{"KillTheLeader", p.testKillTheLeader},
		{"Scale", p.testScale},
		{"Telemetry", p.testTelemetry},
		{"DownAndUp", p.testDownAndUp},
	} {
		if !t.Run(step.name, step.run) {
			return
		}
	}
}

func (p *project) testUp(t *testing.T) {
	p.up(t)
	for service, want := range map[string]int{"ingest": 1, "admission": 2, "visibility": 2, "queue-sync": 1} {
		if got := len(p.running(t, service)); got != want {
			t.Errorf("%s has %d replicas, want %d", service, got, want)
		}
	}
	p.wantHealthyAndOnLoopback(t)
}

func (p *project) wantHealthyAndOnLoopback(t *testing.T) {
	t.Helper()
	for _, c := range p.running(t) {
		if c.Health != "healthy" && c.Service != "teams" {
			t.Errorf("the health of %s is %q", c.Name, c.Health)
		}
		for _, port := range c.Publishers {
			if port.PublishedPort != 0 && port.URL != "127.0.0.1" {
				t.Errorf("%s publishes a port on %s", c.Name, port.URL)
			}
		}
	}
}

func (p *project) testImage(t *testing.T) {
	image := p.name + "-release"
	p.run(t, "make", "image", "IMAGE="+image, "VERSION=v1.2.3")
	if got := p.run(t, "docker", "run", "--rm", "--read-only", "--network=none", image, "version"); !strings.HasPrefix(got, "usher v1.2.3 ") {
		t.Errorf("its version is %q", got)
	}
	if got := p.run(t, "docker", "image", "inspect", "--format={{.Config.User}}", image); got != "65532:65532" {
		t.Errorf("its user is %q", got)
	}
}

func (p *project) testJobs(t *testing.T) {
	p.awaitJob(t, p.submit(t), "{.status.completionTime}")
	rig.Eventually(t, "a Job of each team to start", func() error {
		started, err := p.kubectl("get", "pods", "--all-namespaces")
		for _, team := range []string{"team-a", "team-b", "team-c"} {
			if !slices.ContainsFunc(strings.Split(started, "\n"), func(pod string) bool { return strings.HasPrefix(pod, team) && strings.Contains(pod, "train-") }) {
				err = errors.Join(err, fmt.Errorf("none of %s has", team))
			}
		}
		return err
	})
	// From here on a Job waits for nothing but Usher.
	p.compose(t, "stop", "teams")
	_, err := p.kubectl("delete", "jobs", "--all", "--all-namespaces")
	must(t, err)

	if _, err := rig.Get(t, p.urls["DASHBOARD_PORT"]+"/api/v1/pending"); err == nil || !strings.Contains(err.Error(), "401") {
		t.Errorf("without a token, got %v", err)
	}
	p.awaitAnswers(t)
	for line := range strings.Lines(p.compose(t, "logs", "--no-log-prefix", "ingest", "admission", "visibility", "queue-sync")) {
		if !json.Valid([]byte(line)) || strings.Contains(line, ":4318") {
			t.Errorf("this is not JSON, or complains that there is no collector: %s", line)
		}
	}
}

func (p *project) testKillTheLeader(t *testing.T) {
	var leader string
	rig.Eventually(t, "admission to have a leader", func() error {
		for _, c := range p.running(t, "admission") {
			if held, err := p.locks(c); err != nil || held > 0 {
				leader = c.Name
				return err
			}
		}
		return errors.New("none holds the lock")
	})
	p.run(t, "docker", "kill", leader)
	p.awaitJob(t, p.submit(t), flavor)
	if left := p.running(t, "admission"); len(left) != 1 || left[0].Name == leader {
		t.Errorf("after killing %s, these run: %v", leader, left)
	}
}

func (p *project) testScale(t *testing.T) {
	p.up(t, "--scale=visibility=3", "--scale=queue-sync=2", "admission", "visibility", "queue-sync")
	rig.Eventually(t, "both queue-syncs to have shards", func() error {
		for _, c := range p.running(t, "queue-sync") {
			if held, err := p.locks(c); err != nil || held == 0 {
				return errors.Join(err, fmt.Errorf("%s has none", c.Name))
			}
		}
		return nil
	})
	p.awaitJob(t, p.submit(t), flavor)

	// The same addresses must reach the new replica.
	old := []string{p.name + "-visibility-1", p.name + "-visibility-2"}
	p.run(t, "docker", append([]string{"stop"}, old...)...)
	p.awaitAnswers(t)
	p.run(t, "docker", append([]string{"start"}, old...)...)
}

func (p *project) testTelemetry(t *testing.T) {
	profile := []string{"prometheus", "collector", "jaeger", "grafana"}
	standIns := os.Getenv("STAND_INS") != ""
	if standIns {
		t.Log("of the profile, only Prometheus has a stand-in")
		profile = profile[:1]
	}
	p.up(t, profile...)
	prometheus := p.urls["PROMETHEUS_PORT"] + "/api/v1"
	for job, replicas := range map[string]int{"ingest": 1, "admission": 2, "visibility": 3, "queue-sync": 2} {
		query := fmt.Sprintf(`sum(up{job="usher-%s"}) == %d`, job, replicas)
		p.awaitText(t, prometheus+"/query?query="+url.QueryEscape(query), `"value"`)
	}
	p.awaitText(t, prometheus+"/rules", `"alerting"`)
	if !standIns {
		p.awaitJob(t, p.submit(t), flavor)
		p.awaitText(t, p.urls["JAEGER_PORT"]+"/api/v3/services", "admission")
		p.awaitText(t, p.urls["GRAFANA_PORT"]+"/api/search", "Usher")
	}
	p.wantHealthyAndOnLoopback(t)
}

func (p *project) testDownAndUp(t *testing.T) {
	finished := p.submit(t)
	p.awaitJob(t, finished, "{.status.completionTime}")
	_, err := p.kubectl("delete", "job", "--namespace=team-c", finished)
	must(t, err)

	manifest, err := os.ReadFile(filepath.Join(p.root, "examples", "job.yaml"))
	must(t, err)
	longJob := filepath.Join(t.TempDir(), "job.yaml")
	must(t, os.WriteFile(longJob, []byte(strings.Replace(string(manifest), "run-for: 10s", "run-for: 1h", 1)), 0o600))
	running := p.create(t, longJob)
	p.awaitJob(t, running, "{.status.active}")
	const identity = `{.metadata.uid} {.status.startTime} {.metadata.annotations.usher\.dev/stamp}`
	before := p.awaitJob(t, running, identity)

	p.compose(t, "--profile=telemetry", "down")
	p.up(t, "--scale=teams=0")

	p.awaitJob(t, p.submit(t), "{.status.completionTime}")
	if after := p.awaitJob(t, running, identity); after != before {
		t.Errorf("the running Job was\n%s\nand is now\n%s", before, after)
	}
	p.awaitAnswers(t)
	// The cluster no longer has this Job, so only the stores can tell of it.
	p.awaitText(t, p.urls["DASHBOARD_PORT"]+"/api/v1/history/workloads?text="+finished, finished)
	p.compose(t, "exec", "admission", "usher", "audit", "job", "team-c/"+finished)
	t.Log(p.compose(t, "exec", "admission", "usher", "audit", "verify"))
}

// flavor is the field of a Job that only Usher fills in, as it starts it.
const flavor = `{.spec.template.spec.nodeSelector.example\.com/pool}`

func (p *project) submit(t *testing.T) (name string) { return p.create(t, "examples/job.yaml") }

func (p *project) create(t *testing.T, manifest string) (name string) {
	t.Helper()
	name, err := p.kubectl("create", "--filename", manifest, "--output=jsonpath={.metadata.name}")
	must(t, err)
	return name
}

// awaitJob waits for a field of one of team-c's Jobs to be set, and returns it.
func (p *project) awaitJob(t *testing.T, name, field string) (value string) {
	t.Helper()
	rig.Eventually(t, field+" of Job "+name, func() (err error) {
		if value, err = p.kubectl("get", "job", "--namespace=team-c", name, "--output=jsonpath="+field); err == nil && value == "" {
			err = errors.New("it is not set")
		}
		return err
	})
	return value
}

// awaitAnswers asks visibility both directly and through the API server.
func (p *project) awaitAnswers(t *testing.T) {
	t.Helper()
	p.awaitText(t, p.urls["DASHBOARD_PORT"]+"/api/v1/clusterqueues", "gpus")
	rig.Eventually(t, "Kueue's visibility API", func() error {
		_, err := p.kubectl("get", "--raw", "/apis/visibility.kueue.x-k8s.io/v1beta2/clusterqueues/gpus/pendingworkloads")
		return err
	})
}

func (p *project) awaitText(t *testing.T, address, text string) {
	t.Helper()
	var token []byte
	if strings.HasPrefix(address, p.urls["DASHBOARD_PORT"]+"/") {
		var err error
		token, err = os.ReadFile(filepath.Join(p.credentials, "token"))
		must(t, err)
	}
	rig.Eventually(t, text+" at "+address, func() error {
		body, err := rig.GetAs(t, strings.TrimSpace(string(token)), address)
		if err == nil && !strings.Contains(body, text) {
			err = fmt.Errorf("it answers %s", body)
		}
		return err
	})
}
