package api

import (
	"strings"
	"unicode"
	"unicode/utf8"

	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"
	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/reflect/protoreflect"
	"k8s.io/apimachinery/pkg/util/validation"
)

const (
	// MaxRequestBytes leaves room for the largest manifest, escaped as JSON.
	MaxRequestBytes = 2 << 20
	// maxText is the longest namespace and name, with a slash between.
	maxText = validation.DNS1123LabelMaxLength + 1 + validation.DNS1123SubdomainMaxLength
)

var longFields = map[protoreflect.Name]int{"manifest": 1 << 20, "page_token": 512 << 10}

// validate applies the rules that hold for a field of that name or type in every request.
func validate(request proto.Message) error {
	message := request.ProtoReflect()
	if len(message.GetUnknown()) > 0 {
		return invalid("the request has a field that this Usher does not know")
	}
	fields := message.Descriptor().Fields()
	for i := range fields.Len() {
		if field := fields.Get(i); message.Has(field) {
			if err := validateField(field, message.Get(field)); err != nil {
				return err
			}
		}
	}
	if r, ok := request.(interface {
		GetNamespace() string
		GetLocalQueue() string
	}); ok && r.GetLocalQueue() != "" && r.GetNamespace() == "" {
		return invalid(`parameter "localQueue" needs a "namespace"`)
	}
	return nil
}

func validateField(field protoreflect.FieldDescriptor, value protoreflect.Value) error {
	name := field.JSONName()
	if field.Kind() == protoreflect.Int32Kind && value.Int() < 0 {
		return invalid("parameter %q must not be negative", name)
	}
	if field.Kind() != protoreflect.StringKind {
		return nil
	}
	text, longest := value.String(), max(maxText, longFields[field.Name()])
	switch {
	case len(text) > longest:
		return invalid("parameter %q has %d bytes, and may have %d", name, len(text), longest)
	case !utf8.ValidString(text), longest == maxText && strings.ContainsFunc(text, unicode.IsControl):
		return invalid("parameter %q is not plain text: %.50q", name, text)
	case name == "namespace" && len(validation.IsDNS1123Label(text)) > 0:
		return invalid(`parameter "namespace" cannot be the name of one: %q`, text)
	}
	return nil
}

func invalid(format string, args ...any) error {
	return status.Errorf(codes.InvalidArgument, format, args...)
}

func notFound(format string, args ...any) error {
	return status.Errorf(codes.NotFound, format, args...)
}
