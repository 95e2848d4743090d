package main

import (
	"cmp"
	"errors"
	"fmt"
	"io"
	"slices"
	"strings"
	"text/tabwriter"

	"github.com/spf13/cobra"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"usher.dev/usher/cmd/usher/manifest"
	"usher.dev/usher/libs/config"
	"usher.dev/usher/libs/frameworks"
	"usher.dev/usher/libs/kinds"
	"usher.dev/usher/libs/quota"
	logv1 "usher.dev/usher/proto/usher/log/v1"
)

func frameworksCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "frameworks",
		Short: "Work with the definitions of job kinds",
		Args:  cobra.NoArgs,
		RunE:  func(cmd *cobra.Command, _ []string) error { return cmd.Help() },
	}
	cmd.AddCommand(&cobra.Command{
		Use:   "check DEFINITION OBJECT.yaml",
		Short: "Print the pod sets and requests that Usher would see in a job",
		Long: `Print the pod sets and requests that Usher would see in a job. It needs no cluster.

DEFINITION is a file with one definition, a Configuration file, or the name of a built-in
kind such as ray.io/rayjob. OBJECT.yaml may hold several objects, and must hold the runtime
of a TrainJob; - is standard input.

A cluster would also apply the CRD's defaults, LimitRanges, RuntimeClasses and resource
transformations. The exit status is 1 if a job could not be admitted as it is written.`,
		Example: `  usher frameworks check examples/config.yaml examples/frameworks/simulation.yaml
  kubectl get jobset train -o yaml | usher frameworks check jobset.x-k8s.io/jobset -`,
		Args: func(cmd *cobra.Command, args []string) error {
			if len(args) != 2 {
				return fmt.Errorf("give a definition and a file of objects: %s", cmd.UseLine())
			}
			return nil
		},
		RunE: func(cmd *cobra.Command, args []string) error {
			definitions, err := config.LoadDefinitions(args[0])
			if err != nil {
				return err
			}
			_, objects, err := manifest.Read(args[1], cmd.InOrStdin())
			if err != nil {
				return err
			}
			return checkJobs(cmd.OutOrStdout(), definitions, objects)
		},
	})
	return cmd
}

func checkJobs(out io.Writer, definitions []*kinds.Definition, objects []*unstructured.Unstructured) error {
	var found, wanted []string
	var jobs, refused int
	for _, definition := range definitions {
		wanted = append(wanted, definition.Kind+"."+definition.Group)
	}
	for _, object := range objects {
		kind := object.GroupVersionKind().GroupKind().String()
		found = append(found, kind)
		if i := slices.Index(wanted, kind); i >= 0 {
			if jobs++; jobs > 1 {
				fmt.Fprintln(out)
			}
			if !printJob(out, frameworks.NewCustom(object, definitions[i], runtimesAmong(objects))) {
				refused++
			}
		}
	}
	switch slices.Sort(found); {
	case jobs == 0:
		return fmt.Errorf("no object is of the kind %s; found %s", strings.Join(wanted, " or "), strings.Join(slices.Compact(found), ", "))
	case jobs == 1 && refused == 1:
		return errors.New("the job could not be admitted")
	case refused > 0:
		return fmt.Errorf("%d of %d jobs could not be admitted", refused, jobs)
	}
	return nil
}

// runtimesAmong goes by name alone, since manifests often leave the namespace to kubectl.
func runtimesAmong(objects []*unstructured.Unstructured) frameworks.Runtimes {
	return func(kind, _, name string) *unstructured.Unstructured {
		if i := slices.IndexFunc(objects, func(o *unstructured.Unstructured) bool { return o.GetKind() == kind && o.GetName() == name }); i >= 0 {
			return objects[i]
		}
		return nil
	}
}

// printJob reports whether nothing in the job keeps it from being admitted.
func printJob(out io.Writer, job *frameworks.Custom) bool {
	fact, reading := job.Describe(), job.Reading()
	fmt.Fprintf(out, "%s %s\n", job.GetKind(), cmp.Or(job.GetName(), job.GetGenerateName()))
	if reading.Ignored {
		fmt.Fprintln(out, "  The definition ignores it, so it would not be queued.")
		return true
	}
	table := tabwriter.NewWriter(out, 0, 0, 2, ' ', 0)
	fmt.Fprintf(table, "  Queue:\t%s\n", cmp.Or(fact.Demand.Queue, "none; it has no label "+frameworks.QueueLabel))
	if class := cmp.Or(fact.GetWorkloadPriorityClass(), fact.GetPodPriorityClass()); class != "" {
		fmt.Fprintf(table, "  Priority class:\t%s\n", class)
	}
	fmt.Fprintf(table, "  State:\t%s\n", describeState(reading))
	for _, note := range reading.Notes {
		fmt.Fprintf(table, "  Note:\t%s (so it reads as unset)\n", note)
	}
	if fact.Blocked != nil {
		fmt.Fprintf(table, "  Cannot be admitted:\t%s\n", fact.Blocked.Message)
	}
	if len(fact.Demand.PodSets) > 0 {
		fmt.Fprintln(table, "\n  POD SET\tPODS\tEACH POD\tTOTAL\tTEMPLATE")
	}
	for i, podSet := range fact.Demand.PodSets {
		pods := fmt.Sprint(podSet.Count)
		if done := reading.PodSets[i].Reclaimable; done > 0 {
			pods += fmt.Sprintf(" (%d done)", done)
		}
		fmt.Fprintf(table, "  %s\t%s\t%s\t%s\t%s\n", podSet.Name, pods,
			describeRequests(podSet.Requests, 1), describeRequests(podSet.Requests, podSet.Count), describePlace(&reading.PodSets[i]))
	}
	_ = table.Flush() // as with every write above, a closed pipe has nobody to tell
	return fact.Blocked == nil
}

func describeState(reading *kinds.Reading) string {
	is := func(holds bool, word string) string {
		if holds {
			return word
		}
		return "not " + word
	}
	end := is(reading.Finished, "finished")
	if reading.Failed {
		end = "failed"
	}
	if reading.Message != "" {
		end += fmt.Sprintf(" (%q)", reading.Message)
	}
	return strings.Join([]string{is(reading.Suspended, "suspended"), is(reading.Active, "active"), is(reading.Ready, "ready"), end}, ", ")
}

func describeRequests(requests []*logv1.Request, pods int32) string {
	var amounts []string
	for _, r := range requests {
		amounts = append(amounts, r.Resource+"="+quota.Format(r.Resource, r.Amount*int64(pods)))
	}
	return cmp.Or(strings.Join(amounts, ","), "none")
}

func describePlace(podSet *kinds.PodSet) string {
	switch {
	case podSet.At == nil:
		return "from the runtime"
	case podSet.Defaulted:
		return podSet.At.String() + " (default)"
	}
	return podSet.At.String()
}
