package visibility

import (
	"encoding/json"
	"errors"
	"fmt"
	"net/http"
	"strings"
	"testing"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/client-go/rest"
	"sigs.k8s.io/kueue/apis/visibility/v1beta2"
	kueueclient "sigs.k8s.io/kueue/client-go/clientset/versioned/typed/visibility/v1beta2"

	"usher.dev/usher/libs/expect"
	"usher.dev/usher/libs/kube"
	"usher.dev/usher/tests/rig"
)

const (
	kueueGroup  = "/apis/visibility.kueue.x-k8s.io/"
	commonsLine = "/clusterqueues/commons/pendingworkloads"
	kiwiLine    = "/namespaces/kiwi-ns/localqueues/kiwi-shared/pendingworkloads"
)

// throughCluster asks the API server.
func (w *world) throughCluster(t *testing.T, account, path string) reply {
	t.Helper()
	got, err := send(t.Context(), clientWith(t, trusting(w.Config().CAData)), w.Config().Host+kueueGroup+path, bearer(w.tokens[account]))
	check(t, err)
	return got
}

// outline gives a line as "JOB POSITION-IN-CLUSTERQUEUE POSITION-IN-LOCALQUEUE, ...".
func outline(t *testing.T, body string) string {
	t.Helper()
	var summary v1beta2.PendingWorkloadsSummary
	check(t, json.Unmarshal([]byte(body), &summary))
	var items []string
	for _, item := range summary.Items {
		items = append(items, fmt.Sprint(item.OwnerReferences[0].Name, " ", item.PositionInClusterQueue, " ", item.PositionInLocalQueue))
	}
	return strings.Join(items, ", ")
}

func (w *world) testKueueAPI(t *testing.T) {
	const all = "mango-ahead 0 0, kiwi-behind 1 0, kiwi-last 2 1"
	for _, version := range []string{"v1beta2", "v1beta1"} {
		for path, want := range map[string]string{
			commonsLine: all,
			commonsLine + "?limit=0&offset=-5&other=1": all,
			commonsLine + "?limit=9223372036854775807": all,
			commonsLine + "?offset=1&limit=1":          "kiwi-behind 1 0",
			commonsLine + "?limit=-1":                  "",
			commonsLine + "?offset=3":                  "",
			kiwiLine:                                   "kiwi-behind 1 0, kiwi-last 2 1",
			kiwiLine + "?offset=1":                     "kiwi-last 2 1",
		} {
			got := w.throughCluster(t, "admin", version+path)
			typed := expect.Says(got.body, `"kind":"PendingWorkloadsSummary","apiVersion":"visibility.kueue.x-k8s.io/`+version, `"items":[`, "usher.dev/log-sequence", "usher.dev/log-age-seconds")
			if err := errors.Join(typed, expect.Is(outline(t, got.body), want)); err != nil {
				t.Errorf("%s%s: %v", version, path, err)
			}
		}
		for _, c := range []struct {
			account, path string
			want          int
		}{
			{"kiwi", kiwiLine, http.StatusOK},
			{"line-viewer", kiwiLine, http.StatusOK},
			{"kiwi", commonsLine, http.StatusForbidden},
			{"mango", kiwiLine, http.StatusForbidden},
			{"admin", commonsLine + "?limit=many", http.StatusBadRequest},
			{"admin", "/clusterqueues/absent/pendingworkloads", http.StatusNotFound},
			{"admin", "/namespaces/mango-ns/localqueues/kiwi-shared/pendingworkloads", http.StatusNotFound},
		} {
			got := w.throughCluster(t, c.account, version+c.path)
			if got.status != c.want || c.want != http.StatusOK && !strings.Contains(got.body, `"kind":"Status"`) {
				t.Errorf("%s asks for %s%s: got %v, want %d", c.account, version, c.path, got, c.want)
			}
		}
	}
	check(t, expect.Is(outline(t, w.kubectl(t, "get", "--raw", kueueGroup+"v1beta2"+commonsLine)), all))
	w.testKueuesClient(t, w.Config())
}

// testKueuesClient makes the calls that kueuectl does, which matches the items to Workloads by name.
func (w *world) testKueuesClient(t *testing.T, config *rest.Config) {
	queues := kueueclient.NewForConfigOrDie(config)
	client, err := kube.NewClient(config)
	check(t, err)
	summary, err := queues.ClusterQueues().GetPendingWorkloadsSummary(t.Context(), "commons", metav1.GetOptions{})
	check(t, errors.Join(err, expect.Is(len(summary.Items), 3)))
	for _, item := range summary.Items {
		rig.Eventually(t, "Workload "+item.Name, func() error {
			workload, err := client.Workloads(item.Namespace).Get(t.Context(), item.Name, metav1.GetOptions{})
			if err != nil {
				return err
			}
			owner := workload.OwnerReferences[0]
			owner.Controller, owner.BlockOwnerDeletion = nil, nil
			return errors.Join(expect.Is(item.OwnerReferences[0], owner), expect.Is(item.Priority, *workload.Spec.Priority), expect.Is(item.LocalQueueName, workload.Spec.QueueName))
		})
	}

	_, err = client.LocalQueues("kiwi-ns").Patch(t.Context(), "kiwi-shared", types.MergePatchType, []byte(`{"spec": {"stopPolicy": "Hold"}}`), metav1.PatchOptions{})
	check(t, err)
	rig.Eventually(t, "a stopped LocalQueue to be unknown", func() error {
		_, err := queues.LocalQueues("kiwi-ns").GetPendingWorkloadsSummary(t.Context(), "kiwi-shared", metav1.GetOptions{})
		return expect.Is(apierrors.IsNotFound(err), true)
	})
	check(t, expect.Is(outline(t, w.throughCluster(t, "admin", "v1beta2"+commonsLine).body), "mango-ahead 0 0"))
}

func (w *world) testDiscovery(t *testing.T) {
	check(t, expect.Says(w.kubectl(t, "api-resources"), "clusterqueues")) // which fails if any group does
	check(t, expect.Says(w.kubectl(t, "get", "clusterqueue", "commons", "-o", "name"), "clusterqueue.kueue.x-k8s.io/commons"))

	namespaces := w.Client().CoreV1().Namespaces()
	_, err := namespaces.Create(t.Context(), &corev1.Namespace{ObjectMeta: metav1.ObjectMeta{Name: "brief"}}, metav1.CreateOptions{})
	check(t, errors.Join(err, namespaces.Delete(t.Context(), "brief", metav1.DeleteOptions{})))
	rig.Eventually(t, "the namespace to go", func() error {
		_, err := namespaces.Get(t.Context(), "brief", metav1.GetOptions{})
		return expect.Is(apierrors.IsNotFound(err), true)
	})
}
