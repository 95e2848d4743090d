package e2e

import (
	"fmt"
	"net/http"
	"os"
	"path/filepath"
	"strings"
	"testing"

	batchv1 "k8s.io/api/batch/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	kueue "sigs.k8s.io/kueue/apis/kueue/v1beta2"

	"usher.dev/usher/libs/expect"
	"usher.dev/usher/libs/frameworks"
	"usher.dev/usher/libs/kube"
	"usher.dev/usher/tests/rig"
)

func TestDevCarriesOnWhereItStopped(t *testing.T) {
	t.Parallel()
	c, dir, config := newCluster(t), t.TempDir(), configFile(t, fairSharing)
	dev := rig.StartDev(t, c.Kubeconfig, dir, "--config", config)
	m := c.newTeam(t, 2)
	m.submit("steady")
	m.submit("job-0")
	steady := m.awaitRunning("steady")
	var env []string

	for i, outage := range []struct {
		name  string
		cause func()
	}{
		{"SIGTERM", func() { check(t, dev.Stop()) }},
		{"SIGKILL", func() { dev.Kill() }},
		{"a stop, from a shell that has read DIR/env", func() { check(t, dev.Stop()); env = dev.Env() }},
		{"the loss of the log", func() { check(t, dev.Stop()); check(t, os.RemoveAll(filepath.Join(dir, "nats"))) }},
	} {
		t.Log("after", outage.name)
		current, next, last := fmt.Sprint("job-", i), fmt.Sprint("job-", i+1), fmt.Sprint("last-", i)
		m.awaitRunning(current)
		m.awaitAdmitted(m.workloadOf(current))
		m.submit(next)
		m.awaitWaiting(next, noRoom)
		used := m.consumed()

		outage.cause()
		m.deleteJob(current, metav1.DeletePropagationBackground) // an event that nobody sees
		dev = rig.StartDevWithEnv(t, env, c.Kubeconfig, dir, "--config", config)

		m.awaitRunning(next)
		m.submit(last)
		m.awaitWaiting(last, noRoom)
		m.awaitLocalQueue(func(lq *kueue.LocalQueue) error { return expect.Is(lq.Status.PendingWorkloads, 1) })
		m.deleteJob(last, metav1.DeletePropagationBackground)
		m.awaitLocalQueue(func(lq *kueue.LocalQueue) error { return expect.Is(lq.Status.PendingWorkloads, 0) })
		if now := m.consumed(); now <= used {
			t.Errorf("usage fell from %g to %g", used, now)
		}
		mustBeUndisturbed(t, steady, m.job("steady"))
	}
}

func TestAnEmptyLogCountsThePodsOfDeletedWorkloads(t *testing.T) {
	t.Parallel()
	c := newCluster(t)
	dev := rig.StartDev(t, c.Kubeconfig, t.TempDir())
	m := c.newTeam(t, 3)
	m.addWebhook("workloads", "object.metadata.name.startsWith('job-unmirrored')", http.StatusForbidden)
	m.submit("unmirrored")
	m.submit("unstamped")
	m.createWorkload("owned", m.withOwner, func(w *kueue.Workload) { w.Finalizers = []string{"example.com/pods"} })
	m.awaitAdmitted("owned")
	m.awaitAdmitted(m.workloadOf("unstamped"))
	for _, name := range []string{"unmirrored", "unstamped"} {
		m.awaitRunning(name)
		m.deleteJob(name, metav1.DeletePropagationOrphan)
		m.eventually("the Job to go", func() error {
			return isGone(c.client.BatchV1().Jobs(m.name).Get(t.Context(), name, metav1.GetOptions{}))
		})
	}
	check(t, c.client.Workloads(m.name).Delete(t.Context(), "owned", metav1.DeleteOptions{}))

	// One pod is made to look like Kueue's, and a stranger copies its stamp to block the queue.
	pods, err := c.client.CoreV1().Pods(m.name).List(t.Context(), metav1.ListOptions{LabelSelector: "job-name=unstamped"})
	check(t, err)
	original, stranger := pods.Items[0], c.newTeam(t, 1)
	stranger.pool = m.pool
	stranger.addQueue("other")
	m.patchClusterQueue(`{"spec": {"namespaceSelector": {"matchLabels": {"kubernetes.io/metadata.name": "` + m.name + `"}}}}`)
	stamp := original.Annotations["usher.dev/job-stamp"]
	for queue, stamp := range map[string]string{"main": stamp, "other": strings.Replace(stamp, `"localQueue":"main"`, `"localQueue":"other"`, 1)} {
		forged := &corev1.Pod{ObjectMeta: metav1.ObjectMeta{Name: queue, Annotations: map[string]string{"usher.dev/job-stamp": stamp}, Labels: map[string]string{
			"kueue.x-k8s.io/podset": "main", "usher.dev/job-uid": queue, batchv1.JobNameLabel: "forged",
		}}, Spec: stranger.pod().Spec}
		_, err = c.client.CoreV1().Pods(stranger.name).Create(t.Context(), forged, metav1.CreateOptions{})
		check(t, err)
	}
	_, err = c.client.CoreV1().Pods(m.name).Patch(t.Context(), original.Name, types.MergePatchType,
		[]byte(`{"metadata": {"annotations": {"usher.dev/job-stamp": null}}}`), metav1.PatchOptions{})
	check(t, err)

	check(t, dev.Stop())
	rig.StartDev(t, c.Kubeconfig, t.TempDir())
	m.submit("first")
	m.awaitWaiting("first", noRoom)
	check(t, c.client.CoreV1().Pods(m.name).DeleteCollection(t.Context(), metav1.DeleteOptions{}, metav1.ListOptions{}))
	m.awaitRunning("first")
	m.submit("filler")
	m.awaitRunning("filler")

	m.submit("second")
	m.awaitWaiting("second", noRoom)
	m.patchWorkload("owned", finished, "status")
	m.awaitRunning("second")
}

// The test plays the queue-sync of a lost log, whose last start is still on its way.
func TestARebuildWaitsForStartsThatAreUnderWay(t *testing.T) {
	t.Parallel()
	c := newCluster(t)
	dev := rig.StartDev(t, c.Kubeconfig, t.TempDir(), "--without", "admission")
	m := c.newTeam(t, 1)
	m.submit("first")
	m.submit("late")
	check(t, dev.Stop())

	dev = rig.StartDev(t, c.Kubeconfig, t.TempDir(), "--without", "ingest")
	account, err := kube.LoadConfig(filepath.Join(dev.DataDir, "kubeconfig"))
	check(t, err)
	usher, err := kube.NewClient(account)
	check(t, err)
	ingest, _ := dev.Serve("ingest")
	ingest.Eventually("the rebuild", func() error { return expect.Is(strings.Contains(ingest.Log(), "rebuilding the log"), true) })
	stamp := fmt.Sprintf(`{"epoch": 1, "clusterQueue": %[1]q, "localQueue": "main",
		"podSets": [{"name": "main", "count": 1, "grants": {"cpu": {"flavor": %[1]q, "perPod": 1000}}}]}`, m.pool)
	start := fmt.Sprintf(`{"metadata": {"annotations": {%q: %q}}, "spec": {"suspend": false}}`, stampAnnotation, stamp)
	_, err = usher.BatchV1().Jobs(m.name).Patch(t.Context(), "late", types.MergePatchType, []byte(start), metav1.PatchOptions{})
	check(t, err)

	m.awaitAdmitted(m.workloadOf("late"))
	m.awaitWaiting("first", noRoom)
}

func mustBeUndisturbed(t *testing.T, before, after *batchv1.Job) {
	t.Helper()
	if after.Generation != before.Generation {
		t.Errorf("the spec of %s was written to; its stamp is now %s", after.Name, after.Annotations[stampAnnotation])
	}
}

// The cluster is left as Kueue leaves one: no stamps, and admissions and usage in status.
func TestAnEmptyLogAdoptsWhatIsInStatus(t *testing.T) {
	t.Parallel()
	c, dir, config := newCluster(t), t.TempDir(), configFile(t, fairSharing)
	check(t, rig.StartDev(t, c.Kubeconfig, dir, "--without", "ingest,admission,queue-sync").Stop())
	(&team{cluster: c, t: t}).removeWebhooks()

	// Kueue shrank this one from 5 pods to 2, and only its Workload says so.
	partial := c.newTeam(t, 2)
	shrunk := partial.submit("shrunk", inPart(2))
	partial.createWorkload(frameworks.WorkloadName(frameworks.Batch{Job: shrunk}), func(w *kueue.Workload) {
		w.OwnerReferences = []metav1.OwnerReference{*metav1.NewControllerRef(shrunk, batchv1.SchemeGroupVersion.WithKind("Job"))}
		w.Spec.PodSets[0].Count, w.Spec.PodSets[0].MinCount = 5, new(int32(2))
	})
	partial.patchWorkload(frameworks.WorkloadName(frameworks.Batch{Job: shrunk}),
		strings.NewReplacer(`"count": 1`, `"count": 2`, `"cpu": "1"`, `"cpu": "2"`).Replace(partial.forgedAdmission()), "status")

	heavy := c.newTeam(t, 2)
	light := heavy.neighbour()
	running := light.submit("running", func(job *batchv1.Job) { job.Spec.Template.Labels["kueue.x-k8s.io/podset"] = "main" })
	light.createWorkload(frameworks.WorkloadName(frameworks.Batch{Job: running}), func(w *kueue.Workload) {
		w.OwnerReferences = []metav1.OwnerReference{*metav1.NewControllerRef(running, batchv1.SchemeGroupVersion.WithKind("Job"))}
	})
	light.patchWorkload(frameworks.WorkloadName(frameworks.Batch{Job: running}), light.forgedAdmission(), "status")
	_, err := c.client.LocalQueues(heavy.name).Patch(t.Context(), "main", types.MergePatchType, []byte(`{"status": {"fairSharing": {"weightedShare": 0,
		"admissionFairSharingStatus": {"consumedResources": {"cpu": "100"}, "lastUpdate": "2020-01-01T00:00:00Z"}}}}`), metav1.PatchOptions{}, "status")
	check(t, err)
	suspended := func(job *batchv1.Job) { job.Spec.Suspend = new(true) }
	heavy.submit("older", suspended)
	light.submit("newer", suspended)

	rig.StartDev(t, c.Kubeconfig, dir, "--config", config)
	light.awaitRunning("newer")
	heavy.awaitWaiting("older", noRoom)
	mustBeUndisturbed(t, running, light.awaitRunning("running"))
	heavy.eventually("the inherited usage to decay", func() error { cpus := heavy.consumed(); return expect.Is(90 < cpus && cpus < 100, true) })

	light.deleteJob("running", metav1.DeletePropagationBackground)
	heavy.awaitRunning("older")

	mustBeUndisturbed(t, shrunk, partial.awaitPods("shrunk", 2))
	partial.patchWorkload(frameworks.WorkloadName(frameworks.Batch{Job: shrunk}), `{"spec": {"active": false}}`)
	partial.eventually("its size to come back", func() error {
		spec := partial.job("shrunk").Spec
		return expect.Is([2]int32{*spec.Parallelism, *spec.Completions}, [2]int32{5, 5})
	})
}

// Webhooks must not depend on the stores, or their outage would stop all submissions.
func TestWebhooksAnswerWithoutNATSAndPostgres(t *testing.T) {
	t.Parallel()
	c := newCluster(t)
	dev := rig.StartDev(t, c.Kubeconfig, t.TempDir(), "--without", "ingest")
	cutOff, _ := dev.Serve("ingest", "--nats-url", "nats://"+rig.Address(t), "--postgres-url", "postgres://"+rig.Address(t))
	m := c.newTeam(t, 1)
	m.eventually("the webhook", func() error {
		job, err := c.client.BatchV1().Jobs(m.name).Create(t.Context(), m.manifest("probe"), metav1.CreateOptions{DryRun: []string{"All"}})
		check(t, err)
		return expect.Is(*job.Spec.Suspend, true)
	})
	m.submit("train")

	dev.Serve("ingest") // on the same port
	m.awaitRunning("train")
	check(t, cutOff.Stop())

	// This takes both stores away, and brings them back where the services expect them.
	check(t, dev.Stop())
	m.submit("meanwhile")
	m.deleteJob("train", metav1.DeletePropagationBackground)
	rig.StartDev(t, c.Kubeconfig, dev.DataDir, "--without", "ingest")
	m.awaitRunning("meanwhile")
	m.submit("later")
}
