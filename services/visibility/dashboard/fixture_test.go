package dashboard_test

import (
	"context"
	"html"
	"io"
	"log/slog"
	"net/http"
	"net/http/httptest"
	"regexp"
	"slices"
	"strings"
	"testing"

	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"

	"usher.dev/usher/libs/eventlog/logtest"
	logv1 "usher.dev/usher/proto/usher/log/v1"
	"usher.dev/usher/services/visibility/access"
	"usher.dev/usher/services/visibility/api"
	"usher.dev/usher/services/visibility/dashboard"
)

// gate knows the tokens admin, ann, who may see the namespace ours, and nobody.
type gate struct{}

func (gate) Scope(ctx context.Context, named string, inUse func() []string) (access.Scope, error) {
	switch token := access.Token(ctx); {
	case token == "admin":
		return access.Scope{User: token, Everything: true}, nil
	case token == "ann" && named == "" && len(inUse()) > access.MaxNamespaces:
		return access.Scope{User: token, Unsearched: true}, nil
	case token == "ann" && named == "" && len(access.Hint(ctx)) > 0 && !slices.Contains(inUse(), "ours"):
		return access.Scope{}, status.Error(codes.PermissionDenied, "ann may see nothing here")
	case token == "ann" && (named == "" || named == "ours"):
		return access.Scope{User: token, Namespaces: []string{"ours"}}, nil
	case token == "ann", token == "quinn", token == "nobody":
		return access.Scope{}, status.Errorf(codes.PermissionDenied, "user %s may not see that", token)
	}
	return access.Scope{}, status.Error(codes.Unauthenticated, "a valid token is required")
}

// ArmadaScope knows quinn too, who may see nothing but the Queue resources of ours.
func (g gate) ArmadaScope(ctx context.Context, named string, inUse func() []string) (access.Scope, error) {
	if access.Token(ctx) == "quinn" {
		ctx = access.WithToken(ctx, "ann")
	}
	return g.Scope(ctx, named, inUse)
}

// site is the dashboard on a real log, with no history.
type site struct {
	*logtest.Log
	t       *testing.T
	handler http.Handler
}

func newSite(t *testing.T) *site {
	t.Helper()
	log := logtest.New(t)
	service := api.New(api.Config{Log: log.Log, Gate: gate{}})
	t.Cleanup(service.Close)
	service.Open()
	return &site{log, t, dashboard.Handler(service, slog.New(slog.NewTextHandler(t.Output(), nil)))}
}

type reply struct {
	t    *testing.T
	path string
	*httptest.ResponseRecorder
}

func (s *site) send(method, path string, body io.Reader, headers ...string) reply {
	r := httptest.NewRequestWithContext(s.t.Context(), method, path, body)
	for i := 0; i < len(headers); i += 2 {
		r.Header.Set(headers[i], headers[i+1])
	}
	w := httptest.NewRecorder()
	s.handler.ServeHTTP(w, r)
	return reply{s.t, path, w}
}

func (s *site) getAs(token, path string) reply {
	return s.send(http.MethodGet, path, nil, "Cookie", "usher-token="+token)
}

func (s *site) get(path string) reply { return s.getAs("admin", path) }

var (
	tags       = regexp.MustCompile(`<[^>]*>`)
	references = regexp.MustCompile(`(?:href|src)="([^"#]+)`)
)

// text is what a reader sees, on one line.
func (r reply) text() string {
	return strings.Join(strings.Fields(html.UnescapeString(tags.ReplaceAllString(strings.ReplaceAll(r.Body.String(), "</td>", " "), ""))), " ")
}

func (r reply) says(code int, parts ...string) reply {
	r.t.Helper()
	if r.Code != code {
		r.t.Errorf("%s has status %d, want %d: %s", r.path, r.Code, code, r.text())
	}
	for _, part := range parts {
		if !strings.Contains(r.text(), part) {
			r.t.Errorf("%s does not say %q: %s", r.path, part, r.text())
		}
	}
	return r
}

// find joins what the pattern's group matches in the markup.
func (r reply) find(pattern string) string {
	var found []string
	for _, match := range regexp.MustCompile(pattern).FindAllStringSubmatch(r.Body.String(), -1) {
		found = append(found, html.UnescapeString(match[1]))
	}
	return strings.Join(found, " ")
}

// crawl returns every page, panel and asset that links lead to. It tries each picker and pager once.
func (s *site) crawl(token string, paths ...string) (replies []reply) {
	seen := map[string]bool{}
	for ; len(paths) > 0; paths = paths[1:] {
		if seen[paths[0]] {
			continue
		}
		got := s.getAs(token, paths[0])
		seen[got.path], replies = true, append(replies, got)
		for link := range strings.FieldsSeq(got.find(references.String())) {
			if !strings.HasPrefix(link, "?") {
				paths = append(paths, link)
			} else if !strings.Contains(got.path, "?") {
				paths = append(paths, got.path+link)
			}
		}
	}
	return replies
}

func inCohort(cq *logv1.Object, cohort string) *logv1.Object {
	cq.GetClusterQueue().Cohort = cohort
	return cq
}

func cohort(name, parent string) *logv1.Object {
	return &logv1.Object{Name: name, Kind: &logv1.Object_Cohort{Cohort: &logv1.Cohort{Parent: parent}}}
}

func framework(name, kind string, state logv1.FrameworkState, message string) *logv1.Object {
	return &logv1.Object{Name: name, Kind: &logv1.Object_Framework{Framework: &logv1.Framework{Kind: kind, State: state, Message: message}}}
}
