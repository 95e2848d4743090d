package config

import (
	"bytes"
	"errors"
	"io"
	"regexp"
	"strconv"
	"strings"

	"go.yaml.in/yaml/v3"
	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"
)

const (
	apiVersion = "config.kueue.x-k8s.io/v1beta2"
	kind       = "Configuration"
	header     = `"apiVersion: ` + apiVersion + `" and "kind: ` + kind + `"`
)

var yamlErrorLine = regexp.MustCompile(`^line (\d+): `)

// A form is what a file should hold, in the words that tell its author so.
type form struct{ name, header string }

var configurationForm = form{kind, header}

// readDocument checks the contents of a file by a rule.
func readDocument(data []byte, want form, check rule, found *findings) {
	data, _, err := transform.Bytes(unicode.BOMOverride(transform.Nop), data)
	if err != nil {
		found.fail(0, "%s", notText)
		return
	}
	if line, message := misencoded(string(data)); message != "" {
		found.fail(line, "%s", message)
		return
	}
	if root, ok := parse(data, want, found); ok {
		check(root)
	}
	if len(found.problems) > 0 {
		pointAtSlips(data, found)
	}
}

// parse returns the file's only YAML document.
func parse(data []byte, want form, found *findings) (value, bool) {
	documents, err := decode(data)
	switch {
	case err != nil:
		explainSyntax(err, found)
	case len(documents) == 0:
		found.fail(0, "the file is empty; it needs at least %s", want.header)
	case len(documents) > 1:
		found.fail(documents[1].Line, "the file has %d YAML documents; it must hold the %s alone", len(documents), want.name)
	case documents[0].Kind != yaml.MappingNode:
		found.fail(documents[0].Line, "the file must hold keys and values, starting with %s", want.header)
	default:
		return value{node: documents[0], line: documents[0].Line, found: found}, true
	}
	return value{}, false
}

// decode returns the documents that are not empty.
func decode(data []byte) ([]*yaml.Node, error) {
	var documents []*yaml.Node
	decoder := yaml.NewDecoder(bytes.NewReader(data))
	for {
		var document yaml.Node
		if err := decoder.Decode(&document); errors.Is(err, io.EOF) {
			return documents, nil
		} else if err != nil {
			return nil, err
		}
		if root := document.Content[0]; root.ShortTag() != nullTag {
			documents = append(documents, root)
		}
	}
}

func explainSyntax(err error, found *findings) {
	message, line := strings.TrimPrefix(err.Error(), "yaml: "), 0
	if match := yamlErrorLine.FindStringSubmatch(message); match != nil {
		line, _ = strconv.Atoi(match[1])
		message = message[len(match[0]):]
	}
	found.fail(line, "not valid YAML: %s", message)
}

// checkKind reports whether the document is worth checking key by key.
func checkKind(root value) bool {
	version, hasVersion := root.child("apiVersion")
	gotKind, hasKind := root.child("kind")
	switch {
	case hasKind && gotKind.node.Value == "ConfigMap":
		gotKind.failf("this is a ConfigMap; Usher needs the file inside it, the text under data, which starts with %s", header)
		return false
	case hasKind && gotKind.node.Value != kind:
		gotKind.expected(kind)
		return false
	case hasVersion && version.node.Value == "config.kueue.x-k8s.io/v1beta1":
		version.failf("v1beta1 is not supported; change it to %s, and Usher will list any keys that differ", apiVersion)
		return false
	case hasVersion && version.node.Value != apiVersion:
		version.expected(apiVersion)
	}
	if !hasVersion {
		root.failf("apiVersion: missing; it must be %s", apiVersion)
	}
	if !hasKind {
		root.failf("kind: missing; it must be %s", kind)
	}
	return true
}
