package terminal

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"slices"
	"strings"
	"unicode/utf16"

	"github.com/spf13/cobra"
	"google.golang.org/protobuf/encoding/protojson"
	"google.golang.org/protobuf/proto"
	"sigs.k8s.io/yaml"
)

// ExitStatus is the error of a command that has given its answer, and repeats it in its exit status.
type ExitStatus int

func (s ExitStatus) Error() string { return fmt.Sprint("exit status ", int(s)) }

// Format is the value of -o.
type Format struct {
	chosen  string
	offered []string
}

// Offer adds -o to a command. The first format is the default.
func (f *Format) Offer(cmd *cobra.Command, formats ...string) {
	*f = Format{formats[0], formats}
	cmd.Flags().VarP(f, "output", "o", f.choices())
	_ = cmd.RegisterFlagCompletionFunc("output", cobra.FixedCompletions(formats, cobra.ShellCompDirectiveNoFileComp)) // the flag is new
}

func (f *Format) choices() string {
	last := len(f.offered) - 1
	return strings.Join(f.offered[:last], ", ") + " or " + f.offered[last]
}

func (f *Format) String() string { return f.chosen }

// Type implements pflag.Value.
func (f *Format) Type() string { return "format" }

// Set implements pflag.Value.
func (f *Format) Set(text string) error {
	if !slices.Contains(f.offered, text) {
		return errors.New("must be " + f.choices())
	}
	f.chosen = text
	return nil
}

// Write prints document as JSON or YAML, or else what draw puts on a page.
func (f *Format) Write(out io.Writer, document any, draw func(*Page)) (err error) {
	var text []byte
	switch f.chosen {
	case "json":
		text, err = JSON(document, "  ")
	case "yaml":
		if text, err = json.Marshal(document); err == nil {
			text, err = yaml.JSONToYAML(text)
		}
	default:
		var p Page
		draw(&p)
		text = p.Bytes()
	}
	if err == nil {
		_, err = out.Write(text)
	}
	return err
}

// Message is written as REST writes it.
type Message struct{ proto.Message }

// MarshalJSON implements json.Marshaler.
func (m Message) MarshalJSON() ([]byte, error) {
	if !m.ProtoReflect().IsValid() {
		return []byte("null"), nil
	}
	return protojson.MarshalOptions{EmitUnpopulated: true}.Marshal(m.Message)
}

// JSON is one line if indent is empty. It undoes the spaces that protojson puts in at random,
// and escapes what JSON allows and a terminal would act on.
func JSON(document any, indent string) ([]byte, error) {
	var encoded bytes.Buffer
	encoder := json.NewEncoder(&encoded)
	encoder.SetEscapeHTML(false)
	encoder.SetIndent("", indent)
	if err := encoder.Encode(document); err != nil {
		return nil, err
	}
	text := make([]byte, 0, encoded.Len())
	for _, r := range encoded.String() {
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
