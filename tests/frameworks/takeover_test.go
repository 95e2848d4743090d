package frameworks

import (
	"crypto/sha1"
	"fmt"
	"strings"
	"testing"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"usher.dev/usher/libs/expect"
	"usher.dev/usher/tests/rig"
)

var (
	dropped   = newCustom("Dropout")
	inherited = newCustom("Heirloom")
	hidden    = newCustom("Stowaway")
)

// testTakeover starts Usher twice: with a framework less, and then with all of them and an empty log.
func (c *cluster) testTakeover(t *testing.T) {
	m := c.newTeam(t)
	m.establish(dropped)
	running := m.start(m.manifest(dropped, "train"))
	endPod := m.addPod(running)
	waiter := m.apply(m.hog("waiter"))
	forgotten := m.apply(m.with(m.manifest(dropped, "forgotten"), "replicas", fmt.Sprint(quota)))
	m.awaitWaiting(forgotten, noRoom)

	all := c.flags
	c.withoutUsher(t, func() { c.flags = []string{"--config", configFile(t, dropped)} })
	c.awaitState(t, dropped.framework(), "Disabled")
	m.mustWait(waiter, job)
	m.delete(running)
	endPod()
	m.awaitStarted(waiter)

	visible, unseen := c.newTeam(t), c.newTeam(t)
	visible.establish(inherited)
	unseen.establish(hidden)
	check(t, c.usher.Stop())
	heirloom, stowaway := visible.leftByKueue(inherited), unseen.leftByKueue(hidden)
	unseen.serve(hidden, "")
	c.flags = all
	c.usher = rig.StartDev(c.owner, c.Kubeconfig, c.owner.TempDir(), c.flags...)

	behindHeirloom, behindStowaway := visible.apply(visible.hog("waiter")), unseen.apply(unseen.hog("waiter"))
	unseen.mustWait(behindStowaway, job)
	unseen.serve(hidden, "v1")
	visible.mustBeAdopted(heirloom, behindHeirloom)
	unseen.mustBeAdopted(stowaway, behindStowaway)

	m.delete(waiter)
	m.awaitStarted(forgotten)
}

// leftByKueue makes a job that runs with no stamp, and a Workload that holds its admission but not
// the node selector that came with it. Usher must be stopped: its name gets these past the webhooks.
func (m *team) leftByKueue(k kind) object {
	m.t.Helper()
	kueue, manifest := m.as("system:serviceaccount:usher-system:usher"), m.manifest(k, "train")
	o := kueue.apply(m.with(manifest, "template/spec/nodeSelector", "{"+poolLabel+": spot}"))
	hash := sha1.Sum([]byte(strings.Join([]string{k.Kind, k.Group, o.GetName(), string(o.GetUID())}, "\n")))
	w := object{&unstructured.Unstructured{Object: parse(m.t, `
apiVersion: kueue.x-k8s.io/v1beta2
kind: Workload
metadata: {name: %s-train-%.5s}
spec:
  queueName: main
  podSets: [{name: main, count: 2, template: {spec: {containers: [{name: main, resources: {requests: {cpu: 1}}}]}}}]`,
		strings.ToLower(k.Kind), fmt.Sprintf("%x", hash))}, kind{GroupVersionKind: gvk("kueue.x-k8s.io/v1beta2", "Workload")}}
	w.SetOwnerReferences([]metav1.OwnerReference{*metav1.NewControllerRef(o, k.GroupVersionKind)})
	kueue.report(kueue.apply(w), fmt.Sprintf(
		`{admission: {clusterQueue: %[1]s, podSetAssignments: [{name: main, count: 2, flavors: {cpu: %[1]s}, resourceUsage: {cpu: 2}}]}}`, m.name))
	return o
}

// mustBeAdopted fails unless a job keeps its first admission, and frees it for the waiter when it ends.
func (m *team) mustBeAdopted(o, waiter object) {
	m.t.Helper()
	started := m.awaitStarted(o)
	check(m.t, expect.Says(started.stamp(), `{"epoch":1,`))
	check(m.t, same(started.spec(), o.spec()))
	m.mustWait(waiter, o.kind)
	m.mustBeUndisturbed(started)
	m.report(o, o.kind.finished)
	m.awaitStarted(waiter)
}
