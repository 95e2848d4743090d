// Package frameworks tests the usher program from outside on every kind of job that it knows, and
// on CRDs that come and go. No operator runs, so each test writes the status that one would.
package frameworks

import (
	"encoding/json"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"testing"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/dynamic"
	"k8s.io/client-go/rest"
	kueue "sigs.k8s.io/kueue/apis/kueue/v1beta2"
	"sigs.k8s.io/yaml"

	"usher.dev/usher/libs/expect"
	"usher.dev/usher/libs/kube"
	"usher.dev/usher/tests/rig"
	"usher.dev/usher/tools/controlplane"
)

// One cluster serves all, since starting it costs more than most cases do. The phases run in turn.
func TestFrameworks(t *testing.T) {
	c := newCluster(t)
	for _, phase := range []struct {
		name string
		run  func(*testing.T)
	}{
		{"unsupported", c.testUnsupported},
		{"leaks", c.testLeaks},
		{"CRDs", c.testCRDs},
		{"rights", c.testRights},
		{"restart", c.testRestart},
		{"kinds", c.testKinds},
		{"children", c.testChildren},
		{"refusals", c.testRefusals},
		{"runtimes", c.testRuntimes},
		{"takeover", c.testTakeover},
	} {
		t.Run(phase.name, phase.run)
	}
}

// cluster is a control plane with `usher dev`, and at first none of the frameworks' CRDs.
type cluster struct {
	*controlplane.ControlPlane
	client  *kube.Client
	objects dynamic.Interface
	// Polling for Workloads would take much of the API server's time.
	workloads *kube.Cache[*kueue.Workload]

	owner testing.TB // what Usher ends with, whichever case started it
	usher *rig.Dev
	flags []string

	teams     atomic.Int32
	installed sync.Map // by CRD, a *sync.Once
}

func newCluster(t testing.TB) *cluster {
	t.Helper()
	c := &cluster{owner: t, ControlPlane: rig.Cluster(t, controlplane.Options{Controllers: []string{"cronjob"}})}
	config := c.Config()
	config.WarningHandler = rest.NoWarnings{}
	var err error
	c.client, err = kube.NewClient(config)
	check(t, err)
	c.objects, err = dynamic.NewForConfig(config)
	check(t, err)

	c.flags = []string{"--config", configFile(t)}
	c.usher = rig.StartDev(t, c.Kubeconfig, t.TempDir(), c.flags...)
	_, err = c.client.WorkloadPriorityClasses().Create(t.Context(), &kueue.WorkloadPriorityClass{ObjectMeta: named(urgent), Value: 100}, metav1.CreateOptions{})
	check(t, err)

	c.workloads = kube.NewCache(c.client.Workloads(""), kube.CacheOptions[*kueue.Workload]{})
	var running sync.WaitGroup
	t.Cleanup(running.Wait)
	running.Go(func() { c.workloads.Run(t.Context()) })
	check(t, kube.AwaitFilled(t.Context(), c.workloads))
	return c
}

const unsupported = "workload.codeflare.dev/appwrapper"

// configFile enables every kind that the tests use, each with a controller of its own.
func configFile(t testing.TB, except ...kind) string {
	t.Helper()
	frameworks, controllers := []string{job.framework(), unsupported}, map[string][]string{}
	for _, k := range operated {
		frameworks = append(frameworks, k.framework())
		controllers[k.framework()] = []string{k.controller()}
	}
	var definitions []map[string]any
	for _, k := range custom {
		if !slices.ContainsFunc(except, func(other kind) bool { return other.Kind == k.Kind }) {
			definitions = append(definitions, k.definition(t))
		}
	}
	text, err := yaml.Marshal(map[string]any{
		"apiVersion": "config.kueue.x-k8s.io/v1beta2", "kind": "Configuration",
		"integrations": map[string]any{"frameworks": frameworks, "controllers": controllers, "definitions": definitions},
	})
	check(t, err)
	path := filepath.Join(t.TempDir(), "config.yaml")
	check(t, os.WriteFile(path, text, 0o600))
	return path
}

// withoutUsher stops Usher, calls f, and starts it again on the same log.
func (c *cluster) withoutUsher(t *testing.T, f func()) {
	t.Helper()
	check(t, c.usher.Stop())
	f()
	c.usher = rig.StartDev(c.owner, c.Kubeconfig, c.usher.DataDir, c.flags...)
}

// run runs a case beside the others of its phase, for a team of its own.
func (c *cluster) run(t *testing.T, name string, f func(*team)) {
	t.Run(name, func(t *testing.T) {
		t.Parallel()
		f(c.newTeam(t))
	})
}

// ask decodes an answer of the dashboard's API.
func (c *cluster) ask(t testing.TB, route string, answer any) error {
	body, err := rig.Get(t, "http://"+c.usher.Address+"/api/v1/"+route)
	if err != nil {
		return err
	}
	return json.Unmarshal([]byte(body), answer)
}

// awaitState waits until the dashboard shows a framework in that state, with those words in its message.
func (c *cluster) awaitState(t testing.TB, framework, state string, words ...string) {
	t.Helper()
	rig.Eventually(t, framework+" to be "+state, func() error {
		var list struct {
			Items []struct{ Name, State, Message string }
		}
		if err := c.ask(t, "frameworks", &list); err != nil {
			return err
		}
		for _, item := range list.Items {
			if item.Name == framework {
				return expect.Says(item.State+": "+item.Message, append(words, state+": ")...)
			}
		}
		return fmt.Errorf("it is not among %v", list.Items)
	})
}

func (c *cluster) testUnsupported(t *testing.T) {
	c.awaitState(t, unsupported, "Unsupported")
	for line := range strings.Lines(c.usher.Log()) {
		if expect.Says(line, "WARN", unsupported) == nil {
			return
		}
	}
	t.Errorf("Usher started with no warning about %s", unsupported)
}

func named(name string) metav1.ObjectMeta { return metav1.ObjectMeta{Name: name} }

func check(t testing.TB, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}
