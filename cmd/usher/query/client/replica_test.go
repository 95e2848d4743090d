package client

import (
	"context"
	"fmt"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"
)

func TestEachAddressOfANameIsAReplica(t *testing.T) {
	system := lookupHost
	t.Cleanup(func() { lookupHost = system })
	lookupHost = func(context.Context, string) ([]string, error) { return []string{"192.0.2.1", "::1"}, nil }

	// Nothing is dialled. No proxy is ever used for localhost, and a name proves no address.
	replicas, err := findReplicas(t.Context(), Config{Servers: "http://localhost, https://localhost:8443/", Timeout: time.Minute})
	if err != nil {
		t.Fatal(err)
	}
	var got []string
	for _, r := range replicas {
		got = append(got, fmt.Sprintf("%s at %s, may see a token: %t", r, r.address, r.private))
	}
	if diff := cmp.Diff([]string{
		"http://localhost at 192.0.2.1:80, may see a token: false",
		"http://localhost at [::1]:80, may see a token: true",
		"https://localhost:8443 at 192.0.2.1:8443, may see a token: true",
		"https://localhost:8443 at [::1]:8443, may see a token: true",
	}, got); diff != "" {
		t.Errorf("(-want +got):\n%s", diff)
	}
}
