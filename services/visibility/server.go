package visibility

import (
	"log/slog"
	"net/http"
	"strings"
	"time"

	"github.com/go-chi/chi/v5"

	"usher.dev/usher/services/visibility/access"
	"usher.dev/usher/services/visibility/api"
	"usher.dev/usher/services/visibility/dashboard"
	"usher.dev/usher/services/visibility/rest"
)

// bodyTimeout is how long a client may take to send a request's body.
const bodyTimeout = 30 * time.Second

// handler serves gRPC, REST and the dashboard on one port.
func handler(service *api.Service, rpc http.Handler, logger *slog.Logger) http.Handler {
	web := chi.NewRouter()
	web.Mount(rest.Prefix, rest.Handler(service))
	web.Handle("/*", dashboard.Handler(service, logger))

	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		r = r.WithContext(access.WithHint(access.WithToken(r.Context(), access.BearerToken(r)), r.Header.Get(access.NamespacesHeader)))
		// Nothing outlasts a stream, so a client that stops reading cannot keep its place.
		connection, end := http.NewResponseController(w), time.Now().Add(api.StreamLife+bodyTimeout)
		_ = connection.SetWriteDeadline(end) // every net/http server has deadlines
		if r.ProtoMajor == 2 && strings.HasPrefix(r.Header.Get("Content-Type"), "application/grpc") {
			rpc.ServeHTTP(w, r)
			return
		}
		if r.Method == http.MethodPost {
			_ = connection.SetReadDeadline(time.Now().Add(bodyTimeout))
		}
		web.ServeHTTP(w, r)
	})
}
