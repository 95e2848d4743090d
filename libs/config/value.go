package config

import (
	"fmt"
	"slices"
	"strconv"

	"go.yaml.in/yaml/v3"
)

const (
	nullTag  = "!!null"
	mergeTag = "!!merge"
)

// A value is a place in the file: what is written there, and how to point a reader at it.
type value struct {
	node  *yaml.Node
	key   string // "" for the root and for the items of a list
	path  string
	line  int
	found *findings
}

func (v value) failf(format string, args ...any) {
	v.found.fail(v.line, "%s", v.describe(format, args...))
}

func (v value) warnf(format string, args ...any) {
	v.found.warn(v.line, "%s", v.describe(format, args...))
}

func (v value) describe(format string, args ...any) string {
	if v.path == "" {
		return fmt.Sprintf(format, args...)
	}
	return v.path + ": " + fmt.Sprintf(format, args...)
}

// expected reports that the value is not what is allowed.
func (v value) expected(allowed string) {
	got := strconv.Quote(v.node.Value)
	switch {
	case v.node.Kind == yaml.MappingNode:
		got = "a mapping"
	case v.node.Kind == yaml.SequenceNode:
		got = "a list"
	case v.isNull():
		got = "empty"
	}
	v.failf("must be %s, but is %s", allowed, got)
}

func (v value) isNull() bool { return v.node.ShortTag() == nullTag }

func (v value) isScalar() bool { return v.node.Kind == yaml.ScalarNode && !v.isNull() }

// child returns the value under key, if it is set.
func (v value) child(key string) (value, bool) {
	for _, entry := range v.entries() {
		if entry.key == key {
			return entry, !entry.isNull()
		}
	}
	return value{}, false
}

func (v value) has(key string) bool {
	_, set := v.child(key)
	return set
}

// require reports each of the keys that a mapping does not set.
func (v value) require(keys ...string) {
	for _, key := range keys {
		if v.node.Kind == yaml.MappingNode && !v.has(key) {
			v.failf("needs %s", key)
		}
	}
}

// entries returns a mapping's own entries, repeats included, and then those that it merges in with "<<".
func (v value) entries() []value {
	var entries []value
	merged := []*yaml.Node{v.node}
	for i := 0; i < len(merged); i++ {
		if merged[i].Kind != yaml.MappingNode {
			continue
		}
		for pair := range slices.Chunk(merged[i].Content, 2) {
			key, node := resolve(pair[0]), resolve(pair[1])
			if sources := mergeSources(key, node); sources != nil {
				// A mapping can merge itself.
				merged = append(merged, slices.DeleteFunc(sources, func(n *yaml.Node) bool { return slices.Contains(merged, n) })...)
				continue
			}
			if i > 0 && slices.ContainsFunc(entries, func(e value) bool { return e.key == key.Value }) {
				continue
			}
			entry := value{node: node, key: key.Value, path: key.Value, line: key.Line, found: v.found}
			if v.path != "" {
				entry.path = v.path + "." + key.Value
			}
			entries = append(entries, entry)
		}
	}
	return entries
}

// mergeSources returns the mappings that an entry merges in, or nil if it is not a well-formed merge.
func mergeSources(key, node *yaml.Node) []*yaml.Node {
	if key.ShortTag() != mergeTag {
		return nil
	}
	sources := []*yaml.Node{node}
	if node.Kind == yaml.SequenceNode {
		sources = slices.Clone(node.Content)
	}
	for i := range sources {
		if sources[i] = resolve(sources[i]); sources[i].Kind != yaml.MappingNode {
			return nil
		}
	}
	return sources
}

func (v value) items() []value {
	items := make([]value, len(v.node.Content))
	for i, node := range v.node.Content {
		items[i] = value{node: resolve(node), path: fmt.Sprintf("%s[%d]", v.path, i), line: node.Line, found: v.found}
	}
	return items
}

func resolve(node *yaml.Node) *yaml.Node {
	if node.Kind == yaml.AliasNode {
		return node.Alias
	}
	return node
}
