package state

import (
	"bytes"
	"crypto/sha256"
	"errors"
	"fmt"
	"slices"
	"time"

	"google.golang.org/protobuf/proto"

	"usher.dev/usher/libs/fairshare"
	logv1 "usher.dev/usher/proto/usher/log/v1"
)

// Format is the newest record format that this code can fold, and the one it writes.
const Format = 1

// FullRecord is the size in bytes at which a writer adds no more events. One more, which ingest
// keeps small, leaves a record well below NATS's limit of 1 MiB. An audit accepts a pass that
// was cut short only in a record of this size, so it must never rise.
const FullRecord = 256 << 10

// ErrTooNew marks a record that only a later Usher can fold.
var ErrTooNew = errors.New("upgrade this service")

// basisWindow is how far back a decision's basis can be checked against our own
// digests. A basis is normally the record just before.
const basisWindow = 256

// Digest identifies a prefix of the log: two readers with one digest read the same bytes.
type Digest [sha256.Size]byte

// With returns the digest of the prefix that has one more record.
func (d Digest) With(record []byte) (next Digest) {
	hash := sha256.New()
	hash.Write(d[:])
	hash.Write(record)
	hash.Sum(next[:0])
	return next
}

// Effects is what one record did. It is valid until the next Apply.
type Effects struct {
	Record *logv1.Record
	// Workloads are those that changed or were removed. One may appear twice.
	Workloads []*Workload
	// Decisions are the record's decisions that were not void.
	Decisions []*logv1.Event
	// ArmadaQueues are the names whose resources changed. One may appear twice.
	ArmadaQueues []string
}

// Apply folds in the record stored at sequence. After an error the state is
// unchanged, and the reader must stop: no record may be skipped.
func (s *State) Apply(sequence uint64, data []byte) (Effects, error) {
	record, err := s.check(sequence, data)
	if err != nil {
		return Effects{}, fmt.Errorf("record %d: %w", sequence, err)
	}
	s.Sequence, s.Digest = sequence, s.Digest.With(data)
	s.recent[sequence%basisWindow] = s.Digest
	s.effects = Effects{Record: record, Workloads: s.effects.Workloads[:0], Decisions: s.effects.Decisions[:0]}

	s.advance(time.Unix(0, record.TimeUnixNano).UTC())
	for _, event := range record.Events {
		if s.applyEvent(event, record.Basis.GetSequence()) {
			s.effects.Decisions = append(s.effects.Decisions, event)
		} else {
			s.voided = true
		}
	}
	s.voided = false
	s.replant()
	s.decoder.forget(len(s.workloads))
	return s.effects, nil
}

// Basis names this state, for a decision that is made from it.
func (s *State) Basis() *logv1.Basis {
	return &logv1.Basis{Sequence: s.Sequence, Digest: bytes.Clone(s.Digest[:])}
}

// BeginsHistory reports whether the record at sequence was written by someone who
// had read none before it, so that a fold can start there.
func BeginsHistory(sequence uint64, data []byte) bool {
	record := &logv1.Record{}
	return sequence == 1 || proto.Unmarshal(data, record) == nil && proto.Equal(record.Basis, After(sequence-1).Basis())
}

// applyEvent reports whether the event was a decision that took effect.
func (s *State) applyEvent(event *logv1.Event, basis uint64) bool {
	switch e := event.Kind.(type) {
	case *logv1.Event_TermStarted:
		s.startTerm(e.TermStarted)
	case *logv1.Event_Observed:
		s.observe(e.Observed)
	case *logv1.Event_Gone:
		s.withdraw(e.Gone)
	case *logv1.Event_Adopted:
		s.adopt(e.Adopted)
	case *logv1.Event_UsageAdopted:
		s.adoptUsage(e.UsageAdopted)
	case *logv1.Event_Synced:
		s.Synced = s.Sequence
		s.vouch()
	case *logv1.Event_Heartbeat:
		s.vouch()
	case *logv1.Event_StartRefused:
		s.refuse(e.StartRefused)
	case *logv1.Event_ArmadaReported:
		s.reportArmada(e.ArmadaReported)
	default:
		return !s.Defers() && s.applyDecision(event, basis)
	}
	return false
}

func (s *State) applyDecision(event *logv1.Event, basis uint64) bool {
	switch e := event.Kind.(type) {
	case *logv1.Event_Admitted:
		return s.admit(e.Admitted, basis)
	case *logv1.Event_Cleared:
		return s.clear(e.Cleared, basis)
	case *logv1.Event_Evicted:
		return s.evict(e.Evicted, basis)
	case *logv1.Event_Parked:
		return s.park(e.Parked, basis)
	case *logv1.Event_Unclaimed:
		return s.unclaim(e.Unclaimed, basis)
	case *logv1.Event_Preempted:
		return s.preempt(e.Preempted, basis)
	}
	return false
}

// advance moves log time, never backwards.
func (s *State) advance(now time.Time) {
	if before := s.Time; now.After(before) {
		if s.Time = now; !now.Truncate(time.Hour).Equal(before.Truncate(time.Hour)) {
			s.forgetFadedQueues()
		}
	}
	s.tombstones.expire(s.Time)
}

func (s *State) setPolicy(policy *logv1.Policy) {
	s.settleAccounts()
	retimed := !proto.Equal(s.Policy.GetPodsReady(), policy.PodsReady)
	s.Policy, s.Aging = policy, agingOf(policy.FairSharing)
	for cq := range s.ClusterQueues() {
		s.reviseClusterQueue(cq)
	}
	s.updateAll(func(w *Workload) bool { return w.Fact.WantsTopology || retimed && w.Epoch > 0 })
}

func agingOf(f *logv1.FairSharing) fairshare.Policy {
	if f == nil {
		return fairshare.Policy{HalfLife: fairshare.DefaultHalfLife, SamplingInterval: fairshare.DefaultSamplingInterval}
	}
	return fairshare.Policy{
		HalfLife:         time.Duration(f.HalfLifeNanos),
		SamplingInterval: time.Duration(f.SamplingIntervalNanos),
		Weights:          f.ResourceWeights,
	}
}

// check decodes a record and finds whatever would stop it half way.
func (s *State) check(sequence uint64, data []byte) (*logv1.Record, error) {
	if sequence != s.Sequence+1 {
		return nil, fmt.Errorf("expected record %d: the log has a gap", s.Sequence+1)
	}
	record := &logv1.Record{}
	if err := decode(s.decoder, data, record, (*decoder).record); err != nil {
		return nil, fmt.Errorf("not an Usher record: %w", err)
	}
	switch {
	case record.Format == 0:
		return nil, errors.New("not an Usher record: it names no format")
	case record.Format > Format:
		return nil, fmt.Errorf("it has format %d and this Usher reads up to %d: %w", record.Format, Format, ErrTooNew)
	}
	if basis := record.Basis; basis != nil {
		remembered := s.Sequence-basis.Sequence < basisWindow
		if basis.Sequence > s.Sequence || remembered && !bytes.Equal(basis.Digest, s.recent[basis.Sequence%basisWindow][:]) {
			return nil, fmt.Errorf("its writer read another history up to record %d than this reader did", basis.Sequence)
		}
	}
	for i, event := range record.Events {
		if err := CheckEvent(event); err != nil {
			return nil, fmt.Errorf("event %d: %w", i, err)
		}
	}
	return record, nil
}

var errUnknownKind = fmt.Errorf("its kind is unknown to this Usher: %w", ErrTooNew)

// CheckEvent fails for an event that no reader could make sense of.
func CheckEvent(event *logv1.Event) error {
	switch e := event.Kind.(type) {
	case nil:
		return errUnknownKind
	case *logv1.Event_Observed:
		return checkObject(e.Observed)
	case *logv1.Event_TermStarted:
		return checkPolicy(e.TermStarted.Policy)
	case *logv1.Event_ArmadaReported:
		return checkStanding(e.ArmadaReported.Standing)
	}
	return nil
}

func checkPolicy(policy *logv1.Policy) error {
	if f := policy.GetFairSharing(); f != nil && (f.HalfLifeNanos <= 0 || f.SamplingIntervalNanos <= 0) {
		return errors.New("its half-life and sampling interval must be positive")
	}
	return nil
}

func checkObject(o *logv1.Object) error {
	if o.Kind == nil {
		return errUnknownKind
	}
	for _, group := range slices.Concat(o.GetClusterQueue().GetResourceGroups(), o.GetCohort().GetResourceGroups()) {
		for _, flavor := range group.Flavors {
			if len(flavor.Nominal) != len(group.Resources) {
				return fmt.Errorf("flavor %s has %d quotas for %d resources", flavor.Flavor, len(flavor.Nominal), len(group.Resources))
			}
		}
	}
	return nil
}
