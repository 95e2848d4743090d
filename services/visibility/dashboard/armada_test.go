package dashboard_test

import (
	"fmt"
	"net/http"
	"strings"
	"testing"

	"usher.dev/usher/libs/eventlog/logtest"
	armadapb "usher.dev/usher/proto/armada"
	logv1 "usher.dev/usher/proto/usher/log/v1"
	"usher.dev/usher/services/visibility/access"
	"usher.dev/usher/services/visibility/visibilitytest"
)

const armadaNotices = `class="notice \w+" data-key="(\w+)"`

func TestArmadaIsMentionedOnlyWhereItIsUsed(t *testing.T) {
	s := newSite(t)
	stub := visibilitytest.CRD(logv1.FrameworkState_FRAMEWORK_STATE_NOT_SERVED, "it lacks spec.priorityFactor")
	for _, crd := range []*logv1.Object{stub, visibilitytest.CRD(logv1.FrameworkState_FRAMEWORK_STATE_AVAILABLE, "")} {
		s.Observe(crd, &logv1.Object{Kind: &logv1.Object_ArmadaLink{ArmadaLink: &logv1.ArmadaLink{}}})
		for _, got := range s.crawl("admin", "/", "/search") {
			if !strings.HasPrefix(got.path, "/assets/") && strings.Contains(got.Body.String(), "Armada") {
				t.Errorf("%s mentions it: %s", got.path, got.text())
			}
		}
	}
	s.get("/armada").says(ok, "No Armada is configured", "Usher knows of no Queue resource")

	s.Observe(visibilitytest.Queue("ours", "gpus"))
	notices := func(want string, parts ...string) {
		t.Helper()
		for _, path := range []string{"/", "/armada", "/namespaces/ours/armadaqueues/gpus"} {
			wantEqual(t, "the notices of "+path, s.get(path).says(ok, append(parts, "Workloads Armada System")...).find(armadaNotices), want)
		}
	}
	notices("link", "Start queue-sync with --armada-url")
	visibilitytest.Connect(s.Log, "ours")
	notices("")
	s.Observe(stub)
	notices("crd", "will not do, so nothing is written to Armada. It lacks spec.priorityFactor.")
	s.Observe(visibilitytest.CRD(logv1.FrameworkState_FRAMEWORK_STATE_FORBIDDEN, "it needs list"), visibilitytest.Link("secret.example refused", "ours"))
	notices("crd listing", "Usher may not read Queue resources", "listing of Armada's queues failed: secret.example refused")
	s.getAs("ann", "/armada").says(ok, "listing of Armada's queues failed. Usher")
}

func TestArmadaPagesShowDriftAndItsRepair(t *testing.T) {
	s := newSite(t)
	armada := visibilitytest.Connect(s.Log, "ours")
	objects := []*logv1.Object{visibilitytest.Queue("ours", "a"), visibilitytest.Queue("ours", "b", visibilitytest.OnlyReport, visibilitytest.ManageAll)}
	for i := range 15 {
		objects = append(objects, visibilitytest.Queue("ours", fmt.Sprintf("q%02d", i)))
	}
	s.Observe(objects...)
	s.get("/namespaces/ours/armadaqueues/a").says(ok, "Not ready Pending", "Usher has changed nothing", "CordonedLeft as in Armada")
	armada.Sync(s.Log)
	armada["a"].PriorityFactor, armada["b"].Cordoned = 1, true
	for i := range 110 {
		armada["b"].Labels[fmt.Sprint("l", i)] = "x"
	}
	armada.Sync(s.Log)

	first := s.get("/armada").says(ok, "All 17Not ready 1Drifted 1Synced 16", "15 of 17",
		"a ours Synced Yes Repair Delete Last drifted", "b ours Drifted Yes Report Delete The queue was edited in Armada (cordoned: none → true",
		"Repaired the queue. FieldBeforeAfter priorityFactor 1 2", "FieldAppliedFound priorityFactor 2 1")
	wantEqual(t, "the second page", s.get("/armada"+first.find(`rel="next" href="([^"]*)"`)).find(workloadNames), "q13 q14")
	wantEqual(t, "those not ready", s.get("/armada?reason=NotReady").find(workloadNames), "b")
	s.get("/armada?q=zzz").says(ok, "No Queue resource matches")
	s.get("/namespaces/ours/armadaqueues/b").says(ok, "still there FieldAppliedFound cordoned not set true", "94 more", "Left out: 11 more fields", "Usher only reports it",
		"Priority factor2", "Group ours may submit", "CordonedNo", "tier=gold", "0.25 of cpufor priority class usual in pool gpus", "OwnerThis resource")
	s.get("/search?q=q").says(ok, "Armada queues Queueours/q00Synced", "See all 15")
	s.get("/namespaces/ours/armadaqueues/c").says(http.StatusNotFound, `Queue "c" does not exist`)
}

func TestTenantSeesOnlyTheirArmadaQueues(t *testing.T) {
	s := newSite(t)
	armada := visibilitytest.Connect(s.Log, "ours", "secret")
	s.Observe(visibilitytest.Queue("secret", "contested", visibilitytest.OnlyReport), visibilitytest.Queue("ours", "contested"),
		visibilitytest.Queue("secret", "secret-pool"), visibilitytest.Queue("ours", "mine"), logtest.Job("ours", "job", 1))
	armada.Sync(s.Log)
	for _, q := range armada {
		q.Permissions = nil
	}
	armada.Sync(s.Log)

	s.get("/namespaces/ours/armadaqueues/contested").says(ok, "The Queue in namespace secret had this name first", "Same name insecret the owner")
	s.getAs("ann", "/namespaces/ours/armadaqueues/contested").says(ok, "A Queue in another namespace had this name first")
	s.getAs("ann", "/namespaces/secret/armadaqueues/contested").says(http.StatusForbidden)
	for _, got := range s.crawl("ann", "/", "/search") {
		if got.says(ok); strings.Contains(got.Body.String(), "secret") || strings.Contains(got.Body.String(), visibilitytest.Server) {
			t.Errorf("%s says too much: %s", got.path, got.Body)
		}
	}

	s.signIn("quinn", "/").says(http.StatusSeeOther)
	wantEqual(t, "the first page of one who sees only these", s.getAs("quinn", "/").says(ok).find(workloadNames), "contested mine")
	wantEqual(t, "their search", s.getAs("quinn", "/search?q=mi").says(ok).find(workloadNames), "mine")
	s.getAs("quinn", "/workloads").says(http.StatusForbidden)
}

func TestArmadaTenantAmongTooManyIsAskedForTheirNamespaces(t *testing.T) {
	s := newSite(t)
	objects := []*logv1.Object{visibilitytest.Queue("ours", "mine")}
	for i := range access.MaxNamespaces {
		objects = append(objects, visibilitytest.Queue(fmt.Sprint("n", i), "theirs"))
	}
	s.Observe(objects...)
	s.getAs("ann", "/search").says(ok)
	s.getAs("ann", "/armada").says(http.StatusBadRequest, "Which namespaces are yours?")
	s.getAs("quinn", "/").says(http.StatusBadRequest, "Which namespaces are yours?")
	wantEqual(t, "her queues", s.getAs("ann; usher-namespaces=ours", "/armada").says(ok).find(workloadNames), "mine")
}

func TestArmadasTextStaysText(t *testing.T) {
	const text = `"'><img/src=x/onerror=alert(1)>` + "\u202e\n"
	s := newSite(t)
	armada := visibilitytest.Connect(s.Log, "ours")
	armada["foreign"] = &armadapb.Queue{Name: "foreign", Labels: map[string]string{"usher.dev/cluster": text}}
	s.Observe(visibilitytest.Queue("ours", "edited", visibilitytest.OnlyReport, visibilitytest.ManageAll), visibilitytest.Queue("ours", "foreign"))
	armada.Sync(s.Log)
	armada["edited"].Labels[text] = text
	armada.Sync(s.Log)
	s.Observe(visibilitytest.Link(text, "ours"))

	s.get("/namespaces/ours/armadaqueues/edited").says(ok, `alert(1)>\u202e\n] not set "'><img`)
	s.get("/namespaces/ours/armadaqueues/foreign").says(ok, `set spec.takeOverFrom to "'><img`)
	for _, got := range s.crawl("admin", "/", "/search") {
		if got.says(ok); strings.Contains(got.Body.String(), "<img/") || strings.Contains(got.Body.String(), "\u202e") {
			t.Errorf("%s holds Armada's text as it came: %s", got.path, got.Body)
		}
	}
}
