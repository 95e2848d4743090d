package install

import (
	"crypto/tls"
	"crypto/x509"
	"encoding/pem"
	"maps"
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"
)

// A Secret holds two self-signed pairs: the one in use, and the next. Its bundle vouches for both, and for
// earlier ones until they expire. So the API server has trusted a certificate for a whole period before it
// is served, and it does not matter when a pod, or which pod first, sees the change. No key can sign another.
const (
	nextCertKey = "next.crt"
	nextKeyKey  = "next.key"
	bundleKey   = "ca.crt"

	rotationPeriod = 90 * 24 * time.Hour
	// rotationMargin is how long rotation may be broken before anything else is.
	rotationMargin = 45 * 24 * time.Hour
)

// rotate returns what a Secret with data, which may be anything, should hold at now.
func rotate(data map[string][]byte, hosts []string, now time.Time) (_ map[string][]byte, err error) {
	due := now.Add(rotationMargin)
	goodAt := func(at time.Time, certKey, keyKey string) bool {
		pair, err := tls.X509KeyPair(data[certKey], data[keyKey])
		return err == nil && serves(pair.Leaf, hosts, at)
	}
	const cert, key = corev1.TLSCertKey, corev1.TLSPrivateKeyKey
	rotated := map[string][]byte{}
	maps.Copy(rotated, data)
	switch hasNext := goodAt(now, nextCertKey, nextKeyKey); {
	case goodAt(due, cert, key) && hasNext && len(data[bundleKey]) > 0:
		return data, nil
	case hasNext:
		rotated[cert], rotated[key] = data[nextCertKey], data[nextKeyKey]
	case !goodAt(now, cert, key):
		if rotated[cert], rotated[key], err = selfSigned(hosts, now, due.Add(rotationPeriod)); err != nil {
			return nil, err
		}
	}
	if rotated[nextCertKey], rotated[nextKeyKey], err = selfSigned(hosts, now, due.Add(2*rotationPeriod)); err != nil {
		return nil, err
	}
	rotated[bundleKey] = unexpired(slices.Concat(data[bundleKey], []byte("\n"), rotated[cert], rotated[nextCertKey]), now)
	return rotated, nil
}

// unexpired returns each such certificate of a bundle once.
func unexpired(bundle []byte, now time.Time) (kept []byte) {
	seen := map[string]bool{}
	for block, rest := pem.Decode(bundle); block != nil; block, rest = pem.Decode(rest) {
		if cert, err := x509.ParseCertificate(block.Bytes); err == nil && cert.NotAfter.After(now) && !seen[string(cert.Raw)] {
			seen[string(cert.Raw)], kept = true, append(kept, encodePEM("CERTIFICATE", cert.Raw)...)
		}
	}
	return kept
}
