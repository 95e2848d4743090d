// Command openapi writes the OpenAPI document of the REST API. It reads the proto files,
// with their comments, as `buf build -o -` gives them.
package main

import (
	"encoding/json"
	"fmt"
	"io"
	"net/http"
	"os"
	"regexp"
	"slices"
	"strings"

	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/reflect/protodesc"
	"google.golang.org/protobuf/reflect/protoreflect"
	"google.golang.org/protobuf/types/descriptorpb"

	visibilityv1 "usher.dev/usher/proto/usher/visibility/v1"
	"usher.dev/usher/services/visibility/rest"
)

type object = map[string]any

var pathParameter = regexp.MustCompile(`\{(\w+)\}`)

func main() {
	if err := run(os.Stdin, os.Stdout); err != nil {
		fmt.Fprintln(os.Stderr, "openapi:", err)
		os.Exit(1)
	}
}

func run(in io.Reader, out io.Writer) error {
	data, err := io.ReadAll(in)
	if err != nil {
		return err
	}
	var set descriptorpb.FileDescriptorSet
	if err := proto.Unmarshal(data, &set); err != nil {
		return err
	}
	files, err := protodesc.NewFiles(&set)
	if err != nil {
		return err
	}
	service, err := files.FindDescriptorByName(protoreflect.FullName(visibilityv1.VisibilityService_ServiceDesc.ServiceName))
	if err != nil {
		return fmt.Errorf("the service: %w", err)
	}
	failure, err := files.FindDescriptorByName(proto.MessageName(&visibilityv1.ErrorResponse{}))
	if err != nil {
		return fmt.Errorf("the error's message: %w", err)
	}
	encoder := json.NewEncoder(out)
	encoder.SetEscapeHTML(false)
	encoder.SetIndent("", "  ")
	return encoder.Encode(document(service.(protoreflect.ServiceDescriptor), failure.(protoreflect.MessageDescriptor)))
}

func document(service protoreflect.ServiceDescriptor, failure protoreflect.MessageDescriptor) object {
	all, paths := schemas{}, object{}
	for _, route := range rest.Routes {
		paths[route.Path] = object{strings.ToLower(route.Verb): operation(all, route, service.Methods().ByName(protoreflect.Name(route.Method)))}
	}
	return object{
		"openapi": "3.1.0",
		"info": object{"title": "Usher", "version": "v1", "description": comment(service) +
			"\n\nFields are only ever added. Amounts are Kubernetes quantities, such as 500m or 16Gi, unless they are doubles. " +
			"A `message` is for people, and its wording may change. A parameter that a route does not take is refused."},
		"servers":  []object{{"url": rest.Prefix}},
		"security": []object{{"bearer": []string{}}},
		"paths":    paths,
		"components": object{
			"schemas": all,
			"responses": object{"Error": object{
				"description": "A failure. After 429 or 503, try again or ask another replica.",
				"content":     object{"application/json": object{"schema": all.message(failure)}},
			}},
			"securitySchemes": object{"bearer": object{
				"type": "http", "scheme": "bearer", "description": "A Kubernetes token. `usher dev` on loopback asks for none.",
			}},
		},
	}
}

func operation(all schemas, route rest.Route, method protoreflect.MethodDescriptor) object {
	var inPath []string
	for _, match := range pathParameter.FindAllStringSubmatch(route.Path, -1) {
		inPath = append(inPath, match[1])
	}
	answer := object{"description": "The answer.", "content": object{"application/json": object{"schema": all.message(method.Output())}}}
	if method.IsStreamingServer() {
		answer = object{
			"description": fmt.Sprintf("Server-sent events. The data of a `message` event is a %s in JSON. "+
				"A failure after the first is an `error` event, whose data is an ErrorResponse, and ends the stream.", method.Output().Name()),
			"content": object{"text/event-stream": object{"schema": object{"type": "string"}}},
		}
	}
	out := object{
		"operationId": operationID(route, inPath), "description": comment(method),
		"responses": object{"200": answer, "default": object{"$ref": "#/components/responses/Error"}},
	}
	var parameters []object
	for field := range fieldsOf(method.Input()) {
		name := field.JSONName()
		if route.Verb == http.MethodPost && name == "manifest" {
			out["requestBody"] = body(all, field)
			continue
		}
		parameter := described(field, object{"name": name, "in": "query", "schema": parameterSchema(field)})
		if slices.Contains(inPath, name) {
			parameter = object{"name": name, "in": "path", "required": true, "schema": parameterSchema(field)}
		}
		parameters = append(parameters, parameter)
	}
	out["parameters"] = parameters
	return out
}

// operationID tells the routes of one method apart, as in ListPendingWorkloadsOfClusterQueue.
func operationID(route rest.Route, inPath []string) string {
	if len(inPath) == 0 || inPath[len(inPath)-1] == "name" {
		return route.Method
	}
	last := inPath[len(inPath)-1]
	return route.Method + "Of" + strings.ToUpper(last[:1]) + last[1:]
}

func body(all schemas, manifest protoreflect.FieldDescriptor) object {
	request := manifest.ContainingMessage()
	reference := all.message(request)
	all[request.Name()]["required"] = []string{manifest.JSONName()}
	return object{
		"required":    true,
		"description": "The request in JSON, or the bare manifest under any other media type.",
		"content": object{
			"application/json": object{"schema": reference},
			"application/yaml": object{"schema": described(manifest, object{"type": "object"})},
		},
	}
}
