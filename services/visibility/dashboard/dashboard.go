// Package dashboard draws Usher's API as web pages.
//
// # Invariants
//
//   - A page is drawn only from the API's answers to its visitor, so it shows no more than they may see.
//   - A URL holds all that a view depends on. The script keeps a page live by fetching that URL again.
//   - What needs Postgres or a forecast is a panel: a request of its own, which may be slow or fail alone.
//   - The token in the cookie counts on these routes only, and none of them changes anything but a cookie.
//   - There is no inline script or style, which the content security policy forbids. Lengths are SVG attributes.
package dashboard

import (
	"context"
	"log/slog"
	"net/http"
	"time"

	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"

	visibilityv1 "usher.dev/usher/proto/usher/visibility/v1"
	"usher.dev/usher/services/visibility/api"
	"usher.dev/usher/services/visibility/rest"
)

// panelTimeout is shorter than the script's patience, so that a slow panel can say that it is slow.
const panelTimeout = 6 * time.Second

type server struct {
	api    *api.Service
	logger *slog.Logger
}

// Handler serves the pages, at the root.
func Handler(service *api.Service, logger *slog.Logger) http.Handler {
	s, mux := &server{service, logger}, http.NewServeMux()
	mux.Handle("GET /{$}", s.page(orArmada(readOverview)))
	mux.Handle("GET /clusterqueues/{name}", s.page(readClusterQueue))
	mux.Handle("GET /namespaces/{namespace}/localqueues/{name}", s.page(readLocalQueue))
	mux.Handle("GET /namespaces/{namespace}/workloads/{name}", s.page(readWorkload))
	mux.Handle("GET /workloads", s.page(readWorkloads))
	mux.Handle("GET /armada", s.page(readArmada))
	mux.Handle("GET /namespaces/{namespace}/armadaqueues/{name}", s.page(readArmadaQueue))
	mux.Handle("GET /search", s.page(orArmada(readSearch)))
	mux.Handle("GET /system", s.page(readSystem))
	mux.Handle("GET /", s.page(func(v *visit) (*page, error) {
		return nil, status.Errorf(codes.NotFound, "there is no page at %.300q", v.URL.Path)
	}))

	mux.Handle("GET /panels/usage", s.panel("usage", "History", readUsage))
	mux.Handle("GET /panels/timeline", s.panel("timeline", "History", readTimeline))
	mux.Handle("GET /panels/deleted", s.panel("deleted", "History", readDeleted))
	mux.Handle("GET /panels/estimate", s.panel("estimate", "The estimate", readEstimate))

	mux.Handle("GET /signin", http.RedirectHandler("/", http.StatusSeeOther)) // any page asks, if it must
	mux.HandleFunc("POST /signin", s.signIn)
	mux.HandleFunc("POST /signout", signOut)
	mux.HandleFunc("POST /namespaces", setNamespaces)
	mux.HandleFunc("GET /assets/{name}", serveAsset)
	return http.NewCrossOriginProtection().Handler(withCookie(mux))
}

// visit is one request for a page or a panel.
type visit struct {
	*http.Request
	api   *api.Service
	query query
	// system is unset for a panel.
	system *visibilityv1.GetSystemResponse
}

// page is what goes inside the frame.
type page struct {
	template string
	Title    string
	// Section is the part of the navigation that it belongs to.
	Section string
	Body    any
}

func (s *server) page(read func(*visit) (*page, error)) http.HandlerFunc {
	return func(w http.ResponseWriter, r *http.Request) {
		v := &visit{Request: r, api: s.api, query: query(r.URL.Query())}
		var p *page
		var err error
		if v.system, err = s.api.GetSystem(r.Context(), &visibilityv1.GetSystemRequest{}); err == nil {
			p, err = read(v)
		}
		code := http.StatusOK
		if err != nil {
			p, code = v.failure(err), rest.StatusOf(err)
		}
		s.write(w, code, pages()[p.template], "frame", newFrame(v, p))
	}
}

// panel serves a part of a page. subject opens the sentence that takes its place if it fails.
func (s *server) panel(template, subject string, read func(*visit) (any, error)) http.HandlerFunc {
	return func(w http.ResponseWriter, r *http.Request) {
		ctx, cancel := context.WithTimeout(r.Context(), panelTimeout)
		defer cancel()
		body, err := read(&visit{Request: r.WithContext(ctx), api: s.api, query: query(r.URL.Query())})
		if err != nil {
			// The apology is the panel's content, so the request has not failed.
			s.write(w, http.StatusOK, parts(), "apology", apologize(ctx, subject, err))
			return
		}
		s.write(w, http.StatusOK, parts(), template, body)
	}
}

// all walks a listing to its end.
func all[T any, Page interface {
	GetItems() []T
	GetNextPageToken() string
}](list func(token string) (Page, error)) (items []T, err error) {
	for token := ""; ; {
		page, err := list(token)
		if err != nil {
			return nil, err
		}
		if items, token = append(items, page.GetItems()...), page.GetNextPageToken(); token == "" {
			return items, nil
		}
	}
}

// longestPage is the most that the API lists at once.
const longestPage = 1000

func (v *visit) cohorts() ([]*visibilityv1.Cohort, error) {
	return all(func(token string) (*visibilityv1.ListCohortsResponse, error) {
		return v.api.ListCohorts(v.Context(), &visibilityv1.ListCohortsRequest{Limit: longestPage, PageToken: token})
	})
}

func (v *visit) localQueues() ([]*visibilityv1.LocalQueue, error) {
	return all(func(token string) (*visibilityv1.ListLocalQueuesResponse, error) {
		return v.api.ListLocalQueues(v.Context(), &visibilityv1.ListLocalQueuesRequest{Limit: longestPage, PageToken: token})
	})
}
