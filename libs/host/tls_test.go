package host

import (
	"log/slog"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	certutil "k8s.io/client-go/util/cert"
)

func TestAHalfReplacedCertificateIsNotServed(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		dir := t.TempDir()
		write := func(name string, data []byte) {
			if err := os.WriteFile(filepath.Join(dir, name), data, 0o600); err != nil {
				t.Fatal(err)
			}
		}
		begin := func(name string) (finish func()) {
			certificate, key, err := certutil.GenerateSelfSignedCertKey(name, nil, nil)
			if err != nil {
				t.Fatal(err)
			}
			write("tls.key", key)
			return func() { write("tls.crt", certificate) }
		}
		begin("old")()
		var log strings.Builder
		c, err := LoadCertificate(dir, slog.New(slog.NewTextHandler(&log, nil)))
		if err != nil {
			t.Fatal(err)
		}
		expect := func(name string) {
			time.Sleep(rereadPeriod)
			if err := c.Leaf().VerifyHostname(name); err != nil {
				t.Error(err)
			}
		}
		finish := begin("new")
		expect("old")
		expect("old")
		finish()
		expect("new")
		if strings.Count(log.String(), "level=WARN") != 1 {
			t.Errorf("the log has:\n%s", &log)
		}
	})
}
