package config

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"strings"

	"usher.dev/usher/libs/kinds"
)

var definitionForm = form{"definition", "apiVersion and kind"}

// LoadDefinitions returns the definitions that arg stands for: the name of a built-in one,
// a file that holds one, or a Configuration file. There is at least one, or an error like Load's.
func LoadDefinitions(arg string) ([]*kinds.Definition, error) {
	if d := builtin(arg); d != nil {
		return []*kinds.Definition{d}, nil
	}
	if arg == batchJob {
		return nil, fmt.Errorf("%s has no definition: Go code reads a Job", arg)
	}
	data, err := os.ReadFile(arg)
	if errors.Is(err, fs.ErrNotExist) {
		return nil, fmt.Errorf("%q is neither a file nor a built-in definition%s; those are %s",
			arg, didYouMean(arg, builtinNames()), strings.Join(builtinNames(), ", "))
	} else if err != nil {
		return nil, fmt.Errorf("reading the definition: %w", err)
	}
	cfg, found := defaults(), &findings{file: arg}
	readDocument(data, definitionForm, func(root value) {
		switch {
		case meantAsConfiguration(root):
			schema(&cfg)(root)
		case root.has("metadata") && root.has("spec"):
			root.failf("this is a Kubernetes object, not the definition of a kind, which has suspend, podSets and active at its top")
		default:
			cfg.Frameworks = append(cfg.Frameworks, definition(root, true))
		}
	}, found)
	if err := found.err(); err != nil {
		return nil, err
	}
	if len(cfg.Frameworks) == 0 {
		return nil, fmt.Errorf("%s: no kind with a definition is in integrations.frameworks or integrations.definitions", arg)
	}
	return cfg.Frameworks, nil
}

// meantAsConfiguration includes the near misses that checkKind explains.
func meantAsConfiguration(root value) bool {
	version, hasVersion := root.child("apiVersion")
	gotKind, hasKind := root.child("kind")
	return root.has("integrations") ||
		hasVersion && strings.HasPrefix(version.node.Value, "config."+kueueGroup+"/") ||
		hasKind && gotKind.node.Value == "ConfigMap"
}
