package rig

import (
	"io/fs"
	"os"
	"path/filepath"
	"sync"
	"testing"
	"testing/fstest"

	"usher.dev/usher/libs/localpg"
)

// template is the directory of a Postgres server that has never been used. It is kept in memory, since
// it outlives the test that made it.
var template struct {
	sync.Mutex
	files fstest.MapFS
}

// seedPostgres makes dir that of an empty Postgres server, for a fifth of what initdb costs.
func seedPostgres(t testing.TB, dir string) {
	t.Helper()
	files := postgresTemplate(t)
	for path, file := range files {
		if file.Mode.IsDir() {
			must(t, os.MkdirAll(filepath.Join(dir, path), 0o700))
		}
	}
	for path, file := range files {
		if !file.Mode.IsDir() {
			must(t, os.WriteFile(filepath.Join(dir, path), file.Data, 0o600))
		}
	}
}

func postgresTemplate(t testing.TB) fstest.MapFS {
	t.Helper()
	template.Lock()
	defer template.Unlock()
	if template.files != nil {
		return template.files
	}
	dir := t.TempDir()
	server, err := localpg.Start(t.Context(), dir, 0)
	must(t, err)
	must(t, server.Stop())
	files, source := fstest.MapFS{}, os.DirFS(dir)
	must(t, fs.WalkDir(source, ".", func(path string, entry fs.DirEntry, err error) error {
		if err != nil {
			return err
		}
		files[path] = &fstest.MapFile{Mode: entry.Type()}
		if !entry.IsDir() {
			files[path].Data, err = fs.ReadFile(source, path)
		}
		return err
	}))
	template.files = files
	return files
}
