package armada

import (
	"cmp"
	"errors"
	"net"
	"net/netip"
	"net/url"
	"strconv"
	"strings"

	"github.com/spf13/pflag"
)

// Config says where Armada is and how to log in. With no kind of authentication, calls are anonymous.
type Config struct {
	URL           string
	CAFile        string
	BasicAuthDir  string
	TokenFile     string
	OIDCIssuer    string
	OIDCClientDir string
	OIDCScopes    []string
}

// AddFlags adds a flag for each field.
func (c *Config) AddFlags(flags *pflag.FlagSet) {
	flags.StringVar(&c.URL, "armada-url", "", "`URL` of Armada's gRPC API: grpcs://HOST[:PORT] for TLS, or grpc://HOST[:PORT] for plaintext")
	flags.StringVar(&c.CAFile, "armada-ca-file", "", "`file` with the CA certificates that verify Armada, in place of the system's; the OIDC issuer may use either")
	flags.StringVar(&c.BasicAuthDir, "armada-basic-auth-dir", "", "`directory` with the files username and password, to log in to Armada")
	flags.StringVar(&c.TokenFile, "armada-token-file", "", "`file` with a bearer token, to log in to Armada")
	flags.StringVar(&c.OIDCIssuer, "armada-oidc-issuer", "", "`URL` of the OIDC issuer that grants tokens for Armada")
	flags.StringVar(&c.OIDCClientDir, "armada-oidc-client-dir", "", "`directory` with the files client-id and client-secret, to log in to the OIDC issuer")
	flags.StringSliceVar(&c.OIDCScopes, "armada-oidc-scopes", nil, "`scopes` to ask the OIDC issuer for, separated by commas")
}

type endpoint struct {
	host, port string
	tls        bool
}

func (e endpoint) address() string { return net.JoinHostPort(e.host, e.port) }

// parseURL never repeats its input in an error, since a malformed URL may hold a password anywhere.
func parseURL(text string) (endpoint, error) {
	const forms = "grpcs://HOST[:PORT] for TLS, or grpc://HOST[:PORT] for plaintext"
	if text == "" {
		return endpoint{}, errors.New("--armada-url is required: " + forms)
	}
	if strings.Contains(text, "@") {
		return endpoint{}, errors.New("--armada-url must not hold a user or password; put them in --armada-basic-auth-dir")
	}
	u, err := url.Parse(text)
	if err != nil || u.Hostname() == "" {
		return endpoint{}, errors.New("--armada-url must be " + forms)
	}
	at, defaultPort := endpoint{host: strings.ToLower(u.Hostname())}, "50051"
	switch u.Scheme {
	case "grpc", "http":
	case "grpcs":
		at.tls = true
	case "https":
		at.tls, defaultPort = true, "443"
	default:
		return endpoint{}, errors.New("--armada-url must be " + forms)
	}
	if strings.Trim(u.Path, "/") != "" || u.RawQuery != "" || u.Fragment != "" {
		return endpoint{}, errors.New("--armada-url must end with its host or port, since gRPC has no place for a path or query")
	}
	port, err := strconv.ParseUint(cmp.Or(u.Port(), defaultPort), 10, 16)
	if err != nil || port == 0 {
		return endpoint{}, errors.New("the port of --armada-url must be from 1 to 65535")
	}
	at.port = strconv.FormatUint(port, 10)
	if ip, err := netip.ParseAddr(u.Hostname()); err == nil {
		at.host = ip.String()
	}
	return at, nil
}

func isLoopback(host string) bool {
	return strings.EqualFold(host, "localhost") || net.ParseIP(host).IsLoopback()
}
