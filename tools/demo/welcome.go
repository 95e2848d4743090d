package main

import (
	"fmt"
	"regexp"
	"strings"
)

// welcome tells the user what to try. Its commands work in any terminal, from any directory.
func welcome(usher *usher, kubectl, kubeconfig, job string) string {
	// What hack/with installed is on this process's PATH, but not on the user's.
	if !strings.Contains(kubectl, "/.cache/programs/") {
		kubectl = "kubectl"
	}
	return fmt.Sprintf(`
Usher is running. The dashboard is at %[1]s

In another terminal, submit a Job and watch it pass team-a's backlog, run and finish:

  %[2]s create -f %[3]s
  %[2]s get jobs -n team-c --watch

Ask who waits, and then about one of them with "why JOB" in place of "pending":

  %[5]s pending --server %[1]s

Usher's log is %[4]s. Ctrl-C stops everything.

`, usher.url, shellWord(kubectl)+" --kubeconfig "+shellWord(kubeconfig), shellWord(job), usher.log, shellWord(usher.path))
}

var plainWord = regexp.MustCompile(`^[\w./-]+$`)

func shellWord(s string) string {
	if plainWord.MatchString(s) {
		return s
	}
	return "'" + strings.ReplaceAll(s, "'", `'\''`) + "'"
}
