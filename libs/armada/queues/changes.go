package queues

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	logv1 "usher.dev/usher/proto/usher/log/v1"
)

// The kinds of change.
const (
	Created    = logv1.ArmadaChangeKind_ARMADA_CHANGE_KIND_CREATED
	Updated    = logv1.ArmadaChangeKind_ARMADA_CHANGE_KIND_UPDATED
	Deleted    = logv1.ArmadaChangeKind_ARMADA_CHANGE_KIND_DELETED
	TakenOver  = logv1.ArmadaChangeKind_ARMADA_CHANGE_KIND_TAKEN_OVER
	Released   = logv1.ArmadaChangeKind_ARMADA_CHANGE_KIND_RELEASED
	Drifted    = logv1.ArmadaChangeKind_ARMADA_CHANGE_KIND_DRIFTED
	Repaired   = logv1.ArmadaChangeKind_ARMADA_CHANGE_KIND_REPAIRED
	DriftEnded = logv1.ArmadaChangeKind_ARMADA_CHANGE_KIND_DRIFT_ENDED
)

// Whoever may write to Armada chooses what differs, so these bound what reaches the log.
const (
	maxDifferences = 100
	maxTextBytes   = 200
)

func newChange(kind logv1.ArmadaChangeKind, namespace string, differences []*logv1.ArmadaDifference) *logv1.ArmadaChange {
	// The Mark goes last, where it pushes nothing out of sight.
	aboutMark := func(d *logv1.ArmadaDifference) bool { return isMarkField(d.Field) }
	marks := slices.DeleteFunc(slices.Clone(differences), func(d *logv1.ArmadaDifference) bool { return !aboutMark(d) })
	differences = append(slices.DeleteFunc(differences, aboutMark), marks...)
	kept := differences[:min(len(differences), maxDifferences)]
	change := &logv1.ArmadaChange{Kind: kind, Namespace: namespace, Omitted: int32(len(differences) - len(kept))}
	for _, d := range kept {
		change.Differences = append(change.Differences, &logv1.ArmadaDifference{Field: clip(d.Field), Before: clip(d.Before), After: clip(d.After)})
	}
	return change
}

func clip(text string) string {
	if len(text) <= maxTextBytes {
		return text
	}
	return strings.ToValidUTF8(text[:maxTextBytes], "") + "…"
}

// KindName returns a kind as one word, such as DriftEnded.
func KindName(kind logv1.ArmadaChangeKind) (name string) {
	for word := range strings.SplitSeq(strings.TrimPrefix(kind.String(), "ARMADA_CHANGE_KIND_"), "_") {
		name += word[:1] + strings.ToLower(word[1:])
	}
	return name
}

// Summarize puts a change in a sentence. It leaves out the Mark, unless that is all there is.
func Summarize(change *logv1.ArmadaChange) string {
	var parts []string
	for _, d := range change.Differences {
		if !isMarkField(d.Field) {
			parts = append(parts, fmt.Sprintf("%s: %s → %s", d.Field, cmp.Or(d.Before, "none"), cmp.Or(d.After, "none")))
		}
	}
	if len(parts) == 0 && len(change.Differences) > 0 {
		parts = []string{"Usher's own labels"}
	}
	if change.Omitted > 0 {
		parts = append(parts, fmt.Sprintf("and %d more", change.Omitted))
	}
	lead := cmp.Or(change.Message, leads[change.Kind])
	if len(parts) == 0 {
		return lead
	}
	return lead + " (" + strings.Join(parts, "; ") + ")"
}

var leads = map[logv1.ArmadaChangeKind]string{
	Created:    "Created the queue",
	Updated:    "Updated the queue",
	Deleted:    "Deleted the queue",
	TakenOver:  "Took the queue over",
	Released:   "Left the queue in Armada",
	Drifted:    "The queue was edited in Armada",
	Repaired:   "Repaired the queue",
	DriftEnded: "The queue matches the spec again",
}
