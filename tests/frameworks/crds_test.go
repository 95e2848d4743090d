package frameworks

import (
	"errors"
	"fmt"
	"slices"
	"sync"
	"testing"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/client-go/dynamic"
	kueue "sigs.k8s.io/kueue/apis/kueue/v1beta2"

	"usher.dev/usher/tests/rig"
)

func (c *cluster) testCRDs(t *testing.T) {
	c.run(t, "one that is deleted frees its jobs' quota, and works when it is back", func(m *team) {
		m.awaitState(m.t, recreated.framework(), "NotInstalled")
		m.establish(recreated)
		m.start(m.manifest(recreated, "train"))
		m.awaitState(m.t, recreated.framework(), "Available")
		waiter := m.apply(m.hog("waiter"))
		m.awaitWaiting(waiter, noRoom)

		m.uninstall(recreated)
		m.awaitStarted(waiter)
		m.awaitState(m.t, recreated.framework(), "NotInstalled")

		m.establish(recreated)
		again := m.apply(m.manifest(recreated, "train"))
		m.awaitWaiting(again, noRoom)
		m.delete(waiter)
		m.awaitStarted(again)
		m.awaitState(m.t, recreated.framework(), "Available")
	})

	c.run(t, "a change of version is followed under a running job", func(m *team) {
		m.establish(upgraded)
		running := m.start(m.manifest(upgraded, "train"))
		waiter := m.apply(m.hog("waiter"))
		m.awaitWaiting(waiter, noRoom)

		running.kind = m.serve(upgraded, "v2")
		m.mustWait(waiter, running.kind)
		m.mustBeUndisturbed(running)

		rival := m.apply(m.hog("rival").label(priorityLabel, urgent))
		m.awaitSuspended(running)
		m.report(running, upgraded.idle)
		m.awaitStarted(rival)
	})
}

func (c *cluster) testRestart(t *testing.T) {
	// Each team has a running job of its own kind, and a Job that waits for that one's quota.
	fill := func(k kind) (m *team, running, waiter object) {
		m = c.newTeam(t)
		m.establish(k)
		running = m.start(m.manifest(k, "train"))
		waiter = m.apply(m.hog("waiter"))
		m.awaitWaiting(waiter, noRoom)
		return m, running, waiter
	}
	stays, survivor, behindSurvivor := fill(unserved)
	goes, deleted, behindDeleted := fill(unseen)
	loses, _, behindRemoved := fill(removed)
	mustHold := func() {
		t.Helper()
		c.awaitState(t, unserved.framework(), "NotServed")
		c.awaitState(t, unseen.framework(), "NotServed")
		stays.mustWait(behindSurvivor, job)
		goes.mustWait(behindDeleted, job)
	}

	stays.serve(unserved, "")
	goes.serve(unseen, "")
	mustHold()
	c.withoutUsher(t, func() {
		goes.serve(unseen, "v1")
		goes.delete(deleted)
		goes.serve(unseen, "")
		loses.uninstall(removed)
	})
	loses.awaitStarted(behindRemoved)
	mustHold()

	goes.serve(unseen, "v1")
	goes.awaitStarted(behindDeleted)

	survivor.kind = stays.serve(unserved, "v2")
	c.awaitState(t, unserved.framework(), "Available")
	stays.mustWait(behindSurvivor, survivor.kind)
	stays.mustBeUndisturbed(survivor)
	stays.report(survivor, unserved.finished)
	stays.awaitStarted(behindSurvivor)
	stays.awaitCondition(survivor, kueue.WorkloadFinished, "True", "Succeeded")
}

// testRuntimes takes the runtime of a running TrainJob away, with its CRD. Trainer has a copy.
func (c *cluster) testRuntimes(t *testing.T) {
	m := c.newTeam(t)
	m.install(trainJob)
	running := m.start(m.manifest(trainJob, "train"))
	waiter := m.apply(m.hog("waiter"))

	m.uninstall(clusterRuntime)
	c.awaitState(t, trainJob.framework(), "NotInstalled", clusterRuntime.crdName())
	m.mustWait(waiter, job)

	m.establish(clusterRuntime)
	m.awaitWaiting(m.apply(m.manifest(trainJob, "late")), "there is no ClusterTrainingRuntime")
	m.mustWait(waiter, job)
	m.mustBeUndisturbed(running)
}

func (c *cluster) crds() dynamic.ResourceInterface {
	return c.objects.Resource(schema.GroupVersionResource{Group: "apiextensions.k8s.io", Version: "v1", Resource: "customresourcedefinitions"})
}

// crd returns the project's own or, for a custom kind, one that keeps every field and serves v1 of two versions.
func (k kind) crd(t testing.TB) *unstructured.Unstructured {
	t.Helper()
	if k.crds != nil {
		crd := readObject(t, k.crds.module.Dir(t), k.crds.path, k.Group+"_"+k.plural()+".yaml")
		dropDescriptions(crd.Object)
		return crd
	}
	return &unstructured.Unstructured{Object: parse(t, `
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata: {name: %s}
spec:
  group: %s
  scope: Namespaced
  names: {kind: %s, plural: %s}
  versions:
    - {name: v1, served: true, storage: true, subresources: {status: {}}, schema: &any {
        openAPIV3Schema: {type: object, x-kubernetes-preserve-unknown-fields: true}}}
    - {name: v2, served: false, storage: false, subresources: {status: {}}, schema: *any}`, k.crdName(), k.Group, k.Kind, k.plural())}
}

// dropDescriptions spares the API server most of a CRD's bytes. It validates as before.
func dropDescriptions(value any) {
	switch value := value.(type) {
	case []any:
		for _, item := range value {
			dropDescriptions(item)
		}
	case map[string]any:
		if _, isProse := value["description"].(string); isProse { // a field of that name has a schema
			delete(value, "description")
		}
		for _, item := range value {
			dropDescriptions(item)
		}
	}
}

// install is establish for a kind that several cases share, with whatever its jobs need.
func (m *team) install(k kind) {
	m.t.Helper()
	if k.Kind == job.Kind {
		return
	}
	once, _ := m.installed.LoadOrStore(k.crdName(), new(sync.Once))
	once.(*sync.Once).Do(func() {
		if k.Kind == trainJob.Kind {
			m.establish(namespaceRuntime)
			m.establish(clusterRuntime)
			runtime := readObject(m.t, "testdata", "runtime.yaml")
			_, err := m.objects.Resource(clusterRuntime.resource()).Apply(m.t.Context(), runtime.GetName(), runtime, metav1.ApplyOptions{FieldManager: "admin"})
			check(m.t, err)
		}
		m.establish(k)
	})
}

// establish creates a kind's CRD, and returns the moment that it can be used.
func (m *team) establish(k kind) {
	m.t.Helper()
	m.createCRD(k)
	m.awaitServed(k)
}

// createCRD returns once it is Established. It watches, for polling would give Usher a head start.
func (m *team) createCRD(k kind) {
	m.t.Helper()
	created, err := m.crds().Create(m.t.Context(), k.crd(m.t), metav1.CreateOptions{})
	check(m.t, err)
	m.watchUntil(m.crds(), created, isEstablished)
}

func (m *team) watchUntil(api dynamic.ResourceInterface, from *unstructured.Unstructured, done func(*unstructured.Unstructured) bool) {
	m.t.Helper()
	changes, err := api.Watch(m.t.Context(), metav1.ListOptions{
		FieldSelector: "metadata.name=" + from.GetName(), ResourceVersion: from.GetResourceVersion(), TimeoutSeconds: new(int64(rig.Patience.Seconds())),
	})
	check(m.t, err)
	defer changes.Stop()
	for change := range changes.ResultChan() {
		if now, ok := change.Object.(*unstructured.Unstructured); ok && done(now) {
			return
		}
	}
	m.t.Fatalf("gave up watching %s %s", from.GetKind(), from.GetName())
}

func isEstablished(crd *unstructured.Unstructured) bool {
	conditions, _, _ := unstructured.NestedSlice(crd.Object, "status", "conditions")
	return slices.ContainsFunc(conditions, func(c any) bool {
		condition, _ := c.(map[string]any)
		return condition["type"] == "Established" && condition["status"] == "True"
	})
}

// awaitServed allows for the API server, which learns of its own CRDs from a watch.
func (m *team) awaitServed(k kind) {
	m.t.Helper()
	m.eventually(k.crdName()+" to be served as "+k.Version, func() error { return m.tryList(k) })
}

func (m *team) tryList(k kind) error {
	_, err := m.objects.Resource(k.resource()).List(m.t.Context(), metav1.ListOptions{Limit: 1})
	return err
}

// serve makes a custom kind's CRD serve that version alone, or none.
func (m *team) serve(k kind, version string) kind {
	m.t.Helper()
	_, err := m.crds().Patch(m.t.Context(), k.crdName(), types.JSONPatchType, fmt.Appendf(nil, `[
		{"op": "add", "path": "/spec/versions/0/served", "value": %t},
		{"op": "add", "path": "/spec/versions/1/served", "value": %t}]`, version == "v1", version == "v2"), metav1.PatchOptions{})
	check(m.t, err)
	if version == "" {
		m.eventually(k.crdName()+" not to be served", func() error { return isGone(m.tryList(k)) })
	} else {
		m.awaitServed(k.at(version))
	}
	return k.at(version)
}

func (m *team) uninstall(k kind) {
	m.t.Helper()
	check(m.t, m.crds().Delete(m.t.Context(), k.crdName(), metav1.DeleteOptions{}))
	m.eventually(k.crdName()+" to go", func() error {
		_, err := m.crds().Get(m.t.Context(), k.crdName(), metav1.GetOptions{})
		return isGone(err)
	})
}

// isGone turns the result of a read into an error, for eventually, unless it is NotFound.
func isGone(err error) error {
	if apierrors.IsNotFound(err) {
		return nil
	}
	return errors.Join(errors.New("it is still there"), err)
}
