package doctor

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/nats-io/nats.go"
	"github.com/nats-io/nats.go/jetstream"

	"usher.dev/usher/cmd/usher/terminal"
	"usher.dev/usher/libs/eventlog"
)

const (
	// longestSilence is several of ingest's heartbeats.
	longestSilence = 30 * time.Second
	// A replica of a busy stream is often a little behind.
	longestLag     = 100
	longestAbsence = 3 * time.Second
)

// streamKind is one of the two streams that Usher keeps.
type streamKind struct {
	topic topic
	name  string
}

var (
	logStream      = streamKind{"log", eventlog.Stream}
	snapshotStream = streamKind{"snapshots", "OBJ_" + eventlog.Bucket}
)

// stream has either info or err.
type stream struct {
	kind streamKind
	info *jetstream.StreamInfo
	err  error
}

func (b *broker) lookUp(ctx context.Context, kind streamKind) *stream {
	s := &stream{kind: kind}
	s.err = b.ask(ctx, func(ctx context.Context) error {
		found, err := b.js.Stream(ctx, kind.name)
		if err == nil {
			s.info = found.CachedInfo()
		}
		return err
	})
	return s
}

func (s *stream) absent() bool { return errors.Is(s.err, jetstream.ErrStreamNotFound) }

func (s *stream) check(wanted int, size clusterSize) []finding {
	t, name := s.kind.topic, s.kind.name
	switch {
	case s.absent() && s.kind == logStream:
		return []finding{t.says(ok, "Stream %s will be created at the first start", name), checkCopies(name, wanted, size, "Set --log-replicas 3")}
	case s.absent():
		return t.says(ok, "Stream %s will be created with the first snapshot", name).only()
	case errors.Is(s.err, nats.ErrPermissionViolation):
		return t.says(problem, "%v", s.err).fix("Allow that, as every service needs it").only()
	case s.err != nil:
		return t.says(problem, "Stream %s does not answer: %v", name, s.err).fix("Bring back a majority of its replicas").only()
	}
	found := s.checkSettings()
	if state, limit := s.info.State, s.info.Config.MaxBytes; limit > 0 {
		found = append(found, checkRoom(t, "Stream "+name, state.Bytes, limit, "its max_bytes")...)
	}
	if age := s.info.TimeStamp.Sub(s.info.State.LastTime); s.kind == logStream && s.info.State.Msgs > 0 && age > longestSilence {
		found = append(found, t.says(warning, "The last record is %s old, so ingest is not writing", terminal.Span(age)).fix("Start ingest, or see its log for a dependency that is down"))
	}
	found = orElse(found, t.says(ok, "Stream %s holds %s, and its settings are safe", name, bytesOf(s.info.State.Bytes)))
	if s.kind == snapshotStream && size == 1 {
		return found // it has been said of the log
	}
	return append(found, s.checkReplicas(wanted, size))
}

func (s *stream) checkSettings() (found []finding) {
	c, isLog := &s.info.Config, s.kind == logStream
	const loses, refuses = "drops what readers need, with no regard for snapshots", "keeps Usher from writing"
	for _, setting := range []struct {
		status              status
		faulty              bool
		name, harm, correct string
	}{
		{problem, c.MaxAge > 0, "max_age " + c.MaxAge.String(), loses, "0, and use --log-retention"},
		{problem, c.MaxMsgs > 0, fmt.Sprint("max_msgs ", c.MaxMsgs), "takes no account of snapshots", "-1, and use --log-retention"},
		{problem, c.MaxMsgsPerSubject > 0, fmt.Sprint("max_msgs_per_subject ", c.MaxMsgsPerSubject), loses, "-1"},
		{problem, c.MaxBytes > 0 && c.Discard == jetstream.DiscardOld, "discard old", loses, "new"},
		{problem, c.Retention != jetstream.LimitsPolicy, "retention " + c.Retention.String(), loses, "limits"},
		{problem, c.Storage != jetstream.FileStorage, "storage in memory", "loses it all at a restart", "file, in a new stream"},
		{problem, c.PersistMode == jetstream.AsyncPersistMode, "persist_mode async", "acknowledges what is not on disk", "the default, in a new stream"},
		{problem, c.MaxMsgSize > 0 && c.MaxMsgSize < largestRecord, fmt.Sprint("max_msg_size ", c.MaxMsgSize), refuses, "-1"},
		{problem, c.Sealed, "sealed", refuses, "false, in a new stream"},
		{problem, c.NoAck, "no_ack", refuses, "false"},
		{problem, c.SubjectTransform != nil, "a subject_transform", "hides a writer's last record from the fence", "none"},
		{problem, len(c.Sources) > 0 || c.Mirror != nil, "a source or mirror", "brings in records past the fence", "none"},
		{problem, isLog && c.MaxConsumers > 0 && c.MaxConsumers < fewestConsumers, fmt.Sprint("max_consumers ", c.MaxConsumers), "is too few for one in each process", "-1"},
		{warning, c.AllowDirect, "allow_direct", "lets a replica that lags answer reads", "false"},
		{warning, c.DenyPurge, "deny_purge", "keeps Usher from dropping what is old", "false, in a new stream"},
	} {
		if setting.faulty {
			found = append(found, s.kind.topic.says(setting.status, "Stream %s has %s, which %s", s.kind.name, setting.name, setting.harm).fix("Set it to %s", setting.correct))
		}
	}
	if isLog && !eventlog.IsLog(c) {
		found = append(found, s.kind.topic.says(problem, "Stream %s lacks the identity or the subjects that Usher gives it", s.kind.name).
			fix("If it is not a log of Usher's, delete it or use another account; Usher creates its own"))
	}
	return found
}

func (s *stream) checkReplicas(wanted int, size clusterSize) finding {
	const t topic = "replicas"
	name, copies := s.kind.name, s.info.Config.Replicas
	if group := s.info.Cluster; copies > 1 && group != nil {
		var ailing []string
		for _, peer := range group.Replicas {
			switch {
			case peer.Offline:
				ailing = append(ailing, peer.Name+" is offline")
			case !peer.Current && (peer.Lag > longestLag || peer.Active > longestAbsence):
				ailing = append(ailing, fmt.Sprintf("%s is %d behind, and was last seen %s ago", peer.Name, peer.Lag, terminal.Span(peer.Active)))
			}
		}
		for range copies - 1 - len(group.Replicas) {
			ailing = append(ailing, "a replica has no server")
		}
		if sound := copies - len(ailing); group.Leader == "" || sound <= copies/2 {
			return t.says(problem, "Stream %s has no leader with a majority behind it", name).naming(ailing...).fix("Bring those servers back")
		} else if sound < copies {
			return t.says(warning, "Only %d of the %d replicas of stream %s are sound", sound, copies, name).naming(ailing...).fix("Bring those servers back, or replace them")
		}
	}
	edit := fmt.Sprintf("nats stream edit %s --replicas %d", name, max(3, wanted))
	if copies < wanted && size.holds(wanted) {
		return t.says(warning, "Stream %s has %s, as --log-replicas %d counts only when it is created", name, terminal.Count(copies, "replica"), wanted).fix("%s", edit)
	}
	return checkCopies(name, copies, size, edit)
}

// checkCopies judges a number of replicas, be the stream there or yet to be created.
func checkCopies(name string, copies int, size clusterSize, raise string) finding {
	const t topic = "replicas"
	switch {
	case !size.holds(copies):
		return t.says(problem, "Stream %s cannot have %d replicas on %s", name, copies, size).fix("Add servers to a cluster, or lower --log-replicas")
	case !size.holds(3):
		return t.says(warning, "Stream %s depends on %s, and while that is down nothing is admitted", name, size).fix("For production, run a cluster of three, with --log-replicas 3")
	case copies < 3:
		return t.says(warning, "With %s on %s, stream %s stops when one server does", terminal.Count(copies, "replica"), size, name).fix("%s", raise)
	}
	return t.says(ok, "With %d replicas on %s, stream %s outlasts the loss of %d", copies, size, name, (copies-1)/2)
}
