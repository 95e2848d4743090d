package frameworks

import (
	"errors"
	"fmt"
	"maps"
	"path"
	"slices"
	"strings"
	"testing"

	batchv1 "k8s.io/api/batch/v1"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/equality"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/types"
	kueue "sigs.k8s.io/kueue/apis/kueue/v1beta2"

	"usher.dev/usher/libs/expect"
)

func (c *cluster) testKinds(t *testing.T) {
	for _, k := range slices.Concat(operated, []kind{job, simulation}) {
		c.run(t, k.Kind, func(m *team) { m.takeThroughLife(k, m.apply) })
	}
	c.run(t, "CronJob", func(m *team) { m.takeThroughLife(job, m.schedule) })

	c.run(t, "pods that a stopped job's status does not show hold its quota", func(m *team) {
		m.install(simulation)
		submitted := m.apply(m.manifest(simulation, "train"))
		m.preempt(submitted, m.addPod(m.awaitStarted(submitted)))
	})
}

// addPod gives a started job of a custom kind a pod that its status does not show, until end is called.
func (m *team) addPod(started object) (end func()) {
	m.t.Helper()
	template, pods := labelledTemplates(m.t, started.spec(), "")["main"], m.client.CoreV1().Pods(m.name)
	template.Name = "stray"
	_, err := pods.Create(m.t.Context(), &corev1.Pod{ObjectMeta: template.ObjectMeta, Spec: template.Spec}, metav1.CreateOptions{})
	check(m.t, err)
	return func() { check(m.t, pods.Delete(m.t.Context(), template.Name, metav1.DeleteOptions{})) }
}

func (m *team) takeThroughLife(k kind, submit func(object) object) {
	holder, manifest := m.start(m.hog("holder")), m.manifest(k, "train")
	m.install(k)
	submitted := submit(manifest)
	if !submitted.suspended() {
		m.t.Fatal("it was created running")
	}
	if !equality.Semantic.DeepDerivative(manifest.spec(), submitted.spec()) {
		m.t.Fatalf("some of what its user wrote was lost: %v", same(submitted.spec(), manifest.spec()))
	}
	m.checkWorkload(submitted, m.awaitWaiting(submitted, noRoom))
	check(m.t, expect.Is(m.set(submitted, k.suspend, false).suspended(), true))
	m.awaitState(m.t, k.framework(), "Available")

	m.delete(holder)
	started := m.awaitPlaced(submitted)
	m.reapply(started, manifest)
	m.report(started, k.active)
	m.preempt(submitted, func() { m.report(started, k.idle) })
	started = m.awaitPlaced(submitted)
	if k.size != "" {
		m.grow(started)
	}
	m.finish(started)
}

func (m *team) checkWorkload(o object, w *kueue.Workload) {
	m.t.Helper()
	got, want := map[string]int32{}, map[string]int32{}
	for _, podSet := range w.Spec.PodSets {
		got[string(podSet.Name)] = podSet.Count
	}
	for name, podSet := range o.kind.podSets {
		want[name] = podSet.Count
	}
	check(m.t, errors.Join(
		same(got, want), expect.Is(metav1.IsControlledBy(w, o), true), expect.Is(w.OwnerReferences[0].Kind, o.kind.Kind),
		expect.Is(w.OwnerReferences[0].APIVersion, o.GetAPIVersion()), expect.Is(strings.HasPrefix(w.Name, strings.ToLower(o.kind.Kind)+"-train-"), true),
	))
}

// awaitPlaced waits for a start, which must have charged for each pod and placed each template.
func (m *team) awaitPlaced(o object) object {
	m.t.Helper()
	started := m.awaitStarted(o)
	templates, got := labelledTemplates(m.t, started.spec(), ""), map[string]podSet{}
	for _, assigned := range m.awaitCondition(o, kueue.WorkloadAdmitted, "True", "").Status.Admission.PodSetAssignments {
		name, perPod := string(assigned.Name), int64(1000)
		if name == "submitter" {
			perPod = 500 // KubeRay's default
		}
		template := templates[name]
		got[name] = podSet{*assigned.Count, template.at}
		check(m.t, errors.Join(
			expect.Is(assigned.ResourceUsage.Cpu().MilliValue(), perPod*int64(*assigned.Count)), expect.Is(template.Spec.NodeSelector[poolLabel], "spot"),
			expect.Is(slices.ContainsFunc(template.Spec.Tolerations, func(t corev1.Toleration) bool { return t.Key == "spot" }), true),
			expect.Is(template.Labels["kueue.x-k8s.io/cluster-queue-name"], m.name),
		))
	}
	check(m.t, same(got, o.kind.podSets))
	return started
}

type foundTemplate struct {
	corev1.PodTemplateSpec
	at string
}

// labelledTemplates returns every pod template that names a pod set, by that name.
func labelledTemplates(t testing.TB, value any, at string) map[string]foundTemplate {
	found := map[string]foundTemplate{}
	switch value := value.(type) {
	case []any:
		for i, item := range value {
			maps.Copy(found, labelledTemplates(t, item, path.Join(at, fmt.Sprint(i))))
		}
	case map[string]any:
		if name, labelled, _ := unstructured.NestedString(value, "metadata", "labels", podSetLabel); labelled {
			template := foundTemplate{at: at}
			check(t, runtime.DefaultUnstructuredConverter.FromUnstructured(value, &template.PodTemplateSpec))
			found[name] = template
		}
		for key, item := range value {
			maps.Copy(found, labelledTemplates(t, item, path.Join(at, key)))
		}
	}
	return found
}

// reapply sends a running job's manifest again, in both of kubectl's ways. Each replaces whole lists.
func (m *team) reapply(started, manifest object) {
	m.t.Helper()
	_, err := m.tryPatch(started, types.MergePatchType, map[string]any{"spec": manifest.spec()})
	check(m.t, err)
	manifest.SetName(started.GetName())
	m.apply(manifest)
	m.settle(started.kind)
	m.mustBeUndisturbed(started)
}

// preempt has a rival take a running job's quota, but not before end is called, and give it back.
func (m *team) preempt(submitted object, end func()) {
	m.t.Helper()
	rival := m.apply(m.hog("rival").label(priorityLabel, urgent))
	m.awaitSuspended(submitted)
	m.awaitCondition(submitted, kueue.WorkloadEvicted, "True", "Preempted")
	m.mustWait(rival, submitted.kind)

	end()
	m.awaitStarted(rival)
	m.eventually("the spec to be restored", func() error { return same(m.get(submitted).spec(), submitted.spec()) })
	m.checkWorkload(submitted, m.awaitWaiting(submitted, noRoom))
	m.delete(rival)
}

func (m *team) awaitSuspended(o object) {
	m.t.Helper()
	m.eventually(o.String()+" to be suspended", func() error { return expect.Is(m.get(o).suspended(), true) })
}

// grow enlarges a running job, which may go on only once it has been admitted at that size.
func (m *team) grow(o object) {
	m.t.Helper()
	if !m.set(o, o.kind.size, 4).suspended() {
		m.t.Fatal("it was left running at its new size")
	}
	m.eventually("an admission at the new size", func() error {
		var pods int32
		for _, assigned := range m.awaitCondition(o, kueue.WorkloadAdmitted, "True", "").Status.Admission.PodSetAssignments {
			pods += *assigned.Count
		}
		return expect.Is(pods, o.kind.grown)
	})
	m.awaitStarted(o)
}

// finish ends a running job in the way of its kind, which must free its quota.
func (m *team) finish(o object) {
	m.t.Helper()
	m.report(o, o.kind.active)
	next := m.apply(m.hog("next"))
	m.awaitWaiting(next, noRoom)
	if o.kind.finished == "" {
		m.delete(o)
	} else {
		m.report(o, o.kind.finished)
		m.awaitCondition(o, kueue.WorkloadFinished, "True", "Succeeded")
	}
	m.awaitStarted(next)
}

// schedule has the real CronJob controller make a Job from a manifest.
func (m *team) schedule(manifest object) object {
	m.t.Helper()
	var template batchv1.JobTemplateSpec
	check(m.t, runtime.DefaultUnstructuredConverter.FromUnstructured(manifest.Object, &template))
	cronJobs := m.client.BatchV1().CronJobs(m.name)
	cronJob, err := cronJobs.Create(m.t.Context(), &batchv1.CronJob{ObjectMeta: named(manifest.GetName()), Spec: batchv1.CronJobSpec{
		Schedule: "@yearly", ConcurrencyPolicy: batchv1.ForbidConcurrent, JobTemplate: template,
	}}, metav1.CreateOptions{})
	check(m.t, err)
	// It has missed a run, which it makes up for at once.
	_, err = cronJobs.Patch(m.t.Context(), cronJob.Name, types.MergePatchType,
		[]byte(`{"status": {"lastScheduleTime": `+someTime+`}}`), metav1.PatchOptions{}, "status")
	check(m.t, err)

	made := m.manifest(job, "")
	m.eventually("the CronJob to make a Job", func() error {
		if cronJob, err = cronJobs.Get(m.t.Context(), cronJob.Name, metav1.GetOptions{}); err != nil {
			return err
		}
		return expect.Is(len(cronJob.Status.Active), 1)
	})
	made.SetName(cronJob.Status.Active[0].Name)
	return m.get(made)
}

func (c *cluster) testRefusals(t *testing.T) {
	const multiKueue = "kueue.x-k8s.io/multikueue"
	shared := c.newTeam(t)
	for _, try := range []struct {
		kind             kind
		path, value, why string
	}{
		{rayCluster, "enableInTreeAutoscaling", "true", "enableInTreeAutoscaling"},
		{rayJob, "rayClusterSpec/enableInTreeAutoscaling", "true", "enableInTreeAutoscaling"},
		{rayService, "rayClusterConfig/enableInTreeAutoscaling", "true", "enableInTreeAutoscaling"},
		{rayJob, "shutdownAfterJobFinishes", "false", "shutdownAfterJobFinishes"},
		{rayJob, "managedBy", multiKueue, "MultiKueue"},
		{jobSet, "managedBy", multiKueue, "MultiKueue"},
		{trainJob, "managedBy", multiKueue, "MultiKueue"},
	} {
		t.Run(try.kind.Kind+" with "+path.Base(try.path), func(t *testing.T) {
			m := *shared
			m.t = t
			m.install(try.kind)
			manifest := m.with(m.manifest(try.kind, "train"), try.path, try.value)
			_, err := m.tryApply(manifest, metav1.DryRunAll)
			m.mustRefuse(err, try.why)

			// One that names no queue is none of Usher's business.
			manifest.SetLabels(nil)
			created, err := m.tryApply(manifest, metav1.DryRunAll)
			check(t, err)
			check(t, expect.Is(created.suspended(), false))
		})
	}
}
