package localpg

import (
	"bytes"
	"context"
	"fmt"
	"os/exec"
	"path/filepath"
	"regexp"
	"slices"
	"strings"

	"usher.dev/usher/libs/process"
)

// Debian keeps the server's programs off PATH, in a directory for each major version.
const debianPrograms = "/usr/lib/postgresql/[1-9][0-9]/bin/postgres"

var majorVersion = regexp.MustCompile(`\(PostgreSQL\) (\d+)`)

// findPrograms returns the directory that holds postgres and initdb. If dir already has a database,
// major is its version, and no other can read it.
func findPrograms(ctx context.Context, dir, major string) (string, error) {
	candidates, _ := filepath.Glob(debianPrograms) // It fails only on a malformed pattern.
	slices.Reverse(candidates)
	if onPath, err := process.Find("postgres", "postgresql"); err == nil {
		candidates = slices.Insert(candidates, 0, onPath)
	} else if len(candidates) == 0 {
		return "", err
	}

	var others []string
	for _, candidate := range candidates {
		// initdb lies beside the real file, not beside a link to it.
		postgres, err := filepath.EvalSymlinks(candidate)
		if err != nil {
			return "", err
		}
		version, err := versionOf(ctx, postgres)
		if err != nil {
			return "", err
		}
		if major == "" || version == major {
			return filepath.Dir(postgres), nil
		}
		others = append(others, version)
	}
	return "", fmt.Errorf("%s holds a database of PostgreSQL %s, but this machine has %s: "+
		"put version %[2]s on PATH, or delete the directory to start afresh", dir, major, strings.Join(slices.Compact(others), " and "))
}

func versionOf(ctx context.Context, postgres string) (string, error) {
	out, err := exec.CommandContext(ctx, postgres, "--version").CombinedOutput()
	if err != nil {
		return "", fmt.Errorf("%s --version: %w: %s", postgres, err, bytes.TrimSpace(out))
	}
	match := majorVersion.FindSubmatch(out)
	if match == nil {
		return "", fmt.Errorf("%s --version printed %q, which names no PostgreSQL version", postgres, bytes.TrimSpace(out))
	}
	return string(match[1]), nil
}
