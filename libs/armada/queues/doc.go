// Package queues says what must happen to an Armada queue, given its resources, the log and what
// Armada has. It does no I/O, so queue-sync and `usher armada diff` share it.
package queues
