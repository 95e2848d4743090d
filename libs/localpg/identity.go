package localpg

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"syscall"

	"usher.dev/usher/libs/process"
)

// identity is who Postgres runs as. The zero value is the user who runs this program.
type identity struct {
	name string
	// assume makes a child take the identity on.
	assume func(*syscall.SysProcAttr) error
	// owner is the user and group ID that its files have on disk.
	owner int
}

// Unprivileged returns the Prepare with which root can run another program that refuses root, as
// Postgres does. It is nil for any other user. The probe is a run of that program that does nothing.
func Unprivileged(ctx context.Context, probe process.Command) (func(*syscall.SysProcAttr) error, error) {
	if os.Geteuid() != 0 {
		return nil, nil
	}
	id, err := identityForRoot(ctx, probe)
	return id.assume, err
}

// identityForRoot returns the first stand-in for root that this machine allows to run probe.
func identityForRoot(ctx context.Context, probe process.Command) (identity, error) {
	failures := []error{errors.New("it refuses to run as root, and no other identity is available: " +
		"run as an ordinary user, or use a Postgres server that is already running")}
	for _, id := range standIns {
		probe.Prepare = id.assume
		err := process.Run(ctx, probe)
		if err == nil || ctx.Err() != nil {
			return id, err
		}
		failures = append(failures, fmt.Errorf("as %s: %w", id.name, err))
	}
	return identity{}, errors.Join(failures...)
}

// own hands a data directory to the identity, as Postgres demands.
func (id identity) own(dir string) error {
	if id.assume == nil {
		return nil
	}
	return filepath.WalkDir(dir, func(path string, _ fs.DirEntry, err error) error {
		if err != nil {
			return err
		}
		return os.Lchown(path, id.owner, id.owner)
	})
}
