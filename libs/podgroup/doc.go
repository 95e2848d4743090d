// Package podgroup is the second lifecycle: that of pods which a scheduling gate holds, and which
// are stopped by being deleted. It reads a lone Pod, a pod group, a StatefulSet or one replica of
// a LeaderWorkerSet as an ordinary workload fact, and turns an ordinary decision into writes to pods.
// It does no I/O.
//
// A group is no object, and its pods come and go, so the log is its memory: each fact follows from
// the pods and from the fact before it.
//
// # Invariants
//
//   - Ingest alone hands out seats, and queue-sync writes only to pods that a fact names. So a
//     stale replica cannot start a pod that came after the decision that it acts on.
//   - While a reservation stands, no pod set has more seated pods than quota, and no pod is
//     seated that needs more than its seat was granted.
//   - A pod that has had a seat stays named until it can never run. A stop is complete only when
//     each named pod is stamped with it or being deleted, and those that ran have ended.
//   - The first seat is started before the others, so a start that is refused has started nothing.
//   - A pod is deleted only for what cannot be undone: it is surplus, or it runs with a stop's stamp.
//   - A reservation is rebuilt from stamps only while a pod that it started still runs.
//   - Usher puts no finalizer on a pod.
package podgroup
