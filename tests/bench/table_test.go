// Package bench measures Usher against its targets, and prints them as one table.
// docs/performance.md has the method and the figures. Run it with `make bench`.
package bench

import (
	"fmt"
	"math"
	"os"
	"slices"
	"strconv"
	"testing"
	"text/tabwriter"
	"time"
)

// row is one line of the table. A cell with nothing to say is empty.
type row struct{ measure, usher, kueue, target, verdict string }

var table []row

// kilobyte is the smaller of its two meanings, which makes a limit the stricter.
const kilobyte = 1000

func TestMain(m *testing.M) {
	code := m.Run()
	if len(table) > 0 {
		out := tabwriter.NewWriter(os.Stdout, 0, 0, 2, ' ', 0)
		fmt.Fprintln(out, "\nMEASURE\tUSHER\tKUEUE\tTARGET\t")
		for _, r := range table {
			fmt.Fprintf(out, "%s\t%s\t%s\t%s\t%s\n", r.measure, r.usher, r.kueue, r.target, r.verdict)
		}
		if err := out.Flush(); err != nil {
			code = 1
		}
	}
	os.Exit(code)
}

// note adds a figure that has no target.
func note(measure, unit string, got float64) {
	table = append(table, row{measure: measure, usher: figure(got, unit)})
}

// atLeast and atMost add a figure with its target. A miss fails nothing, since it may be the machine's.
func atLeast(measure, unit string, got, least float64) {
	table = append(table, row{measure, figure(got, unit), "", "≥ " + figure(least, unit), verdict(got >= least)})
}

func atMost(measure, unit string, got, most float64) {
	table = append(table, row{measure, figure(got, unit), "", "≤ " + figure(most, unit), verdict(got <= most)})
}

func verdict(met bool) string {
	if met {
		return "met"
	}
	return "MISSED"
}

// figure keeps three digits, which is already more than two runs agree on.
func figure(value float64, unit string) string {
	rounded, _ := strconv.ParseFloat(strconv.FormatFloat(value, 'g', 3, 64), 64)
	return strconv.FormatFloat(rounded, 'f', -1, 64) + " " + unit
}

// percentile returns the least sample that the fraction of all do not exceed, in milliseconds.
func percentile(samples []time.Duration, fraction float64) float64 {
	sorted := slices.Sorted(slices.Values(samples))
	return sorted[max(0, int(math.Ceil(fraction*float64(len(sorted))))-1)].Seconds() * 1000
}
