package bench

import (
	"fmt"
	"os"
	"strconv"
	"strings"
	"testing"
	"time"
)

// These read /proc, so the benchmarks need Linux.

// clockTick is the unit of the times in /proc, whatever the kernel's own is.
const clockTick = 10 * time.Millisecond

// cpuTime is what the processes have used, with their children, living or ended.
func cpuTime(t testing.TB, pids ...int) (total time.Duration) {
	t.Helper()
	for _, pid := range family(t, pids) {
		fields := stat(pid)
		for _, ticks := range fields[min(11, len(fields)):min(15, len(fields))] {
			n, err := strconv.Atoi(ticks)
			must(t, err)
			total += time.Duration(n) * clockTick
		}
	}
	return total
}

// memory is the bytes that the processes and their children have in RAM. A page that several
// processes share counts for each in proportion, or Postgres would pay for its buffers many times.
func memory(t testing.TB, pids ...int) (total float64) {
	t.Helper()
	for _, pid := range family(t, pids) {
		rollup, _ := os.ReadFile(fmt.Sprintf("/proc/%d/smaps_rollup", pid)) // it may just have ended
		if _, after, found := strings.Cut(string(rollup), "\nPss:"); found {
			kibibytes, err := strconv.ParseFloat(strings.Fields(after)[0], 64)
			must(t, err)
			total += kibibytes * 1024
		}
	}
	return total
}

// family adds all descendants.
func family(t testing.TB, pids []int) []int {
	t.Helper()
	entries, err := os.ReadDir("/proc")
	must(t, err)
	children := map[string][]int{}
	for _, entry := range entries {
		if pid, err := strconv.Atoi(entry.Name()); err == nil {
			if fields := stat(pid); len(fields) > 1 {
				children[fields[1]] = append(children[fields[1]], pid)
			}
		}
	}
	all := append([]int(nil), pids...)
	for i := 0; i < len(all); i++ {
		all = append(all, children[strconv.Itoa(all[i])]...)
	}
	return all
}

// stat returns the fields that follow a process's name, or none if it has ended.
func stat(pid int) []string {
	line, _ := os.ReadFile(fmt.Sprintf("/proc/%d/stat", pid))
	return strings.Fields(string(line[strings.LastIndexByte(string(line), ')')+1:]))
}

func must(t testing.TB, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}
