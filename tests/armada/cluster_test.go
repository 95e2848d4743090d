// Package armada tests the usher program from outside, between a real cluster and the fake Armada.
// What is decided for each queue is tested in libs/armada/queues; here is that it gets done.
package armada

import (
	"context"
	"strconv"
	"strings"
	"sync"
	"testing"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/dynamic"

	"usher.dev/usher/libs/armada/armadatest"
	"usher.dev/usher/libs/expect"
	"usher.dev/usher/libs/kube"
	"usher.dev/usher/tests/rig"
	"usher.dev/usher/tools/controlplane"
)

const password = "correct-horse-battery"

// One cluster serves all, since starting it costs more than most cases do. The phases run in turn.
func TestArmada(t *testing.T) {
	c := newCluster(t, "--armada-drift-interval", "200ms")
	for _, phase := range []struct {
		name string
		run  func(*testing.T)
	}{
		{"schema", c.testSchema},
		{"queues", c.testQueues},
		{"diff", c.testDiff},
		{"listings", c.testListings},
		{"slow", c.testSlow},
		{"down", c.testDown},
		{"crashes", c.testCrashes},
		{"replicas", c.testReplicas},
		{"ledger", c.testLedger},
		{"credentials", c.testCredentials},
		{"uninstalling", c.testUninstalling},
		{"stub", c.testStub},
	} {
		t.Run(phase.name, phase.run)
	}
}

// cluster has `usher dev`, with a queue-sync of its own beside it so that that can be killed.
type cluster struct {
	*controlplane.ControlPlane
	client  *kube.Client
	objects dynamic.Interface

	owner  testing.TB // what the processes end with, whichever case started them
	usher  *rig.Dev
	syncer replica
	armada *armadatest.Server
	hooks  sync.Map // by queue name, an armadatest.Hook
}

type replica struct {
	*rig.Child
	address string
}

func newCluster(t testing.TB, flags ...string) *cluster {
	t.Helper()
	c := &cluster{owner: t, ControlPlane: rig.Cluster(t, controlplane.Options{})}
	var err error
	c.client, err = kube.NewClient(c.Config())
	check(t, err)
	c.objects, err = dynamic.NewForConfig(c.Config())
	check(t, err)
	for _, name := range []string{"a", "b", "unlisted"} {
		_, err = c.client.CoreV1().Namespaces().Create(t.Context(), &corev1.Namespace{ObjectMeta: metav1.ObjectMeta{Name: name}}, metav1.CreateOptions{})
		check(t, err)
	}

	c.armada = armadatest.New(t, armadatest.TLS(), armadatest.BasicAuth("usher", password), armadatest.Newer())
	c.armada.SetHook(func(ctx context.Context, call armadatest.Call, apply func() error) error {
		if hook, found := c.hooks.Load(call.Queue); found {
			return hook.(armadatest.Hook)(ctx, call, apply)
		}
		return apply()
	})
	config := c.armada.Config()
	c.usher = rig.StartDev(t, c.Kubeconfig, t.TempDir(), append(flags, "--without", "queue-sync", "--armada-namespaces", "a,b",
		"--armada-url", config.URL, "--armada-ca-file", config.CAFile, "--armada-basic-auth-dir", config.BasicAuthDir)...)
	c.syncer = c.startReplica()
	return c
}

func (c *cluster) startReplica() (r replica) {
	r.Child, r.address = c.usher.Serve("queue-sync")
	return r
}

// hook stands in for the calls about one queue, or for listings if the name is empty, until the test ends.
func (c *cluster) hook(t testing.TB, name string, hook armadatest.Hook) {
	c.hooks.Store(name, hook)
	t.Cleanup(func() { c.hooks.Delete(name) })
}

// calls counts those so far that match.
func (c *cluster) calls(matches func(armadatest.Call) bool) (n int) {
	for _, call := range c.armada.Calls() {
		if matches(call) {
			n++
		}
	}
	return n
}

// awaitListings returns once a few have been made and acted on, which is how a test sees nothing happen.
func (c *cluster) awaitListings(t testing.TB) {
	t.Helper()
	listing := func(call armadatest.Call) bool { return call.Method == armadatest.GetQueues }
	enough := c.calls(listing) + 3
	rig.Eventually(t, "more listings", func() error { return expect.Is(c.calls(listing) >= enough, true) })
}

// metric sums the samples whose lines start with the prefix and have the labels.
func (r replica) metric(t testing.TB, prefix string, labels ...string) (sum int) {
	t.Helper()
	page, err := rig.Get(t, "http://"+r.address+"/metrics")
	check(t, err)
	for line := range strings.Lines(page) {
		if strings.HasPrefix(line, prefix) && expect.Says(line, labels...) == nil {
			value, err := strconv.Atoi(strings.TrimSpace(line[strings.LastIndex(line, " "):]))
			check(t, err)
			sum += value
		}
	}
	return sum
}

// awaitPage waits until the dashboard or its API has all the words at that path.
func (c *cluster) awaitPage(t testing.TB, path string, words ...string) {
	t.Helper()
	rig.Eventually(t, path, func() error {
		page, err := rig.Get(t, "http://"+c.usher.Address+path)
		if err != nil {
			return err
		}
		return expect.Says(page, words...)
	})
}

// setting returns a variable of `usher dev`'s DIR/env.
func (c *cluster) setting(name string) string {
	for _, variable := range c.usher.Env() {
		if value, found := strings.CutPrefix(variable, name+"="); found {
			return value
		}
	}
	return ""
}

func check(t testing.TB, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}
