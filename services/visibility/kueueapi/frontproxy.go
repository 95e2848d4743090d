package kueueapi

import (
	"crypto/x509"
	"encoding/json"
	"errors"
	"fmt"
	"log/slog"
	"net/http"
	"net/url"
	"slices"
	"strings"
	"sync"

	authenticationv1 "k8s.io/api/authentication/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/kubernetes"
	"k8s.io/client-go/rest"

	"usher.dev/usher/libs/kube"
	"usher.dev/usher/services/visibility/access"
)

// frontProxy recognises the API server when it passes on a user's request.
type frontProxy struct {
	settings *kube.Cache[*corev1.ConfigMap]
	logger   *slog.Logger

	mu     sync.Mutex
	source *corev1.ConfigMap // what trust was read from
	trust  *trust            // nil if no proxy is trusted
}

func newFrontProxy(cluster *rest.Config, logger *slog.Logger) (*frontProxy, error) {
	client, err := kubernetes.NewForConfig(cluster)
	if err != nil {
		return nil, err
	}
	options := kube.CacheOptions[*corev1.ConfigMap]{FieldSelector: "metadata.name=" + kube.FrontProxySettings}
	return &frontProxy{settings: kube.NewCache(client.CoreV1().ConfigMaps(metav1.NamespaceSystem), options), logger: logger}, nil
}

// user returns nil unless the request is the front proxy's and names one.
func (p *frontProxy) user(r *http.Request) *access.User {
	if t := p.current(); t != nil && t.accepts(r.TLS.PeerCertificates) {
		return t.user(r.Header)
	}
	return nil
}

func (p *frontProxy) current() *trust {
	p.mu.Lock()
	defer p.mu.Unlock()
	if latest := p.settings.Get(metav1.NamespaceSystem, kube.FrontProxySettings); latest != p.source {
		var err error
		if p.source, p.trust = latest, nil; latest != nil {
			p.trust, err = readTrust(latest.Data)
		}
		if err != nil {
			p.logger.Warn("Kueue's visibility API cannot recognise the API server", "configmap", kube.FrontProxySettings, "error", err)
		}
	}
	return p.trust
}

// trust is what the cluster says of its front proxy.
type trust struct {
	authorities *x509.CertPool
	names       []string // empty allows any

	userHeaders, uidHeaders, groupHeaders, extraPrefixes []string
}

func readTrust(settings map[string]string) (*trust, error) {
	t := &trust{authorities: x509.NewCertPool()}
	if !t.authorities.AppendCertsFromPEM([]byte(settings[kube.FrontProxyCA])) {
		return nil, errors.New(kube.FrontProxyCA + " holds no certificate")
	}
	for key, list := range map[string]*[]string{
		"requestheader-allowed-names": &t.names, "requestheader-username-headers": &t.userHeaders, "requestheader-uid-headers": &t.uidHeaders,
		"requestheader-group-headers": &t.groupHeaders, "requestheader-extra-headers-prefix": &t.extraPrefixes,
	} {
		if text := settings[key]; text != "" {
			if err := json.Unmarshal([]byte(text), list); err != nil {
				return nil, fmt.Errorf("%s: %w", key, err)
			}
		}
	}
	return t, nil
}

// accepts takes a chain whose key the client has proved to hold.
func (t *trust) accepts(chain []*x509.Certificate) bool {
	if len(chain) == 0 || len(t.names) > 0 && !slices.Contains(t.names, chain[0].Subject.CommonName) {
		return false
	}
	options := x509.VerifyOptions{Roots: t.authorities, Intermediates: x509.NewCertPool(), KeyUsages: []x509.ExtKeyUsage{x509.ExtKeyUsageClientAuth}}
	for _, intermediate := range chain[1:] {
		options.Intermediates.AddCert(intermediate)
	}
	_, err := chain[0].Verify(options)
	return err == nil
}

func (t *trust) user(header http.Header) *access.User {
	info := authenticationv1.UserInfo{Username: first(header, t.userHeaders), UID: first(header, t.uidHeaders), Extra: map[string]authenticationv1.ExtraValue{}}
	if info.Username == "" {
		return nil
	}
	for _, name := range t.groupHeaders {
		info.Groups = append(info.Groups, header.Values(name)...)
	}
	// The API server asks for discovery in its own name, and counts on being put in this group.
	if info.Username != "system:anonymous" && !slices.Contains(info.Groups, "system:authenticated") {
		info.Groups = append(info.Groups, "system:authenticated")
	}
	for _, prefix := range t.extraPrefixes {
		for name, values := range header {
			if key, found := strings.CutPrefix(strings.ToLower(name), strings.ToLower(prefix)); found {
				if unescaped, err := url.PathUnescape(key); err == nil {
					key = unescaped
				}
				info.Extra[key] = append(info.Extra[key], values...)
			}
		}
	}
	return access.NewUser(info)
}

func first(header http.Header, names []string) string {
	for _, name := range names {
		if value := header.Get(name); value != "" {
			return value
		}
	}
	return ""
}
