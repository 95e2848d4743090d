package armada

import (
	"errors"
	"os"
	"testing"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/client-go/dynamic"

	"usher.dev/usher/deploy/crds"
	"usher.dev/usher/libs/armada/queues"
	"usher.dev/usher/libs/expect"
	"usher.dev/usher/libs/install"
	"usher.dev/usher/tests/rig"
)

const crdName = "queues.core.armadaproject.io"

func (c *cluster) crds() dynamic.ResourceInterface {
	return c.objects.Resource(schema.GroupVersionResource{Group: "apiextensions.k8s.io", Version: "v1", Resource: "customresourcedefinitions"})
}

func (c *cluster) applyCRD(t *testing.T, manifest []byte) {
	t.Helper()
	_, err := c.crds().Apply(t.Context(), crdName, parse(t, manifest), metav1.ApplyOptions{FieldManager: "git", Force: true})
	check(t, err)
}

// Deleting the CRD deletes every resource, and must not cost a queue.
func (c *cluster) testUninstalling(t *testing.T) {
	c.resource(t, "a", "echo").await("Synced")
	before := len(c.armada.Queues())
	check(t, c.crds().Delete(t.Context(), crdName, metav1.DeleteOptions{}))
	rig.Eventually(t, "the CRD to go", func() error {
		_, err := c.crds().Get(t.Context(), crdName, metav1.GetOptions{})
		return expect.Is(apierrors.IsNotFound(err), true)
	})
	c.awaitPage(t, "/api/v1/armadaqueues", `"NotInstalled"`)
	check(t, expect.Is(len(c.armada.Queues()), before))
}

func (c *cluster) testStub(t *testing.T) {
	stub, err := os.ReadFile("testdata/stub.yaml")
	check(t, err)
	applyStub := func() {
		c.applyCRD(t, stub)
		c.awaitPage(t, "/armada", "armada-operator", "deploy/crds/armada/queues.yaml")
	}
	applyStub()
	check(t, install.ArmadaCRD(t.Context(), c.Config())) // as `usher dev` does when it starts
	c.usher.Eventually("a warning", func() error { return expect.Says(c.usher.Log(), "armada-operator's stub") })
	r := c.resource(t, "a", "pruned")
	rig.Eventually(t, "the stub to be served", func() error { return r.tryApply("foo: bar") })
	version, writes := r.get().GetResourceVersion(), c.armada.Writes()
	c.awaitListings(t)
	check(t, errors.Join(expect.Is(c.armada.Writes(), writes), expect.Is(r.get().GetResourceVersion(), version)))
	r.delete()

	c.applyCRD(t, crds.ArmadaQueues)
	rig.Eventually(t, "Usher's CRD to be served", func() error { return r.tryApply("priorityFactor: 2") })
	r.await("Synced")

	// Under the stub a resource reads as empty, and any write stores it so. That is not its wish.
	touched, orphan := c.synced(t, "touched", "priorityFactor: 2"), c.synced(t, "dismissed", "priorityFactor: 2, deletionPolicy: Orphan")
	applyStub()
	rig.Eventually(t, "the stub to prune", func() error {
		_, err := queues.FromCluster(touched.get())
		return expect.Is(err != nil, true)
	})
	touched.patch(`{"metadata": {"annotations": {"seen": "yes"}}}`)
	orphan.delete()
	c.awaitListings(t)
	c.applyCRD(t, crds.ArmadaQueues)
	c.awaitPage(t, "/api/v1/armadaqueues", `"Available"`)
	r.editFactor(9)
	r.awaitRepair()
	touched.await("InvalidSpec", "Apply it again")
	orphan.awaitGone()
	check(t, errors.Join(expect.Is(r.writes(), 2), expect.Is(touched.factor(), 2), expect.Is(orphan.factor(), 2)))
	touched.patch(`{"spec": {"priorityFactor": 2}}`)
	touched.await("Synced")
}
