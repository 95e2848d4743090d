package process

import (
	"errors"
	"fmt"
	"os/exec"
	"path/filepath"
)

// Find returns the absolute path of a program on PATH. If there is none, the error says how to
// install it from the named conda-forge package.
func Find(program, condaPackage string) (string, error) {
	path, err := exec.LookPath(program)
	if errors.Is(err, exec.ErrNotFound) {
		return "", fmt.Errorf("%s is not on PATH: install it with your system's package manager, or run "+
			"`micromamba create -p DIR --override-channels -c conda-forge %s` and add DIR/bin to PATH", program, condaPackage)
	}
	if err != nil {
		return "", err
	}
	return filepath.Abs(path)
}
