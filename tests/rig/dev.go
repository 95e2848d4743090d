package rig

import (
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"usher.dev/usher/libs/process"
)

// Dev is a running `usher dev`.
type Dev struct {
	*Child
	// Address is where it listens, as HOST:PORT.
	Address string
	DataDir string
}

// StartDev starts `usher dev` on a data directory, with any further flags, and waits until it is ready.
func StartDev(t testing.TB, kubeconfig, dataDir string, flags ...string) *Dev {
	t.Helper()
	return StartDevWithEnv(t, nil, kubeconfig, dataDir, flags...)
}

// StartDevWithEnv is StartDev from a shell that has those variables.
func StartDevWithEnv(t testing.TB, env []string, kubeconfig, dataDir string, flags ...string) *Dev {
	t.Helper()
	if !slices.Contains(flags, "--postgres-url") {
		seedDataDir(t, dataDir)
	}
	dev := &Dev{Address: Address(t), DataDir: dataDir}
	args := append([]string{"dev", "--kubeconfig", kubeconfig, "--data-dir", dataDir, "--listen", dev.Address}, flags...)
	dev.Child = Start(t, process.Command{Path: Usher(t), Args: args, Env: env})
	dev.AwaitReady(dev.Address)
	return dev
}

// seedDataDir spares the first start its initdb. tests/demo starts on directories that are truly empty.
func seedDataDir(t testing.TB, dir string) {
	t.Helper()
	if entries, err := os.ReadDir(dir); err != nil || len(entries) > 0 {
		return
	}
	seedPostgres(t, filepath.Join(dir, "postgres"))
	// Without this file it would take the database for someone else's.
	must(t, os.WriteFile(filepath.Join(dir, "dev.json"), []byte("{}"), 0o600))
}

// Env returns the variables that a shell gets from DIR/env.
func (d *Dev) Env() []string {
	d.t.Helper()
	shell := exec.CommandContext(d.t.Context(), "sh", "-c", `. "$1" && env`, "sh", filepath.Join(d.DataDir, "env"))
	shell.Env = []string{}
	output, err := shell.Output()
	must(d.t, err)
	var env []string
	for line := range strings.Lines(string(output)) {
		if strings.HasPrefix(line, "USHER_") {
			env = append(env, strings.TrimSuffix(line, "\n"))
		}
	}
	return env
}

// Serve starts `usher serve` beside it, as a user would with DIR/env, and waits until that is
// ready. It returns the process and its address.
func (d *Dev) Serve(service string, flags ...string) (*Child, string) {
	d.t.Helper()
	address := Address(d.t)
	child := Start(d.t, process.Command{Path: Usher(d.t), Args: append([]string{"serve", service, "--listen", address}, flags...), Env: d.Env()})
	child.AwaitReady(address)
	return child, address
}
