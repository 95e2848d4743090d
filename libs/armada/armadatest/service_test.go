package armadatest

import (
	"errors"
	"io"
	"slices"
	"strings"
	"testing"

	"google.golang.org/grpc"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/credentials/insecure"
	"google.golang.org/grpc/status"

	armadapb "usher.dev/usher/proto/armada"
)

// These are the oddities that the client steers round, so that its own tests cannot show them.

func bareClient(t *testing.T, server *Server) armadapb.QueueServiceClient {
	t.Helper()
	conn, err := grpc.NewClient(strings.TrimPrefix(server.URL, "grpc://"), grpc.WithTransportCredentials(insecure.NewCredentials()))
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { _ = conn.Close() })
	return armadapb.NewQueueServiceClient(conn)
}

func code(_ any, err error) codes.Code { return status.Code(err) }

func TestCodes(t *testing.T) {
	for name, c := range map[string]struct {
		option Option
		want   []codes.Code
	}{
		"current": {func(*settings) {}, []codes.Code{codes.OK, codes.OK, codes.OK, codes.NotFound, codes.Unavailable}},
		"strict":  {Strict(), []codes.Code{codes.AlreadyExists, codes.NotFound, codes.NotFound, codes.NotFound, codes.Unavailable}},
	} {
		server := New(t, c.option, RetryPolicies("p"))
		server.Set(&armadapb.Queue{Name: "taken", PriorityFactor: 1})
		client := bareClient(t, server)
		got := []codes.Code{
			code(client.CreateQueue(t.Context(), &armadapb.Queue{Name: "taken", PriorityFactor: 2})),
			code(client.UpdateQueue(t.Context(), &armadapb.Queue{Name: "new", PriorityFactor: 1})),
			code(client.DeleteQueue(t.Context(), &armadapb.QueueDeleteRequest{Name: "unknown"})),
			code(client.GetQueue(t.Context(), &armadapb.QueueGetRequest{Name: "unknown"})),
			code(client.UpdateQueue(t.Context(), &armadapb.Queue{Name: "taken", PriorityFactor: 3, RetryPolicies: []string{"p", "p"}})),
		}
		if !slices.Equal(got, c.want) {
			t.Errorf("%s: got %v, want %v", name, got, c.want)
		}
		if overwritten := server.Queue("taken").GetPriorityFactor() == 2; overwritten != (got[0] == codes.OK) {
			t.Errorf("%s: CreateQueue gave %v and left %v", name, got[0], server.Queue("taken"))
		}
	}
}

func TestCreateMakesItsCallerAnOwnerUnlessAUserIs(t *testing.T) {
	server := New(t)
	client := bareClient(t, server)
	for want, users := range map[string][]string{"anonymous admins": nil, "zoe admins": {"zoe"}} {
		if _, err := client.CreateQueue(t.Context(), &armadapb.Queue{Name: "a", PriorityFactor: 1, UserOwners: users, GroupOwners: []string{"admins"}}); err != nil {
			t.Fatal(err)
		}
		var owners []string
		for _, subject := range server.Queue("a").GetPermissions()[0].GetSubjects() {
			owners = append(owners, subject.GetName())
		}
		if got := strings.Join(owners, " "); got != want {
			t.Errorf("got %s, want %s", got, want)
		}
	}
}

func TestWhatAListingSends(t *testing.T) {
	server := New(t)
	for _, name := range []string{"c", "a", "b"} {
		server.Set(&armadapb.Queue{Name: name, PriorityFactor: 1})
	}
	client := bareClient(t, server)
	expect := func(limit uint32, want string) {
		t.Helper()
		var got string
		stream, err := client.GetQueues(t.Context(), &armadapb.StreamingQueueGetRequest{Num: limit})
		for err == nil {
			var message *armadapb.StreamingQueueMessage
			message, err = stream.Recv()
			if got += message.GetQueue().GetName(); message.GetEnd() != nil {
				got += "."
			}
		}
		if got != want || !errors.Is(err, io.EOF) {
			t.Errorf("got %q and %v, want %q", got, err, want)
		}
	}
	expect(0, "abc.")
	expect(2, "ab.")
	server.CutListings(1, nil)
	expect(0, "a")
}
