package client

import (
	"cmp"
	"context"
	"crypto/tls"
	"crypto/x509"
	"errors"
	"fmt"
	"net"
	"net/http"
	"net/url"
	"os"
	"strconv"
	"strings"
	"time"

	"google.golang.org/grpc"
	"google.golang.org/grpc/backoff"
	"google.golang.org/grpc/credentials"
	"google.golang.org/grpc/credentials/insecure"
	"google.golang.org/grpc/metadata"
	"google.golang.org/grpc/status"
)

const (
	// handshakeLimit is the most that a frozen replica may cost when there are others to try.
	handshakeLimit = 3 * time.Second
	// maxAnswerBytes fits a full page of ClusterQueues, each with its LocalQueues.
	maxAnswerBytes = 64 << 20
)

var (
	defaultPorts = map[string]string{"http": "80", "https": "443"}

	lookupHost = net.DefaultResolver.LookupHost

	errNoServer = errors.New(`--server (or USHER_SERVER) is required: it is the URL of Usher's dashboard, such as https://usher.example.com.
Whoever runs Usher for your cluster knows it. After ` + "`usher dev --data-dir DIR`, run `. DIR/env`")
)

// replica is one address of one server.
type replica struct {
	url     *url.URL
	address string
	// private is whether a token may be sent there.
	private bool
	options []grpc.DialOption
	conn    *grpc.ClientConn // nil until it is needed, and after a fault
}

func findReplicas(ctx context.Context, config Config) (replicas []*replica, err error) {
	roots, err := readAuthority(config.CertificateAuthority)
	if err != nil {
		return nil, err
	}
	ctx, cancel := context.WithTimeout(ctx, config.Timeout)
	defer cancel()
	for text := range strings.FieldsFuncSeq(config.Servers, func(r rune) bool { return r == ',' || r == ' ' }) {
		server, err := parseServer(text)
		if err != nil {
			return nil, fmt.Errorf("--server (or USHER_SERVER): %w", err)
		}
		replicas = append(replicas, replicasOf(ctx, server, roots)...)
	}
	if len(replicas) == 0 {
		return nil, errNoServer
	}
	handshake := config.Timeout + handshakeLimit // so that the call gives up first
	if len(replicas) > 1 {
		handshake = min(handshakeLimit, config.Timeout/time.Duration(len(replicas)))
	}
	for _, r := range replicas {
		r.options = append(r.options, grpc.WithConnectParams(grpc.ConnectParams{Backoff: backoff.Config{BaseDelay: handshake}, MinConnectTimeout: handshake}))
	}
	return replicas, nil
}

func parseServer(text string) (*url.URL, error) {
	server, err := url.Parse(text)
	if err != nil || defaultPorts[server.Scheme] == "" || server.Hostname() == "" {
		return nil, fmt.Errorf("%q is not a URL such as https://usher.example.com or http://127.0.0.1:8080", text)
	}
	if _, err := strconv.ParseUint(cmp.Or(server.Port(), "0"), 10, 16); err != nil {
		return nil, fmt.Errorf("there is no port %s", server.Port())
	}
	bare := &url.URL{Scheme: server.Scheme, Host: server.Host}
	if server.User != nil || strings.Trim(server.Path, "/") != "" || server.RawQuery != "" {
		return nil, fmt.Errorf("give only the scheme, host and port: %s", bare)
	}
	return bare, nil
}

// readAuthority returns nil, which stands for the system's, if there is no file.
func readAuthority(path string) (*x509.CertPool, error) {
	if path == "" {
		return nil, nil
	}
	data, err := os.ReadFile(path)
	if err != nil {
		return nil, fmt.Errorf("--certificate-authority: %w", err)
	}
	roots := x509.NewCertPool()
	if !roots.AppendCertsFromPEM(data) {
		return nil, fmt.Errorf("--certificate-authority: %s holds no certificate in PEM", path)
	}
	return roots, nil
}

// replicasOf looks the name up itself. gRPC would stay with the first address that takes a
// connection, even if the replica there is not ready.
func replicasOf(ctx context.Context, server *url.URL, roots *x509.CertPool) (replicas []*replica) {
	secure, transport := server.Scheme == "https", insecure.NewCredentials()
	if secure {
		transport = credentials.NewTLS(&tls.Config{RootCAs: roots})
	}
	proxy, _ := http.ProxyFromEnvironment(&http.Request{URL: server}) // gRPC reports a bad one
	direct, hosts := proxy == nil || !secure, []string{server.Hostname()}
	if direct {
		if found, err := lookupHost(ctx, server.Hostname()); err == nil { // else dialling fails, and says why
			hosts = found
		}
	}
	for _, host := range hosts {
		r := &replica{
			url: server, address: net.JoinHostPort(host, cmp.Or(server.Port(), defaultPorts[server.Scheme])),
			private: secure || net.ParseIP(host).IsLoopback(),
			options: []grpc.DialOption{grpc.WithTransportCredentials(transport), grpc.WithAuthority(server.Host)},
		}
		if direct {
			r.options = append(r.options, grpc.WithNoProxy())
		}
		replicas = append(replicas, r)
	}
	return replicas
}

func (r *replica) String() string { return r.url.String() }

// invoke returns nil, Usher's refusal, or a *fault.
func (r *replica) invoke(ctx context.Context, token token, method string, request, answer any) (err error) {
	if token.secret != "" {
		if !r.private {
			return errExposed
		}
		ctx = metadata.AppendToOutgoingContext(ctx, "authorization", "Bearer "+token.secret)
	}
	if r.conn == nil {
		if r.conn, err = grpc.NewClient("passthrough:///"+url.PathEscape(r.address), r.options...); err != nil {
			return &fault{text: "cannot be dialled: " + err.Error(), cause: err}
		}
	}
	var header, trailer metadata.MD
	err = r.conn.Invoke(ctx, method, request, answer, grpc.Header(&header), grpc.Trailer(&trailer), grpc.MaxCallRecvMsgSize(maxAnswerBytes))
	if err == nil {
		return nil
	}
	// gRPC gives codes to its own failures too, and passes on headers only if they are gRPC's.
	if failure := findFault(status.Convert(err), len(header)+len(trailer) > 0, r.url); failure != nil {
		r.hangUp() // or the next round would only see gRPC's back-off
		return failure
	}
	return err
}

func (r *replica) hangUp() {
	if r.conn != nil {
		_ = r.conn.Close() // it fails only the second time
		r.conn = nil
	}
}
