// Package trainjob reads and places Kubeflow TrainJobs, which no definition can describe.
//
// A TrainJob has no pod templates. Its controller renders a JobSet from the runtime that the
// job names, the job's spec.trainer, and its spec.runtimePatches in their order. PodSets repeats
// as much of that as bears on admission, following Trainer 2.3, and returns an error rather
// than risk counting too little. A placement is one more patch, at the end of the list.
//
// The Trainer's webhook decides when that list may be written:
//   - The job must be suspended before the write or after it, so a start is one write.
//   - Its JobSet must show no active Job, so a stop is two: suspend now, take the patch out later.
//   - The runtime must exist. That holds for every update of a TrainJob, even a suspension.
//
// The controller renders from a copy of the runtime that it takes when it first sees the job,
// and keeps in the ConfigMap <job>-runtime-snapshot. Later edits of the runtime do not reach
// the job, so PodSets is right only if it is given the runtime as it was then.
package trainjob
