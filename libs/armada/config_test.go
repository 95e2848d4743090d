package armada_test

import (
	"log/slog"
	"strings"
	"testing"

	"github.com/spf13/pflag"

	"usher.dev/usher/libs/armada"
	"usher.dev/usher/libs/armada/armadatest"
)

// No test here makes a call, so none connects.

func parse(t *testing.T, line string) (config armada.Config) {
	t.Helper()
	flags := pflag.NewFlagSet("", pflag.ContinueOnError)
	config.AddFlags(flags)
	check(t, flags.Parse(strings.Fields(line)))
	return config
}

func TestServerIsTheSameHoweverItIsSpelled(t *testing.T) {
	for url, want := range map[string]string{
		"grpc://localhost":         "localhost:50051",
		"grpcs://LocalHost/":       "localhost:50051",
		"GRPCS://localhost:0443":   "localhost:443",
		"https://localhost":        "localhost:443",
		"http://127.0.0.1:1":       "127.0.0.1:1",
		"grpc://[0:0:0:0:0:0:0:1]": "[::1]:50051",
	} {
		equal(t, connect(t, armada.Config{URL: url}).Server(), want)
	}
}

func TestBadConfigurationIsNamedWithoutItsSecrets(t *testing.T) {
	t.Chdir(armadatest.Secret(t, map[string]string{"username": "a:b", "password": "hunter2", "empty": "\n", "header": "Bearer hunter2", "client-id": "usher"}))
	const url, oidc = "--armada-url grpcs://localhost ", "--armada-url grpcs://localhost --armada-oidc-issuer "
	for line, want := range map[string]string{
		"":                                  "--armada-url is required",
		"--armada-url localhost:50051":      "must be grpcs://HOST[:PORT]",
		"--armada-url ftp://localhost":      "must be grpcs://HOST[:PORT]",
		"--armada-url grpc://usher:hunter2": "must be grpcs://HOST[:PORT]",
		"--armada-url grpc://u:hunter2@localhost": "must not hold a user or password",
		"--armada-url grpc://localhost/api":       "no place for a path or query",
		"--armada-url grpc://localhost?t=hunter2": "no place for a path or query",
		"--armada-url grpc://localhost:0":         "from 1 to 65535",
		"--armada-url grpc://localhost:65536":     "from 1 to 65535",

		"--armada-url grpc://localhost --armada-ca-file password": "--armada-url is plaintext",
		url + "--armada-ca-file missing":                          "read --armada-ca-file: no such file",
		url + "--armada-ca-file password":                         "holds no PEM certificate",

		url + "--armada-basic-auth-dir . --armada-token-file password": "--armada-basic-auth-dir and --armada-token-file are different ways",
		url + "--armada-basic-auth-dir usher:hunter2":                  "read username in --armada-basic-auth-dir: no such file",
		url + "--armada-basic-auth-dir .":                              "has a colon",
		url + "--armada-token-file hunter2":                            "read --armada-token-file: no such file",
		url + "--armada-token-file empty":                              "--armada-token-file is empty",
		url + "--armada-token-file header":                             "the token alone",

		url + "--armada-oidc-scopes armada":                   "need --armada-oidc-issuer",
		url + "--armada-oidc-client-dir .":                    "need --armada-oidc-issuer",
		oidc + "localhost":                                    "must be https://HOST",
		oidc + "https://u:hunter2@localhost":                  "must not hold a user or password",
		oidc + "https://localhost":                            "needs --armada-oidc-client-dir",
		oidc + "https://localhost --armada-oidc-client-dir .": "read client-secret in --armada-oidc-client-dir: no such file",
	} {
		if _, err := armada.Dial(parse(t, line)); err == nil || !strings.Contains(err.Error(), want) || strings.Contains(err.Error(), "hunter2") {
			t.Errorf("%s: got %v, want %q", line, err, want)
		}
	}
}

func TestCredentialsInTheClearDrawAWarning(t *testing.T) {
	t.Chdir(armadatest.Secret(t, map[string]string{"token": "hunter2", "client-id": "usher", "client-secret": "hunter2"}))
	defer slog.SetDefault(slog.Default())
	const oidc = "--armada-url grpcs://armada.invalid --armada-oidc-client-dir . --armada-oidc-issuer "
	for line, warns := range map[string]bool{
		"--armada-url grpc://armada.invalid --armada-token-file token":  true,
		"--armada-url grpcs://armada.invalid --armada-token-file token": false,
		"--armada-url grpc://127.0.0.1 --armada-token-file token":       false,
		"--armada-url grpc://armada.invalid":                            false,
		oidc + "http://issuer.invalid":                                  true,
		oidc + "https://issuer.invalid":                                 false,
		oidc + "http://localhost":                                       false,
	} {
		var log strings.Builder
		slog.SetDefault(slog.New(slog.NewTextHandler(&log, nil)))
		connect(t, parse(t, line))
		if strings.Contains(log.String(), "unencrypted") != warns || strings.Contains(log.String(), "hunter2") {
			t.Errorf("%s: logged %q", line, log.String())
		}
	}
}
