package armadatest

import (
	"net"
	"sync"
)

// FailDatabase makes every call fail as Armada's do without Postgres, or ends that.
func (s *Server) FailDatabase(failed bool) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.databaseFailed = failed
}

type cut struct {
	after int
	err   error
}

// CutListings makes each listing stop after at most so many queues, with no end marker. If err is nil its status is OK.
func (s *Server) CutListings(after int, err error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.cut = &cut{after, err}
}

// MendListings undoes CutListings.
func (s *Server) MendListings() {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.cut = nil
}

// Down drops every connection, and each new one until Up. The queues stay.
func (s *Server) Down() { s.listener.setShut(true) }

// Up serves again, at the same URL.
func (s *Server) Up() { s.listener.setShut(false) }

// gate is a listener that keeps its port while it is shut. Another test could take one that was given back.
type gate struct {
	net.Listener

	mu    sync.Mutex
	shut  bool
	conns []net.Conn
}

func (g *gate) Accept() (net.Conn, error) {
	conn, err := g.Listener.Accept()
	if err != nil {
		return nil, err
	}
	g.mu.Lock()
	defer g.mu.Unlock()
	g.conns = append(g.conns, conn)
	g.dropIfShut()
	return conn, nil
}

func (g *gate) setShut(shut bool) {
	g.mu.Lock()
	defer g.mu.Unlock()
	g.shut = shut
	g.dropIfShut()
}

func (g *gate) dropIfShut() {
	if g.shut {
		for _, conn := range g.conns {
			_ = conn.Close() // the client may have closed it first
		}
		g.conns = nil
	}
}
