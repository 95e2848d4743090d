package conversion

import (
	"github.com/go-json-experiment/json/jsontext"
	"k8s.io/apimachinery/pkg/util/json"
)

// An object is a piece of JSON. The API server converts before it validates, so a field may be missing
// or of any type: reading such a field gives the zero value, and a nil object can be read and deleted from.
type object map[string]any

// readValue decodes JSON as Kubernetes does. The bulkiest fields, which no conversion looks into, stay as text.
func readValue(d *jsontext.Decoder, name string) (value any, err error) {
	if d.PeekKind() != '{' {
		text, err := d.ReadValue()
		if err != nil || name == "managedFields" || name == "podSets" || name == "conditions" {
			return text.Clone(), err
		}
		err = json.Unmarshal(text, &value)
		return value, err
	}
	fields := map[string]any{}
	for _, err = d.ReadToken(); err == nil; {
		var token jsontext.Token
		if token, err = d.ReadToken(); err != nil || token.Kind() == '}' {
			break
		}
		name := token.String()
		fields[name], err = readValue(d, name)
	}
	return fields, err
}

func asObject(value any) object {
	fields, _ := value.(map[string]any)
	return fields
}

func (o object) child(name string) object { return asObject(o[name]) }

func (o object) text(name string) string {
	text, _ := o[name].(string)
	return text
}

func (o object) list(name string) []any {
	list, _ := o[name].([]any)
	return list
}

func (o object) rename(from, to string) {
	if value, set := o[from]; set {
		delete(o, from)
		o[to] = value
	}
}

// ensure returns a child, which it adds if need be.
func (o object) ensure(name string) object {
	if o.child(name) == nil {
		o[name] = map[string]any{}
	}
	return o.child(name)
}
