package frameworks

import (
	"errors"
	"testing"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/client-go/dynamic"
	"k8s.io/client-go/rest"

	"usher.dev/usher/libs/expect"
)

func (c *cluster) testChildren(t *testing.T) {
	for name, line := range map[string][]kind{
		"the Job of a JobSet":            {jobSet, job},
		"the RayCluster of a RayJob":     {rayJob, rayCluster},
		"the submitter of a RayJob":      {rayJob, job},
		"the RayCluster of a RayService": {rayService, rayCluster},
		"the Job of a TrainJob's JobSet": {trainJob, jobSet, job},
		"the Job of a kind of one's own": {simulation, job},
	} {
		c.run(t, name+" is not counted twice", func(m *team) {
			for _, k := range line {
				m.install(k)
			}
			m.addDefaultQueue()
			owner := m.start(m.manifest(line[0], "train"))
			var parts []object
			for _, k := range line[1:] {
				// Operators copy their owner's labels and annotations, or do not.
				bare, copied := m.childOf(owner, k, "bare"), m.childOf(owner, k, "copied")
				bare.SetLabels(nil)
				copied.SetAnnotations(owner.GetAnnotations())
				operator := m.as(owner.kind.controller())
				parts = append(parts, operator.mustBePart(bare, owner), operator.mustBePart(copied, owner))
				owner = parts[len(parts)-1]
			}
			for _, k := range line[1:] {
				m.settle(k)
			}
			for _, part := range parts {
				check(m.t, errors.Join(expect.Is(len(m.workloadsOf(part)), 0), expect.Is(m.get(part).suspended(), false)))
			}
			m.awaitHolders(1)
		})
	}

	c.run(t, "only its owner's controller makes a child exempt", func(m *team) {
		m.install(jobSet)
		owner := m.start(m.manifest(jobSet, "train"))
		for name, user := range map[string]string{
			"tenant": "tenant", "other-operator": rayJob.controller(),
			"replaced-default": "system:serviceaccount:jobset-system:jobset-controller-manager",
		} {
			forged := m.with(m.childOf(owner, job, name), "parallelism", "100")
			forged.SetAnnotations(map[string]string{partOfAnnotation: string(owner.GetUID())})
			created := m.as(user).apply(forged)
			check(m.t, errors.Join(expect.Is(created.suspended(), true), expect.Is(created.isPartOf(owner), false)))
			m.awaitWaiting(created, noRoom)

			patched, err := m.as(user).tryPatch(created, types.MergePatchType,
				parse(m.t, "{metadata: {annotations: {%s: %s}}, spec: {suspend: false}}", partOfAnnotation, owner.GetUID()))
			check(m.t, err)
			check(m.t, errors.Join(expect.Is(patched.suspended(), true), expect.Is(patched.isPartOf(owner), false)))
		}
	})

	c.run(t, "only its owner's controller unsuspends or grows a child", func(m *team) {
		m.install(rayJob)
		m.install(rayCluster)
		owner, operator, tenant := m.start(m.manifest(rayJob, "train")), m.as(rayJob.controller()), m.as("tenant")
		for _, k := range []kind{job, rayCluster} {
			child := operator.apply(m.with(m.childOf(owner, k, "child"), k.suspend, "true"))
			_, err := tenant.trySet(child, k.suspend, false)
			m.mustRefuse(err, "tenant is not listed")
			check(m.t, expect.Is(operator.set(child, k.suspend, false).suspended(), false))

			_, err = tenant.trySet(child, k.size, 4)
			m.mustRefuse(err, "tenant is not listed")
			check(m.t, expect.Is(operator.set(child, k.size, 4).suspended(), false))
		}
	})

	c.run(t, "a JobSet may not be larger than its TrainJob was admitted for", func(m *team) {
		m.install(trainJob)
		m.install(jobSet)
		owner := m.start(m.with(m.manifest(trainJob, "train"), "trainer/numNodes", "6"))
		_, err := m.as(trainJob.controller()).tryApply(m.childOf(owner, jobSet, "child"))
		m.mustRefuse(err, "1 more cpu")
	})
}

// as returns the team with another user, who has every right.
func (m *team) as(user string) *team {
	m.t.Helper()
	config := m.Config()
	config.Impersonate, config.WarningHandler = rest.ImpersonationConfig{UserName: user, Groups: []string{"system:masters"}}, rest.NoWarnings{}
	other := *m
	var err error
	other.user, err = dynamic.NewForConfig(config)
	check(m.t, err)
	return &other
}

func (m *team) childOf(owner object, k kind, name string) object {
	m.t.Helper()
	child := m.manifest(k, name)
	child.SetOwnerReferences([]metav1.OwnerReference{*metav1.NewControllerRef(owner, owner.kind.GroupVersionKind)})
	return child
}

// mustBePart creates a child, which must be marked as its owner's and otherwise be left alone.
func (m *team) mustBePart(manifest, owner object) object {
	m.t.Helper()
	child := m.apply(manifest)
	check(m.t, errors.Join(expect.Is(child.isPartOf(owner), true), expect.Is(child.stamp(), ""), expect.Is(child.suspended(), false)))
	return child
}

func (o object) isPartOf(owner object) bool {
	return o.GetAnnotations()[partOfAnnotation] == string(owner.GetUID())
}

// addDefaultQueue returns once the namespace's unlabelled jobs go to the team's ClusterQueue.
func (m *team) addDefaultQueue() {
	m.t.Helper()
	m.addQueue("default", m.name)
	probe := m.manifest(job, "probe")
	probe.SetLabels(nil)
	m.eventually("the webhook to know the queue", func() error {
		created, err := m.tryApply(probe, metav1.DryRunAll)
		check(m.t, err)
		return expect.Is(created.GetLabels()[queueLabel], "default")
	})
}

// awaitHolders waits until that many workloads hold the team's quota, and none waits for it.
func (m *team) awaitHolders(n int) {
	m.t.Helper()
	m.eventually("the ClusterQueue's counts", func() error {
		var answer struct {
			ClusterQueue struct{ PendingWorkloads, ReservingWorkloads int }
		}
		err := m.ask(m.t, "clusterqueues/"+m.name, &answer)
		return errors.Join(err, expect.Is(answer.ClusterQueue.ReservingWorkloads, n), expect.Is(answer.ClusterQueue.PendingWorkloads, 0))
	})
}
