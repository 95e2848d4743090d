package manifest

import (
	"strings"
	"testing"
)

func TestASlipOfPastingIsNamedWithItsLineInTheFile(t *testing.T) {
	const first = "apiVersion: v1\nkind: LimitRange\n---\n"
	for text, want := range map[string]string{
		"```yaml\n" + first + "```\n":                                       "line 1: this line is a Markdown code fence",
		first + "apiVersion: batch/v1\nkind:\u00a0Job\nspec: {}\n":          "line 5: this line has a no-break space",
		first + "apiVersion: batch/v1\nkind: Job\nspec:\n\tsuspend: true\n": "line 7: this line is indented with a tab",
		first + "# caf\xe9\nkind: Job\n":                                    "line 4: this line is not valid UTF-8",
		"k\x00i\x00n\x00d\x00:\x00":                                         "UTF-16 without a byte order mark",
	} {
		if _, _, err := Read("-", strings.NewReader(text)); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%q: got %v, want an error with %q", text, err, want)
		}
	}
}
