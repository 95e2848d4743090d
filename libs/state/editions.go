package state

import (
	"cmp"
	"strings"
	"time"

	logv1 "usher.dev/usher/proto/usher/log/v1"
)

// CompareVersions orders two resourceVersions of one kind: decimals of any length.
func CompareVersions(a, b string) int {
	return cmp.Or(cmp.Compare(len(a), len(b)), strings.Compare(a, b))
}

// edition orders the facts about one object.
type edition struct {
	version string
	turn    uint32
}

func editionOf(o *logv1.Object) edition { return edition{o.Version, o.Turn} }

func (e edition) follows(old edition) bool {
	return cmp.Or(CompareVersions(e.version, old.version), cmp.Compare(e.turn, old.turn)) > 0
}

// IsNews reports whether the fold would accept o, which it does unless it has
// seen that edition or a later one, of o or of an object that took its name.
func (s *State) IsNews(o *logv1.Object) bool {
	if !s.tombstones.allow(o.Uid, editionOf(o)) {
		return false
	}
	if w := s.workloads[o.Uid]; w != nil {
		return !w.Gone && editionOf(o).follows(editionOf(w.Object))
	}
	known := s.objects[o.Uid]
	if known == nil && o.GetWorkload() == nil {
		known = s.named.get(nameOf(o))
	}
	return known == nil || editionOf(o).follows(editionOf(known))
}

// NextTurn returns the turn that a fact needs if the log has already spoken of that
// very version of the object, or withdrawn it there, and 0 otherwise.
func (s *State) NextTurn(uid, version string) uint32 {
	last := s.tombstones.byUID[uid].at
	if o := s.Object(uid); o != nil {
		last = editionOf(o)
	}
	if last.version == version {
		return last.turn + 1
	}
	return 0
}

// tombstoneLife bounds memory. A late fact comes only from a new ingest leader's
// lagging cache, which is seconds behind and withdraws the fact as it catches up.
const tombstoneLife = time.Hour

// tombstones remember withdrawn objects, so that a late fact cannot revive one.
type tombstones struct {
	byUID  map[string]tombstone
	oldest []tombstone
}

type tombstone struct {
	uid     string
	at      edition // has no version if the object can never return
	expires time.Time
}

// allow reports whether a fact comes after the object's withdrawal, if it had one.
func (t *tombstones) allow(uid string, e edition) bool {
	stone, buried := t.byUID[uid]
	return !buried || stone.at.version != "" && e.follows(stone.at)
}

func (t *tombstones) add(uid string, at edition, now time.Time) {
	if old, buried := t.byUID[uid]; buried && (old.at.version == "" || at.version != "" && !at.follows(old.at)) {
		return
	}
	t.push(tombstone{uid, at, now.Add(tombstoneLife)})
}

func (t *tombstones) push(stone tombstone) {
	t.byUID[stone.uid] = stone
	t.oldest = append(t.oldest, stone)
}

func (t *tombstones) expire(now time.Time) {
	for ; len(t.oldest) > 0 && t.oldest[0].expires.Before(now); t.oldest = t.oldest[1:] {
		if stone := t.oldest[0]; t.byUID[stone.uid] == stone {
			delete(t.byUID, stone.uid)
		}
	}
}
