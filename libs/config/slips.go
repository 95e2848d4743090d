package config

import (
	"regexp"
	"slices"
	"strconv"
	"strings"
)

// slips are the marks of editors and of pasting that YAML refuses without naming them, or takes for part of a key.
var slips = []struct {
	pattern *regexp.Regexp
	message string
}{
	{regexp.MustCompile(`^ *\t\s*[^\s#]`), "this line is indented with a tab; YAML needs spaces"},
	{regexp.MustCompile(`^[^#]*\x{a0}`), "this line has a no-break space (U+00A0); use ordinary spaces"},
	{regexp.MustCompile("^```"), "this line is a Markdown code fence; remove it"},
}

// pointAtSlips adds the first line with each kind of slip. It is for a file that has
// already been refused, since a tab or a no-break space can be legitimate inside a string.
func pointAtSlips(data []byte, found *findings) {
	lines := strings.Split(string(data), "\n")
	for _, slip := range slips {
		if i := slices.IndexFunc(lines, slip.pattern.MatchString); i >= 0 {
			found.fail(i+1, "%s", slip.message)
		}
	}
}

// FindSlip is pointAtSlips for other YAML. It returns one slip, or nothing.
func FindSlip(text string) string {
	for i, line := range strings.Split(text, "\n") {
		for _, slip := range slips {
			if slip.pattern.MatchString(line) {
				return "line " + strconv.Itoa(i+1) + ": " + slip.message
			}
		}
	}
	return ""
}
