package webhook

import (
	"fmt"
	"maps"
	"reflect"
	"slices"

	"gomodules.xyz/jsonpatch/v2"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/util/json"
)

// patchFor returns the JSON patch that makes in raw the edits that turned before into after, or nil if there are none.
//
// Comparing raw with after would delete every field that our Go types do not know. Comparing before with after would
// address empty structs that the types emit and raw lacks. So the edits are replayed on raw, and that is compared.
func patchFor(raw []byte, before, after runtime.Object) ([]byte, error) {
	if reflect.DeepEqual(before, after) {
		return nil, nil
	}
	var original map[string]any
	if err := json.Unmarshal(raw, &original); err != nil {
		return nil, fmt.Errorf("reading the object: %w", err)
	}
	from, err := runtime.DefaultUnstructuredConverter.ToUnstructured(before)
	if err != nil {
		return nil, fmt.Errorf("converting the object: %w", err)
	}
	to, err := runtime.DefaultUnstructuredConverter.ToUnstructured(after)
	if err != nil {
		return nil, fmt.Errorf("converting the edited object: %w", err)
	}
	edited, err := json.Marshal(replay(original, from, to))
	if err != nil {
		return nil, fmt.Errorf("encoding the edited object: %w", err)
	}
	operations, err := jsonpatch.CreatePatch(raw, edited)
	if err != nil || len(operations) == 0 {
		return nil, err
	}
	return json.Marshal(operations)
}

// replay returns raw with the difference between before and after applied. All three are decoded JSON.
func replay(raw, before, after any) any {
	switch after := after.(type) {
	case map[string]any:
		raw, _ := raw.(map[string]any)
		before, _ := before.(map[string]any)
		return replayMap(raw, before, after)
	case []any:
		raw, _ := raw.([]any)
		before, _ := before.([]any)
		return replayList(raw, before, after)
	default:
		return after
	}
}

func replayMap(raw, before, after map[string]any) map[string]any {
	result := map[string]any{}
	maps.Copy(result, raw)
	for key := range before {
		if _, kept := after[key]; !kept {
			delete(result, key)
		}
	}
	for key, value := range after {
		if !reflect.DeepEqual(before[key], value) {
			result[key] = replay(raw[key], before[key], value)
		}
	}
	return result
}

func replayList(raw, before, after []any) []any {
	if len(raw) != len(before) {
		return after
	}
	result := slices.Clone(after)
	for i, item := range after {
		if j := origin(before, after, i); j >= 0 {
			result[i] = replay(raw[j], before[j], item)
		}
	}
	return result
}

// origin returns the index in before of the item that became after[i], or -1 if that item is new.
func origin(before, after []any, i int) int {
	if i < len(before) && reflect.DeepEqual(before[i], after[i]) {
		return i
	}
	if j := slices.IndexFunc(before, func(item any) bool { return reflect.DeepEqual(item, after[i]) }); j >= 0 {
		return j
	}
	if name := nameOf(after[i]); name != "" {
		return slices.IndexFunc(before, func(item any) bool { return nameOf(item) == name })
	}
	if len(before) == len(after) {
		return i
	}
	return -1
}

func nameOf(item any) string {
	fields, _ := item.(map[string]any)
	name, _ := fields["name"].(string)
	return name
}
