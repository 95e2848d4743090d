package kinds

import (
	"errors"
	"fmt"
	"maps"
	"reflect"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"sync"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	"k8s.io/apimachinery/pkg/util/json"
)

const (
	maxQuantityBytes = 64
	// maxValues is several times what the largest real template has. All facts wait while one is converted.
	maxValues = 5000
)

var longExponent = regexp.MustCompile(`[eE][-+]?0*[1-9]\d\d`)

// Template converts a pod template, as Convert does.
func Template(raw map[string]any) (corev1.PodTemplateSpec, error) {
	var template corev1.PodTemplateSpec
	if err := Convert(raw, &template); err != nil {
		return corev1.PodTemplateSpec{}, err
	}
	return template, nil
}

// Convert turns part of a custom resource into one of Kubernetes' types, and ignores fields that the type lacks.
// It refuses a quantity such as 1e-999999999, which would never finish parsing, and a negative one,
// which would offset the requests of other pods. A CRD's schema allows both.
func Convert[T any](raw any, target *T) error {
	if count := CountValues(raw); count > maxValues {
		return fmt.Errorf("it has %d fields and items, and the limit is %d", count, maxValues)
	}
	if err := CheckQuantities[T](raw); err != nil {
		return err
	}
	data, err := json.Marshal(raw)
	if err != nil {
		return err
	}
	if err := json.Unmarshal(data, target); err != nil {
		return errors.New(strings.TrimPrefix(err.Error(), "json: "))
	}
	return nil
}

// CheckQuantities makes sure that raw is safe to decode as a T.
func CheckQuantities[T any](raw any) error {
	return checkQuantities(raw, reflect.TypeFor[T](), make(Path, 0, 16))
}

// checkQuantities goes by the Go type, since the same text is harmless in an argument or a variable.
func checkQuantities(raw any, typ reflect.Type, at Path) error {
	if raw == nil {
		return nil
	}
	if typ == reflect.TypeFor[resource.Quantity]() {
		return checkQuantity(raw, at)
	}
	switch typ.Kind() {
	case reflect.Pointer:
		return checkQuantities(raw, typ.Elem(), at)
	case reflect.Slice:
		items, _ := raw.([]any)
		for i, item := range items {
			if err := checkQuantities(item, typ.Elem(), append(at, strconv.Itoa(i))); err != nil {
				return err
			}
		}
	case reflect.Map, reflect.Struct:
		entries, _ := raw.(map[string]any)
		for _, key := range slices.Sorted(maps.Keys(entries)) {
			if entry := typeOfEntry(typ, key); entry != nil {
				if err := checkQuantities(entries[key], entry, append(at, key)); err != nil {
					return err
				}
			}
		}
	}
	return nil
}

// structFields holds, for each struct type, the types of its fields by their names in JSON.
var structFields sync.Map

// typeOfEntry returns nil for a field that a struct lacks.
func typeOfEntry(typ reflect.Type, key string) reflect.Type {
	if typ.Kind() == reflect.Map {
		return typ.Elem()
	}
	known, found := structFields.Load(typ)
	if !found {
		fields := map[string]reflect.Type{}
		for _, field := range reflect.VisibleFields(typ) {
			// The fields of an embedded struct are listed too, and must not hide the struct's own.
			if name, _, _ := strings.Cut(field.Tag.Get("json"), ","); fields[name] == nil || len(field.Index) == 1 {
				fields[name] = field.Type
			}
		}
		known, _ = structFields.LoadOrStore(typ, fields)
	}
	return known.(map[string]reflect.Type)[key]
}

// CountValues counts the fields and items in a piece of JSON, and the piece itself.
func CountValues(raw any) int {
	count := 1
	switch raw := raw.(type) {
	case map[string]any:
		for _, value := range raw {
			count += CountValues(value)
		}
	case []any:
		for _, value := range raw {
			count += CountValues(value)
		}
	}
	return count
}

func checkQuantity(raw any, at Path) error {
	text := strings.TrimSpace(fmt.Sprint(raw))
	if len(text) > maxQuantityBytes || longExponent.MatchString(text) {
		return fmt.Errorf("%s: the quantity %.64q is out of range", at, text)
	}
	quantity, err := resource.ParseQuantity(text)
	if err != nil {
		return fmt.Errorf("%s: %q is not a quantity such as 4 or 5Gi", at, text)
	}
	if quantity.Sign() < 0 {
		return fmt.Errorf("%s: the quantity %q is negative", at, text)
	}
	return nil
}
