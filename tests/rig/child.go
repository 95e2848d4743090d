package rig

import (
	"context"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"usher.dev/usher/libs/process"
)

// shownLines is how much of a child's log a failed test prints.
const shownLines = 200

// Child is a program that a test has started. It is stopped when the test ends, and if the test has
// failed the end of its log is printed.
type Child struct {
	*process.Process
	t   testing.TB
	log string
}

// Start starts any program. It adds command.Env to this process's environment, less the developer's
// own USHER_*, OTEL_* and KUBECONFIG variables. A caller that sets command.Log also takes on showing it.
func Start(t testing.TB, command process.Command) *Child {
	t.Helper()
	inherited := slices.DeleteFunc(os.Environ(), func(v string) bool {
		return strings.HasPrefix(v, "USHER_") || strings.HasPrefix(v, "OTEL_") || strings.HasPrefix(v, "KUBECONFIG=")
	})
	command.Env = slices.Concat(inherited, command.Env)
	show := command.Log == ""
	if show {
		command.Log = filepath.Join(t.TempDir(), filepath.Base(command.Path)+".log")
	}
	p, err := process.Start(command)
	must(t, err)

	child := &Child{Process: p, t: t, log: command.Log}
	t.Cleanup(func() {
		if err := child.Stop(); err != nil {
			t.Error(err)
		}
		if show && t.Failed() {
			t.Logf("the log of %s %s ends:\n%s", filepath.Base(command.Path), strings.Join(command.Args, " "), child.Tail(shownLines))
		}
	})
	return child
}

// Log returns all that the child has written so far.
func (c *Child) Log() string {
	c.t.Helper()
	log, err := os.ReadFile(c.log)
	must(c.t, err)
	return string(log)
}

// Tail returns the last lines of Log.
func (c *Child) Tail(n int) string {
	c.t.Helper()
	lines := strings.Split(c.Log(), "\n")
	return strings.Join(lines[max(0, len(lines)-n):], "\n")
}

// Eventually is like the function of that name, but fails at once if the child exits.
func (c *Child) Eventually(what string, check func() error) {
	c.t.Helper()
	ctx, cancel := context.WithTimeout(c.t.Context(), Patience)
	defer cancel()
	if err := c.Await(ctx, func(context.Context) error { return check() }); err != nil {
		c.t.Fatalf("gave up waiting for %s: %v", what, err)
	}
}

// AwaitReady waits until the child answers 200 on /readyz at an address, given as HOST:PORT.
func (c *Child) AwaitReady(address string) {
	c.t.Helper()
	c.Eventually("/readyz", func() error {
		_, err := Get(c.t, "http://"+address+"/readyz")
		return err
	})
}
