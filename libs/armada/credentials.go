package armada

import (
	"context"
	"encoding/base64"
	"errors"
	"fmt"
	"io/fs"
	"log/slog"
	"os"
	"path/filepath"
	"strings"
)

// credential is what one call logs in with.
type credential struct {
	// header is the value of authorization, or empty for none.
	header string
	// secrets must be kept out of the call's error.
	secrets []string
	// discard, if there is one, is called when Armada does not accept the header.
	discard func()
}

type authenticator interface {
	// credential fills in the secrets that an error could hold, even when it fails.
	credential(context.Context) (credential, error)
}

func (c *Config) authenticator(at endpoint) (authenticator, error) {
	var chosen []string
	for _, flag := range []struct{ name, value string }{
		{"--armada-basic-auth-dir", c.BasicAuthDir}, {"--armada-token-file", c.TokenFile}, {"--armada-oidc-issuer", c.OIDCIssuer},
	} {
		if flag.value != "" {
			chosen = append(chosen, flag.name)
		}
	}
	switch {
	case len(chosen) > 1:
		return nil, fmt.Errorf("%s are different ways to log in; set only one", strings.Join(chosen, " and "))
	case c.OIDCIssuer == "" && (c.OIDCClientDir != "" || len(c.OIDCScopes) > 0):
		return nil, errors.New("--armada-oidc-client-dir and --armada-oidc-scopes need --armada-oidc-issuer")
	case len(chosen) == 0:
		return anonymous{}, nil
	}
	if !at.tls && !isLoopback(at.host) {
		slog.Warn("Armada's credentials will cross the network unencrypted: use grpcs:// in --armada-url, unless a mesh adds TLS", "server", at.address())
	}
	if c.OIDCIssuer != "" {
		return newOIDC(c)
	}
	var auth authenticator = tokenFile(c.TokenFile)
	if c.BasicAuthDir != "" {
		auth = basicAuthDir(c.BasicAuthDir)
	}
	_, err := auth.credential(context.Background())
	return auth, err
}

type anonymous struct{}

func (anonymous) credential(context.Context) (credential, error) { return credential{}, nil }

type basicAuthDir string

func (dir basicAuthDir) credential(context.Context) (credential, error) {
	user, password, err := readPair(string(dir), "--armada-basic-auth-dir", "username", "password")
	if err != nil {
		return credential{}, err
	}
	if strings.Contains(user, ":") {
		return credential{}, errors.New("username in --armada-basic-auth-dir has a colon, which basic authentication cannot carry")
	}
	encoded := encodeBasic(user, password)
	return credential{header: "Basic " + encoded, secrets: []string{password, encoded}}, nil
}

func encodeBasic(user, password string) string {
	return base64.StdEncoding.EncodeToString([]byte(user + ":" + password))
}

type tokenFile string

func (file tokenFile) credential(context.Context) (credential, error) {
	token, err := readFile(string(file), "--armada-token-file")
	if err != nil {
		return credential{}, err
	}
	if strings.ContainsFunc(token, func(r rune) bool { return r <= ' ' || r > '~' }) {
		return credential{}, errors.New("--armada-token-file must hold the token alone, in ASCII with no spaces")
	}
	return credential{header: "Bearer " + token, secrets: []string{token}}, nil
}

func readPair(dir, flag, nameFile, secretFile string) (name, secret string, err error) {
	if name, err = readFile(filepath.Join(dir, nameFile), nameFile+" in "+flag); err != nil {
		return "", "", err
	}
	secret, err = readFile(filepath.Join(dir, secretFile), secretFile+" in "+flag)
	return name, secret, err
}

// readFile drops what editors add. Its errors say what the file is for and not its path,
// which is the secret itself when someone has misread the flag.
func readFile(path, what string) (string, error) {
	data, err := os.ReadFile(path)
	if err != nil {
		if withPath, ok := errors.AsType[*fs.PathError](err); ok {
			err = withPath.Err
		}
		return "", fmt.Errorf("read %s: %w", what, err)
	}
	text := strings.TrimRight(strings.TrimPrefix(string(data), "\ufeff"), "\r\n")
	if text == "" {
		return "", fmt.Errorf("%s is empty", what)
	}
	return text, nil
}
