package main

import (
	"crypto/x509"
	"net"
	"strings"
	"testing"

	"usher.dev/usher/libs/install"
)

func TestTheServersURLFitsItsCertificate(t *testing.T) {
	for _, c := range []struct{ ip, names, want string }{
		{"::", "", "127.0.0.1:1"},
		{"::1", "", "[::1]:1"},
		{"127.0.0.1", "usher.example localhost", "localhost:1"},
		{"0.0.0.0", "*.example usher.example", "usher.example:1"},
		{"192.0.2.1", "localhost.example localhost", "localhost.example:1"},
		{"192.0.2.1", "*.example", "192.0.2.1:1"},
	} {
		var certificate *x509.Certificate
		if c.names != "" {
			certificate = &x509.Certificate{DNSNames: strings.Fields(c.names)}
		}
		if got := reach(&net.TCPAddr{IP: net.ParseIP(c.ip), Port: 1}, certificate); got != c.want {
			t.Errorf("%v: got %s", c, got)
		}
	}

	s := settings{listen: "127.0.0.1:0", tlsCertDir: t.TempDir()}
	if _, err := install.Certificate(s.tlsCertDir, []string{"127.0.0.1"}); err != nil {
		t.Fatal(err)
	}
	l, err := s.openListener(t.Context())
	if err != nil {
		t.Fatal(err)
	}
	defer l.Close()
	if l.url != "https://"+l.Addr().String() {
		t.Errorf("got %s", l.url)
	}
}
