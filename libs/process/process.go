// Package process runs other programs as children that do not outlive their parent.
//
// A child has a process group of its own, so a terminal's Ctrl-C reaches the parent alone, which
// then stops its children in the order that it needs. On Linux the kernel also ends a child whose
// parent is killed; other systems have no such means.
package process

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
	"sync/atomic"
	"syscall"
	"time"
)

const defaultGrace = 15 * time.Second

// Command describes a child. Only Path and Log are required.
type Command struct {
	Path string
	Args []string
	// Log is the file to which the child's output and errors are appended.
	Log string
	// Dir is the working directory. Empty means the parent's.
	Dir string
	// Env is the whole environment. Nil means the parent's.
	Env []string
	// Files are inherited as descriptors 3 and up.
	Files []*os.File

	// StopSignal asks the child to stop. The default is SIGTERM.
	StopSignal syscall.Signal
	// Grace is how long Stop waits before it kills the child. The default is 15 seconds.
	Grace time.Duration
	// OrphanSignal is what the child gets when the parent dies. The default is SIGKILL.
	OrphanSignal syscall.Signal

	// Prepare runs just before the fork, on the thread that forks. That thread runs nothing else
	// afterwards, so Prepare may change thread state for the child to inherit.
	Prepare func(*syscall.SysProcAttr) error
}

// Process is a child that has been started. Its methods are safe for concurrent use.
type Process struct {
	command Command
	cmd     *exec.Cmd
	logFrom int64 // where this child's output begins in its log
	asked   atomic.Bool
	done    chan struct{}

	// Set before done is closed.
	exit       error // from Wait
	unexpected bool  // it exited before anyone asked
}

// Start starts a child.
func Start(c Command) (*Process, error) {
	c.StopSignal = cmp.Or(c.StopSignal, syscall.SIGTERM)
	c.OrphanSignal = cmp.Or(c.OrphanSignal, syscall.SIGKILL)
	c.Grace = cmp.Or(c.Grace, defaultGrace)
	p := &Process{command: c, done: make(chan struct{})}

	log, size, err := openLog(c.Log)
	if err != nil {
		return nil, fmt.Errorf("start %s: %w", p.name(), err)
	}
	defer log.Close()
	p.logFrom = size

	p.cmd = exec.Command(c.Path, c.Args...) //nolint:noctx // Stop ends the child, not a context.
	p.cmd.Dir, p.cmd.Env, p.cmd.ExtraFiles = c.Dir, c.Env, c.Files
	p.cmd.Stdout, p.cmd.Stderr = log, log
	p.cmd.SysProcAttr = attributes(c.OrphanSignal)

	started := make(chan error)
	go p.supervise(started)
	if err := <-started; err != nil {
		return nil, fmt.Errorf("start %s: %w", p.name(), err)
	}
	return p, nil
}

// Run runs a child to its end, and fails unless it exits with status 0. Cancelling ctx stops it.
func Run(ctx context.Context, c Command) error {
	p, err := Start(c)
	if err != nil {
		return err
	}
	select {
	case <-ctx.Done():
		_ = p.Stop() // How an abandoned run ends is of no interest.
		return context.Cause(ctx)
	case <-p.done:
		if p.exit != nil {
			return p.failure("failed")
		}
		return nil
	}
}

func (p *Process) supervise(started chan<- error) {
	// Linux sends the orphan signal when the forking thread ends, not the process, and Go ends
	// threads as it sees fit. So hold this one for the child's whole life. Returning without
	// unlocking discards it, along with whatever Prepare did to it.
	runtime.LockOSThread()

	var err error
	if p.command.Prepare != nil {
		err = p.command.Prepare(p.cmd.SysProcAttr)
	}
	if err == nil {
		err = p.cmd.Start()
	}
	started <- err
	if err != nil {
		return
	}

	p.exit = p.cmd.Wait()
	p.unexpected = !p.asked.Load()
	_ = syscall.Kill(-p.PID(), syscall.SIGKILL) // Whatever it left in its group; usually nothing.
	close(p.done)
}

// PID returns the child's process ID.
func (p *Process) PID() int { return p.cmd.Process.Pid }

// Done is closed once the child has exited.
func (p *Process) Done() <-chan struct{} { return p.done }

// Err reports an exit that neither Stop nor Kill asked for, whatever its status, with the end of
// the child's log. It is nil while the child runs.
func (p *Process) Err() error {
	if p.exited() && p.unexpected {
		return p.failure("exited")
	}
	return nil
}

// Succeeded reports whether the child has exited with status 0.
func (p *Process) Succeeded() bool { return p.exited() && p.exit == nil }

// Signal sends a signal to the child.
func (p *Process) Signal(sig syscall.Signal) error {
	if err := p.cmd.Process.Signal(sig); err != nil {
		return fmt.Errorf("signal %s: %w", p.name(), err)
	}
	return nil
}

// Stop asks the child to stop, kills it if the grace period passes, and returns once it has gone.
// It fails if the child had to be killed or did not stop cleanly. Stopping a child that has already
// exited does nothing.
func (p *Process) Stop() error {
	if p.exited() {
		return nil
	}
	// Many programs take a second signal as an order to quit at once.
	if !p.asked.Swap(true) {
		_ = p.Signal(p.command.StopSignal) // It fails only if the child has just exited.
	}
	select {
	case <-p.done:
	case <-time.After(p.command.Grace):
		p.Kill()
		return p.failure(fmt.Sprintf("did not stop within %s", p.command.Grace))
	}
	if status, ok := p.cmd.ProcessState.Sys().(syscall.WaitStatus); p.exit == nil || ok && status.Signal() == p.command.StopSignal {
		return nil
	}
	return p.failure("did not stop cleanly")
}

// Kill ends the child at once, as kill -9 does, and returns once it has gone.
func (p *Process) Kill() {
	p.asked.Store(true)
	_ = p.cmd.Process.Kill() // It fails only if the child has exited.
	<-p.done
}

// Await calls ready until it succeeds. It gives up when the child exits or ctx ends.
func (p *Process) Await(ctx context.Context, ready func(context.Context) error) error {
	const interval, attemptLimit = 50 * time.Millisecond, 5 * time.Second
	for {
		attempt, cancel := context.WithTimeout(ctx, attemptLimit)
		err := ready(attempt)
		cancel()
		if err == nil {
			return nil
		}
		select {
		case <-p.done:
			return p.failure("exited")
		case <-ctx.Done():
			err = errors.Join(context.Cause(ctx), err)
			return fmt.Errorf("%s is not ready: %w%s", p.name(), err, p.logTail())
		case <-time.After(interval):
		}
	}
}

func (p *Process) name() string { return filepath.Base(p.command.Path) }

func (p *Process) exited() bool {
	select {
	case <-p.done:
		return true
	default:
		return false
	}
}

// failure describes a child that has exited.
func (p *Process) failure(what string) error {
	return fmt.Errorf("%s %s (%s)%s", p.name(), what, p.cmd.ProcessState, p.logTail())
}
