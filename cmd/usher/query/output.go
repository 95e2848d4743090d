package query

import (
	"bytes"
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"slices"
	"time"
	"unicode/utf16"

	"google.golang.org/protobuf/encoding/protojson"
	"google.golang.org/protobuf/proto"
	"sigs.k8s.io/yaml"

	visibilityv1 "usher.dev/usher/proto/usher/visibility/v1"
)

// staleAfter is several of ingest's heartbeats.
const staleAfter = 30 * time.Second

// format is the value of -o. Empty is a table.
type format string

var formats = []string{"table", "json", "yaml"}

func (f *format) String() string { return cmp.Or(string(*f), "table") }
func (f *format) Type() string   { return "format" }

func (f *format) Set(text string) error {
	if !slices.Contains(formats, text) {
		return errors.New("must be table, json or yaml")
	}
	*f = format(text)
	return nil
}

// answer prints document as JSON or YAML, or else what draw puts on a page.
func (s *session) answer(at *visibilityv1.LogPosition, document any, draw func(*page)) (err error) {
	s.remarkIfStale(at)
	var text []byte
	switch s.format {
	case "json":
		text, err = encodeJSON(document)
	case "yaml":
		if text, err = json.Marshal(document); err == nil {
			text, err = yaml.JSONToYAML(text)
		}
	default:
		p := &page{now: at.GetTime().AsTime()}
		draw(p)
		text = p.bytes()
	}
	if err == nil {
		_, err = s.stdout.Write(text)
	}
	return err
}

func (s *session) remark(format string, args ...any) {
	fmt.Fprintln(s.stderr, Harmless(fmt.Sprintf(format, args...)))
}

func (s *session) remarkIfStale(at *visibilityv1.LogPosition) {
	if age := time.Duration(at.GetAgeSeconds() * float64(time.Second)); at.GetTime() == nil {
		s.remark("Warning: Usher has not heard from the cluster yet.")
	} else if age > staleAfter {
		s.remark("Warning: this answer is %s old, so Usher is behind the cluster. The dashboard's system page may say why.", span(age))
	}
}

// object is a document that is put together from several answers.
type object map[string]any

// message is written as REST writes it.
type message struct{ proto.Message }

func (m message) MarshalJSON() ([]byte, error) {
	if !m.ProtoReflect().IsValid() {
		return []byte("null"), nil
	}
	return protojson.MarshalOptions{EmitUnpopulated: true}.Marshal(m.Message)
}

func messages[M proto.Message](all []M) []message {
	return each(all, func(m M) message { return message{m} })
}

// encodeJSON also undoes the spaces that protojson puts in at random, and escapes what
// JSON allows and a terminal would act on.
func encodeJSON(document any) ([]byte, error) {
	var indented bytes.Buffer
	encoder := json.NewEncoder(&indented)
	encoder.SetEscapeHTML(false)
	encoder.SetIndent("", "  ")
	if err := encoder.Encode(document); err != nil {
		return nil, err
	}
	var text []byte
	for _, r := range indented.String() {
		if r == '\n' || isHarmless(r) {
			text = append(text, string(r)...)
			continue
		}
		for _, unit := range utf16.AppendRune(nil, r) {
			text = fmt.Appendf(text, `\u%04x`, unit)
		}
	}
	return text, nil
}
