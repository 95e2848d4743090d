package armada

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"sync"
	"testing"

	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"
	batchv1 "k8s.io/api/batch/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"sigs.k8s.io/yaml"

	"usher.dev/usher/libs/armada/armadatest"
	"usher.dev/usher/libs/expect"
	"usher.dev/usher/services/queuesync"
	"usher.dev/usher/tests/rig"
)

func (c *cluster) testListings(t *testing.T) {
	early, late := c.synced(t, "aaa", "priorityFactor: 2"), c.synced(t, "zzz", "priorityFactor: 2")
	for _, cut := range []struct {
		status  error
		problem string
	}{{nil, "before its end marker"}, {status.Error(codes.Unknown, "the cursor was lost"), "the cursor was lost"}} {
		c.armada.CutListings(1, cut.status)
		c.awaitPage(t, "/api/v1/armadaqueues", cut.problem)
		early.editFactor(9)
		named := func(call armadatest.Call) bool { return call.Queue != "" }
		before := c.calls(named)
		c.awaitListings(t)
		check(t, expect.Is(c.calls(named), before))
	}
	c.armada.MendListings()

	// Each of these errors has another request ID, which is no news.
	c.armada.FailDatabase(true)
	c.awaitPage(t, "/api/v1/armadaqueues", armadatest.DatabaseFailure)
	c.awaitListings(t)
	check(t, expect.Is(bytes.Count(c.records(t), []byte("x-request-id")), 1))
	c.armada.FailDatabase(false)
	early.awaitRepair()
	check(t, expect.Is(late.writes(), 1))
}

// testSlow has more calls hanging than there are workers for them.
func (c *cluster) testSlow(t *testing.T) {
	var hanging sync.Map
	answer := make(chan struct{})
	var all []resource
	for i := range 20 {
		r := c.resource(t, "a", fmt.Sprint("slow-", i))
		c.hook(t, r.name, func(ctx context.Context, _ armadatest.Call, apply func() error) error {
			hanging.Store(i, true)
			select {
			case <-answer:
				return apply()
			case <-ctx.Done():
				return ctx.Err()
			}
		})
		r.apply("")
		all = append(all, r)
	}
	rig.Eventually(t, "calls to hang", func() error {
		_, found := hanging.Load(0)
		return expect.Is(found, true)
	})
	c.runJob(t, "slow")
	close(answer)
	for _, r := range all {
		r.await("Synced")
	}
}

func (c *cluster) testDown(t *testing.T) {
	doomed, kept := c.synced(t, "doomed", ""), c.synced(t, "kept", "deletionPolicy: Orphan")
	freed := c.synced(t, "freed", "")
	freed.patch(`{"metadata": {"finalizers": ["usher.dev/armada-queue", "example.com/other"]}}`)
	c.armada.Down()
	freed.delete()
	freed.await("ArmadaError")
	freed.patch(`{"metadata": {"finalizers": ["example.com/other"]}}`)
	freed.await("Deleting")
	fresh := c.resource(t, "a", "fresh")
	fresh.apply("priorityFactor: 2")
	doomed.delete()
	kept.delete()
	fresh.await("ArmadaError", "Unavailable")
	doomed.await("ArmadaError", "Unavailable")
	kept.awaitGone()
	c.runJob(t, "down")
	_, err := rig.Get(t, "http://"+c.syncer.address+"/readyz")
	check(t, err)

	c.armada.Up()
	fresh.await("Synced")
	doomed.awaitGone()
	c.awaitListings(t)
	freed.patch(`{"metadata": {"finalizers": null}}`)
	check(t, errors.Join(expect.Is(freed.factor(), 1), expect.Is(fresh.factor(), 2), expect.Is(doomed.factor(), 0), expect.Is(kept.factor(), 1)))
}

// runJob submits one to queues of its own, and waits for it to be started.
func (c *cluster) runJob(t *testing.T, name string) {
	t.Helper()
	for _, o := range []struct{ resource, namespace, kind, spec string }{
		{"resourceflavors", "", "ResourceFlavor", ""},
		{"clusterqueues", "", "ClusterQueue", "namespaceSelector: {}, resourceGroups: [{coveredResources: [cpu], flavors: [{name: " + name + ", resources: [{name: cpu, nominalQuota: 1}]}]}]"},
		{"localqueues", "a", "LocalQueue", "clusterQueue: " + name},
	} {
		object := parse(t, fmt.Appendf(nil, "{apiVersion: kueue.x-k8s.io/v1beta2, kind: %s, metadata: {name: %s}, spec: {%s}}", o.kind, name, o.spec))
		api := c.objects.Resource(schema.GroupVersionResource{Group: "kueue.x-k8s.io", Version: "v1beta2", Resource: o.resource}).Namespace(o.namespace)
		_, err := api.Create(t.Context(), object, metav1.CreateOptions{})
		check(t, err)
	}
	job, jobs := &batchv1.Job{}, c.client.BatchV1().Jobs("a")
	check(t, yaml.UnmarshalStrict(fmt.Appendf(nil, `{metadata: {name: %[1]s, labels: {kueue.x-k8s.io/queue-name: %[1]s}}, spec: {suspend: true,
		template: {spec: {restartPolicy: Never, containers: [{name: main, image: worker, resources: {limits: {cpu: 1}}}]}}}}`, name), job))
	_, err := jobs.Create(t.Context(), job, metav1.CreateOptions{})
	check(t, err)
	rig.Eventually(t, "the Job to start", func() error {
		job, err := jobs.Get(t.Context(), name, metav1.GetOptions{})
		check(t, err)
		return expect.Is(*job.Spec.Suspend, false)
	})
}

// testCrashes kills queue-sync when Armada has made each kind of write, and has not yet said so.
func (c *cluster) testCrashes(t *testing.T) {
	const report = "driftPolicy: Report, " // under which a write that was taken for drift would show
	created, dropped := c.resource(t, "a", "created"), c.resource(t, "a", "dropped")
	updated, repaired, deleted := c.synced(t, "updated", report), c.synced(t, "repaired", ""), c.synced(t, "deleted", "")
	all := []resource{created, dropped, updated, repaired, deleted}
	landed := make(chan error, 100)
	for _, r := range all {
		c.hook(t, r.name, func(ctx context.Context, call armadatest.Call, apply func() error) error {
			err := apply()
			if call.IsWrite() {
				landed <- err
				<-ctx.Done()
			}
			return err
		})
	}
	created.apply(report + "priorityFactor: 2")
	dropped.apply("")
	updated.apply(report + "priorityFactor: 2")
	repaired.editFactor(9)
	deleted.delete()
	rig.Eventually(t, "the writes", func() error { return expect.Is(len(landed) >= len(all), true) })
	c.syncer.Kill()

	for _, r := range all {
		c.hooks.Delete(r.name)
	}
	dropped.delete() // only a finalizer that came before the write can keep its queue from being left behind
	c.syncer = c.startReplica()
	c.awaitChanges(t, map[string]string{
		"created": "Created", "dropped": "Created Deleted", "updated": "Created Updated", "repaired": "Created Drifted Repaired", "deleted": "Created Deleted",
	})
	created.await("Synced")
	updated.await("Synced")
	dropped.awaitGone()
	deleted.awaitGone()
	for r, writes := range map[resource]int{created: 1, dropped: 2, updated: 2, repaired: 2, deleted: 2} {
		if r.writes() != writes {
			t.Errorf("%s had %d writes, want %d", r.name, r.writes(), writes)
		}
	}
}

func (c *cluster) testReplicas(t *testing.T) {
	second := c.startReplica()
	rig.Eventually(t, "the shards to be divided", func() error {
		held := func(r replica) int { return r.metric(t, "usher_locks_held", `role="queue-sync"`) }
		return errors.Join(expect.Is(held(c.syncer), queuesync.Shards/2), expect.Is(held(second), queuesync.Shards/2))
	})
	var all []resource
	for i := range 16 {
		all = append(all, c.resource(t, "a", fmt.Sprint("shared-", i)))
		all[i].apply("priorityFactor: 2")
	}
	meddle := func() {
		for _, r := range all {
			r.await("Synced")
			r.editFactor(9)
		}
		for _, r := range all {
			r.awaitRepair()
		}
		c.awaitListings(t)
	}
	meddle()
	rig.Eventually(t, "the second to have done its part", func() error {
		repairs := second.metric(t, "usher_armada_repairs_total")
		return expect.Is(0 < repairs && repairs < len(all), true)
	})
	second.Kill()
	meddle()
	for _, r := range all {
		check(t, expect.Is(r.writes(), 3))
	}
}
