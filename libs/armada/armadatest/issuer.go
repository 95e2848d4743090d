package armadatest

import (
	"crypto/rand"
	"encoding/json"
	"net/http"
	"net/http/httptest"
	"net/url"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"
)

// Issuer is an OIDC issuer with one client. It serves discovery and the client-credentials grant, over TLS.
type Issuer struct {
	// URL is the value for --armada-oidc-issuer.
	URL      string
	clientID string

	mu       sync.Mutex
	secret   string
	lifetime time.Duration
	grants   []Grant
	revoked  int // how many of the first grants
	override http.HandlerFunc
}

// Grant is a token that an Issuer gave out.
type Grant struct {
	Token  string
	Scopes []string
}

// NewIssuer starts an issuer whose tokens say that they last an hour. A Server accepts them until they are revoked.
func NewIssuer(t testing.TB, clientID, secret string) *Issuer {
	t.Helper()
	issuer := &Issuer{clientID: clientID, secret: secret, lifetime: time.Hour}
	server := httptest.NewUnstartedServer(http.HandlerFunc(issuer.serve))
	server.TLS = serverTLS(t)
	issuer.URL = "https://" + server.Listener.Addr().String() + "/realm"
	server.StartTLS()
	t.Cleanup(server.Close)
	return issuer
}

// Grants returns the tokens so far, oldest first.
func (i *Issuer) Grants() []Grant {
	i.mu.Lock()
	defer i.mu.Unlock()
	return slices.Clone(i.grants)
}

// Revoke makes servers refuse the tokens so far.
func (i *Issuer) Revoke() {
	i.mu.Lock()
	defer i.mu.Unlock()
	i.revoked = len(i.grants)
}

// SetSecret rotates the client's secret.
func (i *Issuer) SetSecret(secret string) {
	i.mu.Lock()
	defer i.mu.Unlock()
	i.secret = secret
}

// SetLifetime sets what later tokens say of their expiry, in whole seconds. With zero they say nothing.
func (i *Issuer) SetLifetime(lifetime time.Duration) {
	i.mu.Lock()
	defer i.mu.Unlock()
	i.lifetime = lifetime
}

// Override has handler answer every request in the issuer's place. Nil ends that.
func (i *Issuer) Override(handler http.HandlerFunc) {
	i.mu.Lock()
	defer i.mu.Unlock()
	i.override = handler
}

func (i *Issuer) serve(w http.ResponseWriter, r *http.Request) {
	i.mu.Lock()
	override := i.override
	i.mu.Unlock()
	switch {
	case override != nil:
		override(w, r)
	case r.URL.Path == "/realm/.well-known/openid-configuration":
		answer(w, http.StatusOK, map[string]any{"issuer": i.URL, "token_endpoint": i.URL + "/token"})
	case r.URL.Path == "/realm/token":
		i.grant(w, r)
	default:
		http.NotFound(w, r)
	}
}

func (i *Issuer) grant(w http.ResponseWriter, r *http.Request) {
	i.mu.Lock()
	defer i.mu.Unlock()
	switch id, secret, _ := r.BasicAuth(); {
	case id != url.QueryEscape(i.clientID) || secret != url.QueryEscape(i.secret):
		answer(w, http.StatusUnauthorized, map[string]any{"error": "invalid_client"})
	case r.PostFormValue("grant_type") != "client_credentials":
		answer(w, http.StatusBadRequest, map[string]any{"error": "unsupported_grant_type"})
	default:
		grant := Grant{Token: rand.Text(), Scopes: strings.Fields(r.PostFormValue("scope"))}
		i.grants = append(i.grants, grant)
		answer(w, http.StatusOK, map[string]any{"access_token": grant.Token, "token_type": "Bearer", "expires_in": int(i.lifetime.Seconds())})
	}
}

func answer(w http.ResponseWriter, code int, body map[string]any) {
	w.Header().Set("Content-Type", "application/json")
	w.WriteHeader(code)
	_ = json.NewEncoder(w).Encode(body) // the client may have gone
}

func (i *Issuer) vouchesFor(token string) bool {
	i.mu.Lock()
	defer i.mu.Unlock()
	return slices.ContainsFunc(i.grants[i.revoked:], func(g Grant) bool { return g.Token == token })
}

func (i *Issuer) clientDir(t testing.TB) string {
	i.mu.Lock()
	defer i.mu.Unlock()
	return Secret(t, map[string]string{"client-id": i.clientID, "client-secret": i.secret})
}
