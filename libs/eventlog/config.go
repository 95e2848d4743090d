package eventlog

import (
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"strings"

	"github.com/nats-io/nats.go"
	"github.com/spf13/pflag"
)

// Config says where the log is, and how to get in.
type Config struct {
	// URL may name several servers, separated by commas. A user or token in it wins over User and Password.
	URL            string
	User, Password string
	// CredentialsFile holds a user's JWT and seed.
	CredentialsFile string
	// CAFile verifies the servers. CertDir holds this client's tls.crt and tls.key. Either demands TLS.
	CAFile, CertDir string

	// Replicas is used only by the service that finds no stream and creates it.
	Replicas int
	// Hold, if set, keeps this process from leading for as long as it returns an error.
	Hold func() error
}

// AddFlags adds a flag for the address and each credential. The usage is that of --nats-url.
func (c *Config) AddFlags(flags *pflag.FlagSet, usage string) {
	flags.StringVar(&c.URL, "nats-url", "", usage)
	flags.StringVar(&c.User, "nats-user", "", "`name` of the NATS user, unless the URL has one")
	flags.StringVar(&c.Password, "nats-password", "", "that user's `password`, which is better given in the variable")
	flags.StringVar(&c.CredentialsFile, "nats-credentials-file", "", "NATS credentials `file`, with a JWT and its seed")
	flags.StringVar(&c.CAFile, "nats-ca-file", "", "`file` with the authorities that verify NATS; it demands TLS")
	flags.StringVar(&c.CertDir, "nats-cert-dir", "", "`directory` with the tls.crt and tls.key to show to NATS")
}

// Options checks the configuration, and returns what nats.Connect needs besides the URL.
// The files are read again at each connection, so they may be replaced.
func (c Config) Options() ([]nats.Option, error) {
	for server := range strings.SplitSeq(c.URL, ",") {
		if err := checkURL(strings.TrimSpace(server)); err != nil {
			return nil, fmt.Errorf("read the NATS URL: %w", err)
		}
	}
	if c.User == "" && c.Password != "" {
		return nil, errors.New("--nats-password needs --nats-user")
	}
	options := []nats.Option{nats.UserInfo(c.User, c.Password)}
	if c.CredentialsFile != "" {
		if _, err := os.Stat(c.CredentialsFile); err != nil {
			return nil, fmt.Errorf("read --nats-credentials-file: %w", err)
		}
		options = append(options, fromFlag("nats-credentials-file", nats.UserCredentials(c.CredentialsFile)))
	}
	if c.CAFile != "" {
		options = append(options, fromFlag("nats-ca-file", nats.RootCAs(c.CAFile)))
	}
	if c.CertDir != "" {
		options = append(options, fromFlag("nats-cert-dir", nats.ClientCert(filepath.Join(c.CertDir, "tls.crt"), filepath.Join(c.CertDir, "tls.key"))))
	}
	return options, nil
}

func fromFlag(name string, option nats.Option) nats.Option {
	return func(o *nats.Options) error {
		if err := option(o); err != nil {
			return fmt.Errorf("read --%s: %w", name, err)
		}
		return nil
	}
}
