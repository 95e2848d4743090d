package kueueapi

import (
	"crypto/x509"
	"fmt"
	"net/http"
	"strings"
	"testing"

	certutil "k8s.io/client-go/util/cert"

	"usher.dev/usher/libs/kube"
)

// The cases that a cluster's flags decide, which tests/visibility cannot vary.
func TestTrustFollowsTheClustersSettings(t *testing.T) {
	bundle, _, err := certutil.GenerateSelfSignedCertKey("server", nil, nil)
	if err != nil {
		t.Fatal(err)
	}
	chain, err := certutil.ParseCertsPEM(bundle)
	if err != nil {
		t.Fatal(err)
	}
	server, authority := chain[0], chain[1]
	settings := map[string]string{
		kube.FrontProxyCA: string(bundle), "requestheader-allowed-names": "[]",
		"requestheader-username-headers": `["X-Who", "X-Also"]`, "requestheader-uid-headers": `["X-Uid"]`,
		"requestheader-group-headers": `["X-Team"]`, "requestheader-extra-headers-prefix": `["X-More-"]`,
	}
	trusted, err := readTrust(settings)
	if err != nil {
		t.Fatal(err)
	}
	if !trusted.accepts([]*x509.Certificate{authority}) {
		t.Error("an empty list of names must allow any")
	}
	if trusted.accepts([]*x509.Certificate{server}) {
		t.Error("a certificate for servers passes as a client's")
	}
	user := trusted.user(http.Header{
		"X-Also": {"ann"}, "X-Uid": {"7"}, "X-Team": {"a", "b"}, "X-More-Example.com%2fscope": {"read"},
		"X-Remote-User": {"root"}, "X-Remote-Group": {"system:masters"},
	})
	if got := fmt.Sprintln(user.Username, user.UID, user.Groups, user.Extra); got != "ann 7 [a b system:authenticated] map[example.com/scope:[read]]\n" {
		t.Errorf("got %s", got)
	}

	for _, key := range []string{"requestheader-allowed-names", kube.FrontProxyCA} {
		settings[key] = "front-proxy"
		if _, err := readTrust(settings); err == nil || !strings.Contains(err.Error(), key) {
			t.Errorf("with a malformed %s: %v", key, err)
		}
	}
}
