package queues

import (
	"maps"
	"slices"
	"strings"
	"testing"

	"github.com/cockroachdb/datadriven"
	"google.golang.org/protobuf/encoding/protojson"
	"google.golang.org/protobuf/proto"
	"sigs.k8s.io/yaml"

	armadapb "usher.dev/usher/proto/armada"
)

// Each command changes the world, and then queue-sync takes its steps:
//
//	apply NS, with a spec      delete NS         remove NS, past its finalizer
//	edit, with fields to merge put, with a queue drop, the queue
//	set server= namespaces= older= uninstalling= lose-log    reset    sync
//
// With steps=N it crashes after so many, and with fail=TEXT its first call fails.
func TestScripts(t *testing.T) {
	datadriven.Walk(t, "testdata", func(t *testing.T, path string) {
		w := newWorld()
		datadriven.RunTest(t, path, func(t *testing.T, d *datadriven.TestData) string {
			if d.Cmd == "reset" {
				w = newWorld()
				return ""
			}
			w.said.Reset()
			w.act(t, d)
			steps, failure := 16, ""
			if d.MaybeScanArgs(t, "fail", &failure) {
				w.fail(failure)
			} else if crashes := d.MaybeScanArgs(t, "steps", &steps); !w.sync(steps) && !crashes {
				t.Fatalf("%s: it does not end:\n%s", d.Pos, &w.said)
			}
			w.collect()
			w.show()
			return w.said.String()
		})
	})
}

func (w *world) act(t *testing.T, d *datadriven.TestData) {
	switch d.Cmd {
	case "apply":
		w.apply(d.CmdArgs[0].Key, parseSpec(t, d.Input))
	case "delete":
		w.delete(d.CmdArgs[0].Key)
	case "remove":
		w.remove(d.CmdArgs[0].Key)
	case "put":
		w.live = parseQueue(t, d.Input)
	case "edit":
		proto.Merge(w.live, parseQueue(t, d.Input))
	case "drop":
		w.live = nil
	case "lose-log":
		w.Standing = nil
	case "set":
		d.MaybeScanArgs(t, "server", &w.Link.Server)
		d.MaybeScanArgs(t, "namespaces", &w.Link.Namespaces)
		d.MaybeScanArgs(t, "older", &w.older)
		d.MaybeScanArgs(t, "uninstalling", &w.Uninstalling)
	case "sync":
	default:
		t.Fatalf("%s: no command %s", d.Pos, d.Cmd)
	}
}

func (w *world) show() {
	for _, r := range w.Resources {
		if verdict := w.VerdictOn(r); verdict.GetGeneration() != r.GetArmadaQueue().Generation {
			w.say("%s is pending", r.Namespace)
		} else if verdict.Reason == ReasonSynced {
			w.say("%s is Synced", r.Namespace)
		} else {
			w.say("%s is %s: %s", r.Namespace, verdict.Reason, verdict.Message)
		}
	}
	var parts []string
	fields := fieldsOf(unmarked(w.live))
	for _, path := range slices.Sorted(maps.Keys(fields)) {
		parts = append(parts, path+"="+fields[path])
	}
	if mark := MarkOf(w.live); mark != (Mark{}) {
		parts = append(parts, "marked "+mark.Cluster+"/"+mark.UID)
	}
	w.say("Armada has {%s}", strings.Join(parts, "; "))
}

func parseSpec(t *testing.T, text string) (spec Spec) {
	t.Helper()
	if err := yaml.UnmarshalStrict([]byte(text), &spec); err != nil {
		t.Fatal(err)
	}
	return spec
}

func parseQueue(t *testing.T, text string) *armadapb.Queue {
	t.Helper()
	q := &armadapb.Queue{}
	data, err := yaml.YAMLToJSON([]byte(text))
	if err == nil {
		err = protojson.Unmarshal(data, q)
	}
	if err != nil {
		t.Fatal(err)
	}
	q.Name = "q"
	return q
}
