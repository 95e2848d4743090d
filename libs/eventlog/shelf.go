package eventlog

import (
	"bytes"
	"cmp"
	"context"
	"crypto/rand"
	"crypto/sha256"
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/nats-io/nats.go/jetstream"

	"usher.dev/usher/libs/state"
	logv1 "usher.dev/usher/proto/usher/log/v1"
)

// Bucket is the name of the object store that holds the snapshots.
const Bucket = "USHER_SNAPSHOTS"

// A bucket is a stream, laid out as NATS's ADR-20 specifies. Usher reads it as one, from its
// leader. The object client reads from any replica, where a lag looks like damage, and
// waits for ever for a chunk that is missing.
const (
	bucketStream = "OBJ_" + Bucket
	chunkPrefix  = "$O." + Bucket + ".C."
	metaPrefix   = "$O." + Bucket + ".M."
)

const (
	// An object's metadata names the record that the snapshot ends with.
	sequenceKey = "usher.dev/sequence"
	recordKey   = "usher.dev/record-sha256"

	// An upload may take uploadGrace, and a second for each uploadRate bytes.
	uploadGrace = 10 * time.Second
	uploadRate  = 1 << 20
)

var errDamaged = errors.New("the snapshot is unusable")

// shelf is the snapshots of one log, as they were listed.
type shelf struct {
	js  jetstream.JetStream
	log jetstream.Stream
	// bucket is nil until there is one.
	bucket jetstream.Stream
	// subjects is all that the bucket held.
	subjects []string
	// snapshots are those that end with a record of the log, newest first.
	snapshots []snapshot
}

type snapshot struct {
	*jetstream.ObjectInfo
	subject  string // of its metadata
	sequence uint64
	record   []byte
}

func (l *Log) openShelf(ctx context.Context, log jetstream.Stream) (*shelf, error) {
	s := &shelf{js: l.js, log: log}
	bucket, err := l.js.Stream(ctx, bucketStream)
	if errors.Is(err, jetstream.ErrStreamNotFound) {
		return s, nil
	}
	var info *jetstream.StreamInfo
	if err == nil {
		info, err = bucket.Info(ctx, jetstream.WithSubjectFilter(">"))
	}
	if err != nil {
		return nil, fmt.Errorf("list bucket %s: %w", Bucket, err)
	}
	s.bucket, s.subjects = bucket, slices.Sorted(maps.Keys(info.State.Subjects))
	for _, subject := range s.subjects {
		if !strings.HasPrefix(subject, metaPrefix) {
			continue
		}
		switch found, err := s.describe(ctx, subject); {
		case errors.Is(err, errDamaged):
			l.passOver(ctx, subject, err)
		case err != nil:
			return nil, err
		case found.record != nil:
			s.snapshots = append(s.snapshots, found)
		}
	}
	slices.SortFunc(s.snapshots, func(a, b snapshot) int { return cmp.Compare(b.sequence, a.sequence) })
	return s, nil
}

// describe reads an object's metadata. The record is nil unless it is a snapshot of this log.
func (s *shelf) describe(ctx context.Context, subject string) (snapshot, error) {
	found := snapshot{ObjectInfo: &jetstream.ObjectInfo{}, subject: subject}
	meta, err := s.bucket.GetLastMsgForSubject(ctx, subject)
	if errors.Is(err, jetstream.ErrMsgNotFound) {
		return found, nil
	} else if err != nil {
		return found, fmt.Errorf("read bucket %s: %w", Bucket, err)
	}
	if err := json.Unmarshal(meta.Data, found.ObjectInfo); err != nil {
		return found, fmt.Errorf("%w: its metadata is unreadable: %w", errDamaged, err)
	}
	found.ModTime = meta.Time
	if found.sequence, _ = strconv.ParseUint(found.Metadata[sequenceKey], 10, 64); found.sequence == 0 || found.Deleted {
		return found, nil
	}
	switch record, err := recordAt(ctx, s.log, found.sequence); {
	case err == nil && fingerprint(record) == found.Metadata[recordKey]:
		found.record = record
	case err != nil && !errors.Is(err, ErrBroken):
		return found, err
	}
	return found, nil
}

func fingerprint(record []byte) string { return fmt.Sprintf("%x", sha256.Sum256(record)) }

// fetch and read fail with errDamaged if the fault is the snapshot's, and not the connection's.
func (s *shelf) fetch(ctx context.Context, from snapshot) ([]byte, error) {
	var chunks [][]byte
	for i, next := uint32(0), uint64(1); i < from.Chunks; i++ {
		chunk, err := s.bucket.GetMsg(ctx, next, jetstream.WithGetMsgSubject(chunkPrefix+from.NUID))
		if errors.Is(err, jetstream.ErrMsgNotFound) {
			return nil, fmt.Errorf("%w: it has %d of its %d chunks", errDamaged, i, from.Chunks)
		} else if err != nil {
			return nil, fmt.Errorf("read snapshot %s: %w", from.Name, err)
		}
		chunks, next = append(chunks, chunk.Data), chunk.Sequence+1
	}
	data, digest := bytes.Join(chunks, nil), sha256.New()
	if digest.Write(data); jetstream.GetObjectDigestValue(digest) != from.Digest {
		return nil, fmt.Errorf("%w: its content does not match its digest", errDamaged)
	}
	return data, nil
}

func (s *shelf) read(ctx context.Context, from snapshot) (*state.State, error) {
	data, err := s.fetch(ctx, from)
	if err != nil {
		return nil, err
	}
	restored, err := decode(data)
	if err == nil && restored.Sequence != from.sequence {
		err = fmt.Errorf("it holds the state at record %d", restored.Sequence)
	}
	if err != nil {
		return nil, fmt.Errorf("%w: %w", errDamaged, err)
	}
	return restored, nil
}

// write stores the fold as it is now, and fetches it back. It does not restore it, which would take
// as much memory again: trim does that before any record depends on it.
func (s *shelf) write(ctx context.Context, f *Fold) error {
	var taken *logv1.Snapshot
	var written snapshot
	f.Read(func(current *state.State) { taken, written.record = current.Snapshot(), f.record })
	data, err := encode(taken)
	if err != nil {
		return err
	}
	store, err := s.ensureStore(ctx)
	if err != nil {
		return fmt.Errorf("open bucket %s: %w", Bucket, err)
	}
	// No name is used twice, because overwriting an object cuts off those who are reading it.
	meta := jetstream.ObjectMeta{
		Name:     fmt.Sprintf("%s.%d.%s", identityOf(s.log), taken.Sequence, rand.Text()[:6]),
		Metadata: map[string]string{sequenceKey: strconv.FormatUint(taken.Sequence, 10), recordKey: fingerprint(written.record)},
	}
	upload, cancel := context.WithTimeout(ctx, uploadGrace+time.Duration(len(data)/uploadRate)*time.Second)
	defer cancel()
	written.sequence = taken.Sequence
	if written.ObjectInfo, err = store.Put(upload, meta, bytes.NewReader(data)); err != nil {
		return err
	}
	if _, err := s.fetch(ctx, written); errors.Is(err, errDamaged) {
		return errors.Join(err, store.Delete(ctx, meta.Name))
	} else if err != nil {
		return err
	}
	s.snapshots = slices.Insert(s.snapshots, 0, written)
	return nil
}

func (s *shelf) ensureStore(ctx context.Context) (_ jetstream.ObjectStore, err error) {
	if s.bucket == nil {
		// This is what the client would create, but for AllowDirect.
		s.bucket, err = s.js.CreateStream(ctx, jetstream.StreamConfig{
			Name: bucketStream, Description: "Snapshots of " + Stream, Subjects: []string{chunkPrefix + ">", metaPrefix + ">"},
			Storage: jetstream.FileStorage, Discard: jetstream.DiscardNew, AllowRollup: true, Replicas: s.log.CachedInfo().Config.Replicas,
		})
		if err != nil {
			return nil, err
		}
	}
	return s.js.ObjectStore(ctx, Bucket)
}

// keepOnly removes all else that the bucket held when it was listed, and so nothing that
// another keeper has written since. The client's Delete would leave a marker for every
// name, and the chunks of an upload that was cut short.
func (s *shelf) keepOnly(ctx context.Context, kept []snapshot) error {
	for _, subject := range s.subjects {
		if !slices.ContainsFunc(kept, func(k snapshot) bool { return subject == k.subject || subject == chunkPrefix+k.NUID }) {
			if err := s.bucket.Purge(ctx, jetstream.WithPurgeSubject(subject)); err != nil {
				return fmt.Errorf("remove an old snapshot: %w", err)
			}
		}
	}
	return nil
}
