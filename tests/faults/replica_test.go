package faults

import (
	"fmt"
	"slices"
	"strconv"
	"strings"
	"syscall"
	"testing"

	"usher.dev/usher/libs/process"
	"usher.dev/usher/tests/rig"
)

// replica is a place for one `usher serve` process. Its address and its log outlast restarts.
type replica struct {
	*rig.Child
	t       testing.TB
	service string
	name    string
	address string
	token   string // an administrator's
	command process.Command
}

// start starts the process, with any flags beyond the usual, and waits until it is ready.
func (r *replica) start(flags ...string) {
	r.t.Helper()
	r.launch(flags...)
	r.AwaitReady(r.address)
}

func (r *replica) launch(flags ...string) {
	r.t.Helper()
	command := r.command
	command.Args = slices.Concat(command.Args, flags)
	r.Child = rig.Start(r.t, command)
}

func (r *replica) restart(flags ...string) {
	r.t.Helper()
	check(r.t, r.Stop())
	r.start(flags...)
}

// whileFrozen stops the processes with SIGSTOP, calls f, and lets them go on.
func whileFrozen(replicas []*replica, f func()) {
	for _, r := range replicas {
		check(r.t, r.Signal(syscall.SIGSTOP))
		defer func() { check(r.t, r.Signal(syscall.SIGCONT)) }()
	}
	f()
}

// metric returns the sum of a metric's series, or of those with these labels, such as `role="ingest"`.
// One that has never been recorded is 0.
func (r *replica) metric(name string, labels ...string) (sum int) {
	r.t.Helper()
	var page string
	r.Eventually(r.name+"'s metrics", func() (err error) {
		page, err = rig.Get(r.t, "http://"+r.address+"/metrics")
		return err
	})
	for line := range strings.Lines(page) {
		if !strings.HasPrefix(line, name+"{") && !strings.HasPrefix(line, name+" ") || !containsAll(line, labels) {
			continue
		}
		value, err := strconv.ParseFloat(strings.TrimSpace(line[strings.LastIndex(line, " "):]), 64)
		check(r.t, err)
		sum += int(value)
	}
	return sum
}

func (r *replica) locks() int    { return r.metric("usher_locks_held") }
func (r *replica) terms() int    { return r.metric("usher_terms_total") }
func (r *replica) sequence() int { return r.metric("usher_log_sequence") }

// dependencyIs returns an error unless the metrics say that the dependency is up, or down.
func (r *replica) dependencyIs(dependency string, up bool) error {
	r.t.Helper()
	return is(r.name+" finds "+dependency+" up", r.metric("usher_dependency_up", fmt.Sprintf("dependency=%q", dependency)) == 1, up)
}

// expectLine returns a wait for each replica to log, from now on, a line with all these parts.
func expectLine(replicas []*replica, parts ...string) (await func()) {
	var from []int
	for _, r := range replicas {
		from = append(from, len(r.Log()))
	}
	return func() {
		for i, r := range replicas {
			r.Eventually(r.name+"'s log", func() error {
				for line := range strings.Lines(r.Log()[from[i]:]) {
					if containsAll(line, parts) {
						return nil
					}
				}
				return fmt.Errorf("no new line has all of %q", parts)
			})
		}
	}
}

func containsAll(line string, parts []string) bool {
	return !slices.ContainsFunc(parts, func(part string) bool { return !strings.Contains(line, part) })
}
