package faults

import (
	"errors"
	"os"

	"github.com/nats-io/nats.go/jetstream"
)

var (
	logFaults = []fault{
		{"the stream is deleted", deleteStream},
		{"the stream is purged", purgeStream},
		{"the NATS directory is lost", loseNATSDirectory},
		{"the NATS directory is restored from an older copy", restoreNATSDirectory},
	}
	// nodeFaults need three NATS nodes.
	nodeFaults = []fault{{"SIGKILL the NATS node that leads the stream", killLogLeader}}
)

// damageLog checks that every process notices the damage and starts again from what is left.
func (n *nemesis) damageLog(damage func()) {
	const reloads = "usher_log_reloads_total"
	before := map[*replica]int{}
	for _, r := range n.replicas {
		before[r] = r.metric(reloads)
	}
	n.archive.verify()
	said := expectLine(n.replicas, `msg="starting again from the log as it now is"`)
	damage()
	said()
	for _, r := range n.replicas {
		r.Eventually(r.name+" to count a reload", func() error { return is("it has", r.metric(reloads) > before[r], true) })
	}
}

func deleteStream(n *nemesis) {
	n.damageLog(func() {
		n.nats.withLog("the stream to be deleted", func(js jetstream.JetStream, _ jetstream.Stream) error {
			return js.DeleteStream(n.t.Context(), logStream)
		})
	})
}

// purgeStream takes the records that follow the last snapshot, along with all the others.
func purgeStream(n *nemesis) {
	n.damageLog(func() {
		n.nats.withLog("the stream to be purged", func(_ jetstream.JetStream, stream jetstream.Stream) error {
			return stream.Purge(n.t.Context())
		})
	})
}

func loseNATSDirectory(n *nemesis) {
	n.damageLog(func() {
		n.nats.whileDown(func() { check(n.t, os.RemoveAll(n.nats.data)) })
	})
}

// restoreNATSDirectory leaves a log with the right identity that lacks starts which have happened,
// and whose sequences will be used a second time.
func restoreNATSDirectory(n *nemesis) {
	backup := n.t.TempDir() + "/data"
	n.nats.whileDown(func() { check(n.t, os.CopyFS(backup, os.DirFS(n.nats.data))) })
	n.awaitHealthy()
	n.awaitProgress()

	sequence := n.leader(admission).sequence()
	for _, r := range n.replicas {
		r.Eventually(r.name+" to read past the copy", func() error { return is("it has", r.sequence() >= sequence, true) })
	}
	n.damageLog(func() {
		n.nats.whileDown(func() { check(n.t, errors.Join(os.RemoveAll(n.nats.data), os.Rename(backup, n.nats.data))) })
	})
}

func killLogLeader(n *nemesis) {
	node := n.nats.logLeader()
	node.Kill()
	n.awaitProgress()
	n.nats.start(node)
}
