package armada

import (
	"errors"
	"fmt"
	"testing"

	"google.golang.org/protobuf/proto"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/client-go/dynamic"
	"sigs.k8s.io/yaml"

	"usher.dev/usher/libs/armada/armadatest"
	"usher.dev/usher/libs/armada/queues"
	"usher.dev/usher/libs/expect"
	armadapb "usher.dev/usher/proto/armada"
	"usher.dev/usher/tests/rig"
)

// resource is a Queue, which need not exist, and Armada's queue of that name.
type resource struct {
	*cluster
	t               testing.TB
	namespace, name string
}

func (c *cluster) resource(t testing.TB, namespace, name string) resource {
	return resource{c, t, namespace, name}
}

// synced returns a new resource once its queue is in Armada.
func (c *cluster) synced(t testing.TB, name, spec string) resource {
	t.Helper()
	r := c.resource(t, "a", name)
	r.apply(spec)
	r.await("Synced")
	return r
}

func (r resource) api() dynamic.ResourceInterface {
	return r.objects.Resource(queues.Resource).Namespace(r.namespace)
}

// tryApply takes the fields of a spec, in YAML's flow style.
func (r resource) tryApply(spec string, dryRun ...string) error {
	object := parse(r.t, fmt.Appendf(nil, "{apiVersion: core.armadaproject.io/v1alpha1, kind: Queue, metadata: {name: %s}, spec: {%s}}", r.name, spec))
	_, err := r.api().Apply(r.t.Context(), r.name, object, metav1.ApplyOptions{FieldManager: "git", DryRun: dryRun})
	return err
}

func parse(t testing.TB, manifest []byte) *unstructured.Unstructured {
	t.Helper()
	object := &unstructured.Unstructured{}
	check(t, yaml.Unmarshal(manifest, object))
	return object
}

func (r resource) apply(spec string) {
	r.t.Helper()
	check(r.t, r.tryApply(spec))
}

func (r resource) get() *unstructured.Unstructured {
	r.t.Helper()
	object, err := r.api().Get(r.t.Context(), r.name, metav1.GetOptions{})
	check(r.t, err)
	return object
}

func (r resource) patch(merge string) {
	r.t.Helper()
	_, err := r.api().Patch(r.t.Context(), r.name, types.MergePatchType, []byte(merge), metav1.PatchOptions{})
	check(r.t, err)
}

func (r resource) delete() {
	r.t.Helper()
	check(r.t, r.api().Delete(r.t.Context(), r.name, metav1.DeleteOptions{}))
}

// await waits for a status about the present spec, with that reason and those words in its message.
func (r resource) await(reason string, words ...string) {
	r.t.Helper()
	rig.Eventually(r.t, r.name+" to be "+reason, func() error {
		q, err := queues.FromCluster(r.get())
		if err != nil {
			return err
		}
		ready := meta.FindStatusCondition(q.Status.Conditions, "Ready")
		if ready == nil {
			return errors.New("it has no Ready condition")
		}
		return errors.Join(expect.Is(q.Status.ObservedGeneration, q.Generation), expect.Is(ready.Reason, reason),
			expect.Is(ready.Status == metav1.ConditionTrue, reason == "Synced"), expect.Says(ready.Message, words...))
	})
}

func (r resource) awaitGone() {
	r.t.Helper()
	rig.Eventually(r.t, r.name+" to go", func() error {
		_, err := r.api().Get(r.t.Context(), r.name, metav1.GetOptions{})
		return expect.Is(apierrors.IsNotFound(err), true)
	})
}

// awaitEvent waits for one whose type, reason and message have all the words.
func (r resource) awaitEvent(words ...string) {
	r.t.Helper()
	rig.Eventually(r.t, "an Event", func() error {
		events, err := r.client.CoreV1().Events(r.namespace).List(r.t.Context(), metav1.ListOptions{FieldSelector: "involvedObject.name=" + r.name})
		check(r.t, err)
		var all []string
		for _, event := range events.Items {
			if all = append(all, event.Type+" "+event.Reason+" "+event.Message); expect.Says(all[len(all)-1], words...) == nil {
				return nil
			}
		}
		return fmt.Errorf("none of %q has %q", all, words)
	})
}

// factor returns the priority factor in Armada, or 0 if there is no such queue.
func (r resource) factor() float64 { return r.armada.Queue(r.name).GetPriorityFactor() }

// awaitRepair is for a resource whose priority factor is 2.
func (r resource) awaitRepair() {
	r.t.Helper()
	rig.Eventually(r.t, "the priority factor of "+r.name, func() error { return expect.Is(r.factor(), 2) })
}

func (r resource) editFactor(factor float64) {
	r.armada.Edit(r.name, func(q *armadapb.Queue) { q.PriorityFactor = factor })
}

// want compares the whole queue, but for Usher's own labels.
func (r resource) want(want *armadapb.Queue) {
	r.t.Helper()
	got := r.armada.Queue(r.name)
	for _, label := range []string{"cluster", "namespace", "uid"} {
		delete(got.GetLabels(), "usher.dev/"+label)
	}
	if want.Name = r.name; !proto.Equal(got, want) {
		r.t.Fatalf("Armada has %v, want %v", got, want)
	}
}

func (r resource) writes() int {
	return r.calls(func(call armadatest.Call) bool { return call.Queue == r.name && call.IsWrite() })
}
