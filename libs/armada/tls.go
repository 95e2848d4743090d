package armada

import (
	"context"
	"crypto/tls"
	"crypto/x509"
	"errors"
	"net"

	"google.golang.org/grpc/credentials"
	"google.golang.org/grpc/credentials/insecure"
)

func (c *Config) transport(at endpoint) (credentials.TransportCredentials, error) {
	if c.CAFile != "" {
		if !at.tls && c.OIDCIssuer == "" {
			return nil, errors.New("--armada-ca-file is set, but --armada-url is plaintext; use grpcs://")
		}
		if err := addRoots(x509.NewCertPool(), c.CAFile); err != nil {
			return nil, err
		}
	}
	switch {
	case !at.tls:
		return insecure.NewCredentials(), nil
	case c.CAFile == "":
		return credentials.NewTLS(nil), nil
	}
	return freshRoots{credentials.NewTLS(nil), c.CAFile}, nil
}

// freshRoots is TLS that reads its CA file for each connection.
type freshRoots struct {
	credentials.TransportCredentials
	file string
}

func (f freshRoots) ClientHandshake(ctx context.Context, authority string, conn net.Conn) (net.Conn, credentials.AuthInfo, error) {
	roots := x509.NewCertPool()
	if err := addRoots(roots, f.file); err != nil {
		return nil, nil, err
	}
	return credentials.NewTLS(&tls.Config{RootCAs: roots}).ClientHandshake(ctx, authority, conn)
}

func (f freshRoots) Clone() credentials.TransportCredentials { return f }

func addRoots(roots *x509.CertPool, file string) error {
	text, err := readFile(file, "--armada-ca-file")
	if err != nil {
		return err
	}
	if !roots.AppendCertsFromPEM([]byte(text)) {
		return errors.New("--armada-ca-file holds no PEM certificate")
	}
	return nil
}
