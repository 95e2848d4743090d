package rig

import (
	"os"
	"os/exec"
	"path/filepath"
	"sync"
	"syscall"
	"testing"
)

// built holds the packages that this test binary has built.
var built sync.Map

// Usher returns the path of the usher program: the one that RIG_USHER names, or a fresh build.
func Usher(t testing.TB) string {
	t.Helper()
	if path := os.Getenv("RIG_USHER"); path != "" {
		return path
	}
	return Build(t, "./cmd/usher")
}

// Build builds a main package, given relative to the top of the checkout, and returns the program's path.
func Build(t testing.TB, pkg string) string {
	t.Helper()
	dir := filepath.Join(Root(t), ".cache", "rig")
	must(t, os.MkdirAll(dir, 0o755))
	path := filepath.Join(dir, filepath.Base(pkg))

	// Tests in other processes share the program. The first links it; the rest find it current.
	lock, err := os.Create(path + ".lock")
	must(t, err)
	defer lock.Close()
	must(t, syscall.Flock(int(lock.Fd()), syscall.LOCK_EX))
	if _, ok := built.Load(pkg); ok {
		return path
	}
	build := exec.CommandContext(t.Context(), "go", "build", "-o", path, pkg)
	build.Dir = Root(t)
	if out, err := build.CombinedOutput(); err != nil {
		t.Fatalf("go build %s: %v\n%s", pkg, err, out)
	}
	built.Store(pkg, true)
	return path
}
