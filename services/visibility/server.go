package visibility

import (
	"bytes"
	"encoding/json"
	"log/slog"
	"net/http"
	"strings"
	"sync/atomic"
	"time"

	"github.com/go-chi/chi/v5"
	"google.golang.org/protobuf/encoding/protojson"
	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/types/known/timestamppb"

	"usher.dev/usher/libs/eventlog"
	"usher.dev/usher/libs/state"
	visibilityv1 "usher.dev/usher/proto/usher/visibility/v1"
)

type server struct {
	logger *slog.Logger
	log    atomic.Pointer[eventlog.Log] // nil until the fold has caught up
}

func (s *server) routes() http.Handler {
	router := chi.NewRouter()
	router.Use(s.guard)
	get := func(pattern string, handler http.HandlerFunc) {
		router.Get(pattern, handler)
		router.Head(pattern, handler)
	}
	get("/api/v1/clusterqueues", api(s, apiLimit, listClusterQueues))
	get("/api/v1/clusterqueues/{name}", api(s, unpaged, getClusterQueue))
	get("/api/v1/clusterqueues/{name}/pending", api(s, apiLimit, listClusterQueuePending))
	get("/api/v1/namespaces/{namespace}/localqueues/{name}/pending", api(s, apiLimit, listLocalQueuePending))
	get("/api/v1/frameworks", api(s, apiLimit, listFrameworks))

	get("/", page(s, "overview.html", overviewLimit, readOverview))
	get("/clusterqueues/{name}", page(s, "clusterqueue.html", lineLimit, readClusterQueuePage))
	get("/namespaces/{namespace}/localqueues/{name}", page(s, "localqueue.html", lineLimit, readLocalQueuePage))
	for _, name := range []string{"style.css", "refresh.js", "icon.svg"} {
		get("/assets/"+name, http.FileServerFS(files).ServeHTTP)
	}

	router.NotFound(func(w http.ResponseWriter, r *http.Request) {
		s.fail(w, r, nil, notFound("there is nothing at %.300q", r.URL.Path))
	})
	router.MethodNotAllowed(func(w http.ResponseWriter, r *http.Request) {
		w.Header().Set("Allow", "GET, HEAD")
		s.fail(w, r, nil, failure(http.StatusMethodNotAllowed, "UNIMPLEMENTED", "method %.20q is not allowed: use GET", r.Method))
	})
	return router
}

// A question runs under the log's read lock. Its answer shares nothing with the state.
type question[T any] func(*state.State, query) (T, *visibilityv1.Error)

// ask answers a request. If it cannot, it writes the failure and returns false.
func ask[T any](s *server, w http.ResponseWriter, r *http.Request, defaultLimit int, question question[T]) (answer T, ok bool) {
	log := s.log.Load()
	if log == nil {
		w.Header().Set("Retry-After", "1")
		s.fail(w, r, nil, failure(http.StatusServiceUnavailable, "UNAVAILABLE", "this replica has not caught up with the log yet"))
		return answer, false
	}
	q, failed := parseQuery(r, defaultLimit)
	var at *visibilityv1.LogPosition
	log.Read(func(current *state.State) {
		if at = logPosition(current); failed == nil {
			answer, failed = question(current, q)
		}
	})
	if failed != nil {
		s.fail(w, r, at, failed)
	}
	return answer, failed == nil
}

func logPosition(s *state.State) *visibilityv1.LogPosition {
	if s.Sequence == 0 {
		return &visibilityv1.LogPosition{}
	}
	// A writer's clock may be a little ahead of ours.
	age := max(0, time.Since(s.Time))
	return &visibilityv1.LogPosition{Sequence: s.Sequence, Time: timestamppb.New(s.Time), AgeSeconds: float64(age.Milliseconds()) / 1000}
}

func api[T proto.Message](s *server, defaultLimit int, question question[T]) http.HandlerFunc {
	return func(w http.ResponseWriter, r *http.Request) {
		if answer, ok := ask(s, w, r, defaultLimit, question); ok {
			s.writeJSON(w, http.StatusOK, answer)
		}
	}
}

// fail answers a program in JSON, and a person with a page.
func (s *server) fail(w http.ResponseWriter, r *http.Request, at *visibilityv1.LogPosition, failed *visibilityv1.Error) {
	answer := &visibilityv1.ErrorResponse{Log: at, Error: failed}
	if strings.HasPrefix(r.URL.Path+"/", "/api/") {
		s.writeJSON(w, int(failed.Code), answer)
	} else {
		s.writePage(w, int(failed.Code), "error.html", answer)
	}
}

func (s *server) writeJSON(w http.ResponseWriter, code int, answer proto.Message) {
	var body bytes.Buffer
	compact, err := protojson.MarshalOptions{EmitUnpopulated: true}.Marshal(answer)
	if err == nil {
		// protojson's own indentation varies from build to build, on purpose.
		err = json.Indent(&body, append(compact, '\n'), "", "  ")
	}
	if err != nil {
		s.logger.Error("cannot encode an answer", "error", err)
		s.writeJSON(w, http.StatusInternalServerError, &visibilityv1.ErrorResponse{
			Error: failure(http.StatusInternalServerError, "INTERNAL", "the answer could not be encoded"),
		})
		return
	}
	write(w, code, "application/json", &body)
}

func write(w http.ResponseWriter, code int, contentType string, body *bytes.Buffer) {
	w.Header().Set("Content-Type", contentType)
	w.WriteHeader(code)
	_, _ = body.WriteTo(w) // it fails only if the client has left
}
