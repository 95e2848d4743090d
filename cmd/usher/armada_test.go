package main

import (
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/cockroachdb/datadriven"
	"google.golang.org/protobuf/encoding/protojson"
	"sigs.k8s.io/yaml"

	"usher.dev/usher/libs/armada/armadatest"
	armadapb "usher.dev/usher/proto/armada"
)

// TestArmadaCommands runs the scripts in testdata/armada with no cluster; tests/armada has one.
// Besides `run` and `write`, a case is `armada` with queues to put there, one a line, or `cut`.
func TestArmadaCommands(t *testing.T) {
	scripts, err := filepath.Abs("testdata/armada")
	must(t, err)
	datadriven.Walk(t, scripts, func(t *testing.T, path string) {
		isolate(t)
		server := armadatest.New(t)
		t.Setenv("USHER_ARMADA_URL", server.URL)
		_, address, _ := strings.Cut(server.URL, "//")
		datadriven.RunTest(t, path, func(t *testing.T, d *datadriven.TestData) string {
			switch d.Cmd {
			case "armada":
				for line := range strings.Lines(d.Input) {
					q := &armadapb.Queue{}
					data, err := yaml.YAMLToJSON([]byte(line))
					must(t, err)
					must(t, protojson.Unmarshal(data, q))
					server.Set(q)
				}
			case "cut":
				server.CutListings(1, nil)
			case "write":
				name := d.CmdArgs[0].Vals[0]
				must(t, os.MkdirAll(filepath.Dir(name), 0o700))
				must(t, os.WriteFile(name, []byte(d.Input+"\n"), 0o600))
			default:
				line, stdin, _ := strings.Cut(d.Input, "\n")
				return strings.ReplaceAll(shell(t, line, stdin), address, "ARMADA")
			}
			return ""
		})
		if server.Writes() > 0 {
			t.Error("a command wrote to Armada")
		}
	})
}
