package kube

import (
	"encoding/json"
	"strings"
)

// Patch is a JSON patch. Usher writes with patches, and never with whole objects,
// so that fields that it does not know survive.
type Patch []operation

type operation struct {
	Op    string `json:"op"`
	Path  string `json:"path"`
	Value any    `json:"value"`
}

// Test makes the whole patch fail unless path has that value. Nil means absent.
func (p *Patch) Test(path string, value any) { *p = append(*p, operation{"test", path, value}) }

// Set gives path a value, whether or not it has one. Its parent must exist.
func (p *Patch) Set(path string, value any) { *p = append(*p, operation{"add", path, value}) }

// TestEntry tests that one key of the map at path is still as it is in seen.
func (p *Patch) TestEntry(path string, seen map[string]string, key string) {
	switch value, found := seen[key]; {
	case found:
		p.Test(entryPath(path, key), value)
	case len(seen) == 0:
		p.Test(path, nil)
	default:
		p.Test(entryPath(path, key), nil)
	}
}

// SwapEntry sets one key of the map at path, if that key is still as it is in seen.
func (p *Patch) SwapEntry(path string, seen map[string]string, key, value string) {
	p.TestEntry(path, seen, key)
	if len(seen) == 0 {
		p.Set(path, map[string]string{key: value})
	} else {
		p.Set(entryPath(path, key), value)
	}
}

// JSON encodes the patch.
func (p Patch) JSON() ([]byte, error) { return json.Marshal(p) }

func entryPath(path, key string) string {
	return path + "/" + strings.NewReplacer("~", "~0", "/", "~1").Replace(key)
}
