package main

import (
	"fmt"
	"iter"
	"regexp"
	"strings"

	"google.golang.org/protobuf/reflect/protoreflect"
)

const (
	timestamp = "google.protobuf.Timestamp"
	duration  = "google.protobuf.Duration"
)

var underscore = regexp.MustCompile(`_[a-z]`)

// schemas collects the messages that the routes lead to, as protojson writes them when it
// is asked for every field.
type schemas map[protoreflect.Name]object

func (all schemas) message(message protoreflect.MessageDescriptor) object {
	name := message.Name()
	if all[name] == nil {
		properties, required := object{}, []string{}
		all[name] = described(message, object{"type": "object", "properties": properties})
		for field := range fieldsOf(message) {
			properties[field.JSONName()] = described(field, all.field(field))
			if !field.HasOptionalKeyword() { // which is left out while it is unset
				required = append(required, field.JSONName())
			}
		}
		all[name]["required"] = required
	}
	return object{"$ref": "#/components/schemas/" + string(name)}
}

func (all schemas) field(field protoreflect.FieldDescriptor) object {
	switch {
	case field.IsMap():
		return object{"type": "object", "additionalProperties": all.value(field.MapValue())}
	case field.IsList():
		return object{"type": "array", "items": all.value(field)}
	case field.Message() != nil:
		return object{"anyOf": []object{all.value(field), {"type": "null"}}}
	}
	return all.value(field)
}

func (all schemas) value(field protoreflect.FieldDescriptor) object {
	switch typeOf(field) {
	case "string":
		return object{"type": "string"}
	case "bool":
		return object{"type": "boolean"}
	case "int32":
		return object{"type": "integer", "format": "int32"}
	case "int64", "uint64":
		return object{"type": "string", "format": typeOf(field), "pattern": `^-?[0-9]+$`}
	case "double":
		all["Double"] = object{
			"description": "A number, or the name of one that JSON cannot write.",
			"anyOf":       []object{{"type": "number", "format": "double"}, {"type": "string", "enum": []string{"Infinity", "-Infinity", "NaN"}}},
		}
		return object{"$ref": "#/components/schemas/Double"}
	case timestamp:
		return object{"type": "string", "format": "date-time"}
	case duration:
		return object{"type": "string", "pattern": `^-?[0-9]+(\.[0-9]+)?s$`, "examples": []string{"3600s"}}
	}
	if message := field.Message(); message != nil && message.ParentFile().Package() == field.ParentFile().Package() {
		return all.message(message)
	}
	panic(unknownType(field))
}

// parameterSchema is for a field in a URL, which package rest parses by its own rules.
func parameterSchema(field protoreflect.FieldDescriptor) object {
	switch typeOf(field) {
	case "string":
		return object{"type": "string"}
	case "int32":
		return object{"type": "integer", "format": "int32", "minimum": 0}
	case "uint64":
		return object{"type": "integer", "format": "int64", "minimum": 0}
	case timestamp:
		return object{"type": "string", "format": "date-time"}
	case duration:
		return object{"type": "string", "examples": []string{"90s", "1h"}}
	}
	panic(unknownType(field))
}

func typeOf(field protoreflect.FieldDescriptor) string {
	if field.Message() != nil {
		return string(field.Message().FullName())
	}
	return field.Kind().String()
}

func unknownType(field protoreflect.FieldDescriptor) string {
	return fmt.Sprintf("%s is a %s, for which tools/openapi has no schema yet", field.FullName(), typeOf(field))
}

func fieldsOf(message protoreflect.MessageDescriptor) iter.Seq[protoreflect.FieldDescriptor] {
	return func(yield func(protoreflect.FieldDescriptor) bool) {
		for i := range message.Fields().Len() {
			if !yield(message.Fields().Get(i)) {
				return
			}
		}
	}
}

func described(d protoreflect.Descriptor, schema object) object {
	if text := comment(d); text != "" {
		schema["description"] = text
	}
	return schema
}

// comment names fields as JSON does.
func comment(d protoreflect.Descriptor) string {
	text := strings.Join(strings.Fields(d.ParentFile().SourceLocations().ByDescriptor(d).LeadingComments), " ")
	return underscore.ReplaceAllStringFunc(text, func(joint string) string { return strings.ToUpper(joint[1:]) })
}
