package e2e

import (
	"fmt"
	"slices"
	"strings"
	"sync"
	"testing"

	"google.golang.org/protobuf/encoding/protojson"
	batchv1 "k8s.io/api/batch/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"usher.dev/usher/libs/expect"
	"usher.dev/usher/libs/kube"
	visibilityv1 "usher.dev/usher/proto/usher/visibility/v1"
	"usher.dev/usher/tests/rig"
)

// The four services run as processes of their own, against servers of their own,
// so they can share nothing but the log.
func TestTheGreedyTeamIsOvertaken(t *testing.T) {
	t.Parallel()
	const quota, backlog = 2, 8
	c := newCluster(t)
	installer := rig.StartDev(t, c.Kubeconfig, t.TempDir(), "--config", configFile(t, fairSharing),
		"--postgres-url", rig.Postgres(t), "--without", "ingest,admission,visibility,queue-sync")
	check(t, expect.Is(strings.Contains(installer.Log(), `API is not registered" because="--without visibility"`), true))
	addresses, nats := map[string]string{}, rig.NATS(t)
	for _, service := range []string{"visibility", "queue-sync", "admission", "ingest"} {
		_, addresses[service] = installer.Serve(service, "--nats-url", nats)
	}
	starts := watchStarts(t, c, quota)

	greedy := c.newTeam(t, quota)
	modest, late := greedy.neighbour(), greedy.neighbour()
	greedy.submit("first")
	greedy.submit("second")
	greedy.awaitRunning("first")
	greedy.awaitRunning("second")
	for i := range backlog {
		greedy.submit(fmt.Sprint("more-", i), runFor("100ms"))
	}
	modest.submit("one", runFor("100ms"))
	late.submit("one", runFor("100ms"))

	want := []string{modest.name + "/one", late.name + "/one"}
	for i := range backlog {
		want = append(want, fmt.Sprint(greedy.name, "/more-", i))
	}
	rig.Eventually(t, "visibility to list the line", func() error {
		body, err := rig.GetAs(t, c.Config().BearerToken, "http://"+addresses["visibility"]+"/api/v1/clusterqueues/"+greedy.pool+"/pending")
		if err != nil {
			return err
		}
		var answer visibilityv1.ListPendingWorkloadsResponse
		check(t, protojson.Unmarshal([]byte(body), &answer))
		var line []string
		for _, w := range answer.Items {
			line = append(line, w.Namespace+"/"+w.Name)
		}
		return expect.Is(fmt.Sprint(line), fmt.Sprint(want))
	})

	// One CPU comes free, so the line moves one Job at a time.
	greedy.deleteJob("first", metav1.DeletePropagationBackground)
	modest.awaitComplete("one")
	late.awaitComplete("one")
	for i := range backlog {
		greedy.awaitComplete(fmt.Sprint("more-", i))
	}
	if got := starts()[quota:]; !slices.Equal(got, want) {
		t.Errorf("Jobs started in the order\n%v, want\n%v", got, want)
	}

	for service, metric := range map[string]string{
		"ingest":     `usher_leader{role="ingest"} 1`,
		"admission":  fmt.Sprintf(`kueue_admitted_workloads_total{cluster_queue=%q,priority_class="",replica_role="leader"} %d`, greedy.pool, quota+len(want)),
		"visibility": `usher_log_sequence{service="visibility"}`,
		"queue-sync": `usher_locks_held{role="queue-sync"} 8`,
	} {
		_, err := rig.Get(t, "http://"+addresses[service]+"/healthz")
		check(t, err)
		metrics, err := rig.Get(t, "http://"+addresses[service]+"/metrics")
		check(t, err)
		if !strings.Contains(metrics, metric) {
			t.Errorf("the metrics of %s lack %s", service, metric)
		}
	}
}

// watchStarts records the order in which Jobs start, and fails the test if more
// than most are ever unsuspended and unfinished at once.
func watchStarts(t *testing.T, c *cluster, most int) func() []string {
	var mu sync.Mutex
	var order []string
	running := map[string]bool{}
	watch(t, kube.NewCache(c.client.BatchV1().Jobs(""), kube.CacheOptions[*batchv1.Job]{}), func(job *batchv1.Job, deleted bool) {
		mu.Lock()
		defer mu.Unlock()
		switch name := job.Namespace + "/" + job.Name; {
		case deleted || *job.Spec.Suspend || job.Status.CompletionTime != nil:
			delete(running, name)
		case !running[name]:
			running[name], order = true, append(order, name)
			if len(running) > most {
				t.Errorf("%v run at once, on quota for %d", running, most)
			}
		}
	})
	return func() []string {
		mu.Lock()
		defer mu.Unlock()
		return slices.Clone(order)
	}
}
