package dashboard

import (
	"net/http"
	"strings"
	"unicode"

	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"

	"usher.dev/usher/services/visibility/access"
	"usher.dev/usher/services/visibility/rest"
)

const (
	tokenCookie = "usher-token"
	// maxToken fits, with the cookie's name, in the 4096 bytes that browsers keep.
	maxToken = 4000
	maxForm  = 64 << 10

	accessAdvice = "Usher shows what Kubernetes RBAC lets you see. Ask the cluster's administrator for access to your team's namespace."
)

type signInForm struct{ Next, Problem string }

func (f signInForm) page() *page { return &page{template: "signin", Title: "Sign in", Body: f} }

func cookieToken(r *http.Request) string { return cookieValue(r, tokenCookie) }

func cookieValue(r *http.Request, name string) string {
	cookie, err := r.Cookie(name)
	if err != nil {
		return ""
	}
	return cookie.Value
}

// withCookie yields to an Authorization header, which a single sign-on proxy may have set.
func withCookie(next http.Handler) http.Handler {
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if access.Token(r.Context()) == "" {
			r = r.WithContext(access.WithToken(r.Context(), cookieToken(r)))
		}
		if namespaces := cookieValue(r, namespacesCookie); namespaces != "" {
			r = r.WithContext(access.WithHint(r.Context(), namespaces))
		}
		next.ServeHTTP(w, r)
	})
}

func newCookie(r *http.Request, name, value string) *http.Cookie {
	scheme, _, _ := strings.Cut(r.Header.Get("X-Forwarded-Proto"), ",")
	return &http.Cookie{
		Name: name, Value: value, Path: "/", HttpOnly: true, SameSite: http.SameSiteStrictMode,
		Secure: r.TLS != nil || strings.EqualFold(strings.TrimSpace(scheme), "https"),
	}
}

func (s *server) signIn(w http.ResponseWriter, r *http.Request) {
	r.Body = http.MaxBytesReader(w, r.Body, maxForm)
	cookie, err := s.checkToken(r)
	form := signInForm{Next: localPath(r.PostForm.Get("next"))}
	switch message := sentence(status.Convert(err).Message()); status.Code(err) {
	case codes.OK:
		http.SetCookie(w, cookie)
		returnTo(w, form.Next)
		return
	case codes.Unauthenticated:
		form.Problem = "The cluster does not accept that token. It may have expired, or be cut short."
	case codes.PermissionDenied:
		form.Problem = message + " " + accessAdvice
	default:
		form.Problem = message
	}
	s.write(w, rest.StatusOf(err), pages()["signin"], "frame", newFrame(&visit{Request: r}, form.page()))
}

func (s *server) checkToken(r *http.Request) (*http.Cookie, error) {
	if err := r.ParseForm(); err != nil {
		return nil, status.Errorf(codes.InvalidArgument, "the form cannot be read: %v", err)
	}
	token := strings.TrimPrefix(strings.TrimSpace(r.PostForm.Get("token")), "Bearer ")
	cookie := newCookie(r, tokenCookie, token)
	switch {
	case token == "":
		return nil, status.Error(codes.InvalidArgument, "paste a token first")
	case len(token) > maxToken:
		return nil, status.Errorf(codes.InvalidArgument, "that token has %d bytes, and a browser's cookie holds %d", len(token), maxToken)
	case cookie.Valid() != nil || strings.Contains(token, " "):
		return nil, status.Error(codes.InvalidArgument, "that is not a token: it has spaces, quotes or other characters that tokens lack")
	}
	return cookie, s.api.Authorize(access.WithToken(r.Context(), token))
}

// returnTo does not use http.Redirect, which would clean the path after it was checked.
func returnTo(w http.ResponseWriter, target string) {
	w.Header().Set("Location", localPath(target))
	w.WriteHeader(http.StatusSeeOther)
}

// localPath returns target if it stays on this site, and else the overview's path.
func localPath(target string) string {
	// Browsers take a backslash for a slash, and drop tabs and line breaks.
	if strings.ContainsFunc(target, unicode.IsControl) || !strings.HasPrefix(target, "/") || strings.HasPrefix(target, "//") || strings.HasPrefix(target, `/\`) {
		return "/"
	}
	return target
}

func signOut(w http.ResponseWriter, r *http.Request) {
	for _, name := range []string{tokenCookie, namespacesCookie} {
		cookie := newCookie(r, name, "")
		cookie.MaxAge = -1
		http.SetCookie(w, cookie)
	}
	http.Redirect(w, r, "/", http.StatusSeeOther)
}
