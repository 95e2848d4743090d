package config

import (
	"cmp"
	"errors"
	"fmt"
	"slices"
	"strings"
)

// findings collects what there is to say about one file, so that all of it can be said at once.
type findings struct {
	file               string
	problems, warnings []finding
}

type finding struct {
	line int // 0 if it is about the whole file
	text string
}

func (f *findings) fail(line int, format string, args ...any) {
	f.problems = append(f.problems, finding{line, fmt.Sprintf(format, args...)})
}

func (f *findings) warn(line int, format string, args ...any) {
	f.warnings = append(f.warnings, finding{line, fmt.Sprintf(format, args...)})
}

func (f *findings) err() error {
	if len(f.problems) == 0 {
		return nil
	}
	return errors.New(strings.Join(f.lines(f.problems), "\n"))
}

// lines formats findings in the order of the file.
func (f *findings) lines(list []finding) []string {
	slices.SortStableFunc(list, func(a, b finding) int { return cmp.Compare(a.line, b.line) })
	var lines []string
	for _, item := range list {
		if item.line == 0 {
			lines = append(lines, fmt.Sprintf("%s: %s", f.file, item.text))
		} else {
			lines = append(lines, fmt.Sprintf("%s:%d: %s", f.file, item.line, item.text))
		}
	}
	return lines
}

// didYouMean returns a question that offers the choice closest to word, or "" if none is close.
func didYouMean(word string, choices []string) string {
	best, limit := "", max(2, len(word)/3)
	for _, choice := range choices {
		if d := editDistance(strings.ToLower(word), strings.ToLower(choice)); d <= limit {
			best, limit = choice, d-1
		}
	}
	if best == "" {
		return ""
	}
	return fmt.Sprintf(" (did you mean %q?)", best)
}

func editDistance(a, b string) int {
	row := make([]int, len(b)+1)
	for j := range row {
		row[j] = j
	}
	for i := range len(a) {
		diagonal := row[0]
		row[0]++
		for j := range len(b) {
			substitution := diagonal
			if a[i] != b[j] {
				substitution++
			}
			diagonal = row[j+1]
			row[j+1] = min(substitution, row[j]+1, row[j+1]+1)
		}
	}
	return row[len(b)]
}
