package armada_test

import (
	"os"
	"path/filepath"
	"testing"

	"google.golang.org/grpc/codes"
	certutil "k8s.io/client-go/util/cert"

	"usher.dev/usher/libs/armada"
	"usher.dev/usher/libs/armada/armadatest"
)

// logins has a server's option for each way to log in, all with the given secret.
func logins(t *testing.T, secret string) map[string]armadatest.Option {
	return map[string]armadatest.Option{
		"basic": armadatest.BasicAuth("usher", secret),
		"token": armadatest.Token(secret),
		"OIDC":  armadatest.OIDC(armadatest.NewIssuer(t, "usher", secret)),
	}
}

func TestEachWayToLogIn(t *testing.T) {
	for name, login := range logins(t, "p:a&s%s+") {
		t.Run(name, func(t *testing.T) {
			server, client := start(t, login, armadatest.TLS())
			for _, err := range everyCall(t, client) {
				check(t, err)
			}
			for _, err := range everyCall(t, connect(t, armada.Config{URL: server.URL, CAFile: server.Config().CAFile})) {
				fails(t, err, codes.Unauthenticated, passing, "")
			}
		})
	}
}

func TestOnlyWritesNeedPermission(t *testing.T) {
	_, client := start(t, armadatest.BasicAuth("usher", "secret"), armadatest.ReadOnly(true))
	errs := everyCall(t, client)
	check(t, errs["Get"])
	check(t, errs["List"])
	fails(t, errs["Put"], codes.PermissionDenied, permanent, "usher")
	fails(t, errs["Delete"], codes.PermissionDenied, permanent, "usher")
}

func TestARotatedPasswordIsUsedAtOnce(t *testing.T) {
	server := armadatest.New(t, armadatest.BasicAuth("usher", "before"))
	config := server.Config()
	client := connect(t, config)
	list(t, client)

	server.Reconfigure(armadatest.BasicAuth("other", " after "))
	fails(t, listError(t, client), codes.Unauthenticated, passing, "")
	write(t, "\ufeffother\r\n", config.BasicAuthDir, "username")
	write(t, " after \n", config.BasicAuthDir, "password")
	list(t, client)
}

func TestARotatedTokenIsUsedAtOnce(t *testing.T) {
	server := armadatest.New(t, armadatest.Token("before"))
	config := server.Config()
	client := connect(t, config)
	list(t, client)

	server.Reconfigure(armadatest.Token("after"))
	fails(t, listError(t, client), codes.Unauthenticated, passing, "")
	check(t, os.Remove(config.TokenFile))
	fails(t, listError(t, client), codes.Unauthenticated, passing, "read --armada-token-file: no such file")
	write(t, "after\n", config.TokenFile)
	list(t, client)
}

func otherCA(t *testing.T) string {
	t.Helper()
	text, _, err := certutil.GenerateSelfSignedCertKey("127.0.0.1", nil, nil)
	check(t, err)
	return filepath.Join(armadatest.Secret(t, map[string]string{"ca.crt": string(text)}), "ca.crt")
}

func TestNothingIsSentToAnUnverifiedServer(t *testing.T) {
	server := armadatest.New(t, armadatest.TLS())
	wrongCA := otherCA(t)
	fails(t, listError(t, connect(t, armada.Config{URL: server.URL})), codes.Unavailable, passing, "certificate")
	client := connect(t, armada.Config{URL: server.URL, CAFile: wrongCA})
	fails(t, listError(t, client), codes.Unavailable, passing, "unknown authority")
	equal(t, server.Calls(), nil)

	check(t, os.Rename(server.Config().CAFile, wrongCA))
	eventually(t, func() error { return listError(t, client) })
}

func TestTLSNeverFallsBackToPlaintext(t *testing.T) {
	server := armadatest.New(t)
	client := connect(t, armada.Config{URL: "grpcs" + server.URL[len("grpc"):]})
	fails(t, listError(t, client), codes.Unavailable, passing, "takes grpc://")
	equal(t, server.Calls(), nil)
}

func TestAFailedHandshakeNamesItsSetting(t *testing.T) {
	url := armadatest.New(t, armadatest.TLS()).URL
	fails(t, listError(t, connect(t, armada.Config{URL: url})), codes.Unavailable, passing, "--armada-ca-file")
	fails(t, listError(t, connect(t, armada.Config{URL: "grpc" + url[len("grpcs"):]})), codes.Unavailable, passing, "with grpcs://")
}
