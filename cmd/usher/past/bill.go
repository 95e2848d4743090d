package past

import (
	"fmt"
	"math/big"
	"slices"
	"strings"
	"time"

	"usher.dev/usher/cmd/usher/terminal"
	"usher.dev/usher/libs/audit"
	"usher.dev/usher/libs/quota"
)

// bill is usage as a table, a sheet or a document.
type bill struct {
	*audit.Usage
	by   audit.Grouping
	zone zone
}

// keys returns those parts of a group that tell the rows apart.
func (b bill) keys(g audit.Group) (keys []string) {
	names := []string{g.Namespace, g.LocalQueue, g.ClusterQueue, g.Flavor}
	for i, wanted := range []bool{b.by.Namespace, b.by.LocalQueue, b.by.ClusterQueue, b.by.Flavor} {
		if wanted {
			keys = append(keys, names[i])
		}
	}
	return keys
}

var keyHeadings = audit.Group{Namespace: "namespace", LocalQueue: "localqueue", ClusterQueue: "clusterqueue", Flavor: "flavor"}

// units names what a resource's hours and its exact seconds count.
func units(resource string) (hours, seconds string) {
	switch {
	case resource == quota.CPU:
		return "core-hours", "core-seconds"
	case quota.InBytes(resource):
		return "GiB-hours", "byte-seconds"
	}
	return "hours", "seconds"
}

func hours(r *audit.Row, resource string) *big.Rat {
	perHour := int64(3600)
	if quota.InBytes(resource) {
		perHour <<= 30
	}
	return new(big.Rat).Quo(r.Seconds(resource), big.NewRat(perHour, 1))
}

// exactly writes every digit. The denominators here are powers of ten, so there is a last.
func exactly(x *big.Rat) string {
	digits, _ := x.FloatPrec()
	return x.FloatString(digits)
}

func (b bill) draw(p *terminal.Page) {
	p.Lines("", fmt.Sprintf("From %s until %s (time zone %s)", b.zone.clock(b.From), b.zone.clock(b.Until), b.zone.name(b.Until)))
	headings := b.keys(keyHeadings)
	for _, resource := range b.Resources {
		unit, _ := units(resource)
		headings = append(headings, resource+"-"+unit)
	}
	table := p.Table("", cells(strings.Fields(strings.ToUpper(strings.Join(headings, " "))), "ADMISSIONS", "MEAN-WAIT", "LONGEST-WAIT", "PREEMPTIONS")...)
	for _, r := range append(slices.Clip(b.Rows), b.Total) {
		row := b.keys(r.Group)
		if r == b.Total {
			row[0] = "TOTAL"
		}
		for _, resource := range b.Resources {
			row = append(row, hours(r, resource).FloatString(3))
		}
		mean, longest := "", ""
		if r.Admissions > 0 {
			mean, longest = terminal.Span(r.MeanWait()), terminal.Span(r.LongestWait)
		}
		table.Row(cells(row, r.Admissions, mean, longest, r.Preemptions)...)
	}
}

func cells(texts []string, more ...any) (all []any) {
	for _, text := range texts {
		all = append(all, text)
	}
	return append(all, more...)
}

// sheet has no total, so that a column can be summed.
func (b bill) sheet() [][]string {
	headings := append([]string{"from", "until"}, b.keys(keyHeadings)...)
	for _, resource := range b.Resources {
		rounded, exact := units(resource)
		headings = append(headings, inert(resource+" "+rounded), inert(resource+" "+exact))
	}
	sheet := [][]string{append(headings, "admissions", "mean wait seconds", "longest wait seconds", "preemptions")}
	for _, r := range b.Rows {
		row := []string{b.From.In(b.zone.Location).Format(time.RFC3339Nano), b.Until.In(b.zone.Location).Format(time.RFC3339Nano)}
		for _, key := range b.keys(r.Group) {
			row = append(row, inert(key))
		}
		for _, resource := range b.Resources {
			row = append(row, hours(r, resource).FloatString(6), exactly(r.Seconds(resource)))
		}
		sheet = append(sheet, append(row,
			fmt.Sprint(r.Admissions), fmt.Sprintf("%.3f", r.MeanWait().Seconds()), fmt.Sprintf("%.3f", r.LongestWait.Seconds()), fmt.Sprint(r.Preemptions)))
	}
	return sheet
}

// inert keeps a spreadsheet from taking a name for a formula. One that separates cells
// by semicolons would begin a new cell after each.
func inert(name string) string {
	parts := strings.Split(terminal.Harmless(name), ";")
	for i, part := range parts {
		if first := strings.TrimLeft(part, ` "`); first != "" && strings.ContainsRune("=+-@＝＋－＠", []rune(first)[0]) {
			parts[i] = "'" + part
		}
	}
	return strings.Join(parts, ";")
}

type billDocument struct {
	Log      string    `json:"log"`
	From     time.Time `json:"from"`
	Until    time.Time `json:"until"`
	TimeZone string    `json:"timeZone"`
	// Complete says that the log covers all the time that was asked about.
	Complete bool      `json:"complete"`
	Rows     []billRow `json:"rows"`
	Total    billRow   `json:"total"`
}

type billRow struct {
	Namespace          string              `json:"namespace,omitempty"`
	LocalQueue         string              `json:"localQueue,omitempty"`
	ClusterQueue       string              `json:"clusterQueue,omitempty"`
	Flavor             string              `json:"flavor,omitempty"`
	Resources          map[string]reserved `json:"resources"`
	Admissions         int                 `json:"admissions"`
	MeanWaitSeconds    float64             `json:"meanWaitSeconds"`
	LongestWaitSeconds float64             `json:"longestWaitSeconds"`
	Preemptions        int                 `json:"preemptions"`
}

type reserved struct {
	Hours     float64 `json:"hours"`
	HoursUnit string  `json:"hoursUnit"`
	// Exact is a string, since it has more digits than most readers of JSON keep.
	Exact     string `json:"exact"`
	ExactUnit string `json:"exactUnit"`
}

func (b bill) document(complete bool) billDocument {
	convert := func(r *audit.Row) billRow {
		resources := map[string]reserved{}
		for _, resource := range b.Resources {
			amount := reserved{Exact: exactly(r.Seconds(resource))}
			amount.Hours, _ = hours(r, resource).Float64()
			amount.HoursUnit, amount.ExactUnit = units(resource)
			resources[resource] = amount
		}
		return billRow{r.Namespace, r.LocalQueue, r.ClusterQueue, r.Flavor, resources, r.Admissions, r.MeanWait().Seconds(), r.LongestWait.Seconds(), r.Preemptions}
	}
	document := billDocument{b.Log, b.From.In(b.zone.Location), b.Until.In(b.zone.Location), b.zone.name(b.Until), complete, []billRow{}, convert(b.Total)}
	for _, r := range b.Rows {
		document.Rows = append(document.Rows, convert(r))
	}
	return document
}
