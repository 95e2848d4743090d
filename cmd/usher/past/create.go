package past

import (
	"cmp"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"
)

// createWhole makes a file that only its owner may read. It appears complete or not at all.
func createWhole(path string, write func(io.Writer) error) error {
	exists := fmt.Errorf("%s exists, and may be the only copy of what it holds: remove it, or name another file", path)
	if _, err := os.Lstat(path); err == nil {
		return exists
	}
	file, err := os.CreateTemp(filepath.Dir(path), "."+filepath.Base(path)+".*")
	if problem, ok := errors.AsType[*fs.PathError](err); ok {
		return fmt.Errorf("create %s: %w", path, problem.Err)
	} else if err != nil {
		return err
	}
	defer func() { _ = os.Remove(file.Name()) }() // it has its true name by then, or is of no use
	if err = write(file); err == nil {
		err = file.Sync()
	}
	if err = cmp.Or(err, file.Close()); err != nil {
		return err
	}
	// Unlike a rename, a link replaces nothing that has appeared meanwhile. Not every file system has them.
	if err = os.Link(file.Name(), path); errors.Is(err, fs.ErrExist) {
		return exists
	} else if err != nil {
		return os.Rename(file.Name(), path)
	}
	return nil
}
