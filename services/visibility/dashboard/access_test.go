package dashboard_test

import (
	"fmt"
	"net/http"
	"net/url"
	"slices"
	"strings"
	"testing"

	"usher.dev/usher/libs/eventlog/logtest"
	logv1 "usher.dev/usher/proto/usher/log/v1"
	"usher.dev/usher/services/visibility/access"
)

func TestTenantSeesNoOtherTenantsNames(t *testing.T) {
	s := newSite(t)
	closed := logtest.ClusterQueue("closed", 1)
	closed.GetClusterQueue().NamespaceSelector = nil
	misdirected := logtest.Job("ours", "misdirected", 1)
	misdirected.GetWorkload().Demand.Queue = "hopeful"
	s.Observe(cohort("secret-cohort", "all"), inCohort(logtest.ClusterQueue("main", 4), "all"), inCohort(logtest.ClusterQueue("secret-pool", 4), "secret-cohort"), closed,
		logtest.LocalQueue("ours", "default", "main", 0), logtest.LocalQueue("ours", "hopeful", "closed", 1), misdirected,
		logtest.LocalQueue("secret-a", "default", "main", 1), logtest.LocalQueue("secret-b", "default", "secret-pool", 1))
	s.Observe(slices.Concat(logtest.Jobs("secret-a", "secret-job", 3, 4), logtest.Jobs("secret-b", "secret-job", 1, 4), logtest.Jobs("secret-stray", "secret-job", 1, 4))...)
	s.Admit()
	s.Observe(logtest.Job("ours", "mine", 4))

	s.getAs("ann", "/namespaces/ours/workloads/mine").says(ok, "Who is ahead, and why other tenants 2 workloads")
	s.getAs("ann", "/clusterqueues/main").says(ok, "1 other LocalQueue")
	s.getAs("ann", "/namespaces/ours/localqueues/hopeful").says(ok, "Namespace not selected", "misdirected")
	mentions := func(r reply) bool { return strings.Contains(r.Body.String(), "secret") }
	for _, got := range s.crawl("ann", "/", "/search") {
		if got.says(ok); mentions(got) {
			t.Errorf("%s names another tenant: %s", got.path, got.Body)
		}
	}

	// What an administrator's links lead to shows her nothing but what she typed.
	theirs := slices.DeleteFunc(s.crawl("admin", "/"), func(r reply) bool { return !mentions(r) })
	if len(theirs) < 10 {
		t.Fatalf("an administrator finds the other tenants on only %d pages", len(theirs))
	}
	for _, page := range theirs {
		switch got := s.getAs("ann", page.path); {
		case !strings.Contains(page.path, "secret"):
			if mentions(got) {
				t.Errorf("%s names another tenant: %s", got.path, got.Body)
			}
		case strings.HasPrefix(page.path, "/?cohort="):
			got.says(ok, "No ClusterQueues here")
		default:
			got.says(http.StatusForbidden, "No access")
		}
	}
}

func TestTenantAmongTooManyIsAskedForTheirNamespaces(t *testing.T) {
	s := newSite(t)
	paused := logtest.Job("ours", "paused", 1)
	paused.GetWorkload().Inactive, paused.GetWorkload().Demand.Queue = true, "missing"
	objects := []*logv1.Object{logtest.ClusterQueue("main", 1), logtest.LocalQueue("ours", "default", "main", 1), logtest.Job("ours", "mine", 1), paused}
	for i := range access.MaxNamespaces {
		objects = append(objects, logtest.LocalQueue(fmt.Sprint("n", i), "default", "main", 1))
	}
	s.Observe(objects...)
	s.getAs("ann", "/").says(http.StatusBadRequest, "Which namespaces are yours?")

	answering := func(namespaces string) (cookies string) {
		form := strings.NewReader(url.Values{"namespaces": {namespaces}}.Encode())
		set := s.send(http.MethodPost, "/namespaces", form, "Content-Type", "application/x-www-form-urlencoded").says(http.StatusSeeOther)
		cookie, _, _ := strings.Cut(set.Header().Get("Set-Cookie"), ";")
		return "ann; " + cookie
	}
	s.getAs(answering("n1"), "/").says(http.StatusForbidden, "Which namespaces are yours?", "may see nothing")
	cookies := answering("n1, ours")
	s.getAs(cookies, "/clusterqueues/main").says(ok, "mine", "200 other LocalQueues")
	for _, got := range s.crawl(cookies, "/", "/search") {
		got.says(ok)
	}
}

func TestUsersTextStaysText(t *testing.T) {
	const text = `"'><img/src=x/onerror=alert(1)>?#%`
	s := newSite(t)
	cq, job, stray := inCohort(logtest.ClusterQueue(text, 1), text), logtest.Job("x", text, 1), logtest.Job("y", text, 1)
	cq.GetClusterQueue().ResourceGroups[0].Resources[0] = text
	job.GetWorkload().Demand.Queue, job.GetWorkload().Demand.PodSets[0].Requests[0].Resource = text, text
	job.GetWorkload().Demand.PodSets[0].Count = 9
	stray.GetWorkload().Demand.Queue = text
	s.Observe(cq, job, stray, logtest.LocalQueue("x", text, text, 1), framework(text, text, logv1.FrameworkState_FRAMEWORK_STATE_FAILING, text))

	inPath, inQuery := url.PathEscape(text), url.QueryEscape(text)
	replies := s.crawl("admin", "/", "/search?q="+inQuery, "/workloads?kind="+inQuery, "/?cohort="+inQuery)
	for _, got := range replies {
		got.says(ok)
	}
	for _, path := range []string{"/" + inPath, "/clusterqueues/no" + inPath, "/workloads?offset=" + inQuery, "/namespaces/x/workloads/no" + inPath} {
		replies = append(replies, s.get(path), s.getAs("", path))
	}
	s.get("/namespaces/x/workloads/"+inPath).says(ok, text)
	for _, got := range replies {
		if strings.Contains(got.Body.String(), "<img/") {
			t.Errorf("%s holds markup from a user: %s", got.path, got.Body)
		}
	}
}

func (s *site) signIn(token, next string, headers ...string) reply {
	form := strings.NewReader(url.Values{"token": {token}, "next": {next}}.Encode())
	return s.send(http.MethodPost, "/signin", form, append(headers, "Content-Type", "application/x-www-form-urlencoded")...)
}

func TestSignIn(t *testing.T) {
	s := newSite(t)
	asked := s.getAs("", "/workloads?kind=Job").says(http.StatusUnauthorized, "kubectl create token")
	wantEqual(t, "where the form returns to", asked.find(`name="next" value="([^"]*)"`), "/workloads?kind=Job")
	s.getAs("old", "/").says(http.StatusUnauthorized, "Your token has expired")
	s.getAs("nobody", "/").says(http.StatusForbidden, "No access", "Sign out")

	const cookie = "usher-token=ann; Path=/; HttpOnly; SameSite=Strict"
	wantEqual(t, "the cookie", s.signIn(" ann\n", "/").says(http.StatusSeeOther).Header().Get("Set-Cookie"), cookie)
	wantEqual(t, "the cookie behind TLS", s.signIn("ann", "/", "X-Forwarded-Proto", "https").Header().Get("Set-Cookie"), strings.Replace(cookie, "Same", "Secure; Same", 1))
	wantEqual(t, "where it returns to", s.signIn("ann", "/workloads?kind=Job").Header().Get("Location"), "/workloads?kind=Job")
	for _, next := range []string{"", "https://elsewhere.example", "//elsewhere.example", `/\elsewhere.example`, "/\t/elsewhere.example"} {
		wantEqual(t, "in place of "+next, s.signIn("ann", next).Header().Get("Location"), "/")
	}
	for _, refused := range []reply{
		s.signIn("old", "/").says(http.StatusUnauthorized, "does not accept that token"),
		s.signIn("nobody", "/").says(http.StatusForbidden, "User nobody may not see that"),
		s.signIn("", "/").says(http.StatusBadRequest, "Paste a token"),
		s.signIn(`"ann";`, "/").says(http.StatusBadRequest, "not a token"),
		s.signIn(strings.Repeat("a", 5000), "/").says(http.StatusBadRequest, "5000 bytes"),
		s.signIn(strings.Repeat("a", 100_000), "/").says(http.StatusBadRequest, "too large"),
		s.signIn("ann", "/", "Sec-Fetch-Site", "cross-site").says(http.StatusForbidden),
		s.send(http.MethodPost, "/signout", nil, "Sec-Fetch-Site", "same-site").says(http.StatusForbidden),
	} {
		wantEqual(t, "the cookie after "+refused.text(), refused.Header().Get("Set-Cookie"), "")
	}
}
