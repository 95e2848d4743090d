package install

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"net/http"
	"path/filepath"
	"time"

	authenticationv1 "k8s.io/api/authentication/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/rest"
	"k8s.io/client-go/tools/clientcmd"
	clientcmdapi "k8s.io/client-go/tools/clientcmd/api"
)

const (
	tokenLifetime = time.Hour
	// tokenCheckInterval paces both retries and looks at the clock. One long timer would stand still while a laptop sleeps.
	tokenCheckInterval  = 10 * time.Second
	tokenRequestTimeout = 30 * time.Second
)

// WriteKubeconfig writes a kubeconfig that reaches the same API server as this account, and its token to path + ".token".
// Clients read the token again every minute, so they follow KeepFresh.
func (a *ServiceAccount) WriteKubeconfig(ctx context.Context, path string) error {
	server, err := serverOf(a.cluster)
	if err != nil {
		return fmt.Errorf("describing the API server: %w", err)
	}
	if a.tokenFile, err = filepath.Abs(path + ".token"); err != nil {
		return err
	}
	if err := a.renewToken(ctx); err != nil {
		return err
	}
	data, err := clientcmd.Write(clientcmdapi.Config{
		Clusters:       map[string]*clientcmdapi.Cluster{name: server},
		AuthInfos:      map[string]*clientcmdapi.AuthInfo{name: {TokenFile: a.tokenFile}},
		Contexts:       map[string]*clientcmdapi.Context{name: {Cluster: name, AuthInfo: name, Namespace: a.namespace}},
		CurrentContext: name,
	})
	if err == nil {
		err = writePrivate(path, data)
	}
	if err != nil {
		return fmt.Errorf("writing the kubeconfig: %w", err)
	}
	return nil
}

// serverOf returns how to reach and trust an API server, with none of the credentials.
func serverOf(cluster *rest.Config) (*clientcmdapi.Cluster, error) {
	trust := &rest.Config{TLSClientConfig: rest.TLSClientConfig{CAFile: cluster.CAFile, CAData: cluster.CAData}}
	if err := rest.LoadTLSFiles(trust); err != nil {
		return nil, err
	}
	address, _, err := rest.DefaultServerUrlFor(cluster)
	if err != nil {
		return nil, err
	}
	server := &clientcmdapi.Cluster{
		Server:                   address.String(),
		CertificateAuthorityData: trust.CAData,
		TLSServerName:            cluster.ServerName,
		InsecureSkipTLSVerify:    cluster.Insecure,
		DisableCompression:       cluster.DisableCompression,
	}
	if cluster.Proxy != nil {
		proxy, err := cluster.Proxy(&http.Request{URL: address})
		if err != nil {
			return nil, err
		}
		if proxy != nil {
			server.ProxyURL = proxy.String()
		}
	}
	return server, nil
}

// KeepFresh renews the token of WriteKubeconfig halfway through its life, and returns nil when ctx ends.
// It waits out an API server that is away, and fails only if the account is gone or a token is refused.
func (a *ServiceAccount) KeepFresh(ctx context.Context) error {
	if a.tokenFile == "" {
		return errors.New("there is no token to renew: WriteKubeconfig must come first")
	}
	for {
		select {
		case <-ctx.Done():
			return nil
		case <-time.After(tokenCheckInterval):
		}
		if time.Now().Before(a.renewAt) {
			continue
		}
		err := a.renewToken(ctx)
		if apierrors.IsNotFound(err) || apierrors.IsForbidden(err) {
			return err
		}
		if err != nil && ctx.Err() == nil {
			slog.WarnContext(ctx, "could not renew the ServiceAccount's token; will try again", "error", err)
		}
	}
}

func (a *ServiceAccount) renewToken(ctx context.Context) error {
	ctx, cancel := context.WithTimeout(ctx, tokenRequestTimeout)
	defer cancel()
	request := &authenticationv1.TokenRequest{Spec: authenticationv1.TokenRequestSpec{ExpirationSeconds: new(int64(tokenLifetime.Seconds()))}}
	issued, err := a.admin.CoreV1().ServiceAccounts(a.namespace).CreateToken(ctx, name, request, metav1.CreateOptions{})
	if err != nil {
		return fmt.Errorf("requesting a token for %s: %w", a.Username(), err)
	}
	if err := writePrivate(a.tokenFile, []byte(issued.Status.Token)); err != nil {
		return fmt.Errorf("writing the token: %w", err)
	}
	// The server may grant less than was asked. Round(0) drops the monotonic reading, leaving the wall clock.
	lifetime := min(tokenLifetime, time.Until(issued.Status.ExpirationTimestamp.Time))
	a.renewAt = time.Now().Round(0).Add(lifetime / 2)
	return nil
}
