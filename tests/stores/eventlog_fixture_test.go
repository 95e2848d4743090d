package stores_test

import (
	"os"
	"path/filepath"
	"strings"
	"sync"
	"testing"

	"github.com/nats-io/nats.go"
	"github.com/nats-io/nats.go/jetstream"
	"google.golang.org/protobuf/proto"

	"usher.dev/usher/libs/eventlog"
	"usher.dev/usher/libs/host"
	"usher.dev/usher/libs/localnats"
	"usher.dev/usher/libs/state"
	logv1 "usher.dev/usher/proto/usher/log/v1"
	"usher.dev/usher/tests/rig"
)

// replica is one process's connection to the log.
type replica struct {
	*eventlog.Log
	t       *testing.T
	url     string
	service *host.Service
	logged  *output
	stopped chan error // what Follow returned
}

// open returns a replica that does not read yet.
func open(t *testing.T, url string) *replica {
	t.Helper()
	service, logged := newService(t)
	log, err := eventlog.Open(eventlog.Config{URL: url, Replicas: strings.Count(url, ",") + 1}, service)
	must(t, err)
	t.Cleanup(log.Close)
	return &replica{Log: log, t: t, url: url, service: service, logged: logged, stopped: make(chan error, 1)}
}

// join returns a replica that has caught up.
func join(t *testing.T, url string) *replica {
	t.Helper()
	r := open(t, url).follow()
	must(t, r.AwaitCaughtUp(patiently(t)))
	return r
}

func (r *replica) follow() *replica {
	var following sync.WaitGroup
	following.Go(func() { r.stopped <- r.Follow(r.t.Context()) })
	r.t.Cleanup(following.Wait)
	return r
}

// writer is a term with one role.
type writer struct {
	*eventlog.Term
	t    *testing.T
	role eventlog.Role
}

func (w *writer) append(batch eventlog.Batch) error { return w.Append(w.t.Context(), w.role, batch) }

func (r *replica) tryClaim(role eventlog.Role) (*writer, error) {
	term, err := r.Claim(patiently(r.t), nil, role)
	return &writer{term, r.t, role}, err
}

func (r *replica) claim(role eventlog.Role) *writer {
	r.t.Helper()
	w, err := r.tryClaim(role)
	must(r.t, err)
	return w
}

// claimOnceBack tries again after each failure, as an election does.
func (r *replica) claimOnceBack(role eventlog.Role) (w *writer) {
	r.t.Helper()
	rig.Eventually(r.t, "a claim", func() (err error) {
		w, err = r.tryClaim(role)
		return err
	})
	return w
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

// catchUpWith waits until r has read what other has, and checks that their states are the same.
func (r *replica) catchUpWith(other *replica) {
	r.t.Helper()
	var want, got *logv1.Snapshot
	other.Read(func(s *state.State) { want = s.Snapshot() })
	_, digest := other.position()
	must(r.t, r.Await(patiently(r.t), func(s *state.State) bool { got = s.Snapshot(); return s.Digest == digest }))
	if !proto.Equal(got, want) {
		r.t.Errorf("the states at record %d differ", want.Sequence)
	}
}

// wantReload waits for the reader to find that the log does not continue what it has read.
func (r *replica) wantReload(phrases ...string) {
	r.t.Helper()
	r.logged.await(r.t, append(phrases, "starting again from the log")...)
}

// wantStuck waits for the reader to say that the log is damaged, and checks that it would not lead.
func (r *replica) wantStuck(phrases ...string) {
	r.t.Helper()
	r.logged.await(r.t, append(phrases, "dependency=log-storage", "delete stream USHER")...)
	if r.Check() == nil {
		r.t.Error("the replica is fit to lead")
	}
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

func write(t *testing.T, w *writer, uids ...string) {
	t.Helper()
	for _, uid := range uids {
		must(t, w.append(fact(uid)))
	}
}

// operator reaches JetStream directly, as someone with the nats command would.
func operator(t testing.TB, url string) jetstream.JetStream {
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

// subjectOf returns the subject that a role appends to.
func subjectOf(t *testing.T, url string, role eventlog.Role) string {
	t.Helper()
	return strings.TrimSuffix(streamOf(t, url).CachedInfo().Config.Subjects[0], ">") + string(role)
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
