package localnats_test

import (
	"errors"
	"net/url"
	"strconv"
	"strings"
	"testing"

	"github.com/nats-io/nats.go"
	"github.com/nats-io/nats.go/jetstream"

	"usher.dev/usher/libs/localnats"
)

func TestAStreamAndTheURLSurviveARestart(t *testing.T) {
	dir := t.TempDir()
	first, address := start(t, dir, 0)
	js := connect(t, first)
	_, err := js.CreateStream(t.Context(), jetstream.StreamConfig{Name: "log"})
	must(t, err)
	_, err = js.Publish(t.Context(), "log", []byte("kept"))
	must(t, err)
	must(t, first.Stop())

	second, _ := start(t, dir, port(t, address))
	if second.URL() != first.URL() {
		t.Errorf("the URL changed from %s to %s", first.URL(), second.URL())
	}
	stream, err := connect(t, second).Stream(t.Context(), "log")
	must(t, err)
	message, err := stream.GetMsg(t.Context(), 1)
	must(t, err)
	if string(message.Data) != "kept" {
		t.Errorf("got %q, want kept", message.Data)
	}
}

func TestThePasswordIsRequired(t *testing.T) {
	_, address := start(t, t.TempDir(), 0)
	if _, err := nats.Connect(address.Host); !errors.Is(err, nats.ErrAuthorization) {
		t.Errorf("got %v, want a refusal", err)
	}
}

func TestATakenPortIsAnErrorAndFreesTheDirectory(t *testing.T) {
	_, address := start(t, t.TempDir(), 0)
	dir := t.TempDir()
	if _, err := localnats.Start(dir, port(t, address)); err == nil || !strings.Contains(err.Error(), "address already in use") {
		t.Errorf("got %v, want the address to be in use", err)
	}
	start(t, dir, 0)
}

func start(t *testing.T, dir string, port int) (*localnats.Server, *url.URL) {
	t.Helper()
	server, err := localnats.Start(dir, port)
	must(t, err)
	t.Cleanup(func() { must(t, server.Stop()) })
	address, err := url.Parse(server.URL())
	must(t, err)
	return server, address
}

func connect(t *testing.T, server *localnats.Server) jetstream.JetStream {
	t.Helper()
	conn, err := nats.Connect(server.URL(), nats.NoReconnect())
	must(t, err)
	t.Cleanup(conn.Close)
	js, err := jetstream.New(conn)
	must(t, err)
	return js
}

func port(t *testing.T, address *url.URL) int {
	t.Helper()
	port, err := strconv.Atoi(address.Port())
	must(t, err)
	return port
}

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}
