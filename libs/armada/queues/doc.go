// Package queues says what must happen to an Armada queue, given its resources, the log and what
// Armada has. It does no I/O, so queue-sync and `usher armada diff` share it.
//
// # Invariants
//
//   - Only a queue's owner writes to it. A resource becomes the owner by creating the queue, by
//     asking to take it over, or by finding its own Mark on it, which is how a lost log recovers.
//   - Ownership is in the log, because any edit in Armada can wipe the Mark.
//   - A write is logged before it is sent, and counts once it has been read back. Recovery from a
//     crash in between is therefore the ordinary next step, and is never taken for drift.
//   - Drift is a difference from what was applied, in a field that the spec manages. Fields that
//     it does not manage, and fields that Usher does not know, are written back as they were read.
//   - A queue is deleted only for a resource that is being deleted, and never for one that is gone.
//   - A step with no news and no write is the last. Where nothing differs, that is the first.
package queues
