package armada_test

import (
	"context"
	"encoding/json"
	"fmt"
	"net/url"
	"strings"
	"testing"
	"unicode/utf8"

	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/metadata"
	"google.golang.org/grpc/status"

	"usher.dev/usher/libs/armada/armadatest"
)

func TestAnEchoedHeaderIsHidden(t *testing.T) {
	for name, login := range logins(t, "a-secret-of-some-length") {
		t.Run(name, func(t *testing.T) {
			server, client := start(t, login)
			server.SetHook(func(ctx context.Context, _ armadatest.Call, _ func() error) error {
				_, value, _ := strings.Cut(metadata.ValueFromIncomingContext(ctx, "authorization")[0], " ")
				return status.Errorf(codes.Internal, "whole %s, cut %s...", value, value[:14])
			})
			for _, err := range everyCall(t, client) {
				equal(t, fmt.Sprint(err), "Internal: whole [redacted], cut [redacted]...")
			}
		})
	}
}

func TestAnEchoedPasswordIsHiddenHoweverItIsSpelled(t *testing.T) {
	const password = `p"<é s`
	server, client := start(t, armadatest.BasicAuth("usher", password))
	inJSON, err := json.Marshal(password)
	check(t, err)
	server.SetHook(failWith(status.Errorf(codes.Internal, "%s %[1]q %s %s", password, inJSON, url.QueryEscape(password))))
	equal(t, fmt.Sprint(listError(t, client)), `Internal: [redacted] "[redacted]" "[redacted]" [redacted]`)
}

func TestAnErrorIsOneShortLine(t *testing.T) {
	server, client := start(t)
	server.SetHook(failWith(status.Error(codes.Internal, "a\nb\x00c\x1b[0m"+strings.Repeat("é", 3000))))
	text := fmt.Sprint(listError(t, client))
	if !strings.HasPrefix(text, "Internal: a b c [0mé") || !strings.HasSuffix(text, "é…") || len(text) > 1024 || !utf8.ValidString(text) {
		t.Errorf("%d bytes: %q", len(text), text)
	}
}
