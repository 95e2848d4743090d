package e2e

import (
	"errors"
	"fmt"
	"slices"
	"strings"
	"testing"

	batchv1 "k8s.io/api/batch/v1"
	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/api/meta"
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	kueue "sigs.k8s.io/kueue/apis/kueue/v1beta2"

	"usher.dev/usher/libs/expect"
	"usher.dev/usher/tests/rig"
	"usher.dev/usher/tools/controlplane"
)

// These are spelt out, and not imported, because users' manifests spell them out.
const (
	queueLabel      = "kueue.x-k8s.io/queue-name"
	stampAnnotation = "usher.dev/stamp"
	inUseFinalizer  = "kueue.x-k8s.io/resource-in-use"
)

// team is a namespace with a LocalQueue "main". Its ClusterQueue and that queue's
// flavor, which is the tainted node, have the team's name.
type team struct {
	*cluster
	t    *testing.T
	name string
	pool string // its ClusterQueue
}

func (c *cluster) newTeam(t *testing.T, cpus int64) *team {
	t.Helper()
	m := c.newNamespace(t, "")
	m.pool = m.name
	c.mu.Lock()
	c.limits[m.pool] = 1000 * cpus
	c.mu.Unlock()

	_, err := c.client.Flavors().Create(t.Context(), &kueue.ResourceFlavor{ObjectMeta: named(m.name), Spec: kueue.ResourceFlavorSpec{
		NodeLabels:  map[string]string{poolLabel: "spot"},
		Tolerations: []corev1.Toleration{{Key: "spot", Operator: corev1.TolerationOpExists}},
	}}, metav1.CreateOptions{})
	check(t, err)
	_, err = c.client.ClusterQueues().Create(t.Context(), &kueue.ClusterQueue{ObjectMeta: named(m.name), Spec: kueue.ClusterQueueSpec{
		NamespaceSelector: &metav1.LabelSelector{},
		AdmissionScope:    &kueue.AdmissionScope{AdmissionMode: kueue.UsageBasedAdmissionFairSharing},
		ResourceGroups: []kueue.ResourceGroup{{CoveredResources: []corev1.ResourceName{"cpu"}, Flavors: []kueue.FlavorQuotas{{
			Name: kueue.ResourceFlavorReference(m.name), Resources: []kueue.ResourceQuota{{Name: "cpu", NominalQuota: *resource.NewQuantity(cpus, "")}},
		}}}},
	}}, metav1.CreateOptions{})
	check(t, err)
	m.addQueue("main")
	return m
}

// neighbour returns another team that shares this one's ClusterQueue.
func (m *team) neighbour() *team {
	other := m.newNamespace(m.t, m.pool)
	other.addQueue("main")
	return other
}

func (c *cluster) newNamespace(t *testing.T, pool string) *team {
	t.Helper()
	c.mu.Lock()
	c.teams++
	m := &team{cluster: c, t: t, name: fmt.Sprint("team-", c.teams), pool: pool}
	c.mu.Unlock()
	_, err := c.client.CoreV1().Namespaces().Create(t.Context(), &corev1.Namespace{ObjectMeta: named(m.name)}, metav1.CreateOptions{})
	check(t, err)
	return m
}

func named(name string) metav1.ObjectMeta { return metav1.ObjectMeta{Name: name} }

func (m *team) addQueue(name string) {
	m.t.Helper()
	_, err := m.client.LocalQueues(m.name).Create(m.t.Context(), &kueue.LocalQueue{
		ObjectMeta: named(name), Spec: kueue.LocalQueueSpec{ClusterQueue: kueue.ClusterQueueReference(m.pool)},
	}, metav1.CreateOptions{})
	check(m.t, err)
}

// pod is a template for one CPU, which runs until it is deleted.
func (m *team) pod() corev1.PodTemplateSpec {
	return corev1.PodTemplateSpec{
		ObjectMeta: metav1.ObjectMeta{Labels: map[string]string{poolOf: m.pool}},
		Spec: corev1.PodSpec{RestartPolicy: corev1.RestartPolicyNever, Containers: []corev1.Container{{
			Name: "main", Image: "worker", Resources: corev1.ResourceRequirements{Limits: corev1.ResourceList{"cpu": resource.MustParse("1")}},
		}}},
	}
}

// manifest is a Job of one pod as a user writes it: labelled, and not suspended.
func (m *team) manifest(name string, edits ...func(*batchv1.Job)) *batchv1.Job {
	job := &batchv1.Job{
		ObjectMeta: metav1.ObjectMeta{Name: name, Labels: map[string]string{queueLabel: "main"}, Annotations: map[string]string{}},
		Spec:       batchv1.JobSpec{Template: m.pod()},
	}
	for _, edit := range edits {
		edit(job)
	}
	return job
}

func runFor(duration string) func(*batchv1.Job) {
	return func(job *batchv1.Job) {
		job.Spec.Template.Annotations = map[string]string{controlplane.RunFor: duration}
	}
}

// unmanaged makes a Job that names no queue, and that the auditor does not count.
func unmanaged(job *batchv1.Job) { job.Labels, job.Spec.Template.Labels = nil, nil }

func (m *team) submit(name string, edits ...func(*batchv1.Job)) *batchv1.Job {
	m.t.Helper()
	job, err := m.client.BatchV1().Jobs(m.name).Create(m.t.Context(), m.manifest(name, edits...), metav1.CreateOptions{})
	check(m.t, err)
	return job
}

func (m *team) job(name string) *batchv1.Job {
	m.t.Helper()
	job, err := m.client.BatchV1().Jobs(m.name).Get(m.t.Context(), name, metav1.GetOptions{})
	check(m.t, err)
	return job
}

func (m *team) tryPatchJob(name, patch string, subresources ...string) (*batchv1.Job, error) {
	return m.client.BatchV1().Jobs(m.name).Patch(m.t.Context(), name, types.MergePatchType, []byte(patch), metav1.PatchOptions{}, subresources...)
}

func (m *team) patchJob(name, patch string, subresources ...string) *batchv1.Job {
	m.t.Helper()
	job, err := m.tryPatchJob(name, patch, subresources...)
	check(m.t, err)
	return job
}

func (m *team) deleteJob(name string, policy metav1.DeletionPropagation) {
	m.t.Helper()
	check(m.t, m.client.BatchV1().Jobs(m.name).Delete(m.t.Context(), name, metav1.DeleteOptions{PropagationPolicy: &policy}))
}

func (m *team) patchClusterQueue(patch string) {
	m.t.Helper()
	_, err := m.client.ClusterQueues().Patch(m.t.Context(), m.pool, types.MergePatchType, []byte(patch), metav1.PatchOptions{})
	check(m.t, err)
}

func (m *team) patchWorkload(name, patch string, subresources ...string) {
	m.t.Helper()
	_, err := m.client.Workloads(m.name).Patch(m.t.Context(), name, types.MergePatchType, []byte(patch), metav1.PatchOptions{}, subresources...)
	check(m.t, err)
}

func (m *team) eventually(what string, f func() error) {
	m.t.Helper()
	rig.Eventually(m.t, what, f)
}

// awaitPods waits until the Job is unsuspended and has that many pods ready.
func (m *team) awaitPods(name string, pods int32) (job *batchv1.Job) {
	m.t.Helper()
	m.eventually(name+" to run", func() error {
		if job = m.job(name); *job.Spec.Suspend || job.Status.Ready == nil || job.Annotations[stampAnnotation] == "" {
			return errors.New("it has not been started")
		}
		return expect.Is(*job.Status.Ready, pods)
	})
	return job
}

func (m *team) awaitRunning(name string) *batchv1.Job {
	m.t.Helper()
	return m.awaitPods(name, 1)
}

func (m *team) awaitComplete(name string) {
	m.t.Helper()
	m.eventually(name+" to complete", func() error { return expect.Is(m.job(name).Status.CompletionTime != nil, true) })
}

// awaitWaiting waits until Usher has looked at the Job and says why it may not run.
func (m *team) awaitWaiting(name, why string) *kueue.Workload {
	m.t.Helper()
	w := m.awaitCondition(m.workloadOf(name), kueue.WorkloadQuotaReserved, "False", why)
	if !*m.job(name).Spec.Suspend {
		m.t.Fatalf("%s has no quota and is not suspended", name)
	}
	return w
}

const noRoom = "insufficient unused quota for cpu"

// workloadOf finds a Job's Workload as Kueue's users do, by the job-uid label.
func (m *team) workloadOf(job string) (name string) {
	m.t.Helper()
	selector := "kueue.x-k8s.io/job-uid=" + string(m.job(job).UID)
	m.eventually("the Workload of "+job, func() error {
		list, err := m.client.Workloads(m.name).List(m.t.Context(), metav1.ListOptions{LabelSelector: selector})
		if err == nil && len(list.Items) == 1 {
			name = list.Items[0].Name
			return nil
		}
		return errors.Join(errors.New("there is not exactly one"), err)
	})
	return name
}

// awaitCondition waits for a Workload's condition to have text in "REASON: MESSAGE".
func (m *team) awaitCondition(workload, kind string, status metav1.ConditionStatus, text string) (w *kueue.Workload) {
	m.t.Helper()
	m.eventually(fmt.Sprintf("%s to be %s=%s", workload, kind, status), func() (err error) {
		if w, err = m.client.Workloads(m.name).Get(m.t.Context(), workload, metav1.GetOptions{}); err != nil {
			return err
		}
		return hasCondition(w.Status.Conditions, kind, status, text)
	})
	return w
}

func hasCondition(conditions []metav1.Condition, kind string, status metav1.ConditionStatus, text string) error {
	if c := meta.FindStatusCondition(conditions, kind); c == nil || c.Status != status || !strings.Contains(c.Reason+": "+c.Message, text) {
		return fmt.Errorf("no %s=%s with %q in %v", kind, status, text, conditions)
	}
	return nil
}

func (m *team) awaitEvents(object string, reasons ...string) {
	m.t.Helper()
	m.eventually("the Events of "+object, func() error {
		list, err := m.client.CoreV1().Events(m.name).List(m.t.Context(), metav1.ListOptions{FieldSelector: "source=usher,involvedObject.name=" + object})
		if err != nil {
			return err
		}
		for _, reason := range reasons {
			if !slices.ContainsFunc(list.Items, func(e corev1.Event) bool { return e.Reason == reason }) {
				return fmt.Errorf("none is %s", reason)
			}
		}
		return nil
	})
}

// isGone turns the result of a Get into an error, for eventually, unless it is NotFound.
func isGone[T any](_ T, err error) error {
	if apierrors.IsNotFound(err) {
		return nil
	}
	return errors.Join(errors.New("it is still there"), err)
}

func (m *team) mustRefuse(err error, why string) {
	m.t.Helper()
	if err == nil || !strings.Contains(err.Error(), why) {
		m.t.Fatalf("got %v, want a refusal that says %q", err, why)
	}
}
