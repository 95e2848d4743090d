package armada_test

import (
	"context"
	"strings"
	"testing"

	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"

	"usher.dev/usher/libs/armada/armadatest"
	armadapb "usher.dev/usher/proto/armada"
)

func failWith(err error) armadatest.Hook {
	return func(context.Context, armadatest.Call, func() error) error { return err }
}

func TestAQueuesLifeOnEachKindOfServer(t *testing.T) {
	for name, options := range map[string][]armadatest.Option{
		"current":                nil,
		"strict":                 {armadatest.Strict()},
		"only Submit":            {armadatest.OnlySubmit()},
		"only QueueService":      {armadatest.OnlyQueueService()},
		"strict and only Submit": {armadatest.Strict(), armadatest.OnlySubmit()},
	} {
		t.Run(name, func(t *testing.T) {
			server, client := start(t, options...)
			equal(t, list(t, client), nil)
			equal(t, get(t, client, "a"), nil)

			a, b := queue("a"), queue("b")
			check(t, client.Put(t.Context(), b))
			check(t, client.Put(t.Context(), a))
			equal(t, get(t, client, "a"), a) // in particular, the caller has not become its owner
			a.PriorityFactor = 2.5
			check(t, client.Put(t.Context(), a))
			equal(t, list(t, client), []*armadapb.Queue{a, b})

			check(t, client.Delete(t.Context(), "a"))
			check(t, client.Delete(t.Context(), "a"))
			equal(t, server.Queues(), []*armadapb.Queue{b})
		})
	}
}

func TestPutIsOneWrite(t *testing.T) {
	server, client := start(t)
	check(t, client.Put(t.Context(), queue("a")))
	equal(t, server.Calls(), []armadatest.Call{{Service: armadatest.QueueService, Method: armadatest.UpdateQueue, Queue: "a"}})
}

func TestPutSurvivesARivalsCreate(t *testing.T) {
	server, client := start(t, armadatest.Strict())
	server.SetHook(func(_ context.Context, call armadatest.Call, apply func() error) error {
		if call.Method == armadatest.CreateQueue {
			server.Set(&armadapb.Queue{Name: "a", PriorityFactor: 9})
		}
		return apply()
	})
	check(t, client.Put(t.Context(), queue("a")))
	equal(t, server.Queue("a"), queue("a"))
}

func TestTheServiceThatAnswersIsRemembered(t *testing.T) {
	server, client := start(t, armadatest.OnlySubmit())
	list(t, client)
	list(t, client)
	server.Reconfigure(armadatest.OnlyQueueService())
	list(t, client)
	list(t, client)
	var asked []string
	for _, call := range server.Calls() {
		asked = append(asked, call.Service)
	}
	const current, old = armadatest.QueueService, armadatest.Submit
	equal(t, asked, []string{current, old, old, old, current, current})
}

func TestAServerWithNeitherService(t *testing.T) {
	server, client := start(t)
	server.SetHook(failWith(status.Error(codes.Unimplemented, "unknown service")))
	for _, err := range everyCall(t, client) {
		fails(t, err, codes.Unimplemented, permanent, "unknown service")
	}
}

func TestADatabaseFailurePassesWhateverItsCode(t *testing.T) {
	server, client := start(t)
	server.FailDatabase(true)
	want := map[string]codes.Code{"Get": codes.Unavailable, "List": codes.Unknown, "Put": codes.Unavailable, "Delete": codes.InvalidArgument}
	for name, err := range everyCall(t, client) {
		fails(t, err, want[name], passing, armadatest.DatabaseFailure)
	}
	server.FailDatabase(false)
	for _, err := range everyCall(t, client) {
		check(t, err)
	}
}

func TestAListingWithoutItsEndMarkerFails(t *testing.T) {
	server, client := start(t)
	server.Set(queue("a"))
	server.Set(queue("b"))
	for after := range 3 {
		server.CutListings(after, nil)
		fails(t, listError(t, client), codes.Unavailable, passing, "end marker")
		server.CutListings(after, status.Error(codes.Internal, "reset"))
		fails(t, listError(t, client), codes.Internal, passing, "reset")
	}
	server.MendListings()
	equal(t, list(t, client), server.Queues())
}

func TestAProxysNotFoundIsNotAbsence(t *testing.T) {
	server, client := start(t)
	server.Set(queue("a"))
	noRoute := status.Error(codes.NotFound, "no route")
	server.SetHook(failWith(noRoute))
	for _, err := range everyCall(t, client) {
		fails(t, err, codes.NotFound, passing, "no route")
	}

	// An Armada that words its own NotFound differently still has a listing to settle it.
	server.SetHook(func(_ context.Context, call armadatest.Call, apply func() error) error {
		if call.Method == armadatest.GetQueues {
			return apply()
		}
		return noRoute
	})
	equal(t, get(t, client, "b"), nil)
	check(t, client.Delete(t.Context(), "b"))
	fails(t, client.Delete(t.Context(), "a"), codes.NotFound, passing, "no route")
}

func TestAWriteWhoseAnswerIsLostCanBeRepeated(t *testing.T) {
	server, client := start(t)
	server.SetHook(func(_ context.Context, _ armadatest.Call, apply func() error) error {
		defer server.Down()
		return apply()
	})
	fails(t, client.Put(t.Context(), queue("a")), codes.Unavailable, passing, "")
	equal(t, server.Queue("a"), queue("a"))
	for _, err := range everyCall(t, client) {
		fails(t, err, codes.Unavailable, passing, "")
	}

	server.SetHook(nil)
	server.Up()
	eventually(t, func() error { return client.Put(t.Context(), queue("a")) })
	equal(t, list(t, client), []*armadapb.Queue{queue("a")})
}

func TestACallEndsWithItsContext(t *testing.T) {
	server, client := start(t)
	ctx, cancel := context.WithCancel(t.Context())
	server.SetHook(func(call context.Context, _ armadatest.Call, _ func() error) error {
		cancel()
		<-call.Done()
		return call.Err()
	})
	fails(t, client.Put(ctx, queue("a")), codes.Canceled, passing, "")
}

func TestAHugeQueueDoesNotSpoilTheListing(t *testing.T) {
	server, client := start(t)
	server.Set(&armadapb.Queue{Name: "a", PriorityFactor: 1, Labels: map[string]string{"k": strings.Repeat("v", 4<<20)}})
	equal(t, len(list(t, client)), 1)
}
