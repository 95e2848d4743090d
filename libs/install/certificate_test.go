package install

import (
	"bytes"
	"crypto/tls"
	"crypto/x509"
	"os"
	"path/filepath"
	"testing"
	"testing/synctest"
	"time"
)

func TestCertificateIsKeptWhileItServes(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		dir := filepath.Join(t.TempDir(), "certs")
		var previous []byte
		start := func(what string, wantKept bool, hosts ...string) {
			t.Helper()
			bundle, err := Certificate(dir, hosts)
			if err != nil {
				t.Fatalf("%s: %v", what, err)
			}
			if kept := bytes.Equal(bundle, previous); kept != wantKept {
				t.Errorf("%s: kept = %t", what, kept)
			}
			previous = bundle
			pair, err := tls.LoadX509KeyPair(filepath.Join(dir, "tls.crt"), filepath.Join(dir, "tls.key"))
			if err != nil {
				t.Fatalf("%s: %v", what, err)
			}
			roots := x509.NewCertPool()
			roots.AppendCertsFromPEM(bundle)
			for _, host := range hosts {
				if _, err := pair.Leaf.Verify(x509.VerifyOptions{DNSName: host, Roots: roots}); err != nil {
					t.Errorf("%s: %v", what, err)
				}
			}
		}
		start("first start", false, "127.0.0.1", "localhost")
		start("restart", true, "localhost", "127.0.0.1")
		start("another host", false, "::1")
		if err := os.WriteFile(filepath.Join(dir, "tls.key"), nil, 0o600); err != nil {
			t.Fatal(err)
		}
		start("damaged key", false, "::1")
		time.Sleep(certificateLifetime - time.Hour)
		start("about to expire", false, "::1")
	})
}
