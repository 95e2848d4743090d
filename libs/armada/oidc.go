package armada

import (
	"context"
	"crypto/tls"
	"crypto/x509"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"log/slog"
	"net/http"
	"net/url"
	"strings"
	"sync/atomic"
	"time"

	"golang.org/x/oauth2"
	"golang.org/x/oauth2/clientcredentials"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"
)

// A token is renewed this long before it expires, or halfway through its life if that is later.
const renewalMargin = time.Minute

// oidc logs in with tokens from the client-credentials grant.
type oidc struct {
	issuer            *url.URL
	clientDir, caFile string
	scopes            []string

	// turn lets one call ask the issuer for all. Unlike a mutex, it lets the others give up.
	turn   chan struct{}
	cached atomic.Pointer[grant]
}

type grant struct {
	credential
	// renewAt is zero if the issuer named no expiry. The token is then used until Armada refuses it.
	renewAt time.Time
}

func newOIDC(c *Config) (*oidc, error) {
	issuer, err := url.Parse(c.OIDCIssuer)
	switch {
	case strings.Contains(c.OIDCIssuer, "@"):
		return nil, errors.New("--armada-oidc-issuer must not hold a user or password; put them in --armada-oidc-client-dir")
	case err != nil || issuer.Scheme != "https" && issuer.Scheme != "http" || issuer.Hostname() == "" || issuer.RawQuery != "" || issuer.Fragment != "":
		return nil, errors.New("--armada-oidc-issuer must be https://HOST[:PORT][/PATH]")
	case c.OIDCClientDir == "":
		return nil, errors.New("--armada-oidc-issuer needs --armada-oidc-client-dir")
	case issuer.Scheme == "http" && !isLoopback(issuer.Hostname()):
		slog.Warn("the OIDC client secret will cross the network unencrypted: use https:// in --armada-oidc-issuer, unless a mesh adds TLS", "issuer", issuer.Host)
	}
	o := &oidc{issuer: issuer, clientDir: c.OIDCClientDir, caFile: c.CAFile, scopes: c.OIDCScopes, turn: make(chan struct{}, 1)}
	_, _, err = o.readClient()
	return o, err
}

func (o *oidc) readClient() (id, secret string, err error) {
	return readPair(o.clientDir, "--armada-oidc-client-dir", "client-id", "client-secret")
}

func (o *oidc) credential(ctx context.Context) (credential, error) {
	select {
	case o.turn <- struct{}{}:
		defer func() { <-o.turn }()
	case <-ctx.Done():
		return credential{}, issuerError(ctx.Err())
	}
	if g := o.cached.Load(); g != nil && (g.renewAt.IsZero() || time.Now().Before(g.renewAt)) {
		return g.credential, nil
	}

	id, secret, err := o.readClient()
	if err != nil {
		return credential{}, err
	}
	g := &grant{credential: credential{secrets: []string{secret, encodeBasic(url.QueryEscape(id), url.QueryEscape(secret))}}}
	token, err := o.fetch(ctx, id, secret)
	if err != nil {
		return g.credential, issuerError(err)
	}
	g.header, g.secrets = "Bearer "+token.AccessToken, append(g.secrets, token.AccessToken)
	g.discard = func() { o.cached.CompareAndSwap(g, nil) } // a late refusal must not cost the next token
	if !token.Expiry.IsZero() {
		g.renewAt = token.Expiry.Add(-min(renewalMargin, time.Until(token.Expiry)/2))
	}
	o.cached.Store(g)
	return g.credential, nil
}

// fetch keeps nothing from one token to the next. They are minutes apart, and the CA or the endpoint may have changed.
func (o *oidc) fetch(ctx context.Context, id, secret string) (*oauth2.Token, error) {
	client, err := o.httpClient()
	if err != nil {
		return nil, err
	}
	defer client.CloseIdleConnections()
	endpoint, err := o.discover(ctx, client)
	if err != nil {
		return nil, err
	}
	config := clientcredentials.Config{ClientID: id, ClientSecret: secret, TokenURL: endpoint, Scopes: o.scopes}
	return config.Token(context.WithValue(ctx, oauth2.HTTPClient, client))
}

func (o *oidc) httpClient() (*http.Client, error) {
	transport := &http.Transport{Proxy: http.ProxyFromEnvironment}
	if o.caFile != "" {
		roots, err := x509.SystemCertPool()
		if err != nil {
			return nil, err
		}
		if err := addRoots(roots, o.caFile); err != nil {
			return nil, err
		}
		transport.TLSClientConfig = &tls.Config{RootCAs: roots}
	}
	// A redirect could take the secret anywhere.
	stay := func(*http.Request, []*http.Request) error { return http.ErrUseLastResponse }
	return &http.Client{Transport: transport, CheckRedirect: stay}, nil
}

func (o *oidc) discover(ctx context.Context, client *http.Client) (tokenEndpoint string, err error) {
	at := o.issuer.JoinPath(".well-known/openid-configuration").String()
	request, err := http.NewRequestWithContext(ctx, http.MethodGet, at, nil)
	if err != nil {
		return "", err
	}
	response, err := client.Do(request)
	if err != nil {
		return "", err
	}
	defer response.Body.Close()
	if response.StatusCode != http.StatusOK {
		return "", fmt.Errorf("%s answered %s", at, response.Status)
	}
	var document struct {
		TokenEndpoint string `json:"token_endpoint"`
	}
	err = json.NewDecoder(io.LimitReader(response.Body, 1<<20)).Decode(&document)
	switch {
	case err != nil:
		return "", fmt.Errorf("read %s: %w", at, err)
	case document.TokenEndpoint == "":
		return "", fmt.Errorf("%s names no token_endpoint", at)
	case o.issuer.Scheme == "https" && !strings.HasPrefix(document.TokenEndpoint, "https://"):
		return "", fmt.Errorf("%s names a token_endpoint that is not https", at)
	}
	return document.TokenEndpoint, nil
}

// issuerError keeps only the standard fields of a refusal. The rest of its body could hold a token that we never saw.
func issuerError(err error) error {
	code, text := codes.Unavailable, err.Error()
	if refusal, ok := errors.AsType[*oauth2.RetrieveError](err); ok {
		text = strings.TrimSpace(strings.Join([]string{refusal.Response.Status, refusal.ErrorCode, refusal.ErrorDescription}, " "))
		if answer := refusal.Response.StatusCode; answer == http.StatusBadRequest || answer == http.StatusUnauthorized {
			code = codes.Unauthenticated
		}
	}
	return status.Error(code, "get a token from the OIDC issuer: "+text)
}
