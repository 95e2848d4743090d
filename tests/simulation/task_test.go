package simulation

import (
	"context"
	"errors"
	"iter"
)

var errKilled = errors.New("the term is over")

// task is a goroutine of Usher's that runs only when the world chooses it.
type task struct {
	term  *term
	pace  float64 // how soon it is chosen, once ready
	ready func() bool
	yield func(struct{}) bool
	next  func() (struct{}, bool)
	kill  func()
}

type taskKey struct{}

func taskOf(ctx context.Context) *task { return ctx.Value(taskKey{}).(*task) }

// spawn starts a task. If it fails, so does the term.
func (m *term) spawn(pace float64, run func(context.Context) error) {
	t := &task{term: m, pace: pace, ready: always}
	t.next, t.kill = iter.Pull(func(yield func(struct{}) bool) {
		defer m.catchPanic()
		t.yield = yield
		if err := run(context.WithValue(m.ctx, taskKey{}, t)); err != nil {
			m.cancel(err)
		}
	})
	m.tasks = append(m.tasks, t)
}

func always() bool { return true }
func never() bool  { return false }

// await gives way to the rest of the world until ready is true, and for any time after.
func await(ctx context.Context, ready func() bool) error {
	t := taskOf(ctx)
	if t.ready = ready; !t.yield(struct{}{}) {
		return errKilled
	}
	return context.Cause(ctx)
}

func (t *task) step() {
	if _, running := t.next(); !running {
		t.ready = never
	}
}
