package stores_test

import (
	"errors"
	"os"
	"path/filepath"
	"sync"
	"testing"

	"github.com/nats-io/nats.go"
	"github.com/nats-io/nats.go/jetstream"

	"usher.dev/usher/libs/eventlog"
	"usher.dev/usher/libs/localnats"
	"usher.dev/usher/libs/state"
	logv1 "usher.dev/usher/proto/usher/log/v1"
	"usher.dev/usher/tests/rig"
)

// replica is one process's connection to the log.
type replica struct {
	*eventlog.Log
	t       *testing.T
	logged  *output
	stopped chan error // what Follow returned
}

// open returns a replica that does not read yet.
func open(t *testing.T, url string) *replica {
	t.Helper()
	service, logged := newService(t)
	log, err := eventlog.Open(eventlog.Config{URL: url, Replicas: 1}, service)
	must(t, err)
	t.Cleanup(log.Close)
	return &replica{Log: log, t: t, logged: logged, stopped: make(chan error, 1)}
}

func (r *replica) follow() *replica {
	var following sync.WaitGroup
	following.Go(func() { r.stopped <- r.Follow(r.t.Context()) })
	r.t.Cleanup(following.Wait)
	return r
}

func (r *replica) claim(role eventlog.Role) *eventlog.Writer {
	r.t.Helper()
	writer, err := r.Claim(patiently(r.t), role, nil)
	must(r.t, err)
	return writer
}

// claimOnceBack tries again after each failure, as an election does.
func (r *replica) claimOnceBack(role eventlog.Role) (writer *eventlog.Writer) {
	r.t.Helper()
	rig.Eventually(r.t, "a claim", func() (err error) {
		writer, err = r.Claim(patiently(r.t), role, nil)
		return err
	})
	return writer
}

func (r *replica) position() (sequence uint64, digest state.Digest) {
	r.Read(func(s *state.State) { sequence, digest = s.Sequence, s.Digest })
	return sequence, digest
}

func (r *replica) knows(uid string) (known bool) {
	r.Read(func(s *state.State) { known = s.Object(uid) != nil })
	return known
}

func (r *replica) wantSequence(want uint64) {
	r.t.Helper()
	if got, _ := r.position(); got != want {
		r.t.Errorf("the reader is at record %d, want %d", got, want)
	}
}

// catchUpWith waits until r has read as far as other, and checks that it read the same.
func (r *replica) catchUpWith(other *replica) {
	r.t.Helper()
	sequence, digest := other.position()
	must(r.t, r.Await(patiently(r.t), func(s *state.State) bool { return s.Sequence >= sequence }))
	if gotSequence, got := r.position(); got != digest {
		r.t.Errorf("got digest %x at record %d, want %x at %d", got, gotSequence, digest, sequence)
	}
}

// wantBroken waits for the reader to give up, with a message that holds the phrases.
func (r *replica) wantBroken(phrases ...string) {
	r.t.Helper()
	err := receive(r.t, "the reader to stop", r.stopped)
	if !errors.Is(err, eventlog.ErrBroken) {
		r.t.Errorf("got %v, want ErrBroken", err)
	}
	wantError(r.t, err, phrases...)
}

// fact is a batch that makes one object known.
func fact(uid string) (batch eventlog.Batch) {
	batch.Add(observed(uid, nil))
	return batch
}

func observed(uid string, labels map[string]string) *logv1.Event {
	return &logv1.Event{Kind: &logv1.Event_Observed{Observed: &logv1.Object{
		Uid: uid, Name: uid, Version: "1", Kind: &logv1.Object_CoreNamespace{CoreNamespace: &logv1.Namespace{Labels: labels}},
	}}}
}

func write(t *testing.T, writer *eventlog.Writer, uids ...string) {
	t.Helper()
	for _, uid := range uids {
		must(t, writer.Append(t.Context(), fact(uid)))
	}
}

// operator reaches JetStream directly, as someone with the nats command would.
func operator(t *testing.T, url string) jetstream.JetStream {
	t.Helper()
	conn, err := nats.Connect(url, nats.NoReconnect())
	must(t, err)
	t.Cleanup(conn.Close)
	js, err := jetstream.New(conn)
	must(t, err)
	return js
}

func streamOf(t *testing.T, url string) jetstream.Stream {
	t.Helper()
	stream, err := operator(t, url).Stream(t.Context(), eventlog.Stream)
	must(t, err)
	return stream
}

// natsServer can be stopped and started again under the same URL.
type natsServer struct {
	t        *testing.T
	dir, url string
	running  *localnats.Server
}

func startNATS(t *testing.T) *natsServer {
	t.Helper()
	s := &natsServer{t: t, dir: t.TempDir()}
	s.startOn(portOf(t, "nats://"+rig.Address(t)))
	s.url = s.running.URL()
	t.Cleanup(s.stop)
	return s
}

func (s *natsServer) start() { s.t.Helper(); s.startOn(portOf(s.t, s.url)) }
func (s *natsServer) stop()  { s.t.Helper(); must(s.t, s.running.Stop()) }

func (s *natsServer) startOn(port int) {
	s.t.Helper()
	running, err := localnats.Start(s.dir, port)
	must(s.t, err)
	s.running = running
}

// backUp returns a copy of a stopped server's directory.
func (s *natsServer) backUp() string {
	s.t.Helper()
	dir := filepath.Join(s.t.TempDir(), "backup")
	must(s.t, os.CopyFS(dir, os.DirFS(s.dir)))
	return dir
}
