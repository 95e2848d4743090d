package controlplane

import (
	"context"
	"errors"
	"fmt"
	"os/exec"
	"strings"
	"sync"

	"usher.dev/usher/libs/process"
)

// findPrograms returns the path of each program by name, or an error that names all the missing.
func findPrograms(ctx context.Context, withNodes bool) (map[string]string, error) {
	paths := map[string]string{}
	var missing []error
	find := func(program, condaPackage string) {
		path, err := process.Find(program, condaPackage)
		paths[program], missing = path, append(missing, err)
	}
	find("etcd", "etcd")
	find("kube-apiserver", "kubernetes-server")
	find("kube-controller-manager", "kubernetes-server")
	if withNodes {
		find("kube-scheduler", "kubernetes-server")
	}
	err := errors.Join(missing...)
	if err == nil && withNodes {
		// One on PATH will not do, because the format of stages.yaml changes between its releases.
		paths["kwok"], err = GoTool(ctx, "kwok")
	}
	return paths, err
}

// tools holds the path of each tool that has been built, since asking Go again takes over a second.
var tools sync.Map

// GoTool builds a program that tools/go.mod pins, and returns its path in Go's build cache.
func GoTool(ctx context.Context, name string) (string, error) {
	if path, ok := tools.Load(name); ok {
		return path.(string), nil
	}
	var complaints strings.Builder
	build := exec.CommandContext(ctx, "go", "tool", "-n", name)
	build.Stderr = &complaints
	output, err := build.Output()
	if err != nil {
		return "", fmt.Errorf("build %s, which needs Go and a working directory in Usher's checkout: %w\n%s", name, err, &complaints)
	}
	path := strings.TrimSpace(string(output))
	tools.Store(name, path)
	return path, nil
}
