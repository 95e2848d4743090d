package eventlog

import (
	"bytes"
	"cmp"
	"context"
	"crypto/rand"
	"crypto/sha256"
	"encoding/base64"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strconv"
	"time"

	"github.com/nats-io/nats.go/jetstream"

	"usher.dev/usher/libs/state"
	logv1 "usher.dev/usher/proto/usher/log/v1"
)

// Bucket is the name of the object store that holds the snapshots.
const Bucket = "USHER_SNAPSHOTS"

const (
	// An object's metadata names the record that the snapshot ends with.
	sequenceKey = "usher.dev/sequence"
	recordKey   = "usher.dev/record-sha256"

	// A transfer may take transferGrace, and a second for each transferRate bytes.
	transferGrace = 10 * time.Second
	transferRate  = 1 << 20

	replicaLag = 500 * time.Millisecond
)

var errDamaged = errors.New("the snapshot is unusable")

// shelf is the snapshots of one log, as they were listed.
type shelf struct {
	js  jetstream.JetStream
	log jetstream.Stream
	// store is nil until there is a bucket.
	store jetstream.ObjectStore
	// snapshots are those that end with a record of the log, newest first.
	snapshots []snapshot
	// stored is the bucket's subjects just before the listing.
	stored map[string]uint64
}

type snapshot struct {
	*jetstream.ObjectInfo
	sequence uint64
	record   []byte
}

func (l *Log) openShelf(ctx context.Context, log jetstream.Stream) (*shelf, error) {
	ctx, cancel := context.WithTimeout(ctx, transferGrace)
	defer cancel()
	store, err := l.js.ObjectStore(ctx, Bucket)
	if errors.Is(err, jetstream.ErrBucketNotFound) {
		return &shelf{js: l.js, log: log}, nil
	} else if err != nil {
		return nil, fmt.Errorf("open bucket %s: %w", Bucket, err)
	}
	s := &shelf{js: l.js, log: log, store: store}
	if s.stored, err = s.subjects(ctx); err != nil {
		return nil, err
	}
	objects, err := store.List(ctx)
	if err != nil && !errors.Is(err, jetstream.ErrNoObjectsFound) {
		return nil, fmt.Errorf("list bucket %s: %w", Bucket, err)
	}
	for _, object := range objects {
		sequence, _ := strconv.ParseUint(object.Metadata[sequenceKey], 10, 64)
		if sequence == 0 {
			continue
		}
		record, err := recordAt(ctx, log, sequence)
		if err != nil && !errors.Is(err, ErrBroken) {
			return nil, err
		}
		if err == nil && fingerprint(record) == object.Metadata[recordKey] {
			s.snapshots = append(s.snapshots, snapshot{object, sequence, record})
		}
	}
	slices.SortFunc(s.snapshots, func(a, b snapshot) int { return cmp.Compare(b.sequence, a.sequence) })
	return s, nil
}

func fingerprint(record []byte) string { return fmt.Sprintf("%x", sha256.Sum256(record)) }

// read fails with errDamaged if the fault is the snapshot's, and not the connection's.
func (s *shelf) read(ctx context.Context, from snapshot) (restored *state.State, err error) {
	err = outlastLag(ctx, s.log.CachedInfo().Config.Replicas, func() (err error) {
		restored, err = s.fetch(ctx, from)
		return err
	})
	return restored, err
}

// outlastLag gives a snapshot that looks damaged a moment. Any replica may answer for a
// bucket, and one that lags has only part of a new snapshot.
func outlastLag(ctx context.Context, replicas int, try func() error) error {
	err := try()
	for wait := replicaLag / 8; wait <= replicaLag && replicas > 1 && errors.Is(err, errDamaged); wait *= 2 {
		select {
		case <-time.After(wait):
		case <-ctx.Done():
		}
		err = try()
	}
	return err
}

func (s *shelf) fetch(ctx context.Context, from snapshot) (*state.State, error) {
	// The client would wait for ever for a chunk that is missing.
	stored, err := s.subjects(ctx)
	if err != nil {
		return nil, err
	}
	if chunks := stored[chunkSubject(from)]; chunks != uint64(from.Chunks) {
		return nil, fmt.Errorf("%w: it has %d of its %d chunks", errDamaged, chunks, from.Chunks)
	}
	transfer, cancel := context.WithTimeout(ctx, transferTime(from.Size))
	defer cancel()
	data, err := s.store.GetBytes(transfer, from.Name)
	if err != nil {
		if _, outage := s.subjects(ctx); outage != nil {
			return nil, outage
		}
		return nil, fmt.Errorf("%w: %w", errDamaged, err)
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

// write stores the fold as it is now, and reads it back.
func (s *shelf) write(ctx context.Context, f *Fold) (err error) {
	var taken *logv1.Snapshot
	var written snapshot
	f.Read(func(current *state.State) { taken, written.record = current.Snapshot(), f.record })
	data, err := encode(taken)
	if err != nil {
		return err
	}
	ctx, cancel := context.WithTimeout(ctx, 2*transferTime(uint64(len(data))))
	defer cancel()
	if s.store == nil {
		config := jetstream.ObjectStoreConfig{Bucket: Bucket, Description: "Snapshots of " + Stream, Replicas: s.log.CachedInfo().Config.Replicas}
		if s.store, err = s.js.CreateObjectStore(ctx, config); err != nil {
			return fmt.Errorf("create bucket %s: %w", Bucket, err)
		}
	}
	// No name is used twice, because overwriting an object cuts off those who are reading it.
	meta := jetstream.ObjectMeta{
		Name:     fmt.Sprintf("%s.%d.%s", identityOf(s.log), taken.Sequence, rand.Text()[:6]),
		Metadata: map[string]string{sequenceKey: strconv.FormatUint(taken.Sequence, 10), recordKey: fingerprint(written.record)},
	}
	written.sequence = taken.Sequence
	if written.ObjectInfo, err = s.store.Put(ctx, meta, bytes.NewReader(data)); err != nil {
		return err
	}
	if _, err := s.read(ctx, written); errors.Is(err, errDamaged) {
		return errors.Join(err, s.store.Delete(ctx, meta.Name))
	} else if err != nil {
		return err
	}
	s.snapshots = slices.Insert(s.snapshots, 0, written)
	return nil
}

// keepOnly removes all else that the bucket held when it was listed, and so nothing that
// another keeper has written since. The client's Delete would leave a marker for every
// name, and the chunks of an upload that was cut short.
func (s *shelf) keepOnly(ctx context.Context, kept []snapshot) error {
	unwanted := maps.Clone(s.stored)
	for _, snapshot := range kept {
		delete(unwanted, chunkSubject(snapshot))
		delete(unwanted, metaSubject(snapshot))
	}
	bucket, err := s.js.Stream(ctx, bucketStream)
	for subject := range unwanted {
		if err == nil {
			err = bucket.Purge(ctx, jetstream.WithPurgeSubject(subject))
		}
	}
	return err
}

// A bucket is a stream, laid out as NATS's ADR-20 specifies.
const bucketStream = "OBJ_" + Bucket

func chunkSubject(s snapshot) string { return "$O." + Bucket + ".C." + s.NUID }

func metaSubject(s snapshot) string {
	return "$O." + Bucket + ".M." + base64.URLEncoding.EncodeToString([]byte(s.Name))
}

// subjects counts the bucket's messages by subject.
func (s *shelf) subjects(ctx context.Context) (map[string]uint64, error) {
	bucket, err := s.js.Stream(ctx, bucketStream)
	var info *jetstream.StreamInfo
	if err == nil {
		info, err = bucket.Info(ctx, jetstream.WithSubjectFilter(">"))
	}
	if err != nil {
		return nil, fmt.Errorf("inspect bucket %s: %w", Bucket, err)
	}
	return info.State.Subjects, nil
}

func transferTime(size uint64) time.Duration {
	return transferGrace + time.Duration(size/transferRate)*time.Second
}
