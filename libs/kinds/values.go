package kinds

import (
	"fmt"
	"maps"
	"math"
	"slices"

	"github.com/google/cel-go/common/types"
	"github.com/google/cel-go/common/types/ref"
	"github.com/google/cel-go/common/types/traits"
)

// sortedMap is a map whose comprehensions run in the same order every time.
type sortedMap struct {
	traits.Mapper
	entries map[string]any
	keys    traits.Lister // Sorted on first use, which most maps never see.
}

func (m *sortedMap) Iterator() traits.Iterator {
	if m.keys == nil {
		m.keys = types.NewStringList(types.DefaultTypeAdapter, slices.Sorted(maps.Keys(m.entries)))
	}
	return m.keys.Iterator()
}

// toCEL copies decoded JSON. Null fields are left out and whole numbers are ints, so that an object
// reads the same from a file as from the API server.
func toCEL(value any) ref.Val {
	switch value := value.(type) {
	case map[string]any:
		entries := make(map[string]any, len(value))
		for key, entry := range value {
			if entry != nil {
				entries[key] = toCEL(entry)
			}
		}
		return &sortedMap{Mapper: types.NewStringInterfaceMap(types.DefaultTypeAdapter, entries), entries: entries}
	case []any:
		items := make([]ref.Val, len(value))
		for i, item := range value {
			items[i] = toCEL(item)
		}
		return types.NewRefValList(types.DefaultTypeAdapter, items)
	case float64:
		if value == math.Trunc(value) && math.Abs(value) <= 1<<53 {
			return types.Int(value)
		}
	}
	return types.DefaultTypeAdapter.NativeToValue(value)
}

// fromCEL gives a result the shape of decoded JSON.
func fromCEL(value ref.Val) any {
	switch value := value.(type) {
	case traits.Mapper:
		entries := map[string]any{}
		for keys := value.Iterator(); keys.HasNext() == types.True; {
			key := keys.Next()
			entries[fmt.Sprint(key.Value())] = fromCEL(value.Get(key))
		}
		return entries
	case traits.Lister:
		items := []any{}
		for each := value.Iterator(); each.HasNext() == types.True; {
			items = append(items, fromCEL(each.Next()))
		}
		return items
	case types.Null, *types.Optional:
		return nil
	default:
		return value.Value()
	}
}
