package scheduler_test

import (
	"fmt"
	"slices"
	"strings"
	"testing"

	"github.com/cockroachdb/datadriven"
)

// TestScripts plays the files in testdata. A file alternates lines of commands
// with what they print, below "----". The comment on each verb's function gives
// its syntax. To update the expected output, run
//
//	go test ./libs/scheduler -run TestScripts -rewrite
//
// and review the difference.
func TestScripts(t *testing.T) {
	datadriven.Walk(t, "testdata", func(t *testing.T, path string) {
		s := &script{cluster: newCluster(t), held: map[string]decision{}, uids: map[string]string{}}
		datadriven.RunTest(t, path, func(t *testing.T, block *datadriven.TestData) string {
			s.t = t
			s.out.Reset()
			s.run(block.Cmd, &args{t, block.Pos, slices.Clone(block.CmdArgs)})
			for line := range strings.Lines(block.Input) {
				s.run(parseArgs(t, block.Pos, strings.TrimSpace(line)))
			}
			mustBeSame(t, "the state after a snapshot", s.state, restored(t, s.state))
			return s.out.String()
		})
	})
}

var verbs = map[string]func(*script, *args){
	// What administrators do: script_define_test.go.
	"namespace":    (*script).namespace,
	"flavor":       (*script).flavor,
	"check":        (*script).check,
	"cohort":       (*script).cohort,
	"clusterqueue": (*script).clusterQueue,
	"localqueue":   (*script).localQueue,
	"class":        (*script).class,
	"podclass":     (*script).podClass,
	"delete":       (*script).delete,

	// What tenants do: script_submit_test.go.
	"submit": (*script).submit,
	"change": (*script).change,
	"edit":   (*script).edit,

	// What the cluster reports: script_react_test.go.
	"framework":   (*script).framework,
	"access":      (*script).access,
	"started":     (*script).started,
	"stopped":     (*script).stopped,
	"verdict":     (*script).verdict,
	"finished":    (*script).finished,
	"deleted":     (*script).deleted,
	"refused":     (*script).refused,
	"adopt":       (*script).adopt,
	"adopt-usage": (*script).adoptUsage,

	// What Kueue does: script_kueue_test.go.
	"kueue":        (*script).kueue,
	"kueue-admits": (*script).kueueAdmits,
	"kueue-evicts": (*script).kueueEvicts,

	// What Usher does: script_decide_test.go.
	"term":    (*script).term,
	"sync":    func(s *script, _ *args) { s.sync() },
	"wait":    func(s *script, a *args) { s.wait(a.duration(a.name())) },
	"silence": func(s *script, a *args) { s.now = s.now.Add(a.duration(a.name())) }, // time passes with no heartbeat
	"late":    (*script).late,
	"resend":  (*script).resend,
	"decide":  (*script).decide,
	"settle":  (*script).settle,
	"land":    (*script).land,

	// Questions: script_show_test.go.
	"line":       (*script).line,
	"usage":      (*script).usage,
	"shares":     (*script).shares,
	"scores":     (*script).scores,
	"status":     (*script).status,
	"frameworks": (*script).frameworks,
	"deadline":   (*script).deadline,
	"why":        (*script).why,
}

type script struct {
	*cluster
	uids    map[string]string // of the last job of each name, deleted or not
	held    map[string]decision
	settled uint64
	out     strings.Builder
}

func (s *script) run(name string, a *args) {
	verb, found := verbs[name]
	if !found {
		a.failf("unknown verb %q", name)
	}
	verb(s, a)
	a.done()
}

func (s *script) printf(format string, args ...any) {
	fmt.Fprintf(&s.out, format+"\n", args...)
}
