// Package terminal writes the commands' answers: aligned tables for people, JSON and YAML for
// programs, and a line of progress. Names and messages come from tenants, so all of them
// disarm what a terminal would act on.
package terminal

import (
	"bytes"
	"cmp"
	"fmt"
	"slices"
	"strconv"
	"strings"
	"text/tabwriter"
	"unicode"
)

// Page is an answer for people: blocks of aligned rows, with an empty line between them.
type Page struct{ blocks []*Block }

// Block is rows whose columns line up.
type Block struct {
	title string
	rows  bytes.Buffer
}

// Table begins a block with a heading for each column. Its rows are indented if it has a title.
func (p *Page) Table(title string, headings ...any) *Block {
	b := &Block{title: Harmless(title)}
	p.blocks = append(p.blocks, b)
	if len(headings) > 0 {
		b.Row(headings...)
	}
	return b
}

// Lines adds a block with one column, unless it would be empty.
func (p *Page) Lines(title string, lines ...string) {
	if len(lines) > 0 {
		b := p.Table(title)
		for _, line := range lines {
			b.Row(line)
		}
	}
}

// Empty reports whether it has no blocks.
func (p *Page) Empty() bool { return len(p.blocks) == 0 }

// Row writes "-" in an empty cell, so that each row has as many words as the next.
func (b *Block) Row(cells ...any) {
	if b.title != "" {
		b.rows.WriteString("  ")
	}
	for i, cell := range cells {
		if i > 0 {
			b.rows.WriteByte('\t')
		}
		if cell != Ditto {
			b.rows.WriteString(cmp.Or(Harmless(fmt.Sprint(cell)), "-"))
		}
	}
	b.rows.WriteByte('\n')
}

// Fact adds a labelled row, unless there is nothing to say.
func (b *Block) Fact(label, value string) {
	if value != "" {
		b.Row(label+":", value)
	}
}

// Ditto is a cell that is left blank, because its row goes on with the one above.
var Ditto any = struct{}{}

// Group writes a row for each of details, and what they have in common before the first.
func (b *Block) Group(common []any, details [][]any, width int) {
	if len(details) == 0 {
		details = [][]any{slices.Repeat([]any{""}, width)}
	}
	for _, detail := range details {
		b.Row(append(common, detail...)...)
		common = slices.Repeat([]any{Ditto}, len(common))
	}
}

// Bytes returns the page, once.
func (p *Page) Bytes() []byte {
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
