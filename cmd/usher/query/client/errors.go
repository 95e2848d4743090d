package client

import (
	"fmt"
	"net/url"
	"regexp"
	"strings"

	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"
)

const notUsher = "is not Usher's visibility service: "

var (
	errExposed = &fault{text: "is plain HTTP and not on loopback, so no token is sent there. Use https://, or `kubectl port-forward`"}

	httpStatus = regexp.MustCompile(`HTTP status code received from server: (\d+ \([^)]*\))`)
	// wrapping is what gRPC puts round the error of a connection.
	wrapping = regexp.MustCompile(`^.*desc = "(transport: )?([Ee]rror while dialing: |authentication handshake failed: )?|"$`)
)

// fault is a replica's failure to answer, as the end of a sentence about it. Another may do better.
type fault struct {
	text  string
	cause error
	// passing is whether the same replica may do better in a moment.
	passing bool
}

func (f *fault) Error() string { return f.text }

// findFault returns nil for a refusal that any replica would repeat. It has to go by
// the text of a connection's error, which is all that gRPC keeps of it.
func findFault(failure *status.Status, spokeGRPC bool, server *url.URL) *fault {
	f, code := &fault{cause: failure.Err()}, failure.Code()
	message := wrapping.ReplaceAllString(failure.Message(), "")
	has := func(part string) bool { return strings.Contains(message, part) }
	switch answered := httpStatus.FindStringSubmatch(message); {
	case code == codes.DeadlineExceeded:
		f.text = "did not answer in time; --request-timeout allows more"
	case spokeGRPC && code == codes.Unimplemented && has("unknown service"):
		f.text = notUsher + "it is some other gRPC server"
	case spokeGRPC && (code == codes.Unavailable || code == codes.ResourceExhausted):
		f.text, f.passing = "cannot answer now: "+failure.Message(), true
	case spokeGRPC:
		return nil
	case answered != nil && code == codes.Unavailable:
		f.text, f.passing = "cannot answer now: HTTP "+answered[1], true
	case answered != nil:
		f.text = notUsher + "it answers HTTP " + answered[1]
	case has("content-type"):
		f.text = notUsher + "it does not answer in gRPC"
	case has("frame too large"), has("ALPN"), has("no application protocol"):
		f.text = notUsher + "it does not speak HTTP/2, which a proxy in front of Usher must"
	case has("does not look like a TLS handshake"):
		f.text = "does not speak TLS; try http://" + server.Host
	case has("unknown authority"):
		f.text = "has a certificate from an unknown authority; name the authority's file with --certificate-authority"
	case has("x509: "):
		_, why, _ := strings.Cut(message, "x509: ")
		f.text = "has a certificate that cannot be trusted: " + why
	case has("no such host"):
		f.text = "is unreachable: there is no such host"
	case has("connection refused"):
		f.text, f.passing = "is unreachable: nothing listens there", true
	case has("timeout"), has("deadline exceeded"), has("use of closed network connection"):
		f.text = "is unreachable: it does not respond"
	case server.Scheme == "http" && (has("server preface") || has("EOF") || has("broken pipe") || has("connection reset")):
		f.text, f.passing = "closed the connection; if it serves TLS, use https://"+server.Host, true
	default:
		f.text, f.passing = "is unreachable: "+message, true
	}
	return f
}

// refusal is Usher's answer that it will not answer.
type refusal struct {
	code codes.Code
	text string
}

func (r *refusal) Error() string              { return r.text }
func (r *refusal) GRPCStatus() *status.Status { return status.New(r.code, r.text) }

func explainRefusal(answer *status.Status, token token) error {
	text := answer.Message()
	switch answer.Code() {
	case codes.Unauthenticated:
		text = fmt.Sprintf("the token from %s was not accepted: %s", token.source, text)
	case codes.PermissionDenied:
		text = "access denied: " + text
	case codes.Unimplemented:
		text = "the server is older than this program: " + text
	}
	return &refusal{answer.Code(), text}
}
