package armada

import (
	"context"
	"errors"
	"net"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"google.golang.org/grpc"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/test/bufconn"
	"google.golang.org/protobuf/types/known/emptypb"
)

// inMemory connects without a socket, so that a fake clock can run. Every call goes to handler.
func inMemory(t *testing.T, down *atomic.Bool, handler grpc.StreamHandler) *Client {
	t.Helper()
	listener, server := bufconn.Listen(1<<16), grpc.NewServer(grpc.UnknownServiceHandler(handler))
	go server.Serve(listener) //nolint:errcheck // it ends with Stop
	t.Cleanup(server.Stop)
	client, err := dial(Config{URL: "grpc://localhost"}, grpc.WithContextDialer(func(ctx context.Context, _ string) (net.Conn, error) {
		if down.Load() {
			return nil, errors.New("refused")
		}
		return listener.DialContext(ctx)
	}))
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { _ = client.Close() })
	return client
}

func TestEveryCallGivesUpOnASilentServer(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		client := inMemory(t, new(atomic.Bool), func(_ any, stream grpc.ServerStream) error {
			<-stream.Context().Done()
			return stream.Context().Err()
		})
		for name, c := range map[string]struct {
			call func() error
			want time.Duration
		}{
			"Get":    {func() error { _, err := client.Get(t.Context(), "a"); return err }, 10 * time.Second},
			"List":   {func() error { _, err := client.List(t.Context()); return err }, 30 * time.Second},
			"Put":    {func() error { return client.Put(t.Context(), nil) }, 10 * time.Second},
			"Delete": {func() error { return client.Delete(t.Context(), "a") }, 10 * time.Second},
		} {
			start := time.Now()
			err := c.call()
			if failure, ok := errors.AsType[*Error](err); !ok || failure.Code != codes.DeadlineExceeded || failure.Permanent || time.Since(start) != c.want {
				t.Errorf("%s: %v after %v, want a passing DeadlineExceeded after %v", name, err, time.Since(start), c.want)
			}
		}
	})
}

func TestALongOutageDoesNotSlowReconnecting(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var down atomic.Bool
		down.Store(true)
		client := inMemory(t, &down, func(_ any, stream grpc.ServerStream) error { return stream.SendMsg(&emptypb.Empty{}) })
		for range 20 {
			if err := client.Delete(t.Context(), "a"); err == nil {
				t.Fatal("a call reached a server that is down")
			}
			time.Sleep(30 * time.Second)
		}
		down.Store(false)
		time.Sleep(4 * time.Second)
		if err := client.Delete(t.Context(), "a"); err != nil {
			t.Errorf("4 s after an outage of ten minutes: %v", err)
		}
	})
}
