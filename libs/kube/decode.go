package kube

import (
	"sync"

	"github.com/go-json-experiment/json"
	"github.com/go-json-experiment/json/jsontext"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
)

// lenient accepts what Kubernetes's own decoder does.
var lenient = json.JoinOptions(jsontext.AllowDuplicateNames(true), jsontext.AllowInvalidUTF8(true))

// Managed fields are half of an object's bytes, and Usher reads none.
var skipManagedFields = json.UnmarshalFromFunc(func(d *jsontext.Decoder, _ *[]metav1.ManagedFieldsEntry) error { return d.SkipValue() })

var plain = json.JoinOptions(lenient, json.WithUnmarshalers(skipManagedFields))

// Unmarshal decodes the API server's JSON into a typed object, less its managed fields. It reads
// the text once, where Kubernetes's decoder reads it several times.
func Unmarshal[T any](data []byte, object *T) error { return json.Unmarshal(data, object, plain) }

// A memo holds at most memoEntries texts of up to memoBytes each.
const memoEntries, memoBytes = 256, 16 << 10

// sharing returns an unmarshaler that gives one value for equal texts that come close together,
// so nobody may change what it returns. Most of an object is the same in its next version, and
// in the other jobs of a batch.
func sharing[T any]() *json.Unmarshalers {
	var mu sync.Mutex
	memo := map[string]T{}
	return json.UnmarshalFromFunc(func(d *jsontext.Decoder, value *T) error {
		text, err := d.ReadValue()
		if err != nil {
			return err
		}
		mu.Lock()
		defer mu.Unlock()
		var known bool
		if *value, known = memo[string(text)]; known {
			return nil
		}
		if err := Unmarshal(text, value); err != nil || len(text) > memoBytes {
			return err
		}
		if len(memo) == memoEntries {
			clear(memo)
		}
		memo[string(text)] = *value
		return nil
	})
}
