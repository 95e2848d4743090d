package frameworks

import (
	"encoding/json"
	"errors"
	"fmt"
	"slices"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/meta"
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/client-go/dynamic"
	kueue "sigs.k8s.io/kueue/apis/kueue/v1beta2"

	"usher.dev/usher/libs/expect"
	"usher.dev/usher/tests/rig"
)

// These are spelt out, and not imported, because users' manifests spell them out.
const (
	queueLabel       = "kueue.x-k8s.io/queue-name"
	podSetLabel      = "kueue.x-k8s.io/podset"
	priorityLabel    = "kueue.x-k8s.io/priority-class"
	stampAnnotation  = "usher.dev/stamp"
	partOfAnnotation = "usher.dev/part-of"
)

const (
	poolLabel = "example.com/pool"
	urgent    = "urgent" // a WorkloadPriorityClass
	quota     = 100      // CPUs; each pod asks for one
	noRoom    = "insufficient unused quota for cpu"
)

// team is a namespace with the LocalQueues "main" and "spare". Each has a ClusterQueue
// to itself. The first of those, and the flavor of both, have the team's name.
type team struct {
	*cluster
	t    testing.TB
	name string
	// user is who creates and edits its objects.
	user dynamic.Interface
}

func (c *cluster) newTeam(t testing.TB) *team {
	t.Helper()
	m := &team{cluster: c, t: t, name: fmt.Sprint("team-", c.teams.Add(1)), user: c.objects}
	_, err := c.client.CoreV1().Namespaces().Create(t.Context(), &corev1.Namespace{ObjectMeta: named(m.name)}, metav1.CreateOptions{})
	check(t, err)
	_, err = c.client.Flavors().Create(t.Context(), &kueue.ResourceFlavor{ObjectMeta: named(m.name), Spec: kueue.ResourceFlavorSpec{
		NodeLabels:  map[string]string{poolLabel: "spot"},
		Tolerations: []corev1.Toleration{{Key: "spot", Operator: corev1.TolerationOpExists}},
	}}, metav1.CreateOptions{})
	check(t, err)
	for queue, pool := range map[string]string{"main": m.name, "spare": m.name + "-spare"} {
		_, err = c.client.ClusterQueues().Create(t.Context(), &kueue.ClusterQueue{ObjectMeta: named(pool), Spec: kueue.ClusterQueueSpec{
			NamespaceSelector: &metav1.LabelSelector{},
			Preemption:        &kueue.ClusterQueuePreemption{WithinClusterQueue: kueue.PreemptionPolicyLowerPriority},
			ResourceGroups: []kueue.ResourceGroup{{CoveredResources: []corev1.ResourceName{"cpu", "memory"}, Flavors: []kueue.FlavorQuotas{{
				Name: kueue.ResourceFlavorReference(m.name), Resources: []kueue.ResourceQuota{
					{Name: "cpu", NominalQuota: *resource.NewQuantity(quota, "")}, {Name: "memory", NominalQuota: resource.MustParse("1Ti")},
				},
			}}}},
		}}, metav1.CreateOptions{})
		check(t, err)
		m.addQueue(queue, pool)
	}
	return m
}

func (m *team) addQueue(name, pool string) {
	m.t.Helper()
	_, err := m.client.LocalQueues(m.name).Create(m.t.Context(), &kueue.LocalQueue{
		ObjectMeta: named(name), Spec: kueue.LocalQueueSpec{ClusterQueue: kueue.ClusterQueueReference(pool)},
	}, metav1.CreateOptions{})
	check(m.t, err)
}

func (m *team) eventually(what string, f func() error) {
	m.t.Helper()
	rig.Eventually(m.t, what, f)
}

// object is a job as it was when it was read or written.
type object struct {
	*unstructured.Unstructured
	kind kind
}

func (o object) String() string { return o.kind.Kind + " " + o.GetName() }

// field turns a path below the spec into unstructured's form.
func field(path string) []string { return strings.Split("spec/"+path, "/") }

func (o object) suspended() bool {
	suspended, _, _ := unstructured.NestedBool(o.Object, field(o.kind.suspend)...)
	return suspended
}

func (o object) spec() any     { return o.Object["spec"] }
func (o object) stamp() string { return o.GetAnnotations()[stampAnnotation] }

func (o object) label(key, value string) object {
	_ = unstructured.SetNestedField(o.Object, value, "metadata", "labels", key) // metadata is a map
	return o
}

// manifest is the kind's sample as a user writes it: labelled, and not suspended.
func (m *team) manifest(k kind, name string) object {
	m.t.Helper()
	o := object{readObject(m.t, "testdata", k.sample+".yaml"), k}
	o.SetGroupVersionKind(k.GroupVersionKind)
	o.SetName(name)
	return o.label(queueLabel, "main")
}

// with sets a field below the spec to a value in YAML.
func (m *team) with(o object, path, value string) object {
	m.t.Helper()
	check(m.t, unstructured.SetNestedField(o.Object, parse(m.t, "value: %s", value)["value"], field(path)...))
	return o
}

// hog is a batch Job that needs the whole quota, so it runs only when nothing else holds any.
func (m *team) hog(name string) object {
	m.t.Helper()
	return m.with(m.manifest(job, name), "parallelism", fmt.Sprint(quota))
}

func (m *team) api(o object) dynamic.ResourceInterface {
	return m.user.Resource(o.kind.resource()).Namespace(m.name)
}

// tryApply creates by server-side apply. The API server would hold a plain create
// for the first seconds of its CRD's life, which are the ones of interest.
func (m *team) tryApply(o object, dryRun ...string) (object, error) {
	applied, err := m.api(o).Apply(m.t.Context(), o.GetName(), o.Unstructured, metav1.ApplyOptions{FieldManager: "user", Force: true, DryRun: dryRun})
	return object{applied, o.kind}, err
}

func (m *team) apply(o object) object {
	m.t.Helper()
	applied, err := m.tryApply(o)
	check(m.t, err)
	return applied
}

func (m *team) get(o object) object {
	m.t.Helper()
	got, err := m.api(o).Get(m.t.Context(), o.GetName(), metav1.GetOptions{})
	check(m.t, err)
	return object{got, o.kind}
}

func (m *team) tryPatch(o object, how types.PatchType, patch any, subresources ...string) (object, error) {
	text, err := json.Marshal(patch)
	if err != nil {
		return object{}, err
	}
	patched, err := m.api(o).Patch(m.t.Context(), o.GetName(), how, text, metav1.PatchOptions{}, subresources...)
	return object{patched, o.kind}, err
}

// trySet edits one field below the spec.
func (m *team) trySet(o object, path string, value any) (object, error) {
	return m.tryPatch(o, types.JSONPatchType, []map[string]any{{"op": "add", "path": "/spec/" + path, "value": value}})
}

func (m *team) set(o object, path string, value any) object {
	m.t.Helper()
	edited, err := m.trySet(o, path, value)
	check(m.t, err)
	return edited
}

// report writes a status, as the job's operator would.
func (m *team) report(o object, status string) {
	m.t.Helper()
	_, err := m.tryPatch(o, types.MergePatchType, parse(m.t, "status: %s", status), "status")
	check(m.t, err)
}

func (m *team) delete(o object) {
	m.t.Helper()
	check(m.t, m.api(o).Delete(m.t.Context(), o.GetName(), metav1.DeleteOptions{PropagationPolicy: new(metav1.DeletePropagationBackground)}))
}

func (m *team) awaitStarted(o object) (started object) {
	m.t.Helper()
	m.eventually(o.String()+" to start", func() error {
		if started = m.get(o); started.suspended() || started.stamp() == "" {
			return fmt.Errorf("it has the stamp %q, and suspend is %v", started.stamp(), started.suspended())
		}
		return nil
	})
	return started
}

// start submits a job that fits, and reports it active once it has been started.
func (m *team) start(o object) object {
	m.t.Helper()
	started := m.awaitStarted(m.apply(o))
	m.report(started, o.kind.active)
	return started
}

// awaitWaiting waits until Usher has looked at the job and says why it may not run.
func (m *team) awaitWaiting(o object, why string) *kueue.Workload {
	m.t.Helper()
	w := m.awaitCondition(o, kueue.WorkloadQuotaReserved, "False", why)
	if !m.get(o).suspended() {
		m.t.Fatalf("%s has no quota and is not suspended", o)
	}
	return w
}

// workloadsOf finds them as Kueue's users do, by the job-uid label.
func (m *team) workloadsOf(o object) []*kueue.Workload {
	return slices.DeleteFunc(m.workloads.List(), func(w *kueue.Workload) bool { return w.Labels["kueue.x-k8s.io/job-uid"] != string(o.GetUID()) })
}

// awaitCondition waits for a condition of the job's Workload to have text in "REASON: MESSAGE".
func (m *team) awaitCondition(o object, kind string, status metav1.ConditionStatus, text string) (w *kueue.Workload) {
	m.t.Helper()
	m.eventually(fmt.Sprintf("the Workload of %s to be %s=%s", o, kind, status), func() error {
		workloads := m.workloadsOf(o)
		if len(workloads) != 1 {
			return fmt.Errorf("it has %d", len(workloads))
		}
		w = workloads[0]
		if c := meta.FindStatusCondition(w.Status.Conditions, kind); c != nil && c.Status == status {
			return expect.Says(c.Reason+": "+c.Message, text)
		}
		return fmt.Errorf("its conditions are %v", w.Status.Conditions)
	})
	return w
}

// settle returns once Usher has acted on all that has been done to objects of that kind: a
// later one has come the same way, through watch, log and decision, and has been started.
func (m *team) settle(k kind) {
	m.t.Helper()
	marker := m.apply(m.manifest(k, "marker").label(queueLabel, "spare"))
	m.awaitCondition(marker, kueue.WorkloadAdmitted, "True", "")
	m.awaitStarted(marker)
	m.delete(marker)
}

// mustWait fails unless a job is still without quota, now that all about a kind is known.
func (m *team) mustWait(o object, known kind) {
	m.t.Helper()
	m.settle(known)
	m.awaitWaiting(o, "")
}

func (m *team) mustBeUndisturbed(started object) {
	m.t.Helper()
	now := m.get(started)
	check(m.t, errors.Join(expect.Is(now.suspended(), false), expect.Is(now.stamp(), started.stamp()), same(now.spec(), started.spec())))
}

func (m *team) mustRefuse(err error, why string) {
	m.t.Helper()
	if err := expect.Says(fmt.Sprint(err), "usher", "denied the request", why); err != nil {
		m.t.Fatal(err)
	}
}

func same(got, want any) error {
	if diff := cmp.Diff(want, got); diff != "" {
		return fmt.Errorf("-want +got:\n%s", diff)
	}
	return nil
}
