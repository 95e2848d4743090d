package client

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"net/http"
	"os"
	"strings"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/rest"
	"k8s.io/client-go/tools/clientcmd"
)

const tokenAdvice = "Give one with --token, USHER_TOKEN or --token-file. `kubectl create token SERVICEACCOUNT` makes one"

// Credentials says where to find a token. The kubeconfig is found as kubectl finds it.
type Credentials struct {
	Token, TokenFile    string
	Kubeconfig, Context string
	// Unattended keeps a login plugin from prompting.
	Unattended bool
}

type token struct{ secret, source string }

func newToken(secret, source string) (token, error) {
	secret = strings.TrimSpace(secret)
	if secret == "" || strings.ContainsFunc(secret, func(r rune) bool { return r <= ' ' || r > '~' }) {
		return token{}, fmt.Errorf("%s does not hold a token, which is one word of ASCII", source)
	}
	return token{secret, source}, nil
}

// givenToken returns the one that the user named, if any.
func (c Credentials) givenToken() (token, error) {
	// Even if they turn out not to be needed, a slip in these should not pass for a choice.
	if c.Kubeconfig+c.Context != "" {
		if _, err := c.Namespace(); err != nil {
			return token{}, err
		}
	}
	switch {
	case c.Token != "" && c.TokenFile != "":
		return token{}, errors.New("--token (or USHER_TOKEN) and --token-file (or USHER_TOKEN_FILE) exclude each other")
	case c.Token != "":
		return newToken(c.Token, "--token (or USHER_TOKEN)")
	case c.TokenFile != "":
		data, err := os.ReadFile(c.TokenFile)
		if err != nil {
			return token{}, fmt.Errorf("--token-file: %w", err)
		}
		return newToken(string(data), c.TokenFile)
	}
	return token{}, nil
}

// ClientConfig returns the kubeconfig that kubectl would use.
func (c Credentials) ClientConfig() clientcmd.ClientConfig {
	rules := clientcmd.NewDefaultClientConfigLoadingRules()
	rules.ExplicitPath, rules.MigrationRules, rules.WarnIfAllMissing = c.Kubeconfig, nil, false
	return clientcmd.NewNonInteractiveDeferredLoadingClientConfig(rules, &clientcmd.ConfigOverrides{CurrentContext: c.Context})
}

// Namespace returns the one that kubectl would use.
func (c Credentials) Namespace() (string, error) {
	namespace, _, err := c.ClientConfig().Namespace()
	if err != nil && !clientcmd.IsEmptyConfig(err) {
		return "", fmt.Errorf("the kubeconfig cannot be used: %w", err)
	}
	return cmp.Or(namespace, metav1.NamespaceDefault), nil
}

// kubeconfigToken has client-go prepare a request, and takes the token off it unsent.
// That is the one way to it that serves token files and login plugins alike.
func (c Credentials) kubeconfigToken(ctx context.Context) (token, error) {
	cluster, err := c.ClientConfig().ClientConfig()
	if clientcmd.IsEmptyConfig(err) {
		return token{}, errors.New("there is no kubeconfig with a current context to take it from")
	} else if err != nil {
		return token{}, fmt.Errorf("the kubeconfig cannot be used: %w", err)
	}
	if cluster.ExecProvider != nil && c.Unattended {
		cluster.ExecProvider.StdinUnavailable = true
	}
	authorization, err := authorizationFor(ctx, cluster)
	switch secret, found := strings.CutPrefix(authorization, "Bearer "); {
	case err != nil:
		return token{}, fmt.Errorf("the kubeconfig's login failed: %w", err)
	case found:
		return newToken(secret, "the kubeconfig")
	case cluster.CertFile != "" || len(cluster.CertData) > 0 || cluster.ExecProvider != nil:
		return token{}, errors.New("the kubeconfig has only a client certificate, which none but the API server can check")
	}
	return token{}, errors.New("the kubeconfig has none")
}

func authorizationFor(ctx context.Context, cluster *rest.Config) (string, error) {
	var last interceptor
	transport, err := rest.HTTPWrappersForConfig(cluster, &last)
	if err != nil {
		return "", err
	}
	request, err := http.NewRequestWithContext(ctx, http.MethodGet, "/", nil)
	if err != nil {
		return "", err
	}
	response, err := transport.RoundTrip(request)
	if err != nil {
		return "", err
	}
	return last.authorization, response.Body.Close()
}

type interceptor struct{ authorization string }

func (i *interceptor) RoundTrip(r *http.Request) (*http.Response, error) {
	i.authorization = r.Header.Get("Authorization")
	return &http.Response{StatusCode: http.StatusOK, Body: http.NoBody}, nil
}
