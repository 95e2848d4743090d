package dashboard

import (
	"bytes"
	"context"
	"crypto/sha256"
	"embed"
	"fmt"
	"html/template"
	"io/fs"
	"net/http"
	"path"
	"strings"
	"sync"
	"time"

	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"

	visibilityv1 "usher.dev/usher/proto/usher/visibility/v1"
	"usher.dev/usher/services/visibility/rest"
)

// staleAfter is several of ingest's heartbeats, which keep an idle log young.
const staleAfter = 30 * time.Second

//go:embed assets templates
var files embed.FS

// The templates take megabytes, so they are parsed only in a process that serves a page.
var (
	parts = sync.OnceValue(parseParts)
	// pages has the parts and one definition of "content" for each file of templates/pages.
	pages = sync.OnceValue(parsePages)
	// assetVersion is in the assets' URLs, so that browsers can keep them for good.
	assetVersion = hashAssets()
)

func parseParts() *template.Template {
	return template.Must(template.New("").Funcs(templateFuncs).ParseFS(files, "templates/parts/*.html"))
}

func parsePages() map[string]*template.Template {
	parsed, unused := map[string]*template.Template{}, parseParts() // a set that has been executed cannot be cloned
	names, _ := fs.Glob(files, "templates/pages/*.html")            // the pattern is valid
	for _, name := range names {
		parsed[strings.TrimSuffix(path.Base(name), ".html")] = template.Must(template.Must(unused.Clone()).ParseFS(files, name))
	}
	return parsed
}

func hashAssets() string {
	hash := sha256.New()
	names, _ := fs.Glob(files, "assets/*") // the pattern is valid
	for _, name := range names {
		data, _ := files.ReadFile(name) // it is in memory
		hash.Write(data)
	}
	return fmt.Sprintf("%.6x", hash.Sum(nil))
}

func serveAsset(w http.ResponseWriter, r *http.Request) {
	// During an upgrade, another replica's page may ask for a version that this one lacks.
	if r.URL.Query().Get("v") == assetVersion {
		w.Header().Set("Cache-Control", "max-age=31536000, immutable")
	}
	http.ServeFileFS(w, r, files, "assets/"+r.PathValue("name"))
}

func (s *server) write(w http.ResponseWriter, code int, set *template.Template, name string, data any) {
	var body bytes.Buffer
	if err := set.ExecuteTemplate(&body, name, data); err != nil {
		s.logger.Error("cannot draw a page", "error", err)
		http.Error(w, "the page could not be drawn", http.StatusInternalServerError)
		return
	}
	if code == http.StatusUnauthorized {
		w.Header().Set("WWW-Authenticate", "Bearer")
	}
	w.Header().Set("Content-Type", "text/html; charset=utf-8")
	// The script tells our answers from a proxy's by this.
	w.Header().Set("Usher-Dashboard", assetVersion)
	w.WriteHeader(code)
	_, _ = body.WriteTo(w) // the client may have gone
}

// frame is what every page has around it.
type frame struct {
	*page
	// System is unset if the visitor was not let in.
	System       *visibilityv1.GetSystemResponse
	AssetVersion string
	SearchText   string
	// Live is false for the answer to a form, which cannot be fetched again.
	Live      bool
	HasCookie bool
}

func newFrame(v *visit, p *page) frame {
	return frame{p, v.system, assetVersion, v.query.Get("q"), v.Method != http.MethodPost, cookieToken(v.Request) != ""}
}

func age(at *visibilityv1.LogPosition) time.Duration {
	return time.Duration(at.GetAgeSeconds() * float64(time.Second))
}

func stale(at *visibilityv1.LogPosition) bool { return age(at) > staleAfter }

// problem is a page or a panel that could not be drawn.
type problem struct{ Heading, Message, Advice string }

func (v *visit) failure(err error) *page {
	if form := v.askNamespaces(err); form != nil {
		return form
	}
	p := problem{Heading: http.StatusText(rest.StatusOf(err)), Message: sentence(status.Convert(err).Message())}
	switch status.Code(err) {
	case codes.Unauthenticated:
		form := signInForm{Next: v.URL.RequestURI()}
		if cookieToken(v.Request) != "" {
			form.Problem = "Your token has expired, or the cluster no longer accepts it. Sign in again."
		}
		return form.page()
	case codes.PermissionDenied:
		p.Heading, p.Advice = "No access", accessAdvice
	case codes.Unavailable:
		p.Heading, p.Advice = "Not ready", "This page fills in by itself as soon as it can."
	}
	return &page{template: "problem", Title: p.Heading, Body: p}
}

func apologize(ctx context.Context, subject string, err error) problem {
	if ctx.Err() != nil {
		return problem{Heading: subject + " is taking too long.", Message: "This panel keeps trying."}
	}
	return problem{Heading: subject + " is not available.", Message: sentence(status.Convert(err).Message())}
}
