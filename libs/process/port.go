package process

import (
	"fmt"
	"net"
)

// FreePort returns a loopback TCP port for a server to listen on.
//
// Merely binding and closing would let the kernel give the port to someone else before the server
// is up. So FreePort leaves a closed connection on it: for about a minute the kernel then passes it
// over, while a server that asks for it with SO_REUSEADDR, as nearly all do, still gets it.
func FreePort() (int, error) {
	port, err := reservePort()
	if err != nil {
		return 0, fmt.Errorf("find a free port: %w", err)
	}
	return port, nil
}

func reservePort() (int, error) {
	listener, err := net.ListenTCP("tcp", &net.TCPAddr{IP: net.IPv4(127, 0, 0, 1)})
	if err != nil {
		return 0, err
	}
	defer listener.Close()
	address := listener.Addr().(*net.TCPAddr)
	client, err := net.DialTCP("tcp", nil, address)
	if err != nil {
		return 0, err
	}
	defer client.Close()
	server, err := listener.Accept()
	if err != nil {
		return 0, err
	}
	// The side that closes first is the one that lingers.
	return address.Port, server.Close()
}
