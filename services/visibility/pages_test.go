package visibility_test

import (
	"html"
	"net/http"
	"net/url"
	"regexp"
	"strings"
	"testing"
	"time"

	"github.com/nats-io/nats.go"
	"github.com/nats-io/nats.go/jetstream"
	"google.golang.org/protobuf/proto"

	"usher.dev/usher/libs/eventlog"
	logv1 "usher.dev/usher/proto/usher/log/v1"
)

func wantText(t *testing.T, got reply, parts ...string) {
	t.Helper()
	for _, part := range parts {
		if !strings.Contains(got.body, part) {
			t.Errorf("%q is missing from:\n%s", part, got.body)
		}
	}
}

func TestPagesShowTheLineInOrder(t *testing.T) {
	f := burst(t)
	workloadName := regexp.MustCompile(`<td class="name"[^>]*>([^<]*)<`)
	for _, c := range []struct{ path, names, text string }{
		{"/", "x1 y1 y2 y3 y4 x2 y5 y6", "The first 8 of 9"},
		{"/clusterqueues/main", "x1 y1 y2 y3 y4 x2 y5 y6 x3", "The workload fits"},
		{"/clusterqueues/main?offset=4&limit=2", "y4 x2", `rel="next" href="?offset=6&amp;limit=2"`},
		{"/clusterqueues/main?offset=40&limit=2", "", `rel="prev" href="?offset=7&amp;limit=2"`},
		{"/namespaces/x/localqueues/default", "x1 x2 x3", "divided by weight 1"},
	} {
		got := f.get(c.path)
		var names []string
		for _, match := range workloadName.FindAllStringSubmatch(got.body, -1) {
			names = append(names, match[1])
		}
		if listed := strings.Join(names, " "); listed != c.names {
			t.Errorf("%s lists %q, want %q", c.path, listed, c.names)
		}
		wantText(t, got, c.text)
	}
}

func TestPagesLinkOnlyToWhatIsServed(t *testing.T) {
	f := burst(t)
	f.observe(mixedFrameworks()...)
	links := regexp.MustCompile(`(?:href|src)="([^"]*)"`).FindAllStringSubmatch(f.get("/").body, -1)
	if len(links) == 0 {
		t.Fatal("the page has no links")
	}
	for _, link := range links {
		if !strings.HasPrefix(link[1], "/") || f.get(link[1]).code != http.StatusOK {
			t.Errorf("%s is not served here", link[1])
		}
	}
}

func TestOverviewSaysWhatIsMissing(t *testing.T) {
	empty := startReplica(t, startNATS(t))
	empty.awaitSequence(0)
	wantText(t, empty.get("/"), "Waiting to hear from the cluster", "The log is empty")

	f := newFixture(t)
	wantText(t, f.get("/"), "No ClusterQueues yet")
	f.observe(append(jobs("x", "x", 2, 1), jobs("y", "y", 1, 1)...)...)
	f.observe(clusterQueue("main", 1), localQueue("y", "default", "mian", 1))
	wantText(t, f.get("/"),
		"2 workloads cannot reach a ClusterQueue", "<code>default</code> does not exist in namespace <code>x</code>",
		"1 workload cannot reach a ClusterQueue", "points to <code>mian</code>",
		"No LocalQueue points here yet", "Nothing is waiting")
}

func TestPageSaysWhenTheLogIsOld(t *testing.T) {
	config := startNATS(t)
	r := startReplica(t, config)
	r.awaitSequence(0)
	// A Writer would start its term with a record of the present.
	publish(t, config, &logv1.Record{Format: 1, TimeUnixNano: time.Now().Add(-50 * time.Hour).UnixNano()})
	r.awaitSequence(1)
	wantText(t, r.get("/"), "Stale", "The newest record is 2d2h old")

	publish(t, config, &logv1.Record{Format: 1, TimeUnixNano: time.Now().Add(time.Hour).UnixNano()})
	r.awaitSequence(2)
	if got := r.get("/"); strings.Contains(got.body, "Stale") {
		t.Errorf("the page is still stale:\n%s", got.body)
	}
}

func publish(t *testing.T, config eventlog.Config, record *logv1.Record) {
	t.Helper()
	conn, err := nats.Connect(config.URL)
	check(t, err)
	defer conn.Close()
	data, err := proto.Marshal(record)
	check(t, err)
	js, err := jetstream.New(conn)
	check(t, err)
	stream, err := js.Stream(t.Context(), eventlog.Stream)
	check(t, err)
	_, err = js.Publish(t.Context(), strings.Replace(stream.CachedInfo().Config.Subjects[0], ">", string(eventlog.Ingest), 1), data)
	check(t, err)
}

func TestUsersTextStaysText(t *testing.T) {
	const text = `"><img src=x onerror=alert(1)>`
	f := newFixture(t)
	cq := clusterQueue(text, 1)
	cq.GetClusterQueue().Defect = text
	submitted := append(jobs(text, text, 1, 1), jobs("stray"+text, text, 1, 1)...)
	submitted[0].GetWorkload().Demand.PodSets[0].Requests[0].Resource = text
	f.observe(append(submitted, cq, localQueue(text, "default", text, 1))...)
	f.observe(framework("batch/job", text, text, logv1.FrameworkState_FRAMEWORK_STATE_AVAILABLE, ""),
		framework(text, text, text, logv1.FrameworkState_FRAMEWORK_STATE_FAILING, text))

	escaped := url.PathEscape(text)
	for _, path := range []string{
		"/", "/clusterqueues/" + escaped, "/namespaces/" + escaped + "/localqueues/default",
		"/clusterqueues/no" + escaped, "/?offset=" + url.QueryEscape(text), "/" + escaped,
	} {
		got := f.get(path)
		wantText(t, got, html.EscapeString("><img src=x"))
		if strings.Contains(got.body, "<img src=x") {
			t.Errorf("%s holds markup from a user:\n%s", path, got.body)
		}
		if policy := got.header.Get("Content-Security-Policy"); !strings.HasPrefix(policy, "default-src 'none'") || strings.Contains(policy, "unsafe") {
			t.Errorf("%s has the policy %q", path, policy)
		}
	}
}
