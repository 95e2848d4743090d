// Package serverdir manages the directory of a private local server: it is created for its owner
// alone, used by one server at a time, and keeps that server's password.
package serverdir

import (
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"io/fs"
	"log/slog"
	"os"
	"path/filepath"
	"strings"
	"syscall"
	"time"
)

// patience is how long Open waits for the last user of a directory to finish dying.
const patience = 10 * time.Second

// Dir is a directory that this process has to itself until Close.
type Dir struct {
	// Path is absolute.
	Path string
	// Password is generated on first use. It needs no escaping in a URL.
	Password string
	// Lock holds the directory. A child that inherits it holds the directory too, for as long as
	// it or any descendant lives.
	Lock *os.File
}

// Open creates the directory if need be and takes it.
func Open(ctx context.Context, path string) (*Dir, error) {
	if path == "" {
		return nil, errors.New("no directory was given")
	}
	path, err := filepath.Abs(path)
	if err != nil {
		return nil, err
	}
	if err := os.MkdirAll(path, 0o700); err != nil {
		return nil, err
	}
	lock, err := os.OpenFile(filepath.Join(path, "lock"), os.O_RDWR|os.O_CREATE, 0o600)
	if err != nil {
		return nil, err
	}
	d := &Dir{Path: path, Lock: lock}
	if err = d.take(ctx); err == nil {
		d.Password, err = password(filepath.Join(path, "password"))
	}
	if err != nil {
		d.Close()
		return nil, err
	}
	return d, nil
}

// Close gives the directory up. It may be called more than once.
func (d *Dir) Close() {
	_ = d.Lock.Close() // Nothing was written to it.
}

func (d *Dir) take(ctx context.Context) error {
	ctx, cancel := context.WithTimeout(ctx, patience)
	defer cancel()
	for attempt := 0; ; attempt++ {
		err := syscall.Flock(int(d.Lock.Fd()), syscall.LOCK_EX|syscall.LOCK_NB)
		if err == nil {
			return nil
		}
		if !errors.Is(err, syscall.EWOULDBLOCK) {
			return fmt.Errorf("lock %s: %w", d.Path, err)
		}
		if attempt == 0 {
			slog.InfoContext(ctx, "waiting for another process to leave the directory", "path", d.Path)
		}
		select {
		case <-ctx.Done():
			return fmt.Errorf("%s is in use by another process", d.Path)
		case <-time.After(20 * time.Millisecond):
		}
	}
}

func password(path string) (string, error) {
	kept, err := os.ReadFile(path)
	if err != nil && !errors.Is(err, fs.ErrNotExist) {
		return "", err
	}
	// The file is empty if its writer was killed, and then nobody has used the password.
	if password := strings.TrimSpace(string(kept)); password != "" {
		return password, nil
	}
	file, err := os.OpenFile(path, os.O_WRONLY|os.O_CREATE|os.O_TRUNC|os.O_SYNC, 0o600)
	if err != nil {
		return "", err
	}
	password := rand.Text()
	_, err = fmt.Fprintln(file, password)
	return password, errors.Join(err, file.Close())
}
