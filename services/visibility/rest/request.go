package rest

import (
	"cmp"
	"errors"
	"fmt"
	"io"
	"maps"
	"math"
	"mime"
	"net/http"
	"net/url"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/go-chi/chi/v5"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"
	"google.golang.org/protobuf/encoding/protojson"
	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/reflect/protoreflect"
	"google.golang.org/protobuf/types/known/durationpb"
	"google.golang.org/protobuf/types/known/timestamppb"

	visibilityv1 "usher.dev/usher/proto/usher/visibility/v1"
	"usher.dev/usher/services/visibility/api"
)

// bind fills a request from the body, the path and the query. It refuses a parameter that
// it does not know, because an answer that ignored a filter would look like one that obeyed it.
func bind(w http.ResponseWriter, r *http.Request, request proto.Message) error {
	if dryRun, ok := request.(*visibilityv1.DryRunRequest); ok {
		if err := bindBody(w, r, dryRun); err != nil {
			return err
		}
	}
	values, err := url.ParseQuery(r.URL.RawQuery)
	if err != nil {
		return invalid("the query string is malformed: %v", err)
	}
	path := chi.RouteContext(r.Context()).URLParams
	for i, name := range path.Keys {
		if name == "*" {
			continue
		}
		value := path.Values[i]
		if unescaped, err := url.PathUnescape(value); err == nil && r.URL.RawPath != "" { // which chi then routes by
			value = unescaped
		}
		values.Add(name, value)
	}

	message := request.ProtoReflect()
	fields := message.Descriptor().Fields()
	for _, name := range slices.Sorted(maps.Keys(values)) {
		field := cmp.Or(fields.ByJSONName(name), fields.ByTextName(name))
		switch {
		case field == nil:
			return invalid("unknown parameter %.50q: this route takes %s", name, strings.Join(namesOf(fields, path.Keys), ", "))
		case len(values[name]) > 1 || message.Has(field):
			return invalid("parameter %q is given more than once", name)
		}
		value, expected := parse(field, values.Get(name))
		if expected != "" {
			return invalid("parameter %q must be %s, not %.50q", name, expected, values.Get(name))
		}
		message.Set(field, value)
	}
	return nil
}

// bindBody also takes a bare manifest, so that curl can send a file as it is.
func bindBody(w http.ResponseWriter, r *http.Request, request *visibilityv1.DryRunRequest) error {
	body, err := io.ReadAll(http.MaxBytesReader(w, r.Body, api.MaxRequestBytes))
	if _, tooLarge := errors.AsType[*http.MaxBytesError](err); tooLarge {
		return invalid("the body has over %d bytes, which is the limit", api.MaxRequestBytes)
	} else if err != nil {
		return invalid("the body cannot be read: %v", err)
	}
	if media, _, _ := mime.ParseMediaType(r.Header.Get("Content-Type")); media != "application/json" {
		request.Manifest = string(body)
	} else if err := protojson.Unmarshal(body, request); err != nil {
		return invalid(`a JSON body must be {"manifest": "..."}; send a bare manifest as application/yaml: %.200v`, err)
	}
	return nil
}

// parse returns a field's value, or else what the text should have been.
func parse(field protoreflect.FieldDescriptor, text string) (value protoreflect.Value, expected string) {
	var err error
	switch {
	case field.Kind() == protoreflect.StringKind:
		return protoreflect.ValueOfString(text), ""
	case field.Kind() == protoreflect.Int32Kind:
		var n uint64
		n, err = strconv.ParseUint(text, 10, 31)
		value, expected = protoreflect.ValueOfInt32(int32(n)), fmt.Sprint("a whole number from 0 to ", math.MaxInt32)
	case field.Kind() == protoreflect.Uint64Kind:
		var n uint64
		n, err = strconv.ParseUint(text, 10, 64)
		value, expected = protoreflect.ValueOfUint64(n), "a whole number"
	case field.Message().Name() == "Duration":
		var d time.Duration
		d, err = time.ParseDuration(text)
		value, expected = protoreflect.ValueOfMessage(durationpb.New(d).ProtoReflect()), "a duration such as 90s or 1h"
	default:
		var t time.Time
		t, err = time.Parse(time.RFC3339, text)
		value, expected = protoreflect.ValueOfMessage(timestamppb.New(t).ProtoReflect()), "a time such as 2026-03-02T09:00:00Z"
	}
	if err != nil {
		return value, expected
	}
	return value, ""
}

func namesOf(fields protoreflect.FieldDescriptors, except []string) (names []string) {
	for i := range fields.Len() {
		if name := fields.Get(i).JSONName(); !slices.Contains(except, name) {
			names = append(names, name)
		}
	}
	return names
}

func invalid(format string, args ...any) error {
	return status.Errorf(codes.InvalidArgument, format, args...)
}
