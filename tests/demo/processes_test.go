package demo_test

import (
	"fmt"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"usher.dev/usher/tests/rig"
)

type osProcess struct {
	pid, parent int
	program     string
}

type processes []osProcess

// running lists the machine's processes, less those that have exited and wait to be reaped.
func running(t *testing.T) processes {
	t.Helper()
	out, err := exec.CommandContext(t.Context(), "ps", "-A", "-o", "pid=", "-o", "ppid=", "-o", "state=", "-o", "comm=").Output()
	must(t, err)
	var all processes
	for line := range strings.Lines(string(out)) {
		var p osProcess
		var state string
		_, err := fmt.Sscan(line, &p.pid, &p.parent, &state, &p.program)
		must(t, err)
		if p.program = filepath.Base(p.program); state[0] != 'Z' {
			all = append(all, p)
		}
	}
	return all
}

func descendants(t *testing.T, ancestor int) processes {
	t.Helper()
	all, family := running(t), processes{{pid: ancestor}}
	for i := 0; i < len(family); i++ {
		for _, p := range all {
			if p.parent == family[i].pid {
				family = append(family, p)
			}
		}
	}
	return family[1:]
}

func (ps processes) index(program string) int {
	return slices.IndexFunc(ps, func(p osProcess) bool { return p.program == program })
}

func (ps processes) find(t *testing.T, program string) osProcess {
	t.Helper()
	i := ps.index(program)
	if i < 0 {
		t.Fatalf("%s is not among %v", program, ps)
	}
	return ps[i]
}

// alive returns those of ps that still run, whoever their parent now is.
func (ps processes) alive(t *testing.T) processes {
	t.Helper()
	return slices.DeleteFunc(running(t), func(now osProcess) bool {
		return !slices.ContainsFunc(ps, func(p osProcess) bool { return p.pid == now.pid && p.program == now.program })
	})
}

func (ps processes) awaitEnd(t *testing.T) {
	t.Helper()
	rig.Eventually(t, "every process to end", func() error {
		if left := ps.alive(t); len(left) > 0 {
			return fmt.Errorf("still running: %v", left)
		}
		return nil
	})
}
