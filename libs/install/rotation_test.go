package install

import (
	"bytes"
	"crypto/tls"
	"crypto/x509"
	"testing"
	"time"
)

const day = 24 * time.Hour

var rotationHosts = []string{"a.usher-system.svc", "b.usher-system.svc"}

func rotated(t *testing.T, data map[string][]byte, now time.Time) map[string][]byte {
	t.Helper()
	data, err := rotate(data, rotationHosts, now)
	if err != nil {
		t.Fatal(err)
	}
	return data
}

// handshake plays an API server with one Secret's bundle, and a pod with another's pair.
func handshake(trusted, served map[string][]byte, now time.Time) error {
	pair, err := tls.X509KeyPair(served["tls.crt"], served["tls.key"])
	if err != nil {
		return err
	}
	roots := x509.NewCertPool()
	roots.AppendCertsFromPEM(trusted[bundleKey])
	_, err = pair.Leaf.Verify(x509.VerifyOptions{DNSName: rotationHosts[1], Roots: roots, CurrentTime: now})
	return err
}

func TestRotationNeverBreaksAHandshake(t *testing.T) {
	for _, gap := range []time.Duration{day, 10 * day, rotationMargin - day} {
		now := time.Date(2030, 1, 1, 0, 0, 0, 0, time.UTC)
		before, changes := rotated(t, nil, now), 0
		for end := now.Add(3 * year); now.Before(end); {
			now = now.Add(gap)
			after := rotated(t, before, now)
			// The pods and the API server each learn of a change in their own time.
			for _, trusted := range []map[string][]byte{before, after} {
				for _, served := range []map[string][]byte{before, after} {
					if err := handshake(trusted, served, now); err != nil {
						t.Fatalf("with a look every %s, on %s: %v", gap, now, err)
					}
				}
			}
			if !bytes.Equal(before["tls.key"], after["tls.key"]) {
				changes++
			}
			if n := bytes.Count(after[bundleKey], []byte("BEGIN")); n > 3 {
				t.Fatalf("the bundle has grown to %d certificates", n)
			}
			before = after
		}
		if changes < 9 || changes > 13 {
			t.Errorf("with a look every %s, the key changed %d times in three years", gap, changes)
		}
	}
}

func TestRotationMendsASecret(t *testing.T) {
	now := time.Now()
	without := func(key string) map[string][]byte {
		data := rotated(t, nil, now)
		delete(data, key)
		return data
	}
	foreign, err := rotate(nil, []string{"other.svc"}, now)
	if err != nil {
		t.Fatal(err)
	}
	for name, data := range map[string]map[string][]byte{
		"long expired": rotated(t, nil, now.Add(-2*year)), "for another name": foreign, "garbage": {"tls.crt": []byte("x"), bundleKey: []byte("y")},
		"no key": without("tls.key"), "no next": without(nextCertKey), "no bundle": without(bundleKey),
	} {
		if data = rotated(t, data, now); handshake(data, data, now) != nil {
			t.Errorf("%s: %v", name, handshake(data, data, now))
		}
	}
}
