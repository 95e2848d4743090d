package manifest

import (
	"encoding/json"
	"errors"
	"fmt"

	strictjson "sigs.k8s.io/json"

	"usher.dev/usher/libs/kinds"
)

// decode refuses unknown fields, as kubectl does: a misspelt one would make a job look smaller than it is meant to be.
func decode[T any](object map[string]any) (*T, error) {
	if err := kinds.CheckQuantities[T](object); err != nil {
		return nil, err
	}
	data, err := json.Marshal(object)
	if err != nil {
		return nil, err
	}
	decoded := new(T)
	unknown, err := strictjson.UnmarshalStrict(data, decoded, strictjson.DisallowUnknownFields)
	if mistyped, ok := errors.AsType[*json.UnmarshalTypeError](err); ok {
		return nil, fmt.Errorf("%s: expected %s, found %s", mistyped.Field, inWords(mistyped), mistyped.Value)
	} else if err != nil || len(unknown) > 0 {
		return nil, append(unknown, err)[0]
	}
	return decoded, nil
}

func inWords(mistyped *json.UnmarshalTypeError) string {
	switch kind := mistyped.Type.Kind().String(); kind {
	case "string":
		return "text in quotes"
	case "bool":
		return "true or false"
	case "slice":
		return "a list"
	case "map", "struct":
		return "keys and values"
	default:
		return "a whole number (" + kind + ")"
	}
}
