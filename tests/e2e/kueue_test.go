package e2e

import (
	"errors"
	"fmt"
	"maps"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	authenticationv1 "k8s.io/api/authentication/v1"
	batchv1 "k8s.io/api/batch/v1"
	coordinationv1 "k8s.io/api/coordination/v1"
	corev1 "k8s.io/api/core/v1"
	rbacv1 "k8s.io/api/rbac/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/client-go/tools/clientcmd"
	clientcmdapi "k8s.io/client-go/tools/clientcmd/api"
	kueue "sigs.k8s.io/kueue/apis/kueue/v1beta2"

	"usher.dev/usher/libs/config"
	"usher.dev/usher/libs/expect"
	"usher.dev/usher/libs/frameworks"
	"usher.dev/usher/libs/install"
	"usher.dev/usher/libs/rights"
	"usher.dev/usher/tests/rig"
)

const kueueNamespace, kueueLease = "kueue-system", "c1f6bfd2.kueue.x-k8s.io"

// The test plays Kueue. Usher observes it, takes over from it, and hands the cluster back.
func TestComingFromKueueAndGoingBack(t *testing.T) {
	t.Parallel()
	c, dir, config := newCluster(t), t.TempDir(), configFile(t, fairSharing)
	check(t, install.CRDs(t.Context(), c.Config(), install.Converter{URL: "https://" + rig.Address(t)}))
	m, reader := c.newTeam(t, 2), c.readOnlyKubeconfig(t)
	m.patchClusterQueue(`{"spec": {"preemption": {"withinClusterQueue": "LowerPriority"}}}`)
	_, err := c.client.WorkloadPriorityClasses().Create(t.Context(), &kueue.WorkloadPriorityClass{ObjectMeta: named("high"), Value: 10}, metav1.CreateOptions{})
	check(t, err)
	high := func(job *batchv1.Job) { job.Labels["kueue.x-k8s.io/priority-class"] = "high" }
	_, err = c.client.CoreV1().Namespaces().Create(t.Context(), &corev1.Namespace{ObjectMeta: named(kueueNamespace)}, metav1.CreateOptions{})
	check(t, err)
	m.holdLease(kueueNamespace, 3600)
	m.kueueQueues("steady", high)
	_, err = c.client.LocalQueues(m.name).Patch(t.Context(), "main", types.MergePatchType, fmt.Appendf(nil,
		`{"status": {"fairSharing": {"weightedShare": 0, "admissionFairSharingStatus": {"consumedResources": {"cpu": "100"}, "lastUpdate": %q}}}}`,
		time.Now().Format(time.RFC3339)), metav1.PatchOptions{}, "status")
	check(t, err)
	m.kueueAdmits("steady")
	steady := m.podsOf("steady")

	t.Log("observing")
	dev := rig.StartDev(t, reader, dir, "--config", config, "--observe")
	m.kueueQueues("victim")
	m.awaitOutput(dev, "waits for Kueue", "why", "-n", m.name, "victim")
	m.kueueAdmits("victim")
	m.kueueQueues("urgent", high)
	m.awaitOutput(dev, "Note: Usher is observing", "why", "-n", m.name, "urgent")
	m.kueuePreempts("victim", "urgent")
	m.awaitOutput(dev, "It was preempted by Job "+m.name+"/urgent (InClusterQueue", "audit", "job", "-n", m.name, "victim")
	m.kueueAdmits("urgent")
	m.deleteJob("urgent", metav1.DeletePropagationForeground)
	m.eventually("urgent to go", func() error {
		return isGone(c.client.BatchV1().Jobs(m.name).Get(t.Context(), "urgent", metav1.GetOptions{}))
	})
	m.kueueAdmits("victim")
	victim := m.podsOf("victim")
	m.awaitOutput(dev, "Would keep: 2 workloads Would stop: 0", "audit", "takeover")
	m.patchClusterQueue(`{"spec": {"stopPolicy": "HoldAndDrain"}}`)
	m.awaitRefusal(dev, "Would keep: 0 workloads Would stop: 2", "audit", "takeover")
	m.patchClusterQueue(`{"spec": {"stopPolicy": "None"}}`)
	m.awaitOutput(dev, "Would stop: 0", "audit", "takeover")
	m.awaitOutput(dev, "recorded", "simulate", "--resource", "cpu")
	m.awaitOutput(dev, `"admissions": 3`, "audit", "usage", "-o", "json")
	m.awaitOutput(dev, `"preemptions": 1`, "audit", "usage", "-o", "json")
	m.awaitPage(dev, "/", "Usher is observing")

	t.Log("without --observe, and Kueue still there")
	check(t, dev.Stop())
	dev = rig.StartDev(t, c.Kubeconfig, dir, "--config", config)
	m.submit("preemptor", high)
	m.awaitOutput(dev, "its Lease kueue-system/"+kueueLease+" is live", "why", "-n", m.name, "preemptor")
	m.awaitPage(dev, "/metrics", "usher_kueue_lease_live 1")
	check(t, expect.Is(m.job("victim").Annotations[stampAnnotation], ""))
	check(t, expect.Is(m.podsOf("victim"), victim))

	t.Log("taking over, which a tenant's Lease cannot prevent")
	m.holdLease(m.name, 3600)
	m.holdLease(kueueNamespace, 1)
	m.awaitRunning("preemptor")
	check(t, expect.Is(strings.Contains(dev.Log(), "set leaderElection.resourceNamespace"), true))
	m.awaitWaiting("victim", noRoom)
	m.eventually("what Kueue injected to be taken out", func() error {
		template := m.job("victim").Spec.Template
		return expect.Is(fmt.Sprint(template.Spec.NodeSelector, template.Spec.Tolerations, template.Labels[frameworks.PodSetLabel]), "map[] []")
	})
	m.awaitRunning("steady")
	m.eventually("Kueue's usage to age under Usher", func() error {
		cpus := m.consumed()
		return expect.Is(cpus > 80 && cpus < 100, true)
	})

	t.Log("going back")
	m.awaitOutput(dev, "Kueue would restart none", "handback", "--kubeconfig", c.Kubeconfig)
	check(t, dev.Stop())
	check(t, c.client.AdmissionregistrationV1().MutatingWebhookConfigurations().Delete(t.Context(), "usher", metav1.DeleteOptions{}))
	check(t, c.client.AdmissionregistrationV1().ValidatingWebhookConfigurations().Delete(t.Context(), "usher", metav1.DeleteOptions{}))
	m.awaitOutput(dev, "Kueue would restart none", "handback", "--kubeconfig", c.Kubeconfig)
	m.patchWorkload(m.workloadOf("preemptor"), `{"status": {"conditions": null}}`, "status")
	m.awaitRefusal(dev, "job/preemptor It runs, and its Workload is not admitted", "handback", "--kubeconfig", c.Kubeconfig)

	t.Log("coming again, with stamps that Kueue has outdated while Usher was down")
	m.holdLease(kueueNamespace, 1)
	m.kueuePreempts("preemptor", "victim")
	m.kueueAdmits("victim")
	victim = m.podsOf("victim")
	m.patchClusterQueue(`{"spec": {"preemption": {"withinClusterQueue": "Never"}}}`)
	dev = rig.StartDev(t, c.Kubeconfig, dir, "--config", config)
	m.eventually("victim to be stamped afresh", func() error { return expect.Is(frameworks.StampOf(m.job("victim")).Started(), true) })
	m.awaitWaiting("preemptor", noRoom)
	check(t, expect.Is(m.podsOf("steady"), steady))
	check(t, expect.Is(m.podsOf("victim"), victim))
	m.awaitOutput(dev, "Kueue gave it quota", "audit", "job", "-n", m.name, "victim")
	m.awaitOutput(dev, "", "audit", "verify")
}

// readOnlyKubeconfig names an account that has only the rights of ingest, which are to read.
func (c *cluster) readOnlyKubeconfig(t *testing.T) string {
	t.Helper()
	ctx, create, name := t.Context(), metav1.CreateOptions{}, named("reader")
	_, err1 := c.client.CoreV1().ServiceAccounts("default").Create(ctx, &corev1.ServiceAccount{ObjectMeta: name}, create)
	_, err2 := c.client.RbacV1().ClusterRoles().Create(ctx, &rbacv1.ClusterRole{ObjectMeta: name, Rules: rights.Ingest(&config.Config{KueueLease: kueueLease})}, create)
	_, err3 := c.client.RbacV1().ClusterRoleBindings().Create(ctx, &rbacv1.ClusterRoleBinding{
		ObjectMeta: name, RoleRef: rbacv1.RoleRef{Kind: "ClusterRole", Name: name.Name},
		Subjects: []rbacv1.Subject{{Kind: rbacv1.ServiceAccountKind, Namespace: "default", Name: name.Name}},
	}, create)
	token, err4 := c.client.CoreV1().ServiceAccounts("default").CreateToken(ctx, name.Name, &authenticationv1.TokenRequest{}, create)
	file, err5 := clientcmd.LoadFromFile(c.Kubeconfig)
	check(t, errors.Join(err1, err2, err3, err4, err5))
	for user := range maps.Keys(file.AuthInfos) {
		file.AuthInfos[user] = &clientcmdapi.AuthInfo{Token: token.Status.Token}
	}
	path := filepath.Join(t.TempDir(), "reader")
	check(t, errors.Join(clientcmd.ResolveLocalPaths(file), clientcmd.WriteToFile(*file, path)))
	return path
}

// holdLease renews Kueue's Lease once, for that many seconds.
func (m *team) holdLease(namespace string, seconds int32) {
	m.t.Helper()
	leases := m.client.CoordinationV1().Leases(namespace)
	_ = leases.Delete(m.t.Context(), kueueLease, metav1.DeleteOptions{}) // there is none at first
	_, err := leases.Create(m.t.Context(), &coordinationv1.Lease{ObjectMeta: named(kueueLease), Spec: coordinationv1.LeaseSpec{
		HolderIdentity: new("kueue"), LeaseDurationSeconds: &seconds, RenewTime: new(metav1.NowMicro()),
	}}, metav1.CreateOptions{})
	check(m.t, err)
}

// kueueQueues submits a Job as Kueue's webhook leaves it, with the Workload that Kueue would make.
func (m *team) kueueQueues(name string, edits ...func(*batchv1.Job)) {
	m.t.Helper()
	job := frameworks.Batch{Job: m.submit(name, append(edits, func(job *batchv1.Job) { job.Spec.Suspend = new(true) })...)}
	_, err := m.client.Workloads(m.name).Create(m.t.Context(), &kueue.Workload{
		ObjectMeta: metav1.ObjectMeta{
			Name: frameworks.WorkloadName(job), Labels: map[string]string{frameworks.JobUIDLabel: string(job.UID)},
			OwnerReferences: []metav1.OwnerReference{*metav1.NewControllerRef(job, job.GroupVersionKind())},
		},
		Spec: kueue.WorkloadSpec{QueueName: "main", PodSets: []kueue.PodSet{{Name: "main", Count: 1, Template: m.pod()}}},
	}, metav1.CreateOptions{})
	check(m.t, err)
}

// kueueApplies writes a Workload's status as Kueue does, by server-side apply. Each condition is TYPE=STATUS=REASON.
func (m *team) kueueApplies(job string, admitted bool, message string, conditions ...string) *kueue.Workload {
	m.t.Helper()
	status := "conditions: ["
	for _, condition := range conditions {
		parts := strings.Split(condition, "=")
		status += fmt.Sprintf("{type: %s, status: %q, reason: %s, message: %q, lastTransitionTime: '2026-01-01T00:00:00Z'},", parts[0], parts[1], parts[2], message)
	}
	if status += "]"; admitted {
		status += fmt.Sprintf(", admission: {clusterQueue: %[1]s, podSetAssignments: [{name: main, count: 1, flavors: {cpu: %[1]s}, resourceUsage: {cpu: '1'}}]}", m.pool)
	}
	w, err := m.client.Workloads(m.name).Patch(m.t.Context(), m.workloadOf(job), types.ApplyPatchType,
		[]byte("apiVersion: kueue.x-k8s.io/v1beta2\nkind: Workload\nstatus: {"+status+"}"), metav1.PatchOptions{FieldManager: "kueue-admission", Force: new(true)}, "status")
	check(m.t, err)
	return w
}

func (m *team) kueueAdmits(job string) {
	m.t.Helper()
	m.kueueApplies(job, true, "", "QuotaReserved=True=QuotaReserved", "Admitted=True=Admitted", "Evicted=False=QuotaReserved")
	m.patchJob(job, `{"spec": {"suspend": false, "template": {"metadata": {"labels": {"kueue.x-k8s.io/podset": "main"}},
		"spec": {"nodeSelector": {"`+poolLabel+`": "spot"}, "tolerations": [{"key": "spot", "operator": "Exists"}]}}}}`)
	m.eventually(job+" to run", func() error { return expect.Is(m.job(job).Status.Ready != nil && *m.job(job).Status.Ready == 1, true) })
}

func (m *team) kueuePreempts(job, preemptor string) {
	m.t.Helper()
	by, err := m.client.Workloads(m.name).Get(m.t.Context(), m.workloadOf(preemptor), metav1.GetOptions{})
	check(m.t, err)
	message, evicted := fmt.Sprintf("For another (UID: %s)", by.UID), []string{"Evicted=True=Preempted", "Preempted=True=InClusterQueue"}
	m.kueueApplies(job, true, message, append(evicted, "QuotaReserved=True=QuotaReserved", "Admitted=True=Admitted")...)
	m.patchJob(job, `{"spec": {"suspend": true}}`)
	m.eventually(job+"'s pods to end", func() error { return expect.Is(m.podsOf(job), "") })
	m.patchJob(job, `{"status": {"startTime": null}}`, "status")
	m.patchJob(job, `{"spec": {"template": {"metadata": {"annotations": null, "labels": {"kueue.x-k8s.io/podset": null, "usher.dev/job-uid": null}},
		"spec": {"nodeSelector": null, "tolerations": null}}}}`)
	if w := m.kueueApplies(job, false, message, append(evicted, "QuotaReserved=False=Pending", "Admitted=False=NoReservation")...); w.Status.Admission != nil {
		m.t.Fatalf("Kueue cannot take away the admission of %s, whose fields are owned by %v", job, w.ManagedFields)
	}
}

// podsOf returns the UIDs of a Job's pods.
func (m *team) podsOf(job string) string {
	m.t.Helper()
	pods, err := m.client.CoreV1().Pods(m.name).List(m.t.Context(), metav1.ListOptions{LabelSelector: batchv1.JobNameLabel + "=" + job})
	check(m.t, err)
	var uids []string
	for _, pod := range pods.Items {
		uids = append(uids, string(pod.UID))
	}
	slices.Sort(uids)
	return strings.Join(uids, " ")
}

// awaitOutput runs a command of Usher's until it succeeds and says that, however it is spaced.
func (m *team) awaitOutput(dev *rig.Dev, want string, args ...string) {
	m.t.Helper()
	m.awaitExit(dev, 0, want, args)
}

// awaitRefusal is the same for a command that is to fail.
func (m *team) awaitRefusal(dev *rig.Dev, want string, args ...string) {
	m.t.Helper()
	m.awaitExit(dev, 1, want, args)
}

func (m *team) awaitExit(dev *rig.Dev, status int, want string, args []string) {
	m.t.Helper()
	env := dev.Env()
	m.eventually(strings.Join(args, " "), func() error {
		command := exec.CommandContext(m.t.Context(), rig.Usher(m.t), args...)
		command.Env = env
		output, err := command.CombinedOutput()
		if command.ProcessState.ExitCode() != status || !strings.Contains(strings.Join(strings.Fields(string(output)), " "), want) {
			return errors.Join(fmt.Errorf("want %q in:\n%s", want, output), err)
		}
		return nil
	})
}

func (m *team) awaitPage(dev *rig.Dev, path, want string) {
	m.t.Helper()
	m.eventually(path, func() error {
		page, err := rig.Get(m.t, "http://"+dev.Address+path)
		return errors.Join(err, expect.Is(strings.Contains(page, want), true))
	})
}
