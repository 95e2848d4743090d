package armada

import (
	"encoding/json"
	"net/url"
	"strconv"
	"strings"
	"unicode"

	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"
)

const (
	// maxMessage is in bytes. With its code and advice, an error fits the 1,024 of a Kubernetes Event.
	maxMessage = 900
	// telltale is the length from which a part of a secret is hidden. Servers cut long messages short, tokens and all.
	telltale = 12
)

// Error is the failure of a call.
type Error struct {
	Code codes.Code
	// Message is Armada's own text where there is one: a bounded line of valid UTF-8, without credentials.
	Message string
	// Permanent means that trying again soon is pointless.
	Permanent bool
}

func (e *Error) Error() string { return e.Code.String() + ": " + e.Message }

func newError(err error, secrets []string) *Error {
	s, ok := status.FromError(err)
	if !ok { // only a secret file fails without a status
		s = status.New(codes.Unauthenticated, err.Error())
	}
	return &Error{
		Code:      s.Code(),
		Message:   oneLine(redact(s.Message(), secrets)),
		Permanent: s.Code() == codes.PermissionDenied || s.Code() == codes.Unimplemented,
	}
}

// advice names the setting behind a failed handshake, of which gRPC's own words say little.
func advice(e *Error) string {
	switch {
	case e.Code != codes.Unavailable:
	case strings.Contains(e.Message, "unknown authority"):
		return "; name its authority with --armada-ca-file"
	case strings.Contains(e.Message, "does not look like a TLS handshake"):
		return "; for plaintext, --armada-url takes grpc://"
	case strings.Contains(e.Message, "reading server preface"):
		return "; --armada-url must name Armada's gRPC port, with grpcs:// if that has TLS"
	}
	return ""
}

// redact hides each secret and each telltale part of one, also where it is quoted or escaped.
func redact(text string, secrets []string) string {
	// What is cut off here is too far in to be shown, and that bounds the work.
	hidden := make([]bool, min(len(text), 16*maxMessage))
	for _, secret := range secrets {
		for form := range spellings(secret) {
			width := min(len(form), telltale)
			for start := range min(len(hidden), len(text)-width+1) {
				if strings.Contains(form, text[start:start+width]) {
					for i := start; i < min(start+width, len(hidden)); i++ {
						hidden[i] = true
					}
				}
			}
		}
	}
	var out strings.Builder
	for i := range hidden {
		if !hidden[i] {
			out.WriteByte(text[i])
		} else if i == 0 || !hidden[i-1] {
			out.WriteString("[redacted]")
		}
	}
	return out.String()
}

func spellings(secret string) map[string]bool {
	inGo := strconv.Quote(secret)
	inJSON, _ := json.Marshal(secret) // a string always encodes
	return map[string]bool{secret: true, url.QueryEscape(secret): true, inGo[1 : len(inGo)-1]: true, string(inJSON[1 : len(inJSON)-1]): true}
}

// oneLine makes text safe for protobuf, Postgres and a terminal.
func oneLine(text string) string {
	text = strings.Map(func(r rune) rune { // Map also replaces invalid UTF-8
		if unicode.IsControl(r) {
			return ' '
		}
		return r
	}, text)
	if len(text) > maxMessage {
		return strings.ToValidUTF8(text[:maxMessage-len("…")], "") + "…"
	}
	return text
}
