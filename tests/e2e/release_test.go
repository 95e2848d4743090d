package e2e

import (
	"bytes"
	"crypto/tls"
	"fmt"
	"testing"

	batchv1 "k8s.io/api/batch/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"

	"usher.dev/usher/libs/expect"
	"usher.dev/usher/tests/kubelet"
	"usher.dev/usher/tests/rig"
)

// testRelease takes a release through the rest of its life, while a Job runs and another waits.
func (c *cluster) testRelease(t *testing.T, release *kubelet.Kubelet) {
	m := c.newTeam(t, 1)
	m.submit("steady")
	m.awaitRunning("steady")
	pods := m.podUIDs()
	m.submit("waiter")
	m.awaitWaiting("waiter", noRoom)
	check(t, m.applyQueue("v1beta1"))

	m.rotateCertificates(release)
	m.eventually("Kueue's visibility API", func() error {
		line, err := c.get(t, "/apis/visibility.kueue.x-k8s.io/v1beta2/clusterqueues/"+m.pool+"/pendingworkloads")
		if err == nil && !bytes.Contains(line, []byte("job-waiter")) {
			err = fmt.Errorf("the line is %s", line)
		}
		return err
	})

	release.Install(sharedValues + "telemetry: {logFormat: text}\nadmission: {replicas: 1}\ningest: {replicas: 1}")
	other := c.newTeam(t, 1)
	other.submit("after-the-upgrade")
	other.awaitRunning("after-the-upgrade")
	check(t, m.applyQueue("v1beta1"))

	for _, line := range release.Refusals() {
		t.Error(line)
	}

	release.Uninstall()
	check(t, expect.Is(m.podUIDs(), pods))
	check(t, expect.Is(*m.job("waiter").Spec.Suspend, true))
	m.awaitAdmitted(m.workloadOf("steady"))
	m.eventually("the webhooks to be gone", func() error {
		_, err := c.client.BatchV1().Jobs(m.name).Create(t.Context(), m.manifest("free", unmanaged), metav1.CreateOptions{})
		return err
	})
	m.eventually("a write to a queue that was written in v1beta1", func() error { return m.applyQueue("v1beta2") })
	// A finalizer, an APIService or a conversion webhook would each keep these for ever.
	check(t, c.client.ClusterQueues().Delete(t.Context(), m.pool, metav1.DeleteOptions{}))
	check(t, isGone(c.client.ClusterQueues().Get(t.Context(), m.pool, metav1.GetOptions{})))
	check(t, c.client.CoreV1().Namespaces().Delete(t.Context(), m.name, metav1.DeleteOptions{}))
	m.eventually("the namespace to go", func() error {
		return isGone(c.client.CoreV1().Namespaces().Get(t.Context(), m.name, metav1.GetOptions{}))
	})
}

func (c *cluster) get(t *testing.T, path string) ([]byte, error) {
	return c.client.Discovery().RESTClient().Get().AbsPath(path).DoRaw(t.Context())
}

func (m *team) podUIDs() (uids string) {
	pods, err := m.client.CoreV1().Pods(m.name).List(m.t.Context(), metav1.ListOptions{})
	check(m.t, err)
	for _, pod := range pods.Items {
		uids += fmt.Sprint(pod.UID, " ", pod.Status.Phase, " ")
	}
	return uids
}

// applyQueue takes the conversion webhook for v1beta1, and afterwards for v1beta2 too.
func (m *team) applyQueue(version string) error {
	return m.client.Discovery().RESTClient().Patch(types.ApplyPatchType).Param("fieldManager", version).
		AbsPath("/apis/kueue.x-k8s.io", version, "namespaces", m.name, "localqueues", "applied").
		Body(fmt.Appendf(nil, `{"apiVersion": "kueue.x-k8s.io/%s", "kind": "LocalQueue", "metadata": {"name": "applied"}, "spec": {"clusterQueue": %q}}`, version, m.pool)).
		Do(m.t.Context()).Error()
}

// rotateCertificates spoils those in use, as age would, and runs the chart's CronJob.
func (m *team) rotateCertificates(release *kubelet.Kubelet) {
	t, ctx := m.t, m.t.Context()
	secrets := m.client.CoreV1().Secrets("usher-system")
	ports := map[string]string{"usher-webhooks-tls": release.Address("usher-webhooks", 9443), "usher-kueue-api-tls": release.Address("usher-visibility", 8082)}
	next := map[string]tls.Certificate{}
	for name := range ports {
		secret, err := secrets.Patch(ctx, name, types.MergePatchType, []byte(`{"stringData": {"tls.crt": "spent"}}`), metav1.PatchOptions{})
		check(t, err)
		next[name], err = tls.X509KeyPair(secret.Data["next.crt"], secret.Data["next.key"])
		check(t, err)
	}
	hourly, err := m.client.BatchV1().CronJobs("usher-system").Get(ctx, "usher-setup", metav1.GetOptions{})
	check(t, err)
	_, err = m.client.BatchV1().Jobs("usher-system").Create(ctx, &batchv1.Job{ObjectMeta: named("hourly"), Spec: hourly.Spec.JobTemplate.Spec}, metav1.CreateOptions{})
	check(t, err)
	(&team{cluster: m.cluster, t: t, name: "usher-system"}).awaitComplete("hourly")

	for name, address := range ports {
		rig.Eventually(t, "the next certificate of "+name, func() error {
			conn, err := (&tls.Dialer{Config: &tls.Config{InsecureSkipVerify: true}}).DialContext(ctx, "tcp", address)
			if err != nil {
				return err
			}
			defer conn.Close()
			return expect.Is(conn.(*tls.Conn).ConnectionState().PeerCertificates[0].Equal(next[name].Leaf), true)
		})
	}
}
