package armadatest

import (
	"context"
	"crypto/ed25519"
	"crypto/rand"
	"crypto/tls"
	"crypto/x509"
	"encoding/base64"
	"encoding/pem"
	"net"
	"os"
	"path/filepath"
	"strings"
	"sync"
	"testing"
	"time"

	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/metadata"
	"google.golang.org/grpc/status"
)

// authenticate returns the caller's name.
func (s *settings) authenticate(ctx context.Context) (string, error) {
	if s.user == "" && s.token == "" && s.issuer == nil {
		return "anonymous", nil
	}
	scheme, value, _ := strings.Cut(strings.Join(metadata.ValueFromIncomingContext(ctx, "authorization"), ","), " ")
	switch strings.ToLower(scheme) {
	case "basic":
		if s.user != "" && value == base64.StdEncoding.EncodeToString([]byte(s.user+":"+s.password)) {
			return s.user, nil
		}
	case "bearer":
		if s.token != "" && value == s.token {
			return "bearer", nil
		}
		if s.issuer != nil && s.issuer.vouchesFor(value) {
			return s.issuer.clientID, nil
		}
	}
	return "", status.Error(codes.Unauthenticated, "the credentials are missing or wrong")
}

// Secret returns a new directory with these files, as a mounted Secret has.
func Secret(t testing.TB, files map[string]string) string {
	t.Helper()
	dir := t.TempDir()
	for name, text := range files {
		if err := os.WriteFile(filepath.Join(dir, name), []byte(text), 0o600); err != nil {
			t.Fatal(err)
		}
	}
	return dir
}

// certificate is its own CA, and serves every server and issuer of the process.
var certificate = sync.OnceValues(func() (tls.Certificate, error) {
	public, private, err := ed25519.GenerateKey(nil)
	if err != nil {
		return tls.Certificate{}, err
	}
	template := &x509.Certificate{IPAddresses: []net.IP{net.IPv4(127, 0, 0, 1)}, NotAfter: time.Now().AddDate(1, 0, 0)}
	der, err := x509.CreateCertificate(rand.Reader, template, template, public, private)
	return tls.Certificate{Certificate: [][]byte{der}, PrivateKey: private}, err
})

func serverTLS(t testing.TB) *tls.Config {
	t.Helper()
	pair, err := certificate()
	if err != nil {
		t.Fatal(err)
	}
	return &tls.Config{Certificates: []tls.Certificate{pair}}
}

func caFile(t testing.TB) string {
	t.Helper()
	text := pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: serverTLS(t).Certificates[0].Certificate[0]})
	return filepath.Join(Secret(t, map[string]string{"ca.crt": string(text)}), "ca.crt")
}
