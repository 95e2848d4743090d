package visibility

import (
	"crypto/ecdsa"
	"crypto/elliptic"
	"crypto/rand"
	"crypto/tls"
	"crypto/x509"
	"crypto/x509/pkix"
	"encoding/pem"
	"errors"
	"maps"
	"net/http"
	"path/filepath"
	"testing"
	"time"

	"google.golang.org/grpc/codes"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/util/retry"

	"usher.dev/usher/libs/expect"
	"usher.dev/usher/libs/install"
	"usher.dev/usher/libs/kube"
	"usher.dev/usher/tests/rig"
)

func (w *world) testTLS(t *testing.T) {
	r := w.secure
	for _, ask := range transports(t, r.address, trusting(r.ca)) {
		check(t, ask(t, w.tokens["kiwi"], about("Watch", "namespace", "kiwi-ns", "name", "kiwi-last")).is(codes.OK, "kiwi-last"))
		check(t, ask(t, badToken, about("GetSystem")).is(codes.Unauthenticated))
	}
	plain, err := send(t.Context(), clientWith(t, nil), "http://"+r.address+"/api/v1/system", nil)
	check(t, expect.Is(err == nil && plain.status != http.StatusBadRequest, false))

	r.ca, err = install.Certificate(r.certDir, []string{"127.0.0.1", "localhost"})
	check(t, err)
	for _, address := range []string{r.address, r.kueueAddress} {
		client := clientWith(t, trusting(r.ca))
		rig.Eventually(t, "the new certificate at "+address, func() error {
			_, err := send(t.Context(), client, "https://"+address+"/healthz", nil)
			return err
		})
	}
}

// issue makes a client's certificate. With no authority, it is its own.
func issue(t *testing.T, name string, authority *tls.Certificate) *tls.Certificate {
	key, err := ecdsa.GenerateKey(elliptic.P256(), rand.Reader)
	check(t, err)
	template := &x509.Certificate{
		Subject: pkix.Name{CommonName: name}, NotBefore: time.Now().Add(-time.Hour), NotAfter: time.Now().Add(time.Hour),
		ExtKeyUsage: []x509.ExtKeyUsage{x509.ExtKeyUsageClientAuth},
	}
	if authority == nil {
		template.IsCA, template.BasicConstraintsValid = true, true
		authority = &tls.Certificate{Leaf: template, PrivateKey: key}
	}
	der, err := x509.CreateCertificate(rand.Reader, template, authority.Leaf, key.Public(), authority.PrivateKey)
	check(t, err)
	return &tls.Certificate{Certificate: [][]byte{der}, PrivateKey: key}
}

// testFrontProxy goes straight to a replica, where the API server's own check of rights does not hide Usher's.
func (w *world) testFrontProxy(t *testing.T) {
	dir := filepath.Dir(w.Kubeconfig)
	proxy, err := tls.LoadX509KeyPair(filepath.Join(dir, "front-proxy.crt"), filepath.Join(dir, "front-proxy.key"))
	check(t, err)
	answered := func(certificate *tls.Certificate, header http.Header, path string, want int) error {
		security := trusting(w.secure.ca)
		if certificate != nil {
			security.Certificates = []tls.Certificate{*certificate}
		}
		got, err := send(t.Context(), clientWith(t, security), "https://"+w.secure.kueueAddress+kueueGroup+"v1beta2"+path, header)
		return errors.Join(err, expect.Is(got.status, want))
	}
	master := http.Header{"X-Remote-User": {"root"}, "X-Remote-Group": {"system:masters"}}
	tenant := http.Header{"X-Remote-User": {"system:serviceaccount:default:mango"}}
	const mangoLine = "/namespaces/mango-ns/localqueues/mango-shared/pendingworkloads"
	both := bearer(w.tokens["mango"])
	maps.Copy(both, master)
	stranger := issue(t, "front-proxy", nil)

	for name, err := range map[string]error{
		"the proxy":                      answered(&proxy, master, commonsLine, http.StatusOK),
		"a certificate that it signed":   answered(issue(t, "front-proxy", &proxy), master, commonsLine, http.StatusOK),
		"the proxy for a tenant":         answered(&proxy, tenant, mangoLine, http.StatusOK),
		"the proxy for another tenant":   answered(&proxy, tenant, kiwiLine, http.StatusForbidden),
		"the proxy for nobody":           answered(&proxy, nil, commonsLine, http.StatusUnauthorized),
		"no certificate":                 answered(nil, master, commonsLine, http.StatusUnauthorized),
		"no certificate, for discovery":  answered(nil, master, "", http.StatusUnauthorized),
		"another authority":              answered(stranger, master, commonsLine, http.StatusUnauthorized),
		"another name":                   answered(issue(t, "kubelet", &proxy), master, commonsLine, http.StatusUnauthorized),
		"a token":                        answered(nil, bearer(w.tokens["mango"]), mangoLine, http.StatusOK),
		"a bad token":                    answered(nil, bearer(badToken), mangoLine, http.StatusUnauthorized),
		"a token, and headers beyond it": answered(stranger, both, commonsLine, http.StatusForbidden),
	} {
		if err != nil {
			t.Errorf("%s: %v", name, err)
		}
	}

	// A rotation begins by adding the next authority.
	check(t, retry.RetryOnConflict(retry.DefaultRetry, func() error {
		configMaps := w.Client().CoreV1().ConfigMaps(metav1.NamespaceSystem)
		settings, err := configMaps.Get(t.Context(), kube.FrontProxySettings, metav1.GetOptions{})
		check(t, err)
		settings.Data[kube.FrontProxyCA] += string(pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: stranger.Certificate[0]}))
		_, err = configMaps.Update(t.Context(), settings, metav1.UpdateOptions{})
		return err
	}))
	rig.Eventually(t, "the new authority to count", func() error { return answered(stranger, master, commonsLine, http.StatusOK) })
}
