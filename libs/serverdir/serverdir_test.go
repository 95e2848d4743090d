package serverdir_test

import (
	"context"
	"path/filepath"
	"strings"
	"testing"

	"usher.dev/usher/libs/serverdir"
)

func TestADirectoryHasOneUserAtATimeAndKeepsItsPassword(t *testing.T) {
	path := filepath.Join(t.TempDir(), "not", "there")
	first := open(t, path)

	impatient, cancel := context.WithCancel(t.Context())
	cancel()
	if _, err := serverdir.Open(impatient, path); err == nil || !strings.Contains(err.Error(), path+" is in use") {
		t.Errorf("got %v, want the directory to be in use", err)
	}

	first.Close()
	if again := open(t, path); again.Password != first.Password {
		t.Errorf("the password changed from %q to %q", first.Password, again.Password)
	}
	if other := open(t, t.TempDir()); other.Password == first.Password {
		t.Errorf("two directories have the password %q", other.Password)
	}
}

func open(t *testing.T, path string) *serverdir.Dir {
	t.Helper()
	dir, err := serverdir.Open(t.Context(), path)
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(dir.Close)
	return dir
}
