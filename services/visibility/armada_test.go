package visibility_test

import (
	"fmt"
	"net/http"
	"strings"
	"testing"
	"time"

	logv1 "usher.dev/usher/proto/usher/log/v1"
	visibilityv1 "usher.dev/usher/proto/usher/visibility/v1"
	"usher.dev/usher/services/visibility/visibilitytest"
)

// wantArmadaQueues compares NAMESPACE/NAME=REASON of each, with a star for an owner.
func (r *replica) wantArmadaQueues(query, want string) {
	r.t.Helper()
	var list visibilityv1.ListArmadaQueuesResponse
	r.decode("/api/v1/armadaqueues?"+query, &list)
	var got []string
	for _, q := range list.Items {
		got = append(got, fmt.Sprintf("%s/%s=%s%s", q.Namespace, q.Name, q.Reason, map[bool]string{true: "*"}[q.Owner]))
		if q.Ready != (q.Reason == "Synced") {
			r.t.Errorf("its readiness and its reason disagree: %v", q)
		}
	}
	if strings.Join(got, " ") != want {
		r.t.Errorf("%q lists %s, want %s", query, got, want)
	}
}

func TestArmadaQueueAsClientsSeeIt(t *testing.T) {
	f := newFixture(t)
	armada := visibilitytest.Connect(f.Log, "x")
	f.Observe(visibilitytest.Queue("x", "gpus", visibilitytest.OnlyReport, visibilitytest.ManageAll))
	armada.Sync(f.Log)
	created := fmt.Sprintf(`"sequence": "%d", "time": %q`, f.Sequence(), f.Now.UTC().Format(time.RFC3339))
	f.Wait(time.Minute)
	armada["gpus"].PriorityFactor = 1
	armada.Sync(f.Log)
	now := f.Now.UTC().Format(time.RFC3339)

	queue := `{"namespace": "x", "name": "gpus", "uid": "Queue:x:gpus", "creationTime": "2023-11-14T22:13:20Z", "deleting": false,
		"ready": false, "reason": "Drifted", "message": "The queue was edited in Armada (priorityFactor: 2 → 1)", "owner": true,
		"driftPolicy": "Report", "deletionPolicy": "Delete", "takeOver": false, "takeOverFrom": "",
		"drift": "The queue was edited in Armada (priorityFactor: 2 → 1)", "lastDriftTime": "` + now + `"}`
	const (
		status = `"armada": {"crdState": "Available", "crdMessage": "", "configured": true, "server": "armada.example:443", "problem": "",
			"namespaces": ["x"], "mustNameNamespace": false}`
		change = `"namespace": "x", "name": "gpus", "missing": false, "omittedDifferences": 0`
		drift  = change + `, "kind": "Drifted", "message": "The queue was edited in Armada", "differences": [{"field": "priorityFactor", "before": "2", "after": "1"}]`
	)
	logged := fmt.Sprintf(`{%s, "sequence": "%d", "time": %q}`, drift, f.Sequence(), now)
	wantJSON(t, f.get("/api/v1/armadaqueues"), `{`+f.logJSON()+`, `+status+`, "total": 1, "nextPageToken": "", "reasons": {"Drifted": 1}, "items": [`+queue+`]}`)
	wantJSON(t, f.get("/api/v1/armadadrifts"), `{`+f.logJSON()+`, "total": 1, "nextPageToken": "", "items": [`+logged+`]}`)
	wantJSON(t, f.get("/api/v1/namespaces/x/armadaqueues/gpus"), `{`+f.logJSON()+`, `+status+`, "queue": `+queue+`, "namesakes": [],
		"spec": {"priorityFactor": 2, "permissions": [{"subjects": [{"kind": "Group", "name": "x"}], "verbs": ["submit"]}], "cordoned": false,
			"managesLabels": true, "labels": {"tier": "gold"},
			"managesLimits": true, "limits": [{"priorityClass": "usual", "pool": "gpus", "resource": "cpu", "fraction": 0.25}]},
		"drift": {`+drift+`, "sequence": "0", "time": null},
		"changes": [`+logged+`, {`+change+`, `+created+`, "kind": "Created", "message": "Created the queue", "differences": [
			{"field": "labels[tier]", "before": "", "after": "gold"},
			{"field": "permissions[Group x]", "before": "", "after": "submit"},
			{"field": "priorityFactor", "before": "", "after": "2"},
			{"field": "resourceLimitsByPriorityClassName[usual].maximumResourceFractionByPool[gpus].maximumResourceFraction[cpu]", "before": "", "after": "0.25"}]}]}`)

	for path, code := range map[string]int{
		"/namespaces/y/armadaqueues/gpus": http.StatusNotFound, "/namespaces/x/armadaqueues/cpus": http.StatusNotFound,
		"/armadaqueues?reason=synced": http.StatusBadRequest, "/armadadrifts?pageToken=x": http.StatusBadRequest,
	} {
		if got := f.get("/api/v1" + path); got.code != code {
			t.Errorf("%s: got %d %s, want %d", path, got.code, got.body, code)
		}
	}
}

func TestArmadaReasonsFollowTheSpecAndTheLink(t *testing.T) {
	f := newFixture(t)
	f.Observe(visibilitytest.Queue("y", "a"), visibilitytest.Queue("x", "a"), visibilitytest.Queue("z", "b"))
	f.wantArmadaQueues("", "x/a=NotConfigured y/a=NotConfigured z/b=NotConfigured")
	armada := visibilitytest.Connect(f.Log, "x", "y")
	f.wantArmadaQueues("", "x/a=Pending y/a=Pending z/b=NamespaceNotListed")
	armada.Sync(f.Log)
	f.wantArmadaQueues("", "x/a=NameTaken y/a=Synced* z/b=NamespaceNotListed")
	f.wantArmadaQueues("reason=NotReady", "x/a=NameTaken z/b=NamespaceNotListed")
	f.wantArmadaQueues("reason=Synced", "y/a=Synced*")
	f.wantArmadaQueues("reason=Drifted", "")
	f.wantArmadaQueues("namespace=x", "x/a=NameTaken")
	f.wantArmadaQueues("text=B", "z/b=NamespaceNotListed")

	f.Observe(visibilitytest.Queue("y", "a", func(q *logv1.ArmadaQueue) { q.Generation++ }))
	f.wantArmadaQueues("namespace=y", "y/a=Pending*")
}

func TestArmadaDriftsArePagedNewestFirst(t *testing.T) {
	f := newFixture(t)
	armada := visibilitytest.Connect(f.Log, "x", "y")
	f.Observe(visibilitytest.Queue("x", "a"), visibilitytest.Queue("y", "b", visibilitytest.OnlyReport))
	armada.Sync(f.Log)
	armada["a"].PriorityFactor, armada["b"].PriorityFactor = 5, 5
	armada.Sync(f.Log)
	// One record holds two changes of one queue: a drift, and its end by a spec that agrees with it.
	armada["b"].PriorityFactor = 7
	f.Observe(visibilitytest.Queue("y", "b", func(q *logv1.ArmadaQueue) { q.Generation, q.Definition.PriorityFactor = 2, 7 }))
	armada.Sync(f.Log)

	var got []string
	for token := ""; token != "" || got == nil; {
		var page visibilityv1.ListArmadaDriftsResponse
		f.decode("/api/v1/armadadrifts?limit=1&pageToken="+token, &page)
		got, token = append(got, page.Items[0].Name+":"+page.Items[0].Kind), page.NextPageToken
		// What happens meanwhile belongs before the first page.
		if len(got) == 1 {
			delete(armada, "b")
			armada.Sync(f.Log)
		}
	}
	if want := "b:DriftEnded b:Drifted a:Repaired a:Drifted b:Drifted"; strings.Join(got, " ") != want {
		t.Errorf("got %s, want %s", got, want)
	}
}

func TestANamesNextOwnerInheritsNoChanges(t *testing.T) {
	f := newFixture(t)
	armada := visibilitytest.Connect(f.Log, "x", "y")
	f.Observe(visibilitytest.Queue("x", "a"), visibilitytest.Queue("y", "a"))
	armada.Sync(f.Log)
	delete(armada, "a")
	armada.Sync(f.Log)
	f.Observe(visibilitytest.Queue("x", "a", func(q *logv1.ArmadaQueue) { q.Generation, q.Deleting = 2, true }))
	armada.Sync(f.Log)

	for namespace, want := range map[string]string{"x": "Deleted Repaired Drifted Created ", "y": "Created "} {
		var answer visibilityv1.GetArmadaQueueResponse
		f.decode("/api/v1/namespaces/"+namespace+"/armadaqueues/a", &answer)
		var got string
		for _, c := range answer.Changes {
			got += c.Kind + " "
		}
		if got != want {
			t.Errorf("%s has the changes %q, want %q", namespace, got, want)
		}
	}
}

func TestAGateThatKnowsNoArmadaShowsNone(t *testing.T) {
	f := newFixture(t)
	visibilitytest.Connect(f.Log, "x")
	f.Observe(visibilitytest.Queue("x", "a"))
	r, _ := f.behindGate()
	if got := r.get("/api/v1/armadaqueues"); got.code != http.StatusForbidden {
		t.Errorf("got %d %s", got.code, got.body)
	}
}
