package frameworks

import (
	"math"
	"strconv"
	"strings"

	batchv1 "k8s.io/api/batch/v1"
	"k8s.io/utils/ptr"
)

// Size is how large a Job was before a start shrank it to fit its admission.
type Size struct {
	Parallelism int32 `json:"parallelism"`
	// Completions is set only if the start changed them too.
	Completions *int32 `json:"completions,omitempty"`
}

// PodCount returns how many pods a Job with that spec runs at once.
func PodCount(spec *batchv1.JobSpec) int32 {
	parallelism := ptr.Deref(spec.Parallelism, 1)
	return min(parallelism, ptr.Deref(spec.Completions, parallelism))
}

// Shrink fits spec, a copy of the Job's own, to an admission for that many pods. It
// returns the size to go back to, or nil if it changed nothing.
func Shrink(job *batchv1.Job, spec *batchv1.JobSpec, pods int32) *Size {
	count := PodCount(spec)
	if minPods(job, count) == 0 || pods >= count {
		return nil
	}
	original := &Size{Parallelism: ptr.Deref(spec.Parallelism, 1)}
	// An admission for all the pods that are left must cost it no indexes.
	if completionsFollow(job, spec) && pods < count-reclaimablePods(job, StampOf(job), spec) {
		original.Completions, spec.Completions = spec.Completions, &pods
	}
	spec.Parallelism = &pods
	return original
}

// sizeBefore returns the size of a Job that asked for that many pods, if Kueue shrank it to those
// that it was given, or else nil. The Job itself no longer shows it.
func sizeBefore(job *batchv1.Job, given, asked int32) *Size {
	if has := ptr.Deref(job.Spec.Parallelism, 1); given != has || has >= asked || minPods(job, asked) == 0 {
		return nil
	}
	original := &Size{Parallelism: asked}
	if completionsFollow(job, &job.Spec) {
		original.Completions = &asked
	}
	return original
}

// Shrunk reports whether the last start changed the Job's size.
func (s Stamp) Shrunk() bool { return len(s.PodSets) == 1 && s.PodSets[0].Original != nil }

// restoreSize leaves a size that the owner has changed since: that one is now theirs.
func (s Stamp) restoreSize(spec *batchv1.JobSpec) {
	if !s.Shrunk() || ptr.Deref(spec.Parallelism, 1) != s.PodSets[0].Count {
		return
	}
	original := s.PodSets[0].Original
	if spec.Parallelism = &original.Parallelism; original.Completions != nil {
		spec.Completions = original.Completions
	}
}

// outgrownBy reports whether a started Job may run more pods than its start allowed.
func (s Stamp) outgrownBy(job *batchv1.Job) bool {
	return s.Started() && len(s.PodSets) == 1 && PodCount(&job.Spec) > s.PodSets[0].Count
}

// minPods is the fewest of count pods that the Job will run with, or zero for all or none.
func minPods(job *batchv1.Job, count int32) int32 {
	return fewerThan(count, positive(job.Annotations[MinParallelismAnnotation]))
}

func fewerThan(count, least int32) int32 {
	if least <= 0 || least >= count {
		return 0
	}
	return least
}

// positive returns zero for text that is no positive number.
func positive(text string) int32 {
	n, err := strconv.ParseInt(text, 10, 32)
	if err != nil {
		return 0
	}
	return int32(max(0, n))
}

// completionsFollow also asks what Kubernetes does of a Job whose completions change.
func completionsFollow(job *batchv1.Job, spec *batchv1.JobSpec) bool {
	asked, _ := strconv.ParseBool(job.Annotations[CompletionsFollowAnnotation])
	return asked && ptr.Deref(spec.CompletionMode, "") == batchv1.IndexedCompletion && ptr.Equal(spec.Parallelism, spec.Completions)
}

// reclaimablePods is how far the pod count of the Job's own spec exceeds the completions
// still to come.
func reclaimablePods(job *batchv1.Job, stamp Stamp, own *batchv1.JobSpec) int32 {
	count, spec, done := PodCount(own), own, donePods(job)
	if stamp.Started() && stamp.Shrunk() {
		if spec = &job.Spec; stamp.PodSets[0].Original.Completions != nil {
			// Until its controller notices, the status still counts indexes that were cut off.
			end := ptr.Deref(spec.Completions, 0)
			done = countIndexes(job.Status.CompletedIndexes, end) + countIndexes(ptr.Deref(job.Status.FailedIndexes, ""), end)
		}
	}
	if count <= 1 || done == 0 {
		return 0 // a Job of one pod is about to finish, and that will free it
	}
	left := max(0, ptr.Deref(spec.Completions, PodCount(spec))-done)
	return max(0, count-left)
}

// donePods counts the completions that will never be run again.
func donePods(job *batchv1.Job) int32 {
	return job.Status.Succeeded + countIndexes(ptr.Deref(job.Status.FailedIndexes, ""), math.MaxInt32)
}

// countIndexes counts those below end in a list such as "1,3-5", which the API server has validated.
func countIndexes(list string, end int32) int32 {
	var count int32
	for span := range strings.SplitSeq(list, ",") {
		from, to, isRange := strings.Cut(span, "-")
		if !isRange {
			to = from
		}
		first, firstErr := strconv.ParseInt(from, 10, 32)
		last, lastErr := strconv.ParseInt(to, 10, 32)
		if firstErr == nil && lastErr == nil {
			count += int32(max(0, min(last+1, int64(end))-first))
		}
	}
	return count
}
