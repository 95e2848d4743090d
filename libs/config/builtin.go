package config

import (
	"maps"
	"slices"
	"strings"
	"sync"

	"usher.dev/usher/libs/kinds"
)

// builtins has a function for each name, so that a process compiles only the kinds that it manages.
// The file is part of the program, so a problem in it is a bug.
var builtins = sync.OnceValue(func() map[string]func() *kinds.Definition {
	documents, err := decode([]byte(kinds.BuiltinYAML))
	if err != nil {
		panic(err)
	}
	byName := map[string]func() *kinds.Definition{}
	for _, item := range (value{node: documents[0]}).items() {
		version, _ := item.child("apiVersion")
		kind, _ := item.child("kind")
		group, _, _ := strings.Cut(version.node.Value, "/")
		name := (&kinds.Definition{Group: group, Kind: kind.node.Value}).Name()
		byName[name] = sync.OnceValue(func() *kinds.Definition {
			item.found = &findings{file: "builtin.yaml"}
			d := definition(item, name != trainJob)
			if err := item.found.err(); err != nil {
				panic(err)
			}
			return d
		})
	}
	return byName
})

func builtinNames() []string { return slices.Sorted(maps.Keys(builtins())) }

// builtin returns a copy, whose fields the caller may replace, or nil.
func builtin(name string) *kinds.Definition {
	compile := builtins()[name]
	if compile == nil {
		return nil
	}
	return new(*compile())
}

// BuiltinFrameworks returns every definition that Usher comes with, sorted by name.
func BuiltinFrameworks() []*kinds.Definition {
	var all []*kinds.Definition
	for _, name := range builtinNames() {
		all = append(all, builtin(name))
	}
	return all
}
