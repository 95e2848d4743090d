package past

import (
	"io"
	"os"
	"path/filepath"
	"testing"
)

func TestAFileThatAppearsMeanwhileIsKept(t *testing.T) {
	path := filepath.Join(t.TempDir(), "log")
	err := createWhole(path, func(io.Writer) error { return os.WriteFile(path, []byte("theirs"), 0o600) })
	left, _ := os.ReadDir(filepath.Dir(path))
	if content, _ := os.ReadFile(path); err == nil || string(content) != "theirs" || len(left) != 1 {
		t.Errorf("got %v, the file holds %q, and the directory %v", err, content, left)
	}
}
