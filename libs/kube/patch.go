package kube

import (
	"encoding/json"
	"maps"
	"reflect"
	"slices"
	"strconv"
	"strings"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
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

// Diff adds the least that turns the decoded JSON at path from before into after. It
// addresses lists by index, so the patch must test that nothing has moved.
func (p *Patch) Diff(path string, before, after any) {
	was, wasMap := before.(map[string]any)
	is, isMap := after.(map[string]any)
	wasList, _ := before.([]any)
	isList, _ := after.([]any)
	switch {
	case reflect.DeepEqual(before, after):
	case wasMap && isMap:
		either := maps.Clone(was)
		maps.Copy(either, is)
		for _, key := range slices.Sorted(maps.Keys(either)) {
			p.Diff(entryPath(path, key), was[key], is[key])
		}
	case len(wasList) == len(isList) && len(isList) > 0:
		for i := range isList {
			p.Diff(entryPath(path, strconv.Itoa(i)), wasList[i], isList[i])
		}
	case after == nil:
		*p = append(*p, operation{Op: "remove", Path: path})
	case before != nil:
		*p = append(*p, operation{"replace", path, after})
	case isMap:
		p.Test(path, nil) // or it would replace whatever someone has just put there
		fallthrough
	default:
		p.Set(path, after)
	}
}

// FinalizerPatch adds or removes a finalizer, or is nil if there is no need or no way. It
// replaces the whole list, so the caller must make it depend on the object's version.
func FinalizerPatch(object metav1.Object, finalizer string, wanted bool) (p Patch) {
	finalizers := object.GetFinalizers()
	if slices.Contains(finalizers, finalizer) == wanted || wanted && object.GetDeletionTimestamp() != nil {
		return nil
	}
	finalizers = slices.DeleteFunc(slices.Clone(finalizers), func(f string) bool { return f == finalizer })
	if wanted {
		finalizers = append(finalizers, finalizer)
	}
	p.Set("/metadata/finalizers", finalizers)
	return p
}

// JSON encodes the patch.
func (p Patch) JSON() ([]byte, error) { return json.Marshal(p) }

func entryPath(path, key string) string {
	return path + "/" + strings.NewReplacer("~", "~0", "/", "~1").Replace(key)
}
