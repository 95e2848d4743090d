package doctor

import (
	"fmt"
	"slices"
	"strings"

	"usher.dev/usher/cmd/usher/terminal"
)

// How many of a finding's details JSON has, and how many a page shows.
const (
	detailsKept  = 100
	detailsShown = 10
)

type status string

const (
	ok      status = "ok"
	warning status = "warning"
	problem status = "problem"
	unknown status = "unknown"
)

// finding is the outcome of one check.
type finding struct {
	Subject string `json:"subject"`
	Check   string `json:"check"`
	Status  status `json:"status"`
	Message string `json:"message"`
	// Details are objects, settings or rights. Omitted counts those beyond detailsKept.
	Details []string `json:"details,omitempty"`
	Omitted int      `json:"omitted,omitempty"`
	Fix     string   `json:"fix,omitempty"`
}

// topic is the name of a check.
type topic string

func (t topic) says(s status, format string, args ...any) finding {
	// Some libraries' errors have several lines.
	return finding{Check: string(t), Status: s, Message: strings.Join(strings.Fields(fmt.Sprintf(format, args...)), " ")}
}

func (f finding) fix(format string, args ...any) finding {
	f.Fix = fmt.Sprintf(format, args...)
	return f
}

func (f finding) naming(details ...string) finding {
	kept := min(len(details), detailsKept-len(f.Details))
	f.Details, f.Omitted = append(f.Details, details[:kept]...), f.Omitted+len(details)-kept
	return f
}

func (f finding) only() []finding { return []finding{f} }

// orElse returns the findings, or the one that stands for having none.
func orElse(found []finding, none finding) []finding {
	if len(found) == 0 {
		return none.only()
	}
	return found
}

// omission is a subject that was not given.
type omission struct {
	Subject string `json:"subject"`
	Flag    string `json:"flag"`
}

type report struct {
	Findings   []finding  `json:"findings"`
	NotChecked []omission `json:"notChecked"`
}

func (r *report) count(s status) int {
	return len(slices.DeleteFunc(slices.Clone(r.Findings), func(f finding) bool { return f.Status != s }))
}

func (r *report) draw(page *terminal.Page) {
	var block *terminal.Block
	for i, f := range r.Findings {
		if i == 0 || f.Subject != r.Findings[i-1].Subject {
			block = page.Table(f.Subject)
		}
		f.draw(block)
	}
	var omitted []string
	for _, o := range r.NotChecked {
		omitted = append(omitted, o.Subject+": no "+o.Flag)
	}
	page.Lines("Not checked", omitted...)
	summary := terminal.Count(r.count(problem), "problem") + ", " + terminal.Count(r.count(warning), "warning")
	if n := r.count(unknown); n > 0 {
		summary += ", " + terminal.Count(n, "check") + " that could not tell"
	}
	page.Lines("", summary+".")
}

func (f finding) draw(block *terminal.Block) {
	word := string(f.Status)
	if f.Status == unknown {
		word = "could not tell"
	}
	block.Row(word, f.Check, f.Message)
	more := func(text string) { block.Row(terminal.Ditto, terminal.Ditto, text) }
	shown := min(len(f.Details), detailsShown)
	for _, detail := range f.Details[:shown] {
		more("  " + detail)
	}
	if rest := len(f.Details) - shown + f.Omitted; rest > 0 {
		more(fmt.Sprintf("  and %d more", rest))
	}
	if f.Fix != "" {
		more("Fix: " + f.Fix)
	}
}

func bytesOf[N int32 | int64 | uint64](n N) string {
	return terminal.Consumed("memory", float64(n)) + "B"
}
