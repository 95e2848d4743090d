package config

import (
	"regexp"
	"slices"
	"strconv"
	"strings"
	"unicode/utf8"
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

const notText = "the file is binary, or UTF-16 without a byte order mark; save it as UTF-8"

// misencoded says why text is not UTF-8, and on which line, or 0 for all of it.
func misencoded(text string) (line int, message string) {
	if strings.ContainsRune(text, 0) {
		return 0, notText
	}
	if i := slices.IndexFunc(strings.Split(text, "\n"), func(line string) bool { return !utf8.ValidString(line) }); i >= 0 {
		return i + 1, "this line is not valid UTF-8; save the file as UTF-8"
	}
	return 0, ""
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

// FindSlip is for other YAML that has been refused. It returns one slip or fault of encoding, or nothing.
func FindSlip(text string) string {
	if line, message := misencoded(text); line > 0 {
		return "line " + strconv.Itoa(line) + ": " + message
	} else if message != "" {
		return message
	}
	for i, line := range strings.Split(text, "\n") {
		for _, slip := range slips {
			if slip.pattern.MatchString(line) {
				return "line " + strconv.Itoa(i+1) + ": " + slip.message
			}
		}
	}
	return ""
}
