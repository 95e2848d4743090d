package faults

import (
	"time"

	batchv1 "k8s.io/api/batch/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"

	"usher.dev/usher/tests/rig"
	"usher.dev/usher/tools/controlplane"
)

var outages = []fault{
	{"NATS is down", func(n *nemesis) { n.loseStore("nats", n.nats.whileDown) }},
	{"Postgres is down", func(n *nemesis) { n.loseStore("postgres", n.postgres.whileDown) }},
	{"the API server is down", func(n *nemesis) { n.loseDependency("kubernetes", n.whileAPIServerDown, func() {}) }},
	{"every ingest is down", loseEveryIngest},
}

func (d *deployment) whileAPIServerDown(f func()) {
	d.t.Helper()
	d.cluster.KillAPIServer()
	f()
	check(d.t, d.cluster.RestartAPIServer(d.t.Context()))
}

// loseDependency checks that each process that needs the dependency names it, in its metrics and in
// its log, gives up its locks and stays ready. It calls meanwhile at the end of the outage.
func (n *nemesis) loseDependency(name string, whileDown func(func()), meanwhile func()) {
	affected := n.of(users[name]...)
	var cameBack func()
	wentDown := expectLine(affected, `msg="a dependency is down"`, "dependency="+name, "error=")
	whileDown(func() {
		end := time.Now().Add(n.outage)
		wentDown()
		cameBack = expectLine(affected, `msg="a dependency is back"`, "dependency="+name)
		pause(n.t.Context(), time.Until(end))
		for _, r := range affected {
			r.Eventually(name+" to be down", func() error { return r.dependencyIs(name, false) })
			r.Eventually(r.name+" to give up its locks", func() error { return is("it holds", r.locks(), 0) })
			_, err := rig.Get(n.t, "http://"+r.address+"/readyz")
			check(n.t, err)
		}
		meanwhile()
	})
	cameBack()
}

// loseStore also checks that users can still submit Jobs and look at the queues, with nobody leading.
func (n *nemesis) loseStore(name string, whileDown func(func())) {
	var job *batchv1.Job
	n.loseDependency(name, whileDown, func() {
		job = n.probe()
		check(n.t, is("the new Job is suspended", suspended(job), true))
		for _, r := range n.of(visibility) {
			_, err := r.answer(queuesPath)
			check(n.t, err)
		}
	})
	n.await("start", started, job)
}

// loseEveryIngest changes a full pool behind the back of the log. The Jobs that come last can start
// only if Usher finds out that all three of the first have gone.
func loseEveryIngest(n *nemesis) {
	team := sparePool.teams[0]
	small := func(name string) *batchv1.Job { return n.submit(manifest(team, name, 1, 1000, forever)) }
	finished, deleted, replaced := small("finished"), small("deleted"), small("replaced")
	n.await("run", ready, finished, deleted, replaced)
	for _, r := range n.of(ingest) {
		r.Kill()
	}

	n.finish(finished)
	n.remove(deleted, replaced)
	// The webhooks fail closed, so something has to answer them: an ingest that can reach no store.
	cutOff := n.addReplica(ingest)
	cutOff.start("--nats-url", "nats://"+rig.Address(n.t), "--postgres-url", "postgres://"+rig.Address(n.t))
	replacement, created := small("replaced"), n.submit(manifest(team, "created", 2, 1000, forever))
	n.await("complete", complete, finished)
	n.removeReplica(cutOff)

	for _, r := range n.of(ingest) {
		r.start()
	}
	n.await("run", ready, replacement, created)
	n.remove(finished, replacement, created)
}

// finish has the pods of an endless Job succeed.
func (n *nemesis) finish(job *batchv1.Job) {
	n.t.Helper()
	patch := []byte(`{"metadata": {"annotations": {"` + controlplane.RunFor + `": "1ms"}}}`)
	pods := n.client.CoreV1().Pods(job.Namespace)
	list, err := pods.List(n.t.Context(), metav1.ListOptions{LabelSelector: batchv1.ControllerUidLabel + "=" + string(job.UID)})
	check(n.t, err)
	for _, pod := range list.Items {
		_, err := pods.Patch(n.t.Context(), pod.Name, types.MergePatchType, patch, metav1.PatchOptions{})
		check(n.t, err)
	}
}
