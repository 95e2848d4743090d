package install

import (
	"crypto/ecdsa"
	"crypto/elliptic"
	"crypto/rand"
	"crypto/tls"
	"crypto/x509"
	"crypto/x509/pkix"
	"encoding/pem"
	"errors"
	"fmt"
	"net"
	"path/filepath"
	"time"
)

const (
	year = 365 * 24 * time.Hour
	// A certificate is replaced only at start-up, so one that is kept must outlast any run.
	certificateLifetime = 10 * year
	certificateMargin   = year
)

// Certificate makes sure that dir/tls.crt and dir/tls.key hold a self-signed serving certificate for hosts,
// which are names or IP addresses, and returns the bundle that verifies it. A pair that still serves is kept.
func Certificate(dir string, hosts []string) (caBundle []byte, err error) {
	if len(hosts) == 0 {
		return nil, errors.New("a certificate needs at least one host")
	}
	certFile, keyFile := filepath.Join(dir, "tls.crt"), filepath.Join(dir, "tls.key")
	if pair, err := tls.LoadX509KeyPair(certFile, keyFile); err == nil && serves(pair.Leaf, hosts, time.Now().Add(certificateMargin)) {
		return encodePEM("CERTIFICATE", pair.Leaf.Raw), nil
	}
	cert, key, err := selfSigned(hosts, time.Now(), time.Now().Add(certificateLifetime))
	if err != nil {
		return nil, fmt.Errorf("making a certificate for %q: %w", hosts, err)
	}
	// A crash between the two leaves a pair that does not match, which the next start replaces.
	if err := errors.Join(writePrivate(keyFile, key), writePrivate(certFile, cert)); err != nil {
		return nil, fmt.Errorf("saving the certificate: %w", err)
	}
	return cert, nil
}

// serves reports whether a self-signed certificate is good for all the hosts at that time.
func serves(cert *x509.Certificate, hosts []string, at time.Time) bool {
	roots := x509.NewCertPool()
	roots.AddCert(cert)
	for _, host := range hosts {
		if _, err := cert.Verify(x509.VerifyOptions{DNSName: host, Roots: roots, CurrentTime: at}); err != nil {
			return false
		}
	}
	return true
}

func selfSigned(hosts []string, now, until time.Time) (certPEM, keyPEM []byte, err error) {
	key, err := ecdsa.GenerateKey(elliptic.P256(), rand.Reader)
	if err != nil {
		return nil, nil, err
	}
	template := &x509.Certificate{
		Subject:               pkix.Name{CommonName: "usher"},
		NotBefore:             now.Add(-24 * time.Hour), // The API server's clock may be behind.
		NotAfter:              until,
		KeyUsage:              x509.KeyUsageDigitalSignature,
		ExtKeyUsage:           []x509.ExtKeyUsage{x509.ExtKeyUsageServerAuth},
		BasicConstraintsValid: true,
	}
	for _, host := range hosts {
		if ip := net.ParseIP(host); ip != nil {
			template.IPAddresses = append(template.IPAddresses, ip)
		} else {
			template.DNSNames = append(template.DNSNames, host)
		}
	}
	certDER, err := x509.CreateCertificate(rand.Reader, template, template, key.Public(), key)
	if err != nil {
		return nil, nil, err
	}
	keyDER, err := x509.MarshalPKCS8PrivateKey(key)
	if err != nil {
		return nil, nil, err
	}
	return encodePEM("CERTIFICATE", certDER), encodePEM("PRIVATE KEY", keyDER), nil
}

func encodePEM(kind string, der []byte) []byte {
	return pem.EncodeToMemory(&pem.Block{Type: kind, Bytes: der})
}
