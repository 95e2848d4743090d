package query

import (
	"bytes"
	"cmp"
	"fmt"
	"strconv"
	"strings"
	"text/tabwriter"
	"time"
	"unicode"
)

// page is an answer for people: blocks of aligned rows, with an empty line between them.
type page struct {
	// now is the answer's own time, from which ages are counted.
	now    time.Time
	blocks []*block
}

type block struct {
	title string
	rows  bytes.Buffer
}

// table begins a block with a heading for each column. Its rows are indented if it has a title.
func (p *page) table(title string, headings ...any) *block {
	b := &block{title: Harmless(title)}
	p.blocks = append(p.blocks, b)
	if len(headings) > 0 {
		b.row(headings...)
	}
	return b
}

// lines adds a block with one column, unless it would be empty.
func (p *page) lines(title string, lines ...string) {
	if len(lines) > 0 {
		b := p.table(title)
		for _, line := range lines {
			b.row(line)
		}
	}
}

// row writes "-" in an empty cell, so that each row has as many words as the next.
func (b *block) row(cells ...any) {
	if b.title != "" {
		b.rows.WriteString("  ")
	}
	b.rows.WriteString(strings.Join(each(cells, func(cell any) string {
		if cell == ditto {
			return ""
		}
		return cmp.Or(Harmless(fmt.Sprint(cell)), "-")
	}), "\t") + "\n")
}

// ditto is a cell that is left blank, because its row goes on with the one above.
var ditto any = struct{}{}

// group writes a row for each of details, and what they have in common before the first.
func (b *block) group(common []any, details [][]any, width int) {
	if len(details) == 0 {
		details = [][]any{each(make([]string, width), func(empty string) any { return empty })}
	}
	for _, detail := range details {
		b.row(append(common, detail...)...)
		common = each(common, func(any) any { return ditto })
	}
}

func (p *page) bytes() []byte {
	var text bytes.Buffer
	for i, b := range p.blocks {
		if i > 0 {
			text.WriteString("\n")
		}
		if b.title != "" {
			text.WriteString(b.title + "\n")
		}
		aligned := tabwriter.NewWriter(&text, 0, 0, 2, ' ', 0)
		_, _ = b.rows.WriteTo(aligned) // a buffer takes everything
		_ = aligned.Flush()
	}
	return text.Bytes()
}

// Harmless spells out what could move the cursor, break a row or turn the text round.
func Harmless(text string) string {
	var safe strings.Builder
	for _, r := range text {
		if isHarmless(r) {
			safe.WriteRune(r)
		} else {
			safe.WriteString(strings.Trim(strconv.QuoteRuneToASCII(r), "'"))
		}
	}
	return safe.String()
}

func isHarmless(r rune) bool { return unicode.IsGraphic(r) }
