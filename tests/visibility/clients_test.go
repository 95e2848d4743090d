package visibility

import (
	"bufio"
	"context"
	"crypto/tls"
	"crypto/x509"
	"encoding/json"
	"fmt"
	"io"
	"net/http"
	"net/url"
	"os/exec"
	"strings"
	"testing"

	"google.golang.org/genproto/googleapis/rpc/code"
	"google.golang.org/grpc"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/credentials"
	"google.golang.org/grpc/credentials/insecure"
	"google.golang.org/grpc/metadata"
	"google.golang.org/grpc/status"
	"google.golang.org/protobuf/encoding/protojson"
	"google.golang.org/protobuf/reflect/protoreflect"
	"google.golang.org/protobuf/types/dynamicpb"

	visibilityv1 "usher.dev/usher/proto/usher/visibility/v1"
	"usher.dev/usher/services/visibility/rest"
)

var service = visibilityv1.File_usher_visibility_v1_visibility_proto.Services().Get(0)

// question is one request, which either transport can send.
type question struct {
	rest.Route
	parameters map[string]string
}

func (q question) String() string { return fmt.Sprintf("%s %s %.40s", q.Method, q.Path, q.parameters) }

// answer is an error, or else the first message as JSON.
type answer struct {
	code codes.Code
	text string
}

type transport func(t *testing.T, token string, q question) answer

// transports reach one replica.
func transports(t *testing.T, address string, security *tls.Config) map[string]transport {
	client, scheme, conn := clientWith(t, security), "http://", dial(t, address, security)
	if security != nil {
		scheme = "https://"
	}
	return map[string]transport{
		"REST": func(t *testing.T, token string, q question) answer {
			return overREST(t, client, scheme+address, token, q)
		},
		"gRPC": func(t *testing.T, token string, q question) answer { return overGRPC(t, conn, token, q) },
	}
}

func overREST(t *testing.T, client *http.Client, server, token string, q question) answer {
	path, query := q.Path, url.Values{}
	for name, value := range q.parameters {
		if strings.Contains(path, "{"+name+"}") {
			path = strings.Replace(path, "{"+name+"}", value, 1)
		} else if name != "manifest" {
			query.Set(name, value)
		}
	}
	request, err := http.NewRequestWithContext(t.Context(), q.Verb, server+rest.Prefix+path+"?"+query.Encode(), strings.NewReader(q.parameters["manifest"]))
	check(t, err)
	request.Header = bearer(token)
	response, err := client.Do(request)
	check(t, err)
	defer response.Body.Close()
	lines := bufio.NewReader(response.Body)
	text, err := lines.ReadString('\n')
	if strings.HasPrefix(text, "event: ") {
		text, err = lines.ReadString('\n')
	}
	check(t, err)
	if response.StatusCode == http.StatusOK {
		return answer{codes.OK, strings.TrimPrefix(text, "data: ")}
	}
	var failure visibilityv1.ErrorResponse
	check(t, protojson.Unmarshal([]byte(text), &failure))
	return answer{codes.Code(code.Code_value[failure.Error.Status]), text}
}

func overGRPC(t *testing.T, conn *grpc.ClientConn, token string, q question) answer {
	method := service.Methods().ByName(protoreflect.Name(q.Method))
	request, response := dynamicpb.NewMessage(method.Input()), dynamicpb.NewMessage(method.Output())
	for name, value := range q.parameters {
		request.Set(method.Input().Fields().ByJSONName(name), protoreflect.ValueOfString(value))
	}
	ctx, cancel := context.WithCancel(as(t.Context(), token))
	defer cancel()
	// On the wire, a unary call is a stream of one.
	stream, err := conn.NewStream(ctx, &grpc.StreamDesc{ServerStreams: true}, fmt.Sprintf("/%s/%s", service.FullName(), q.Method))
	check(t, err)
	_ = stream.SendMsg(request) // RecvMsg tells
	if err := stream.RecvMsg(response); err != nil {
		return answer{status.Code(err), protojson.Format(status.Convert(err).Proto())}
	}
	text, err := protojson.Marshal(response)
	check(t, err)
	compact, err := json.Marshal(json.RawMessage(text))
	check(t, err)
	return answer{codes.OK, string(compact)}
}

func as(ctx context.Context, token string) context.Context {
	if token == "" {
		return ctx
	}
	return metadata.AppendToOutgoingContext(ctx, "authorization", "Bearer "+token)
}

func bearer(token string) http.Header {
	if token == "" {
		return http.Header{}
	}
	return http.Header{"Authorization": {"Bearer " + token}}
}

func dial(t *testing.T, target string, security *tls.Config, options ...grpc.DialOption) *grpc.ClientConn {
	secured := insecure.NewCredentials()
	if security != nil {
		secured = credentials.NewTLS(security)
	}
	conn, err := grpc.NewClient(target, append(options, grpc.WithTransportCredentials(secured), grpc.WithNoProxy())...)
	check(t, err)
	t.Cleanup(func() { check(t, conn.Close()) })
	return conn
}

func trusting(ca []byte) *tls.Config {
	config := &tls.Config{RootCAs: x509.NewCertPool()}
	config.RootCAs.AppendCertsFromPEM(ca)
	return config
}

func clientWith(t *testing.T, security *tls.Config) *http.Client {
	client := &http.Client{Transport: &http.Transport{TLSClientConfig: security}}
	t.Cleanup(client.CloseIdleConnections)
	return client
}

type reply struct {
	status int
	body   string
}

func send(ctx context.Context, client *http.Client, url string, header http.Header) (reply, error) {
	request, err := http.NewRequestWithContext(ctx, http.MethodGet, url, nil)
	if err != nil {
		return reply{}, err
	}
	request.Header, request.Host = header, header.Get("Host")
	response, err := client.Do(request)
	if err != nil {
		return reply{}, err
	}
	defer response.Body.Close()
	body, err := io.ReadAll(response.Body)
	return reply{response.StatusCode, string(body)}, err
}

// kubectl runs as the cluster's administrator.
func (w *world) kubectl(t *testing.T, args ...string) string {
	t.Helper()
	output, err := exec.CommandContext(t.Context(), "kubectl", append([]string{"--kubeconfig", w.Kubeconfig, "--cache-dir", w.cacheDir}, args...)...).CombinedOutput()
	if err != nil {
		t.Fatalf("kubectl %s: %v: %s", strings.Join(args, " "), err, output)
	}
	return string(output)
}
