package armada_test

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"net/http/httptest"
	"strings"
	"sync"
	"testing"
	"time"

	"google.golang.org/grpc/codes"

	"usher.dev/usher/libs/armada"
	"usher.dev/usher/libs/armada/armadatest"
)

const clientSecret = "the client's secret"

func withIssuer(t *testing.T) (*armadatest.Issuer, armada.Config) {
	issuer := armadatest.NewIssuer(t, "usher", clientSecret)
	return issuer, armadatest.New(t, armadatest.OIDC(issuer)).Config()
}

// overrideGrants leaves discovery working, and has handler answer requests for a token.
func overrideGrants(issuer *armadatest.Issuer, handler http.HandlerFunc) {
	issuer.Override(func(w http.ResponseWriter, r *http.Request) {
		w.Header().Set("Content-Type", "application/json")
		if r.Method == http.MethodPost {
			handler(w, r)
			return
		}
		fmt.Fprintf(w, `{"token_endpoint": "%s/token"}`, issuer.URL)
	})
}

func TestCallsShareOneToken(t *testing.T) {
	issuer, config := withIssuer(t)
	config.OIDCIssuer += "/"
	config.OIDCScopes = []string{"armada", "groups"}
	client := connect(t, config)
	var calls sync.WaitGroup
	for range 8 {
		calls.Go(func() { equal(t, listError(t, client), nil) })
	}
	calls.Wait()
	if grants := issuer.Grants(); len(grants) != 1 {
		t.Errorf("%d tokens were granted", len(grants))
	} else {
		equal(t, grants[0].Scopes, config.OIDCScopes)
	}
}

func TestAnExpiringTokenIsRenewedUnasked(t *testing.T) {
	issuer, config := withIssuer(t)
	issuer.SetLifetime(time.Second)
	client := connect(t, config)
	eventually(t, func() error {
		if list(t, client); len(issuer.Grants()) < 2 {
			return errors.New("the first token is still in use")
		}
		return nil
	})
}

func TestARefusedTokenIsReplacedWithTheCurrentSecret(t *testing.T) {
	issuer, config := withIssuer(t)
	issuer.SetLifetime(0)
	client := connect(t, config)
	list(t, client)
	issuer.SetSecret("rotated")
	list(t, client)

	issuer.Revoke()
	fails(t, listError(t, client), codes.Unauthenticated, passing, "")
	fails(t, listError(t, client), codes.Unauthenticated, passing, "OIDC issuer: 401 Unauthorized invalid_client")
	write(t, "rotated", config.OIDCClientDir, "client-secret")
	list(t, client)
}

func TestABrokenIssuerIsNamed(t *testing.T) {
	elsewhere := httptest.NewServer(http.HandlerFunc(func(http.ResponseWriter, *http.Request) { t.Error("a request left the issuer") }))
	defer elsewhere.Close()
	issuer, config := withIssuer(t)
	client := connect(t, config)
	say := func(text string) http.HandlerFunc {
		return func(w http.ResponseWriter, _ *http.Request) { fmt.Fprint(w, text) }
	}
	for text, handler := range map[string]http.HandlerFunc{
		"openid-configuration answered 404": http.NotFound,
		"invalid character":                 say("<html>"),
		"names no token_endpoint":           say("{}"),
		"token_endpoint that is not https":  say(`{"token_endpoint": "` + elsewhere.URL + `"}`),
	} {
		issuer.Override(handler)
		fails(t, listError(t, client), codes.Unavailable, passing, text)
	}
	for text, handler := range map[string]http.HandlerFunc{
		"OIDC issuer: 307":     http.RedirectHandler(elsewhere.URL, http.StatusTemporaryRedirect).ServeHTTP,
		"missing access_token": say("{}"),
	} {
		overrideGrants(issuer, handler)
		fails(t, listError(t, client), codes.Unavailable, passing, text)
	}
	issuer.Override(nil)
	list(t, client)

	config.CAFile = ""
	fails(t, listError(t, connect(t, config)), codes.Unavailable, passing, "certificate")
}

func TestASlowIssuerHoldsNoCallPastItsContext(t *testing.T) {
	issuer, config := withIssuer(t)
	client := connect(t, config)
	first, cancelFirst := context.WithCancel(t.Context())
	asked, ended := make(chan struct{}), make(chan error, 1)
	issuer.Override(func(_ http.ResponseWriter, r *http.Request) {
		close(asked)
		<-r.Context().Done()
	})
	go func() { ended <- client.Delete(first, "a") }()
	<-asked

	second, cancelSecond := context.WithCancel(t.Context())
	cancelSecond()
	fails(t, client.Delete(second, "a"), codes.Unavailable, passing, "canceled")
	cancelFirst()
	fails(t, <-ended, codes.Unavailable, passing, "canceled")
}

func TestAnIssuersEchoIsHidden(t *testing.T) {
	issuer, config := withIssuer(t)
	overrideGrants(issuer, func(w http.ResponseWriter, r *http.Request) {
		w.WriteHeader(http.StatusBadRequest)
		secret := r.PostFormValue("client_secret")
		fmt.Fprintf(w, `{"error": "invalid_client", "error_description": "%s in %s", "refresh_token": "unseen"}`, secret, r.PostForm.Encode())
	})
	err := listError(t, connect(t, config))
	fails(t, err, codes.Unauthenticated, passing, "invalid_client [redacted] in client_id=usher&client_secret=[redacted]&")
	if strings.Contains(err.Error(), "unseen") {
		t.Errorf("the error holds the answer's other fields: %v", err)
	}
}
