package manifest

import (
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"strings"

	yamlv3 "go.yaml.in/yaml/v3"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	strictjson "sigs.k8s.io/json"
	"sigs.k8s.io/yaml"

	"usher.dev/usher/libs/config"
	"usher.dev/usher/libs/kinds"
)

// These count an alias as all that it stands for.
const (
	maxDocuments = 32
	maxDepth     = 64
	maxValues    = 20_000
	maxTextBytes = 2 << 20
)

// document is one object of a manifest, and the line where it begins.
type document struct {
	unstructured.Unstructured
	line int
}

// split returns a manifest's objects, those in a List too.
func split(text string) (documents []*document, err error) {
	add := func(line int, data []byte) error {
		found, err := objectsIn(line, data)
		if documents = append(documents, found...); len(documents) > maxDocuments {
			return fmt.Errorf("it has over %d objects, which is the limit", maxDocuments)
		}
		return err
	}
	if data := []byte(strings.TrimPrefix(text, "\ufeff")); json.Valid(data) { // not all JSON is YAML
		err := add(1, data)
		return documents, err
	}
	left := budget{maxValues, maxTextBytes}
	for decoder := yamlv3.NewDecoder(strings.NewReader(text)); ; {
		var node yamlv3.Node
		if err := decoder.Decode(&node); errors.Is(err, io.EOF) {
			return documents, nil
		} else if err != nil {
			return nil, explainSyntax(text, err)
		}
		root := node.Content[0]
		if err := left.spend(root, 0); err != nil {
			return nil, err
		}
		if root.ShortTag() == "!!null" {
			continue
		}
		data, err := toJSON(root)
		if err != nil {
			return nil, fmt.Errorf("the document at line %d: %w", root.Line, err)
		}
		if err := add(root.Line, data); err != nil {
			return nil, err
		}
	}
}

func explainSyntax(text string, err error) error {
	problem := strings.TrimPrefix(err.Error(), "yaml: ")
	if slip := config.FindSlip(text); slip != "" {
		problem += " (" + slip + ")"
	}
	return errors.New("it is not valid YAML or JSON: " + problem)
}

// toJSON leaves the meaning of values such as `no` and `010` to the library that kubectl reads them with.
func toJSON(root *yamlv3.Node) ([]byte, error) {
	data, err := yamlv3.Marshal(root)
	if err != nil {
		return nil, err
	}
	return yaml.YAMLToJSON(data)
}

// budget is what is left for a manifest's YAML to expand to.
type budget struct{ values, textBytes int }

// spend also refuses repeated keys, and drops comments, which do not always survive being written again.
func (b *budget) spend(node *yamlv3.Node, depth int) error {
	b.values, b.textBytes = b.values-1, b.textBytes-len(node.Value)
	node.HeadComment, node.LineComment, node.FootComment = "", "", ""
	switch {
	case depth > maxDepth:
		return fmt.Errorf("line %d: it is nested over %d deep, which is the limit", node.Line, maxDepth)
	case b.values < 0 || b.textBytes < 0:
		return fmt.Errorf("line %d: with its aliases written out it has over %d values or %d MiB, which is the limit", node.Line, maxValues, maxTextBytes>>20)
	case node.Alias != nil:
		return b.spend(node.Alias, depth+1)
	}
	keys := map[string]bool{}
	for i, child := range node.Content {
		if node.Kind == yamlv3.MappingNode && i%2 == 0 && child.Value != "<<" {
			if keys[child.Value] {
				return fmt.Errorf("line %d: the key %.60q is repeated", child.Line, child.Value)
			}
			keys[child.Value] = true
		}
		if err := b.spend(child, depth+1); err != nil {
			return err
		}
	}
	return nil
}

func objectsIn(line int, data []byte) (documents []*document, err error) {
	var root any
	if repeated, err := strictjson.UnmarshalStrict(data, &root); err != nil || len(repeated) > 0 {
		return nil, fmt.Errorf("the document at line %d: %w", line, append(repeated, err)[0])
	}
	if kinds.CountValues(root) > maxValues {
		return nil, fmt.Errorf("it has over %d values, which is the limit", maxValues)
	}
	items := []any{root}
	if list, _ := root.(map[string]any); list["kind"] == "List" {
		items, _ = list["items"].([]any)
	}
	for _, item := range items[:min(len(items), maxDocuments+1)] {
		d := &document{line: line}
		if d.Object, _ = item.(map[string]any); d.GetAPIVersion() == "" || d.GetKind() == "" {
			return nil, fmt.Errorf("the document at line %d is not a Kubernetes object: it needs an apiVersion and a kind", line)
		}
		delete(d.Object, "status") // as the API server does on create
		documents = append(documents, d)
	}
	return documents, nil
}

func (d *document) String() string { return fmt.Sprintf("the %.60s at line %d", d.GetKind(), d.line) }
