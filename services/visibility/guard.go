package visibility

import (
	"net"
	"net/http"
	"net/url"
	"strings"

	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"

	"usher.dev/usher/services/visibility/access"
	"usher.dev/usher/services/visibility/rest"
)

const contentSecurityPolicy = "default-src 'none'; script-src 'self'; style-src 'self'; img-src 'self'; connect-src 'self'; " +
	"base-uri 'none'; form-action 'self'; frame-ancestors 'none'"

// guard keeps the answers from other sites that are open in the user's browser.
func guard(gate access.Gate, next http.Handler) http.Handler {
	// Another site has no token, so where one is asked for a reverse proxy may send any Host.
	_, open := gate.(access.Open)
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		header := w.Header()
		header.Set("Content-Security-Policy", contentSecurityPolicy)
		header.Set("Cross-Origin-Resource-Policy", "same-origin")
		header.Set("X-Content-Type-Options", "nosniff")
		header.Set("Cache-Control", "no-store")
		if open && mayBeRebound(r) {
			rest.Fail(w, status.Errorf(codes.PermissionDenied,
				"host %.300q is not allowed on a loopback address: use localhost or an IP address", r.Host))
			return
		}
		next.ServeHTTP(w, r)
	})
}

// mayBeRebound reports whether r reached loopback under a name that a stranger's
// DNS could have pointed there, which would make their page and ours one origin.
func mayBeRebound(r *http.Request) bool {
	local, ok := r.Context().Value(http.LocalAddrContextKey).(*net.TCPAddr)
	if !ok || !local.IP.IsLoopback() {
		return false
	}
	name := (&url.URL{Host: r.Host}).Hostname()
	return !strings.EqualFold(name, "localhost") && net.ParseIP(name) == nil
}
