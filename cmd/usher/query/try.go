package query

import (
	"context"
	"fmt"
	"slices"

	"github.com/spf13/cobra"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"usher.dev/usher/cmd/usher/manifest"
	"usher.dev/usher/cmd/usher/terminal"
	"usher.dev/usher/libs/frameworks"
	visibilityv1 "usher.dev/usher/proto/usher/visibility/v1"
)

// maxManifestBytes is the API's limit.
const maxManifestBytes = 1 << 20

// outcomes leaves the exit status 1 to errors.
var outcomes = map[string]struct {
	verdict string
	status  terminal.ExitStatus
}{
	"StartsNow": {"would start now", 0},
	"Preempts":  {"would start by preempting others", 2},
	"Waits":     {"would wait", 3},
	"Never":     {"would never start", 4},
	"Unmanaged": {"would not be queued", 5},
}

// try is `usher try`.
type try struct {
	session
	file string
}

func tryCommand() *cobra.Command {
	var c try
	cmd := &cobra.Command{
		Use:   "try -f FILE",
		Short: "Say what would become of a job if it were submitted now",
		Long: `Say whether a job would start now, on which flavors and preempting whom, or else why it
would wait. Nothing is submitted. The file may also hold the LimitRanges, RuntimeClass and
training runtime that apply to the job.

The exit status is 0 if it would start now, 2 if it would preempt, 3 if it would wait, 4 if it
would never start, 5 if Usher would not queue it, and 1 if there is no answer.`,
		Example: `  usher try -f job.yaml
  helm template ./train | usher try -f - -n team-a`,
		Args: func(cmd *cobra.Command, args []string) error {
			if len(args) > 0 || c.file == "" {
				return fmt.Errorf("name the job's manifest with -f: %s", cmd.UseLine())
			}
			return nil
		},
	}
	cmd.Flags().StringVarP(&c.file, "filename", "f", "", "`file` that holds the job, in YAML or JSON; - is standard input")
	return c.finish(cmd, "`namespace` for a manifest that names none, in place of the context's", func(ctx context.Context, _ []string) error { return c.run(ctx) })
}

func (c *try) run(ctx context.Context) error {
	request, err := c.request()
	if err != nil {
		return err
	}
	got, err := c.api.DryRun(ctx, request)
	if err != nil {
		return err
	}
	outcome, known := outcomes[got.Outcome]
	if !known {
		return fmt.Errorf("the server is newer than this program, and answers %s: %s", got.Outcome, got.Message)
	}
	err = c.answer(got.Log, message(got), func(p *page) { p.dryRun(got, outcome.verdict) })
	if err == nil && outcome.status != 0 {
		return outcome.status
	}
	return err
}

// request has the file as it is, since the server's errors name its lines.
func (c *try) request() (*visibilityv1.DryRunRequest, error) {
	text, objects, err := manifest.Read(c.file, c.stdin)
	if err != nil {
		return nil, err
	}
	if len(text) > maxManifestBytes {
		return nil, fmt.Errorf("the manifest has %d bytes, and may have %d", len(text), maxManifestBytes)
	}
	request := &visibilityv1.DryRunRequest{Manifest: text, Namespace: c.namespace}
	if c.namespace == "" && !namesNamespace(objects) {
		request.Namespace, err = c.Namespace()
	}
	return request, err
}

// namesNamespace goes by the object that names a queue, or by any if none does.
func namesNamespace(objects []*unstructured.Unstructured) bool {
	if i := slices.IndexFunc(objects, func(o *unstructured.Unstructured) bool { return o.GetLabels()[frameworks.QueueLabel] != "" }); i >= 0 {
		objects = objects[i : i+1]
	}
	return slices.ContainsFunc(objects, func(o *unstructured.Unstructured) bool { return o.GetNamespace() != "" })
}

func (p *page) dryRun(got *visibilityv1.DryRunResponse, verdict string) {
	switch w := got.Workload; {
	case w == nil:
		p.Lines("", got.Message+".")
	case got.Explanation != nil:
		p.Lines("", fmt.Sprintf("%s in namespace %s %s.", nameOf(w), w.Namespace, verdict))
		p.standing(w, got.Explanation, got.Estimate)
		p.obstacles(got.Explanation)
	default:
		p.Lines("", fmt.Sprintf("%s in namespace %s %s.", nameOf(w), w.Namespace, verdict))
		facts := p.Table("")
		facts.Fact("Details", got.Message)
		facts.Fact("LocalQueue", w.LocalQueue)
		facts.Fact("ClusterQueue", w.ClusterQueue)
		facts.Fact("Requests", requests(w.TotalRequests, w.Pods))
		facts.Fact("Would hold", usage(got.Usage))
	}
	p.holding("It would preempt:", got.Victims)
	if others := got.OtherVictims; others != nil {
		p.Lines("", fmt.Sprintf("It would preempt %s not named here, holding %s.", terminal.Count(others.Workloads, "job"), terminal.Amounts(others.Amounts)))
	}
	p.Lines("Notes:", got.Notes...)
}
