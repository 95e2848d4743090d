package stores_test

import (
	"context"
	"net"
	"sync"
	"sync/atomic"
	"testing"
)

// proxy stands between a client and a server on this machine. While it is stalled it forwards
// nothing, not even a close, so each side sees what it would if the other had frozen.
type proxy struct {
	url     string
	stalled atomic.Pointer[chan struct{}] // closed to resume
}

func startProxy(t *testing.T, serverURL string) *proxy {
	t.Helper()
	ctx := t.Context()
	listener, err := new(net.ListenConfig).Listen(ctx, "tcp", "127.0.0.1:0")
	must(t, err)
	context.AfterFunc(ctx, func() { _ = listener.Close() })
	address := parseURL(t, serverURL)
	target := address.Host
	address.Host = listener.Addr().String()
	p := &proxy{url: address.String()}

	var all sync.WaitGroup
	t.Cleanup(all.Wait)
	all.Go(func() {
		for {
			client, err := listener.Accept()
			if err != nil {
				return
			}
			server, err := new(net.Dialer).DialContext(ctx, "tcp", target)
			if err != nil {
				_ = client.Close()
				continue
			}
			all.Go(func() { p.forward(ctx, client, server) })
			all.Go(func() { p.forward(ctx, server, client) })
		}
	})
	return p
}

func (p *proxy) stall() (resume func()) {
	resumed := make(chan struct{})
	p.stalled.Store(&resumed)
	return func() { close(resumed) }
}

func (p *proxy) forward(ctx context.Context, from, to net.Conn) {
	defer to.Close()
	defer context.AfterFunc(ctx, func() { _ = from.Close() })()
	for buffer := make([]byte, 4096); ; {
		n, err := from.Read(buffer)
		if resumed := p.stalled.Load(); resumed != nil {
			select {
			case <-*resumed:
			case <-ctx.Done():
				return
			}
		}
		if err != nil {
			return
		}
		if _, err := to.Write(buffer[:n]); err != nil {
			return
		}
	}
}
