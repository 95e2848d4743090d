package rig

import (
	"encoding/json"
	"os"
	"os/exec"
	"testing"
)

// Module is a Go module that tests read files from, and that no go.mod names.
type Module struct {
	Path, Version string
	// Sum is its hash, as go.sum would have it.
	Sum string
}

// Dir returns where the module cache has it, and downloads it first if need be.
func (m Module) Dir(t testing.TB) string {
	t.Helper()
	download := exec.CommandContext(t.Context(), "go", "mod", "download", "-json", m.Path+"@"+m.Version)
	// Outside the checkout, it has no go.sum to add to.
	download.Dir, download.Env = t.TempDir(), append(download.Environ(), "GOWORK=off")
	download.Stderr = os.Stderr
	output, err := download.Output()
	if err != nil {
		t.Fatalf("go mod download %s@%s: %v\n%s", m.Path, m.Version, err, output)
	}
	var got struct{ Dir, Sum string }
	must(t, json.Unmarshal(output, &got))
	if got.Sum != m.Sum {
		t.Fatalf("%s@%s has the hash %s, not %s", m.Path, m.Version, got.Sum, m.Sum)
	}
	return got.Dir
}
