package visibility

import (
	"errors"
	"fmt"
	"net/http"
	"slices"
	"strings"
	"testing"

	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/health/grpc_health_v1"
	reflectionv1 "google.golang.org/grpc/reflection/grpc_reflection_v1"
	"google.golang.org/grpc/status"

	"usher.dev/usher/libs/expect"
	"usher.dev/usher/tests/rig"
)

const badToken = "a-token-that-no-cluster-issued"

func (a answer) is(want codes.Code, parts ...string) error {
	if a.code != want {
		return fmt.Errorf("got %s, want %s: %s", a.code, want, a.text)
	}
	return expect.Says(a.text, parts...)
}

func (a answer) lacks(secret string) error {
	if strings.Contains(a.text, secret) {
		return fmt.Errorf("the answer gives away %q: %s", secret, a.text)
	}
	return nil
}

// each asks the questions over both transports.
func (w *world) each(t *testing.T, token string, questions []question, judge func(question, answer) error) {
	t.Helper()
	eachAt(t, w.plain[0].address, token, questions, judge)
}

func eachAt(t *testing.T, address, token string, questions []question, judge func(question, answer) error) {
	t.Helper()
	for name, ask := range transports(t, address, nil) {
		for _, q := range questions {
			if err := judge(q, ask(t, token, q)); err != nil {
				t.Errorf("%s over %s: %v", q, name, err)
			}
		}
	}
}

func (w *world) expect(t *testing.T, account string, q question, want codes.Code, parts ...string) {
	t.Helper()
	w.each(t, w.tokens[account], []question{q}, func(_ question, a answer) error { return a.is(want, parts...) })
}

// strangers are the tokens that get nothing, and what they are told.
func (w *world) strangers() map[string]answer {
	return map[string]answer{
		"":                 {codes.Unauthenticated, "Authorization: Bearer"},
		badToken:           {codes.Unauthenticated, "does not accept this token"},
		w.tokens["nobody"]: {codes.PermissionDenied, "list workloads.kueue.x-k8s.io"},
	}
}

func (w *world) testStrangers(t *testing.T) {
	for token, want := range w.strangers() {
		w.each(t, token, questionsAbout(t, kiwi), func(_ question, a answer) error {
			return errors.Join(a.is(want.code, want.text), a.lacks(badToken), a.lacks("sequence"))
		})
	}
}

func (w *world) testAdministrator(t *testing.T) {
	ask := transports(t, w.plain[0].address, nil)["REST"]
	rig.Eventually(t, "history to catch up", func() error {
		return ask(t, w.tokens["admin"], about("GetTimeline", "namespace", "kiwi-ns", "name", "kiwi-last")).is(codes.OK)
	})
	w.each(t, w.tokens["admin"], slices.Concat(questionsAbout(t, kiwi), questionsAbout(t, mango)), func(_ question, a answer) error { return a.is(codes.OK) })

	// These are what a tenant must not find, so they have to be there to be found.
	w.expect(t, "admin", about("GetSystem"), codes.OK, `"allNamespaces":true`, "system:serviceaccount:default:admin")
	w.expect(t, "admin", about("GetWorkload", "namespace", "kiwi-ns", "name", "kiwi-behind"), codes.OK, "mango-ahead", "mango-holder", "mango-shared")
	w.expect(t, "admin", about("GetWorkload", "namespace", "kiwi-ns", "name", "kiwi-waiter"), codes.OK, "mango-runner")
	w.expect(t, "admin", about("DryRun", "manifest", manifest("kiwi-trial", "shared", "urgent")), codes.OK, "Preempts", "mango-holder")
	w.expect(t, "admin", about("SearchHistory"), codes.OK, "kiwi-gone", "mango-gone")
	w.expect(t, "admin", about("GetUsageHistory", "clusterQueue", "commons"), codes.OK, "kiwi-shared", "mango-shared")
}

func (w *world) testTenants(t *testing.T) {
	for _, pair := range [][2]tenant{{kiwi, mango}, {mango, kiwi}} {
		own, other := pair[0], pair[1]
		searches := []question{about("SearchWorkloads", "text", other.name), about("SearchHistory", "text", other.name)}
		w.each(t, w.tokens[own.name], append(questionsAbout(t, own), searches...), func(_ question, a answer) error {
			return errors.Join(a.is(codes.OK), a.lacks(other.name))
		})
		prying := slices.DeleteFunc(questionsAbout(t, other), func(q question) bool { return !q.names(other) })
		w.each(t, w.tokens[own.name], prying, func(_ question, a answer) error { return a.is(codes.PermissionDenied) })
	}
}

func (w *world) testDashboard(t *testing.T) {
	for _, page := range []string{"/", "/workloads", "/search?q=-ns", "/clusterqueues/commons", "/namespaces/kiwi-ns/workloads/kiwi-behind"} {
		for account, seesMango := range map[string]bool{"admin": true, "kiwi": false} {
			body, err := rig.GetAs(t, w.tokens[account], "http://"+w.plain[0].address+page)
			if err := errors.Join(err, expect.Says(body, "kiwi-"), expect.Is(strings.Contains(body, "mango"), seesMango)); err != nil {
				t.Errorf("%s opens %s: %v", account, page, err)
			}
		}
		_, err := rig.Get(t, "http://"+w.plain[0].address+page)
		check(t, expect.Says(fmt.Sprint(err), "401"))
	}
}

func (w *world) testCounts(t *testing.T) {
	const another = `"workloads":1,"amounts":{"cpu":"2"}`
	w.expect(t, "kiwi", about("GetWorkload", "namespace", "kiwi-ns", "name", "kiwi-behind"), codes.OK, `"positionInClusterQueue":1`, `"Older"`, `"SameClusterQueue"`, another)
	w.expect(t, "kiwi", about("GetWorkload", "namespace", "kiwi-ns", "name", "kiwi-waiter"), codes.OK, `"Cohort"`, another)
	w.expect(t, "kiwi", about("GetClusterQueue", "name", "commons"), codes.OK, `"others":{"localQueues":1,"pendingWorkloads":1,"reservingWorkloads":1`)
	w.expect(t, "kiwi", about("ListCohorts"), codes.OK, `"clusterQueues":2`)
	w.expect(t, "kiwi", about("DryRun", "manifest", manifest("kiwi-trial", "shared", "urgent")), codes.OK, "Preempts", `"otherVictims":{`, another)
	w.expect(t, "mango", about("GetWorkload", "namespace", "mango-ns", "name", "mango-victim"), codes.OK, `"evictions":{"Preempted":1}`)
	w.expect(t, "mango", about("GetTimeline", "namespace", "mango-ns", "name", "mango-victim"), codes.OK, `"Evicted"`)
}

func (w *world) testRights(t *testing.T) {
	for _, account := range []string{"kiwi", "line-viewer"} {
		w.expect(t, account, about("GetSystem"), codes.OK, `"namespaces":["kiwi-ns"]`)
		w.expect(t, account, about("ListPendingWorkloads"), codes.OK, `"total":3`, "kiwi-waiter", "kiwi-behind", "kiwi-last")
	}
	w.each(t, w.tokens["queue-viewer"], []question{about("ListClusterQueues")}, func(_ question, a answer) error {
		return errors.Join(a.is(codes.OK, "kiwi-pool", "mango-pool", "commons"), a.lacks("-ns"), a.lacks("-own"), a.lacks("-shared"))
	})
	w.expect(t, "queue-viewer", about("ListPendingWorkloads", "namespace", "kiwi-ns"), codes.PermissionDenied)
}

func (w *world) testReflection(t *testing.T) {
	conn := dial(t, w.plain[0].address, nil)
	list := func(version, token string) (names []string, err error) {
		// The two versions have the same messages.
		stream, err := conn.NewStream(as(t.Context(), token), &reflectionv1.ServerReflection_ServiceDesc.Streams[0],
			"/grpc.reflection."+version+".ServerReflection/ServerReflectionInfo")
		check(t, err)
		_ = stream.SendMsg(&reflectionv1.ServerReflectionRequest{MessageRequest: &reflectionv1.ServerReflectionRequest_ListServices{}}) // RecvMsg tells
		var response reflectionv1.ServerReflectionResponse
		err = stream.RecvMsg(&response)
		for _, s := range response.GetListServicesResponse().GetService() {
			names = append(names, s.Name)
		}
		return names, err
	}
	for _, version := range []string{"v1", "v1alpha"} {
		for token, want := range w.strangers() {
			_, err := list(version, token)
			check(t, expect.Is(status.Code(err), want.code))
		}
		for _, account := range []string{"kiwi", "admin"} {
			names, err := list(version, w.tokens[account])
			check(t, err)
			// Another service would need tests here.
			check(t, expect.Is(strings.Join(names, " "),
				"grpc.health.v1.Health grpc.reflection.v1.ServerReflection grpc.reflection.v1alpha.ServerReflection "+string(service.FullName())))
		}
	}
	health, err := grpc_health_v1.NewHealthClient(conn).Check(t.Context(), &grpc_health_v1.HealthCheckRequest{})
	check(t, errors.Join(err, expect.Is(health.GetStatus(), grpc_health_v1.HealthCheckResponse_SERVING)))
}

func (w *world) testReverseProxy(t *testing.T) {
	header := bearer(w.tokens["kiwi"])
	header.Set("Host", "usher.example")
	for address, want := range map[string]int{w.plain[0].address: http.StatusOK, w.dev.Address: http.StatusForbidden} {
		got, err := send(t.Context(), clientWith(t, nil), "http://"+address+"/api/v1/system", header)
		check(t, errors.Join(err, expect.Is(got.status, want)))
	}
}

func (w *world) testOutage(t *testing.T) {
	w.KillAPIServer()
	w.each(t, w.tokens["latecomer"], questionsAbout(t, kiwi)[:3], func(_ question, a answer) error { return a.is(codes.Unavailable, "API server") })
	check(t, expect.Says(w.plain[0].Log(), "dependency=kubernetes"))
}

func (w *world) testLogs(t *testing.T) {
	logs := w.dev.Log() + w.plain[0].Log() + w.plain[1].Log() + w.secure.Log()
	check(t, expect.Says(w.secure.Log(), "Response Body")) // so client-go is as verbose as it gets
	for account, token := range w.tokens {
		if strings.Contains(logs, token[len(token)-12:]) {
			t.Errorf("the token of %s is in a log", account)
		}
	}
	// client-go would log a body in protobuf as a dump, which breaks up a token.
	if strings.Contains(logs, badToken) || strings.Contains(w.secure.Log(), "tokenreviews") {
		t.Error("a TokenReview is in a log")
	}
}
